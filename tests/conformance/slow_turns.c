/* Reports of slow turns, and the callbacks of layers. */
#include <fcntl.h>
#include <time.h>

#include <thinloop/wrapper.h>

#include "tests/conformance/virtual_time.h"

static tl_turn_report last;
static int reports;
static tl_slow_report slow[8];
static int slow_count;

static void on_slow_turn(tl_ctx *ctx UNUSED, void *arg, const tl_turn_report *report)
{
    EXPECT(arg == &last && tl_loop_run_once(fx.loop, 0) == -EBUSY);
    last = *report;
    reports++;
    virtual_time.now += TL_SEC;
}

static void on_slow(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_slow_report *report)
{
    slow[slow_count++ % COUNT_OF(slow)] = *report;
}

static void take_10_us(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    virtual_time.now += 10 * TL_USEC;
    MUST(tl_delete(ctx, event->sub));
}

static void add_ready(void)
{
    tl_sub_opts opts = tl_sub_make(make_fired_eventfd(), TL_READ, take_10_us);
    MUST(tl_add(fx.ctx, &opts, NULL, NULL));
}

VIRTUAL_TEST(a_turn_of_many_quick_callbacks_is_reported)
{
    MUST(tl_report_slow(fx.ctx, 15 * TL_USEC, on_slow, NULL));
    MUST(tl_report_slow_turns(fx.ctx, 15 * TL_USEC, on_slow_turn, &last));
    add_ready();
    ck_assert(turn(TL_FOREVER) == 1 && reports == 0);
    int calls = 0;
    while (!reports) {
        for (int i = 0; i < 10; i++)
            add_ready();
        calls = turn(TL_FOREVER);
    }
    ck_assert(slow_count == 0 && last.callbacks == (uint64_t)calls);
    ck_assert(last.duration_ns == calls * (10 * TL_USEC) && last.events_ns == last.duration_ns);
    MUST(tl_report_slow_turns(fx.ctx, 0, NULL, NULL));
    add_ready();
    ck_assert(turn(TL_FOREVER) > 0 && reports == 1);
    ck_assert_int_eq(tl_report_slow_turns(fx.ctx, -1, on_slow_turn, NULL), -EINVAL);
}

static bool hook_of_1(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    virtual_time.now += 1;
    return false;
}

static int64_t start_of_20(int fd UNUSED, void *arg UNUSED)
{
    virtual_time.now += 20;
    return 0;
}

static void completion_of_300(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                              const tl_result *result UNUSED)
{
    virtual_time.now += 300;
}

static void timer_of_4000(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    virtual_time.now += 4000;
}

static void task_of_50000(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    virtual_time.now += 50000;
}

static void set_timer(int64_t delay_ns)
{
    tl_timer_opts timer = tl_timer_make(timer_of_4000, NULL);
    MUST(tl_timer_after(fx.ctx, &timer, delay_ns, NULL));
}

VIRTUAL_TEST(each_phase_has_its_own_time)
{
    static const tl_custom_kind kind = {sizeof kind, "x", .run = start_of_20,
                                        .flags = TL_CUSTOM_NONBLOCKING};
    static tl_op op = {.on_done = completion_of_300};
    static tl_task task = {.on_run = task_of_50000};
    tl_hook_opts hook =
        tl_hook_make(TL_PHASE_BEFORE_WAIT | TL_PHASE_FLUSH | TL_PHASE_END_OF_TURN, hook_of_1, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    MUST(tl_custom(fx.ctx, add_paused(-1), &op, &kind, NULL));
    MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    set_timer(0);
    virtual_time.wait_ns = 600000;
    MUST(tl_report_slow_turns(fx.ctx, 0, on_slow_turn, &last));
    ck_assert_int_eq(turn(TL_FOREVER), 3);
    ck_assert(last.hooks_ns == 3 && last.starts_ns == 20 && last.completions_ns == 300);
    ck_assert(last.timers_ns == 4000 && last.tasks_ns == 50000 && last.backend_ns == 600000);
    ck_assert(last.duration_ns == 654323 && last.idle_ns == 0 && last.events_ns == 0);
}

TEST_EACH(sleeping_and_spinning_are_no_part_of_a_turns_time_but_oversleeping_is, 2)
{
    open_loop(virtual_time_opts());
    MUST(tl_spin_fixed(fx.ctx, _i * (300 * TL_USEC)));
    MUST(tl_report_slow_turns(fx.ctx, 10 * TL_USEC, on_slow_turn, &last));
    virtual_time.wait_ns = TL_USEC;
    set_timer(TL_SEC);
    ck_assert(turn(TL_FOREVER) == 1 && reports == 0);
    virtual_time.late_ns = TL_MSEC;
    set_timer(TL_SEC);
    ck_assert(turn(TL_FOREVER) == 1 && reports == 1);
    ck_assert_int_eq(last.backend_ns, TL_MSEC + (1 + _i) * TL_USEC);
    ck_assert_int_eq(last.idle_ns + last.backend_ns, TL_SEC + TL_MSEC);
}

static bool work_in_the_fifth_round(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    bool found = loop_stats().spins == 5;
    virtual_time.now += found ? TL_MSEC : 1;
    return found;
}

TEST_EACH(a_poll_hook_that_finds_work_in_a_spin_is_part_of_the_turn, 2)
{
    open_loop(virtual_time_opts());
    tl_hook_opts hook = tl_hook_make(TL_PHASE_POLL, work_in_the_fifth_round, NULL);
    tl_metrics *metrics;
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    MUST(tl_spin_fixed(fx.ctx, TL_FOREVER));
    MUST(tl_metrics_start(fx.ctx, &metrics));
    MUST(tl_report_slow_turns(fx.ctx, 0, _i ? on_slow_turn : NULL, &last));
    turn(TL_FOREVER);
    tl_histogram turns = tl_histogram_make();
    MUST(tl_metrics_histogram(metrics, TL_HISTOGRAM_TURN, &turns));
    ck_assert(turns.sum_ns == TL_MSEC + 1 && last.hooks_ns == _i * turns.sum_ns);
    tl_metrics_release(metrics);
}

static int64_t thread_cpu_ns(void)
{
    struct timespec used;
    SYS(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used));
    return used.tv_sec * TL_SEC + used.tv_nsec;
}

