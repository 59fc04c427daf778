/* The runner: its verdicts, its shrinking, its report and its command line. */
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tests/sim/scene.h"
#include "tests/support/folder.h"

static char *report;
static tl_sim_finding found;

static int search(tl_sim_search_opts opts)
{
    size_t size = 0;
    free(report);
    opts.out = open_memstream(&report, &size);
    int result = tl_sim_search(&opts, &found);
    SYS(fclose(opts.out));
    return result;
}

#define EXPECT_REPORT(text) ck_assert_msg(strstr(report, text), "the report is:\n%s", report)

/* A scenario of one host with that program, whose timer never lets the world stand still. */

static tl_sim_start_fn *program;
static int starts;

static void do_nothing(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
}

static int start(tl_loop *loop, void *arg)
{
    starts++;
    tl_timer_opts timer = tl_timer_make(do_nothing, NULL);
    MUST(tl_timer_every(tl_loop_ctx(loop), &timer, 100 * TL_MSEC, NULL));
    return program ? program(loop, arg) : 0;
}

static void run_two_hosts(tl_sim *world, void *arg UNUSED)
{
    sim = world;
    starts = 0;
    add_host("a", start, NULL);
    add_host("b", NULL, NULL);
    tl_sim_run(world, 10 * TL_SEC);
    sim = NULL;
}

static tl_sim_search_opts search_of(tl_sim_start_fn *chosen)
{
    program = chosen;
    tl_sim_search_opts opts = tl_sim_search_make("test", run_two_hosts, NULL);
    opts.seeds = 50;
    return opts;
}

TEST(the_result_does_not_depend_on_the_number_of_processes)
{
    tl_sim_search_opts opts = search_of(NULL);
    opts.jobs = 1;
    ck_assert_int_eq(search(opts), 0);
    uint64_t digest = found.digest;
    EXPECT_REPORT("test: 50 seeds passed");
    opts.jobs = 5;
    opts.flags = TL_SIM_TWICE;
    EXPECT(search(opts) == 0 && found.passed == 50 && found.digest == digest);
    opts.first_seed = 1;
    EXPECT(search(opts) == 0 && found.digest != digest);
}

static int fail_third_start(tl_loop *loop UNUSED, void *arg UNUSED)
{
    if (starts == 3)
        tl_sim_fail("start number %d", starts);
    return 0;
}

TEST(a_failure_is_shrunk_told_and_repeated_by_its_command)
{
    tl_sim_search_opts opts = search_of(fail_third_start);
    opts.without = TL_SIM_KILL;
    ck_assert_int_eq(search(opts), 1);
    EXPECT(found.verdict == TL_SIM_BROKEN && found.passed == found.seed);
    EXPECT(found.faults_left == 2 && found.faults_drawn > 2);
    EXPECT_REPORT(" s: a crashes\n");
    EXPECT_REPORT(" s: FAILED: start number 3\n");

    char *first = strdup(report), *command = strstr(first, "THINLOOP_SIM=");
    command[strcspn(command, " ")] = '\0';
    SYS(setenv("THINLOOP_SIM", strchr(command, '=') + 1, 1));
    ck_assert_int_eq(search(opts), 1);
    EXPECT(starts == 3 && strlen(report) > 0 && strstr(first, report));

    program = NULL;
    ck_assert_int_eq(search(opts), 0);
    EXPECT_REPORT("that run passes");
    free(first);
}

