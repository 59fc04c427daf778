/* Counters, reports of slow callbacks, and what a loop that uses neither does not pay. */
#include <pthread.h>

#include "tests/conformance/backend_wrapper.h"
#include "tests/conformance/other_thread.h"
#include "tests/conformance/probe.h"

static probe a;

LOOP_TEST(counters_start_at_zero_and_follow_turns_and_events)
{
    tl_stats stats = loop_stats();
    ck_assert(stats.turns == 0 && stats.events == 0 && stats.waits == 0 && stats.spins == 0);
    for (int i = 0; i < 3; i++)
        turn(0);
    stats = loop_stats();
    ck_assert(stats.turns == 3 && stats.waits == 3);
    probe_add(&a, make_fired_eventfd(), TL_READ);
    RUN_UNTIL(a.calls == 5);
    stats = loop_stats();
    ck_assert_uint_eq(stats.events, 5);
    ck_assert(stats.wakeups == 0 && stats.overflows == 0 && stats.idle_ns == 0);
    ck_assert(stats.syscalls > 0 || variant.sqpoll);
    ck_assert(stats.spins == 0 || variant.spin_ns);
}

TEST(plain_dispatch_reads_no_clock_and_makes_one_system_call_a_turn)
{
    tl_loop_opts opts = wrapper_opts();
    opts.spin_ns = 0;
    open_loop(opts);
    probe_add(&a, make_fired_eventfd(), TL_READ);
    turn(TL_FOREVER);
    tl_stats before = loop_stats();
    for (int i = 0; i < 100; i++)
        turn(TL_FOREVER);
    ck_assert_int_eq(wrapper.clock_reads, 0);
    if (!variant.sqpoll)
        ck_assert_uint_eq(loop_stats().syscalls - before.syscalls, 100);
}

static tl_remote *remote;

static void wake(void)
{
    MUST(tl_remote_wake(remote));
}

static void sleep_until_woken(void)
{
    pthread_t thread = other_thread_once_asleep(wake);
    turn(TL_FOREVER);
    other_thread_join(thread);
}

LOOP_TEST(waking_a_sleeping_loop_is_counted)
{
    remote = loop_remote();
    REPEAT_UNTIL(loop_stats().wakeups > 0, sleep_until_woken());
    ck_assert_uint_eq(loop_stats().wakeups, 1);
}

static void dawdle(int64_t for_ns)
{
    int64_t start = monotonic_ns();
    WAIT_UNTIL(monotonic_ns() - start >= for_ns);
}

static void dawdle_in_handler(probe *self UNUSED)
{
    dawdle(3 * TL_MSEC);
}

TEST(idle_time_counts_sleep_but_not_callbacks)
{
    tl_loop_opts opts = fixture_opts();
    opts.flags = TL_TIME_IDLE;
    int64_t start = monotonic_ns();
    open_loop(opts);
    RUN_UNTIL(loop_stats().idle_ns > 2 * TL_MSEC);
    a.on_event = dawdle_in_handler;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
    ck_assert_int_le(loop_stats().idle_ns, monotonic_ns() - start - 3 * TL_MSEC);
}

/* On a frozen clock, a callback takes exactly as long as it says. */
enum {
    THRESHOLD = 1000
};
static int64_t cost;
static tl_slow_report reports[4];
static int reported;

static void on_slow(tl_ctx *ctx UNUSED, void *arg, const tl_slow_report *report)
{
    EXPECT(arg == reports && reported < COUNT_OF(reports));
    reports[reported++] = *report;
}

static void slow_drop(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    wrapper.frozen_at += cost;
}

static void slow_event(tl_ctx *ctx, void *self, const tl_event *event)
{
    slow_drop(ctx, self);
    MUST(tl_delete(ctx, event->sub));
}

static void slow_tick(tl_ctx *ctx, void *arg, const tl_tick *tick UNUSED)
{
    slow_drop(ctx, arg);
}

static void slow_task(tl_ctx *ctx, tl_task *task, int status UNUSED)
{
    slow_drop(ctx, task);
}

static bool slow_hook(tl_ctx *ctx, void *arg, tl_phase phase UNUSED)
{
    slow_drop(ctx, arg);
    return false;
}

static void slow_read(tl_ctx *ctx, void *arg, tl_channel channel, int64_t now UNUSED)
{
    slow_drop(ctx, arg);
    MUST(tl_channel_disable_all(ctx, channel));
}

static void open_reporting(void)
{
    wrapper.frozen_at = TL_SEC;
    cost = THRESHOLD + 1;
    open_loop(wrapper_opts());
    MUST(tl_report_slow(fx.ctx, THRESHOLD, on_slow, reports));
    turn(0);
}

#define REPORT_TEST(name) TEST_WITH(name, 1, open_reporting())

static void expect_report(tl_callback_kind kind, tl_any_fn *function, tl_sub sub)
{
    WAIT_UNTIL(reported > 0 || (turn(0), reported > 0));
    ck_assert_int_eq(reported, 1);
    ck_assert_int_eq(reports[0].kind, kind);
    ck_assert(reports[0].function == function);
    ck_assert_uint_eq(reports[0].sub.bits, sub.bits);
    ck_assert_int_eq(reports[0].duration_ns, cost);
    reported = 0;
}