/* As io_uring does when it copies for a request that has woken it. */
static int work_in_place_of_sleep(tl_driver *driver, tl_ready *records, int capacity,
                                  int64_t deadline)
{
    for (int64_t end = thread_cpu_ns() + 3 * TL_MSEC; deadline && thread_cpu_ns() < end;)
        continue;
    if (deadline)
        MUST(tl_quit(fx.ctx));
    return tl_inner_wait(driver, records, capacity, TL_DEADLINE_NOW);
}

TEST(work_inside_a_wait_that_could_have_slept_is_the_backends_time)
{
    static const tl_wrapper wrapper = {sizeof wrapper, "busy", .wait = work_in_place_of_sleep};
    static tl_wrapped room;
    tl_loop_opts opts = fixture_opts();
    opts.backend = tl_wrap(bare_backend(), &wrapper, NULL, &room);
    open_loop(opts);
    MUST(tl_report_slow_turns(fx.ctx, TL_MSEC, on_slow_turn, &last));
    MUST(tl_loop_run(fx.loop));
    ck_assert(reports == 1 && last.backend_ns >= 2 * TL_MSEC && last.callbacks == 0);
}

TEST(what_an_embedded_loop_does_before_the_outer_sleep_counts_toward_its_turn)
{
    tl_loop_opts opts = virtual_time_opts();
    opts.flags = TL_EMBEDDED;
    if (!bare_backend()->pollable_fd)
        not_applicable("the backend cannot be embedded");
    open_loop(opts);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_SLEEP, hook_of_1, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    MUST(tl_report_slow_turns(fx.ctx, 5, on_slow_turn, &last));
    for (int i = 0; i < 10; i++)
        MUST(tl_loop_prepare(fx.loop, &(int64_t){0}));
    MUST(tl_report_slow_turns(fx.ctx, 0, on_slow_turn, &last));
    virtual_time.now += TL_SEC;
    turn(0);
    ck_assert(reports == 1 && last.duration_ns == 1 && last.hooks_ns == 1);
}

static void opened(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, void *arg UNUSED)
{
    virtual_time.now += 1000;
}

static void received(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, tl_buffer *input)
{
    tl_buffer_consume(input, input->size);
    virtual_time.now += 2000;
}

static void ended(tl_ctx *ctx, void *self UNUSED, tl_conn conn)
{
    virtual_time.now += 3000;
    MUST(tl_conn_close(ctx, conn));
}

static void closed(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason UNUSED)
{
    virtual_time.now += 4000;
}

VIRTUAL_TEST(a_connections_callbacks_are_reported_as_the_users_functions_alone)
{
    tl_any_fn *const functions[] = {(tl_any_fn *)opened, (tl_any_fn *)received, (tl_any_fn *)ended,
                                    (tl_any_fn *)closed};
    fd_pair pair = make_socket_pair();
    tl_conn_opts opts = tl_conn_make(received, NULL);
    opts.on_open = opened;
    opts.on_end = ended;
    opts.on_close = closed;
    tl_conn conn;
    MUST(tl_report_slow(fx.ctx, 0, on_slow, NULL));
    MUST(tl_conn_adopt(fx.ctx, &opts, SYS(fcntl(pair.near, F_DUPFD_CLOEXEC, 0)), &conn, NULL));
    put(pair.far, "x");
    SYS(shutdown(pair.far, SHUT_WR));
    RUN_UNTIL(!tl_get(fx.ctx, conn.sub) && slow_count >= 4);
    ck_assert_int_eq(slow_count, 4);
    for (int i = 0; i < 4; i++) {
        ck_assert(slow[i].function == functions[i] && slow[i].sub.bits == conn.sub.bits);
        ck_assert_int_eq(slow[i].duration_ns, (i + 1) * TL_USEC);
    }
}
