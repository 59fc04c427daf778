/* Timers: their order on a clock that the test moves, and their waits on the real one. */
#include <stdlib.h>

#include "tests/conformance/backend_wrapper.h"
#include "tests/conformance/probe.h"

#define START (1000 * TL_SEC)
#define FROZEN_TEST(name) TEST_WITH(name, 1, (wrapper.frozen_at = START, open_loop(wrapper_opts())))

static int ticks;
static tl_tick last;
static tl_timer other;

static int turn_at(int64_t since_start)
{
    wrapper.frozen_at = START + since_start;
    return turn(0);
}

static void record(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick)
{
    EXPECT(tl_clock(ctx) >= tick->deadline && tl_now(ctx) >= tick->deadline);
    last = *tick;
    ticks++;
}

static tl_timer set_every(int64_t period_ns, tl_timer_fn *on_tick)
{
    tl_timer_opts opts = tl_timer_make(on_tick, "drop");
    opts.on_drop = trace_drop;
    tl_timer timer;
    MUST(tl_timer_every(fx.ctx, &opts, period_ns, &timer));
    return timer;
}

FROZEN_TEST(a_timer_fires_at_its_nanosecond_and_once)
{
    tl_timer_opts opts = tl_timer_make(record, "drop");
    opts.on_drop = trace_drop;
    tl_timer timer;
    MUST(tl_timer_at(fx.ctx, &opts, START + 1001, &timer));
    ck_assert_int_eq(turn_at(1000), 0);
    ck_assert_int_eq(turn_at(1001), 1);
    ck_assert(last.timer.bits == timer.bits && last.deadline == START + 1001 && last.missed == 0);
    expect_trace("drop");
    ck_assert_int_eq(turn_at(HOUR), 0);
    ck_assert_int_eq(tl_timer_cancel(fx.ctx, timer), -ENOENT);
}

FROZEN_TEST(a_deadline_in_the_past_fires_in_the_next_turn_and_not_inline)
{
    static const int64_t deadlines[] = {START - 1, 0, -2, INT64_MIN};
    tl_timer_opts opts = tl_timer_make(record, NULL);
    for (int i = 0; i < COUNT_OF(deadlines); i++)
        MUST(tl_timer_at(fx.ctx, &opts, deadlines[i], NULL));
    ck_assert_int_eq(ticks, 0);
    ck_assert_int_eq(turn_at(0), COUNT_OF(deadlines));
}

LOOP_TEST(the_longest_delay_means_never)
{
    tl_timer timer = timer_after(INT64_MAX, record, NULL);
    set_every(INT64_MAX, record);
    expect_idle();
    MUST(tl_timer_rearm_after(fx.ctx, timer, INT64_MAX));
    expect_idle();
}

LOOP_TEST(a_timer_for_ever_waits_to_be_rearmed)
{
    tl_timer timer = timer_after(TL_FOREVER, record, NULL);
    expect_idle();
    MUST(tl_timer_rearm_after(fx.ctx, timer, 0));
    MUST(tl_timer_rearm_at(fx.ctx, timer, TL_FOREVER));
    expect_idle();
    MUST(tl_timer_rearm_after(fx.ctx, timer, 0));
    RUN_UNTIL(ticks == 1);
}

LOOP_TEST(bad_timers_are_refused)
{
    tl_timer_opts opts = tl_timer_make(record, "drop"), empty = tl_timer_make(NULL, NULL);
    opts.on_drop = trace_drop;
    ck_assert_int_eq(tl_timer_after(fx.ctx, &opts, -2, NULL), -EINVAL);
    ck_assert_int_eq(tl_timer_every(fx.ctx, &opts, 0, NULL), -EINVAL);
    ck_assert_int_eq(tl_timer_every(fx.ctx, &opts, -1, NULL), -EINVAL);
    ck_assert_int_eq(tl_timer_after(fx.ctx, &empty, 1, NULL), -EINVAL);
    ck_assert_int_eq(tl_timer_rearm_after(fx.ctx, timer_after(HOUR, record, NULL), -2), -EINVAL);
    ck_assert_int_eq(turn(0), 0);
    expect_trace("");
}

FROZEN_TEST(equal_deadlines_fire_in_the_order_set_and_a_rearm_counts_as_setting)
{
    tl_timer postponed = timer_after(5, trace_tick, "postponed");
    tl_timer advanced = timer_after(20, trace_tick, "advanced");
    timer_after(10, trace_tick, "1");
    MUST(tl_timer_rearm_after(fx.ctx, postponed, 10));
    timer_after(10, trace_tick, "2");
    MUST(tl_timer_rearm_at(fx.ctx, advanced, START + 10));
    timer_after(10, trace_tick, "3");
    timer_after(9, trace_tick, "sooner");
    turn_at(10);
    expect_trace("sooner 1 postponed 2 advanced 3");
}

typedef struct {
    tl_timer timer;
    int64_t deadline; /* 0 unless it is to fire */
    int order;
} expectation;

