/* Reaching a loop from other threads. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/conformance/other_thread.h"
#include "tests/conformance/probe.h"

#define REMOTE_TEST(name) TEST_WITH(name, 1, open_with_remote(fixture_opts()))

static tl_remote *remote;
static tl_task task;

static void open_with_remote(tl_loop_opts opts)
{
    open_loop(opts);
    remote = loop_remote();
}

static void post_task(void)
{
    MUST(tl_remote_post(remote, &task));
}

static void run_task(void)
{
    MUST(tl_remote_run(remote, &task));
}

static void wake(void)
{
    MUST(tl_remote_wake(remote));
}

static int64_t answer(tl_ctx *ctx, void *arg)
{
    EXPECT(tl_on_loop_thread(ctx));
    trace("called");
    return arg ? ++*(int64_t *)arg : 0;
}

REMOTE_TEST(a_remote_outlives_its_loop_and_owns_the_wake_up_fd)
{
    tl_remote *held = NULL;
    MUST(tl_remote_acquire(fx.ctx, &held));
    ck_assert_ptr_eq(held, remote);
    ck_assert_ptr_eq(tl_remote_retain(held), held);
    close_loop();
    tl_remote_release(held);
    task = tl_task_make(trace_task, "task");
    ck_assert_int_eq(tl_remote_post(held, &task), -EPIPE);
    ck_assert_int_eq(tl_remote_post(held, &task), -EPIPE);
    ck_assert_int_eq(tl_remote_run(held, &task), -EPIPE);
    ck_assert_int_eq(tl_remote_wake(held), -EPIPE);
    ck_assert_int_eq(tl_remote_quit(held), -EPIPE);
    ck_assert_int_eq(tl_remote_call(held, answer, NULL, TL_FOREVER, NULL), -EPIPE);
    expect_trace("");
    int fds = open_fd_count();
    tl_remote_release(held);
    tl_remote_release(NULL);
    ck_assert_int_eq(open_fd_count(), fds - 1);
}

REMOTE_TEST(post_always_queues_and_run_queues_only_from_another_thread)
{
    task = tl_task_make(trace_task, "task");
    run_task();
    expect_trace("task");
    post_task();
    expect_trace("");
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    expect_trace("task");
    other_thread_run(run_task);
    expect_trace("");
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    expect_trace("task");
}

REMOTE_TEST(a_post_wakes_a_sleeping_loop_every_time)
{
    static int runs;
    task = tl_task_make(tally_task, &runs);
    for (int round = 1; round <= 3; round++) {
        pthread_t thread = other_thread_once_asleep(post_task);
        while (runs < round)
            turn(TL_FOREVER);
        other_thread_join(thread);
        expect_idle();
    }
    ck_assert_uint_le(loop_stats().wakeups, 3);
}

REMOTE_TEST(wake_ends_this_wait_or_the_next)
{
    wake();
    ck_assert_int_eq(turn(TL_FOREVER), 0);
    expect_idle();
    pthread_t thread = other_thread_once_asleep(wake);
    ck_assert_int_eq(turn(TL_FOREVER), 0);
    other_thread_join(thread);
    expect_idle();
}

static void post_then_quit(void)
{
    post_task();
    MUST(tl_remote_quit(remote));
}

REMOTE_TEST(quit_comes_after_the_tasks_posted_before_it)
{
    task = tl_task_make(trace_task, "task");
    for (int round = 0; round < 50; round++) {
        pthread_t thread = other_thread_start(post_then_quit);
        MUST(tl_loop_run(fx.loop));
        expect_trace("task");
        other_thread_join(thread);
    }
}

static void quit_on_signal(int signo UNUSED)
{
    tl_remote_quit(remote);
}

static void raise_signal(void)
{
    SYS(raise(SIGUSR1));
}

REMOTE_TEST(a_signal_handler_can_quit_the_loop)
{
    SYS(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = quit_on_signal}, NULL));
    raise_signal();
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    pthread_t thread = other_thread_once_asleep(raise_signal);
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    other_thread_join(thread);
}

TEST(a_bound_refuses_posts_until_tasks_have_begun)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_posted = 3;
    open_with_remote(opts);
    static int runs;
    tl_task tasks[4];
    for (int i = 0; i < 4; i++)
        tasks[i] = tl_task_make(tally_task, &runs);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 3; i++)
            MUST(tl_remote_post(remote, &tasks[(round + i) % 4]));
        ck_assert_int_eq(tl_remote_post(remote, &tasks[(round + 3) % 4]), -EAGAIN);
        ck_assert_int_eq(turn(0), 3);
    }
}

enum {
    PRODUCERS = 3,
    POSTS = 5000
};
static tl_task posts[PRODUCERS][POSTS];
static atomic_int producers, accepted;
static int next_of[PRODUCERS], delivered;

static void check_sequence(tl_ctx *ctx UNUSED, tl_task *posted, int status UNUSED)
{
    int *next = posted->arg;
    EXPECT(posted == &posts[next - next_of][(*next)++]);
    delivered++;
}

static void produce(void)
{
    int self = producers++;
    for (int i = 0; i < POSTS; i++) {
        posts[self][i] = tl_task_make(check_sequence, &next_of[self]);
        int result = tl_remote_post(remote, &posts[self][i]);
        if (result == -EPIPE)
            return;
        MUST(result);
        accepted++;
    }
}

/* Lets the producers post until `count` tasks have run, and then frees the loop under them. */
static void consume(int count)
{
    pthread_t threads[PRODUCERS];
    tl_remote_retain(remote);
    for (int i = 0; i < PRODUCERS; i++)
        threads[i] = other_thread_start(produce);
    while (delivered < count)
        turn(TL_FOREVER);
    close_loop();
    for (int i = 0; i < PRODUCERS; i++)
        other_thread_join(threads[i]);
    tl_remote_release(remote);
    ck_assert_int_eq(delivered, accepted);
}