TEST(a_failure_can_be_written_as_a_trace_with_a_track_for_each_host)
{
    test_folder home = make_folder();
    char path[PATH_MAX + 16], trace[1 << 16] = "";
    (void)sprintf(path, "%s/trace.json", home.path);
    tl_sim_search_opts opts = search_of(fail_third_start);
    opts.trace_path = path;
    opts.without = TL_SIM_KILL;
    ck_assert_int_eq(search(opts), 1);
    EXPECT_REPORT("The trace is in ");
    FILE *file = fopen(path, "re");
    EXPECT(file && fread(trace, 1, sizeof trace - 1, file) > 0 && fclose(file) == 0);
    const char *track = strstr(trace, "\"name\":\"a\"");
    EXPECT(track && !strstr(track + 1, "\"name\":\"a\"") && strstr(trace, "\"crash\""));

    opts.trace_path = "/no/such/folder/trace.json";
    ck_assert_int_eq(search(opts), 1);
    EXPECT_REPORT("cannot be written to /no/such/folder/trace.json: No such file");
}

static int die_at_second_start(tl_loop *loop UNUSED, void *arg UNUSED)
{
    printf("start %d\n", starts);
    return starts == 2 ? raise(SIGKILL) : 0;
}

static int hang(tl_loop *loop UNUSED, void *arg UNUSED)
{
    return pause();
}

static void defer_again(tl_ctx *ctx, tl_task *task, int status UNUSED)
{
    tl_defer(ctx, tl_no_sub(), task);
}

static int spin(tl_loop *loop, void *arg UNUSED)
{
    static tl_task task;
    task = tl_task_make(defer_again, NULL);
    return tl_defer(tl_loop_ctx(loop), tl_no_sub(), &task);
}

static int read_real_clock(tl_loop *loop, void *arg UNUSED)
{
    static int calls;
    after(tl_loop_ctx(loop), 1 + monotonic_ns() % 1000 * 2 + calls++ % 2, do_nothing, NULL);
    return 0;
}

static int remember_other_runs(tl_loop *loop UNUSED, void *arg UNUSED)
{
    static int runs;
    if (starts == 1 && ++runs == 3)
        tl_sim_fail("too many");
    return 0;
}

TEST(a_process_that_dies_is_shrunk_too)
{
    ck_assert_int_eq(search(search_of(die_at_second_start)), 1);
    EXPECT(found.verdict == TL_SIM_DIED && found.faults_left == 1);
    EXPECT_REPORT("a starts again\nstart 2\nFAILED: the process died of signal 9");
}

TEST(a_callback_that_never_returns_has_hung)
{
    tl_sim_search_opts opts = search_of(hang);
    opts.patience_ns = 200 * TL_MSEC;
    ck_assert_int_eq(search(opts), 1);
    EXPECT(found.verdict == TL_SIM_HUNG && found.seed == 0);
}

TEST(a_loop_that_never_sleeps_is_a_livelock)
{
    open_world(1);
    add_host("a", spin, NULL);
    ck_assert_int_eq(tl_sim_run(sim, 3600 * TL_SEC), -ECANCELED);
    ck_assert_int_eq(tl_sim_verdict_of(sim, NULL), TL_SIM_LIVELOCK);
    EXPECT_STORY("a loop of a has gone round");
}

TEST(running_twice_names_the_first_step_that_differs)
{
    tl_sim_search_opts opts = search_of(read_real_clock);
    ck_assert_int_eq(search(opts), 0);
    opts.flags = TL_SIM_TWICE;
    ck_assert_int_eq(search(opts), 1);
    ck_assert_int_eq(found.verdict, TL_SIM_UNREPEATABLE);
    EXPECT_REPORT("step 1 differs. The first time: at 0.000000000 s, a sleeps");
}

TEST(a_failure_that_needs_the_runs_before_it_is_unrepeatable)
{
    tl_sim_search_opts opts = search_of(remember_other_runs);
    opts.jobs = 1;
    EXPECT(search(opts) == 1 && found.verdict == TL_SIM_UNREPEATABLE);
    EXPECT_REPORT("something besides the seed decides the run");
    EXPECT(!strstr(report, "This repeats it"));
}

TEST(a_scenario_that_watches_the_clock_ends_after_a_failure)
{
    open_world(1);
    tl_sim_fail("broken");
    for (int i = 0; i < 10; i++)
        ck_assert_int_eq(tl_sim_run(sim, TL_SEC), -ECANCELED);
    ck_assert_int_eq(tl_sim_elapsed(sim), 10 * TL_SEC);
}