static void check_order(tl_ctx *ctx UNUSED, void *arg, const tl_tick *tick)
{
    static expectation previous;
    expectation *mine = arg;
    EXPECT(tick->deadline == mine->deadline && mine->deadline == wrapper.frozen_at);
    EXPECT(mine->deadline > previous.deadline || mine->order > previous.order);
    previous = *mine;
    mine->deadline = 0;
}

FROZEN_TEST(thousands_of_timers_moved_and_cancelled_at_random_keep_their_order)
{
    enum {
        TIMERS = 2000,
        STEPS = 300,
        SPREAD = 100
    };
    static expectation timers[TIMERS];
    unsigned seed = 1;
    int order = 0;
    for (int step = 1; step <= STEPS + SPREAD; step++) {
        for (int change = 0; change < 100 && step <= STEPS; change++) {
            expectation *one = &timers[rand_r(&seed) % TIMERS];
            int64_t delay = 1 + rand_r(&seed) % SPREAD;
            if (!one->deadline)
                one->timer = timer_after(delay, check_order, one);
            else
                MUST(tl_timer_rearm_after(fx.ctx, one->timer, delay));
            *one = (expectation){one->timer, wrapper.frozen_at + delay, ++order};
            if (change % 10 == 0) {
                MUST(tl_timer_cancel(fx.ctx, one->timer));
                one->deadline = 0;
            }
        }
        turn_at(step);
    }
    for (int i = 0; i < TIMERS; i++)
        EXPECT(timers[i].deadline == 0);
}

FROZEN_TEST(a_periodic_timer_keeps_its_grid_and_reports_missed_ticks_in_one_call)
{
    set_every(100, record);
    ck_assert_int_eq(turn_at(99), 0);
    ck_assert_int_eq(turn_at(130), 1);
    ck_assert(last.deadline == START + 100 && last.missed == 0);
    ck_assert_int_eq(turn_at(200), 1);
    ck_assert_int_eq(turn_at(750), 1);
    ck_assert(last.deadline == START + 700 && last.missed == 4);
    ck_assert_int_eq(turn_at(799), 0);
    ck_assert_int_eq(turn_at(800), 1);
    ck_assert_uint_eq(last.missed, 0);
    expect_trace("");
}

FROZEN_TEST(a_rearmed_periodic_timer_counts_from_its_new_deadline)
{
    MUST(tl_timer_rearm_at(fx.ctx, set_every(100, record), START + 130));
    ck_assert_int_eq(turn_at(129), 0);
    ck_assert_int_eq(turn_at(130), 1);
    ck_assert_int_eq(turn_at(229), 0);
    ck_assert_int_eq(turn_at(230), 1);
}

LOOP_TEST(a_cancelled_timer_is_dropped_at_once_and_its_id_stays_dead)
{
    tl_timer timer = set_every(1, record);
    MUST(tl_timer_cancel(fx.ctx, timer));
    expect_trace("drop");
    timer_after(HOUR, record, NULL);
    ck_assert_int_eq(tl_timer_cancel(fx.ctx, timer), -ENOENT);
    ck_assert_int_eq(tl_timer_rearm_at(fx.ctx, timer, 1), -ENOENT);
    ck_assert_int_eq(tl_timer_rearm_after(fx.ctx, (tl_timer){0}, 1), -ENOENT);
    expect_idle();
}

static void cancel_self(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick)
{
    MUST(tl_timer_rearm_after(ctx, tick->timer, 0));
    MUST(tl_timer_cancel(ctx, tick->timer));
    ck_assert_int_eq(tl_timer_cancel(ctx, tick->timer), -ENOENT);
    ck_assert_int_eq(tl_timer_rearm_after(ctx, tick->timer, 0), -ENOENT);
    timer_after(HOUR, record, NULL);
    trace("return");
}

FROZEN_TEST(a_timer_that_cancels_itself_is_dropped_as_its_callback_returns)
{
    set_every(10, cancel_self);
    turn_at(10);
    expect_trace("return drop");
    ck_assert_int_eq(turn_at(100), 0);
    ck_assert_int_eq(turn_at(2 * HOUR), 1);
}

static void cancel_other(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    MUST(tl_timer_cancel(ctx, other));
    trace("return");
}

FROZEN_TEST(a_timer_can_cancel_one_that_is_due_in_the_same_turn)
{
    timer_after(10, cancel_other, NULL);
    other = set_every(10, record);
    ck_assert_int_eq(turn_at(10), 1);
    expect_trace("drop return");
}

static void cancel_other_in_drop(tl_ctx *ctx, void *arg)
{
    cancel_other(ctx, arg, NULL);
}

LOOP_TEST(a_timer_cancelled_from_a_drop_is_dropped_after_that_returns)
{
    tl_timer_opts opts = tl_timer_make(record, NULL);
    opts.on_drop = cancel_other_in_drop;
    tl_timer first;
    MUST(tl_timer_after(fx.ctx, &opts, HOUR, &first));
    other = set_every(HOUR, record);
    MUST(tl_timer_cancel(fx.ctx, first));
    expect_trace("return drop");
}

static void make_other_overdue(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    MUST(tl_timer_rearm_at(ctx, other, START));
    tl_timer_opts opts = tl_timer_make(trace_tick, "new");
    MUST(tl_timer_at(ctx, &opts, START, NULL));
}