REPORT_TEST(a_slow_handler_is_reported_with_its_subscriber_even_if_deleted)
{
    tl_sub_opts opts = tl_sub_make(make_fired_eventfd(), TL_READ, slow_event);
    tl_sub sub;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    expect_report(TL_CALLBACK_EVENT, (tl_any_fn *)slow_event, sub);
}

REPORT_TEST(a_slow_channel_is_reported_with_the_users_own_function)
{
    tl_channel_opts opts = tl_channel_make(make_fired_eventfd(), NULL);
    opts.on_read = slow_read;
    tl_channel channel;
    MUST(tl_channel_add(fx.ctx, &opts, &channel));
    MUST(tl_channel_set_reading(fx.ctx, channel, true));
    expect_report(TL_CALLBACK_EVENT, (tl_any_fn *)slow_read, channel.sub);
}

REPORT_TEST(slow_timers_tasks_hooks_and_drops_are_reported_with_their_owner)
{
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.on_drop = slow_drop;
    tl_sub owner;
    MUST(tl_add(fx.ctx, &opts, &owner, NULL));
    tl_timer_opts timer = tl_timer_make(slow_tick, NULL);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_END_OF_TURN, slow_hook, NULL);
    tl_task task = tl_task_make(slow_task, NULL);
    timer.owner = hook.owner = owner;

    MUST(tl_timer_after(fx.ctx, &timer, 0, NULL));
    expect_report(TL_CALLBACK_TIMER, (tl_any_fn *)slow_tick, owner);
    MUST(tl_defer(fx.ctx, owner, &task));
    expect_report(TL_CALLBACK_TASK, (tl_any_fn *)slow_task, owner);
    MUST(tl_remote_post(loop_remote(), &task));
    expect_report(TL_CALLBACK_TASK, (tl_any_fn *)slow_task, tl_no_sub());
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    expect_report(TL_CALLBACK_HOOK, (tl_any_fn *)slow_hook, owner);
    MUST(tl_delete(fx.ctx, owner));
    expect_report(TL_CALLBACK_DROP, (tl_any_fn *)slow_drop, owner);
}

REPORT_TEST(nothing_is_reported_at_the_threshold_or_after_reports_are_stopped)
{
    cost = THRESHOLD;
    hook_at(TL_PHASE_END_OF_TURN, slow_hook, NULL);
    turn(0);
    MUST(tl_report_slow(fx.ctx, 0, NULL, NULL));
    cost = HOUR;
    wrapper.clock_reads = 0;
    turn(0);
    ck_assert_int_eq(reported, 0);
    ck_assert_int_eq(wrapper.clock_reads, 0);
}

static tl_slow_report last_report;
static int calls;

static void keep_report(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_slow_report *report)
{
    last_report = *report;
    reported++;
}

static void take_time(tl_ctx *ctx, void *arg UNUSED)
{
    for (int64_t start = tl_clock(ctx); tl_clock(ctx) == start;)
        continue;
}

static int64_t slow_call(tl_ctx *ctx, void *arg)
{
    take_time(ctx, arg);
    return 0;
}

static void *call_slowly(void *target)
{
    MUST(tl_remote_call(target, slow_call, NULL, TL_FOREVER, NULL));
    return NULL;
}

LOOP_TEST(a_slow_blocking_call_is_reported_with_its_own_function)
{
    MUST(tl_report_slow(fx.ctx, 0, keep_report, NULL));
    pthread_t caller;
    MUST(-pthread_create(&caller, NULL, call_slowly, loop_remote()));
    RUN_UNTIL(reported);
    MUST(-pthread_join(caller, NULL));
    EXPECT(last_report.function == (tl_any_fn *)slow_call);
    ck_assert_int_eq(reported, 1);
}

LOOP_TEST(a_channels_slow_drop_is_reported_with_its_own_function)
{
    tl_channel_opts opts = tl_channel_make(make_eventfd(), NULL);
    opts.on_drop = take_time;
    tl_channel channel = add_reading(&opts);
    MUST(tl_report_slow(fx.ctx, 0, keep_report, NULL));
    MUST(tl_delete(fx.ctx, channel.sub));
    EXPECT(last_report.function == (tl_any_fn *)take_time);
    ck_assert_int_eq(reported, 1);
}

LOOP_TEST(a_timers_slow_drop_is_reported_with_its_owner)
{
    tl_timer_opts opts = tl_timer_make(tally_tick, &calls);
    opts.on_drop = take_time;
    opts.owner = add_paused(-1);
    tl_timer timer;
    MUST(tl_timer_after(fx.ctx, &opts, HOUR, &timer));
    MUST(tl_report_slow(fx.ctx, 0, keep_report, NULL));
    MUST(tl_timer_cancel(fx.ctx, timer));
    ck_assert_int_eq(reported, 1);
    ck_assert_uint_eq(last_report.sub.bits, opts.owner.bits);
}