static bool never(void *arg UNUSED)
{
    return false;
}

static int wait_for_nothing(tl_loop *loop UNUSED, void *arg UNUSED)
{
    return 0;
}

static int64_t call_back(tl_ctx *ctx UNUSED, void *caller)
{
    return tl_remote_call(caller, call_back, NULL, TL_FOREVER, NULL);
}

static int visit(tl_ctx *ctx UNUSED, void *arg UNUSED, size_t index UNUSED)
{
    return tl_sim_run(sim, TL_MSEC);
}

static int keep_calling(tl_loop *loop, void *arg UNUSED)
{
    tl_pool *pool = NULL;
    int error = tl_pool_start(tl_loop_ctx(loop), 1, NULL, &pool);
    while (!error)
        error = tl_pool_call(pool, visit, NULL);
    return error;
}

static int call_each_other(tl_loop *loop, void *arg)
{
    tl_thread *thread = NULL;
    tl_remote *own = NULL;
    MUST(start(loop, arg));
    MUST(tl_thread_start(NULL, &thread));
    MUST(tl_remote_acquire(tl_loop_ctx(loop), &own));
    return tl_remote_call(tl_thread_remote(thread), call_back, own, TL_FOREVER, NULL);
}

TEST_EACH(a_condition_that_never_comes_true_is_a_deadlock_or_a_livelock, 4)
{
    const struct {
        tl_sim_start_fn *start;
        tl_sim_verdict verdict;
        const char *why;
    } cases[] = {{wait_for_nothing, TL_SIM_DEADLOCK, "nothing is left to happen"},
                 {call_each_other, TL_SIM_DEADLOCK, "a thread of a waits for another"},
                 {keep_calling, TL_SIM_LIVELOCK, "did not come true within 5 s"},
                 {start, TL_SIM_LIVELOCK, "did not come true within 5 s"}};
    open_world(1);
    add_host("a", cases[_i].start, NULL);
    const char *why = NULL;
    ck_assert_int_eq(tl_sim_run_until(sim, never, NULL, 5 * TL_SEC), -ECANCELED);
    EXPECT(tl_sim_verdict_of(sim, &why) == cases[_i].verdict && strstr(why, cases[_i].why));
}

TEST(a_mangled_command_is_refused)
{
    const char *const values[] = {"test",
                                  "test:",
                                  "test:-1",
                                  "test:1:",
                                  "test:1:1.0.0",
                                  "test:99999999999999999999",
                                  "test:1:3.0.0.ffff.0.0.0.0",
                                  ":1"};
    for (int i = 0; i < COUNT_OF(values); i++) {
        SYS(setenv("THINLOOP_SIM", values[i], 1));
        ck_assert_int_eq(search(search_of(NULL)), -EINVAL);
        EXPECT_REPORT("THINLOOP_SIM must be NAME:SEED");
    }
    SYS(setenv("THINLOOP_SIM", "test:7", 1));
    EXPECT(search(search_of(NULL)) == 0 && found.passed == 1);
}

TEST(the_command_line_gives_an_exit_status)
{
    const struct {
        const char *option, *value;
        int status;
    } cases[] = {{"--seeds", "50", 1},     {"--without", "crash, kill", 0}, {"--seeds", "0", 2},
                 {"--seeds", "1,000", 2},  {"--first-seed", "-1", 2},       {"--jobs", "5000", 2},
                 {"--without", "rain", 2}, {"--twice", "yes", 2},           {"--nothing", "", 2}};
    tl_sim_search_opts opts = search_of(fail_third_start);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *argv[] = {(char *)"sim", (char *)cases[i].option, (char *)cases[i].value, NULL};
        ck_assert_int_eq(tl_sim_main(&opts, 3, argv), cases[i].status);
    }
}