FROZEN_TEST(what_a_timer_sets_or_rearms_waits_a_turn_and_holds_up_no_other)
{
    timer_after(10, make_other_overdue, NULL);
    other = timer_after(10, trace_tick, "moved");
    timer_after(10, trace_tick, "unrelated");
    turn_at(10);
    expect_trace("unrelated");
    turn_at(10);
    expect_trace("moved new");
}

static void set_a_thousand(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick)
{
    tl_timer timer = tick->timer;
    for (int i = 0; i < 1000; i++)
        timer_after(0, record, NULL);
    ck_assert_uint_eq(tick->timer.bits, timer.bits);
    MUST(tl_timer_cancel(ctx, timer));
}

FROZEN_TEST(a_callback_can_make_the_table_of_timers_grow)
{
    set_every(1, set_a_thousand);
    ck_assert_int_eq(turn_at(1), 1);
    expect_trace("drop");
    ck_assert_int_eq(turn_at(1), 1000);
}

static void rearm_at_zero(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    record(ctx, arg, tick);
    MUST(tl_timer_rearm_after(ctx, tick->timer, 0));
}

LOOP_TEST(a_timer_that_rearms_itself_at_zero_fires_once_a_turn_and_starves_no_io)
{
    static probe reader;
    timer_after(0, rearm_at_zero, NULL);
    for (int turns = 1; turns <= 10; turns++) {
        turn(TL_FOREVER);
        ck_assert_int_eq(ticks, turns);
    }
    probe_add(&reader, make_fired_eventfd(), TL_READ);
    WAIT_UNTIL(turn(TL_FOREVER) == 2);
}

static void dawdle_then_set(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    int64_t now = tl_now(ctx);
    wrapper.frozen_at += 50;
    ck_assert_int_eq(tl_now(ctx), now);
    ck_assert_int_eq(tl_clock(ctx), now + 50);
    timer_after(10, record, NULL);
}

FROZEN_TEST(a_delay_counts_from_the_call_and_the_turns_time_stands_still)
{
    timer_after(0, dawdle_then_set, NULL);
    turn_at(0);
    ck_assert_int_eq(tl_now(fx.ctx), START + 50);
    ck_assert_int_eq(turn_at(59), 0);
    ck_assert_int_eq(turn_at(60), 1);
}

static void postpone_from_turns_time(probe *self UNUSED)
{
    MUST(tl_timer_rearm_at(fx.ctx, other, tl_now(fx.ctx) + HOUR));
}

FROZEN_TEST(deadlines_from_the_turns_time_cost_no_further_clock_read)
{
    static probe probes[20];
    other = timer_after(HOUR, record, NULL);
    for (int i = 0; i < COUNT_OF(probes); i++) {
        probes[i].on_event = postpone_from_turns_time;
        probe_add(&probes[i], make_eventfd(), TL_READ);
        MUST(tl_call_again(fx.ctx, probes[i].sub, TL_READ));
    }
    wrapper.clock_reads = 0;
    ck_assert_int_eq(turn(0), COUNT_OF(probes));
    ck_assert_int_eq(wrapper.clock_reads, 1);
}

LOOP_TEST(the_loops_clock_is_the_monotonic_one)
{
    int64_t before = monotonic_ns();
    int64_t now = tl_clock(fx.ctx);
    ck_assert(before <= now && now <= monotonic_ns());
}

LOOP_TEST(a_sleeping_loop_wakes_for_a_timer_and_never_early)
{
    static const int64_t delays[] = {0,          1, 30 * TL_USEC, 999 * TL_USEC, 1500 * TL_USEC,
                                     5 * TL_MSEC};
    for (int i = 0; i < COUNT_OF(delays); i++) {
        int64_t start = monotonic_ns();
        timer_after(delays[i], record, NULL);
        for (int turns = 0; ticks == i; turns++) {
            ck_assert_msg(turns < 10, "the loop spins until the deadline");
            turn(TL_FOREVER);
        }
        ck_assert_int_ge(last.deadline, start + delays[i]);
    }
    expect_idle();
}

LOOP_TEST(a_deadline_that_moves_between_sleeps_is_followed_both_ways)
{
    tl_timer timer = timer_after(HOUR, record, NULL);
    expect_idle();
    MUST(tl_timer_rearm_after(fx.ctx, timer, TL_MSEC));
    while (ticks == 0)
        turn(TL_FOREVER);

    timer = set_every(TL_MSEC, record);
    RUN_UNTIL(ticks == 2);
    MUST(tl_timer_rearm_after(fx.ctx, timer, HOUR));
    expect_idle();
    timer_after(3 * TL_MSEC, record, NULL);
    while (ticks == 2)
        turn(TL_FOREVER);
}

LOOP_TEST(timers_take_no_fd_each)
{
    int before = open_fd_count();
    for (int i = 0; i < 100; i++)
        timer_after(i * 20 * TL_USEC, record, NULL);
    RUN_UNTIL(ticks >= 50);
    ck_assert_int_le(open_fd_count(), before + 1);
}