REMOTE_TEST(each_producers_tasks_run_once_and_in_order)
{
    consume(PRODUCERS * POSTS);
}

TEST_EACH(posts_that_race_teardown_are_each_called_or_refused, 3)
{
    open_with_remote(fixture_opts());
    consume(1 + _i * 100);
}

static atomic_bool flood_over;
static atomic_int flooded;

static void free_task(tl_ctx *ctx UNUSED, tl_task *posted, int status UNUSED)
{
    free(posted);
}

static void flood(void)
{
    while (!flood_over) {
        tl_task *next = malloc(sizeof *next);
        EXPECT(next != NULL);
        *next = tl_task_make(free_task, NULL);
        if (tl_remote_post(remote, next) == 0)
            flooded++;
        else
            free(next);
    }
}

TEST(a_flooding_producer_starves_no_io)
{
    static probe reader;
    tl_loop_opts opts = fixture_opts();
    opts.max_posted = 1000;
    open_with_remote(opts);
    probe_add(&reader, make_fired_eventfd(), TL_READ);
    pthread_t thread = other_thread_start(flood);
    while (reader.calls < 20 || flooded < 5000)
        EXPECT(turn(TL_FOREVER) <= 1000 + 1);
    flood_over = true;
    other_thread_join(thread);
}

LOOP_TEST_EACH(a_backlog_of_tasks_takes_several_turns_and_comes_before_the_quit, 2)
{
    static tl_task backlog[10000];
    static int called;
    for (int i = 0; i < COUNT_OF(backlog); i++) {
        backlog[i] = tl_task_make(tally_task, &called);
        MUST(tl_remote_post(loop_remote(), &backlog[i]));
    }
    MUST(tl_remote_quit(loop_remote()));
    ck_assert_int_eq(turn(0), 4096);
    if (_i)
        MUST(tl_loop_run(fx.loop));
    else
        close_loop();
    ck_assert_int_eq(called, COUNT_OF(backlog));
}

enum {
    VOLLEYS = 1000
};
static atomic_int returned;

static void return_volley(tl_ctx *ctx UNUSED, tl_task *posted UNUSED, int status UNUSED)
{
    returned++;
}

/* Each post lands at another moment of the loop's way from its last task into sleep. */
static void serve_volleys(void)
{
    task = tl_task_make(return_volley, NULL);
    for (int volley = 0; volley < VOLLEYS; volley++) {
        int64_t start = monotonic_ns();
        while (returned < volley)
            if (monotonic_ns() - start > 100 * TL_USEC)
                WAIT_UNTIL(returned == volley);
        for (start = monotonic_ns(); monotonic_ns() - start < volley * 17 % 8000;)
            continue;
        post_task();
    }
}

TEST_EACH(no_post_is_lost_as_the_loop_goes_to_sleep, 2)
{
    tl_loop_opts opts = fixture_opts();
    opts.spin_ns = _i ? 4 * TL_USEC : 0;
    open_with_remote(opts);
    pthread_t thread = other_thread_start(serve_volleys);
    while (returned < VOLLEYS)
        turn(TL_FOREVER);
    other_thread_join(thread);
}

static void quit_task(tl_ctx *ctx, tl_task *posted UNUSED, int status)
{
    EXPECT(status == 0);
    MUST(tl_quit(ctx));
}

static void post_and_let_go(void)
{
    post_task();
    tl_remote_release(remote);
}

TEST(the_owner_may_free_the_loop_the_moment_that_a_task_quits_it)
{
    fx.ring.sq_entries = 8;
    for (int round = 0; round < 30; round++) {
        open_with_remote(fixture_opts());
        tl_remote_retain(remote);
        task = tl_task_make(quit_task, NULL);
        pthread_t thread =
            (round % 2 ? other_thread_start : other_thread_once_asleep)(post_and_let_go);
        MUST(tl_loop_run(fx.loop));
        close_loop();
        other_thread_join(thread);
    }
}

static void call_twice_then_quit(void)
{
    int64_t on_stack = INT64_C(1) << 40, result = 0;
    MUST(tl_remote_call(remote, answer, &on_stack, TL_FOREVER, &result));
    MUST(tl_remote_call(remote, answer, &on_stack, INT64_MAX, NULL));
    ck_assert(result == (INT64_C(1) << 40) + 1 && on_stack == result + 1);
    MUST(tl_remote_quit(remote));
}

REMOTE_TEST(a_call_runs_on_the_loops_thread_and_brings_back_its_result)
{
    pthread_t thread = other_thread_start(call_twice_then_quit);
    MUST(tl_loop_run(fx.loop));
    other_thread_join(thread);
    expect_trace("called called");
}

REMOTE_TEST(a_call_from_the_loops_own_thread_is_refused)
{
    ck_assert_int_eq(tl_remote_call(remote, answer, NULL, TL_FOREVER, NULL), -EDEADLK);
    ck_assert_int_eq(turn(0), 0);
}

static void call_in_vain(void)
{
    int64_t start = monotonic_ns();
    ck_assert_int_eq(tl_remote_call(remote, answer, NULL, 2 * TL_MSEC, NULL), -ETIMEDOUT);
    ck_assert_int_ge(monotonic_ns() - start, 2 * TL_MSEC);
    ck_assert_int_eq(tl_remote_call(remote, answer, NULL, 0, NULL), -ETIMEDOUT);
}

REMOTE_TEST(a_call_that_timed_out_never_runs)
{
    other_thread_run(call_in_vain);
    settle();
    other_thread_run(call_in_vain);
    close_loop();
    expect_trace("");
}

static int64_t outlast_timeout(tl_ctx *ctx UNUSED, void *timeout_ns)
{
    int64_t start = monotonic_ns();
    WAIT_UNTIL(monotonic_ns() - start > 2 * *(int64_t *)timeout_ns);
    return 7;
}

static void call_until_begun(void)
{
    int64_t timeout_ns = TL_MSEC, result = 0;
    while (tl_remote_call(remote, outlast_timeout, &timeout_ns, timeout_ns, &result) != 0)
        timeout_ns *= 2;
    ck_assert_int_eq(result, 7);
    MUST(tl_remote_quit(remote));
}

REMOTE_TEST(a_call_that_has_begun_is_waited_for_past_its_timeout)
{
    pthread_t thread = other_thread_start(call_until_begun);
    MUST(tl_loop_run(fx.loop));
    other_thread_join(thread);
}

static atomic_int calls_refused;

static void compete_for_one_place(void)
{
    int result = tl_remote_call(remote, answer, NULL, TL_FOREVER, NULL);
    ck_assert(result == -EAGAIN || result == -ECANCELED || result == -EPIPE);
    calls_refused += result == -EAGAIN;
}

TEST(a_waiting_call_counts_against_the_bound_and_is_ended_by_teardown)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_posted = 1;
    open_with_remote(opts);
    tl_remote_retain(remote);
    pthread_t first = other_thread_start(compete_for_one_place);
    pthread_t second = other_thread_start(compete_for_one_place);
    WAIT_UNTIL(calls_refused == 1);
    close_loop();
    other_thread_join(first);
    other_thread_join(second);
    tl_remote_release(remote);
    expect_trace("");
}
