/* The virtual clock, what it shows of the core's timers, and waits with no deadline. */
#include <thinloop/mock.h>

#include "tests/support/fixture.h"

#define HOUR (3600 * TL_SEC)

static int ticks;
static tl_tick last;
static int64_t fired_at;

static void on_tick(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick)
{
    ticks++;
    last = *tick;
    fired_at = tl_now(ctx);
}

static tl_timer after(int64_t delay_ns)
{
    tl_timer_opts opts = tl_timer_make(on_tick, NULL);
    tl_timer timer;
    MUST(tl_timer_after(fx.ctx, &opts, delay_ns, &timer));
    return timer;
}

static void make_ready(int fd, tl_event_fn *on_event)
{
    tl_sub_opts opts = tl_sub_make(fd, TL_READ, on_event);
    tl_sub sub;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
}

static void ignore(tl_ctx *ctx UNUSED, void *self UNUSED, const tl_event *event UNUSED)
{
}

LOOP_TEST(an_hours_timeout_fires_at_once_and_on_time)
{
    after(HOUR);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_int_eq(fired_at, TL_SEC + HOUR);
}

LOOP_TEST(a_turns_timeout_moves_the_clock_just_that_far)
{
    after(HOUR);
    ck_assert_int_eq(turn(0), 0);
    ck_assert_int_eq(tl_clock(fx.ctx), TL_SEC);
    ck_assert_int_eq(turn(HOUR - 1), 0);
    ck_assert_int_eq(tl_clock(fx.ctx), TL_SEC + HOUR - 1);
    ck_assert_int_eq(turn(1), 1);
}

LOOP_TEST(the_clock_stands_still_while_there_is_something_to_report)
{
    after(HOUR);
    make_ready(500, ignore);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_int_eq(ticks, 0);
    ck_assert_int_eq(tl_clock(fx.ctx), TL_SEC);
}

LOOP_TEST(the_clock_goes_only_forwards)
{
    ck_assert_int_eq(tl_mock_advance(fx.ctx, -1), -EINVAL);
    ck_assert_int_eq(tl_mock_advance(fx.ctx, INT64_MAX), -EINVAL);
    after(TL_SEC);
    MUST(tl_mock_advance(fx.ctx, HOUR));
    ck_assert_int_eq(ticks, 0);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_int_eq(fired_at, TL_SEC + HOUR);
}

LOOP_TEST(a_periodic_timer_reports_missed_ticks_and_keeps_its_phase)
{
    tl_timer_opts opts = tl_timer_make(on_tick, NULL);
    MUST(tl_timer_every(fx.ctx, &opts, 10, NULL));
    MUST(tl_mock_advance(fx.ctx, 47));
    ck_assert_int_eq(turn(0) + turn(0), 1);
    ck_assert_int_eq(last.deadline, TL_SEC + 40);
    ck_assert_uint_eq(last.missed, 3);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_int_eq(fired_at, TL_SEC + 50);
    ck_assert_uint_eq(last.missed, 0);
}

LOOP_TEST(a_loop_that_uses_no_time_reads_no_clock)
{
    for (int i = 0; i < 10; i++) {
        make_ready(500 + i, ignore);
        ck_assert_int_eq(turn(i % 2 ? 0 : TL_FOREVER), 1);
    }
    ck_assert_uint_eq(tl_mock_clock_reads(fx.ctx), 0);
    tl_clock(fx.ctx);
    ck_assert_uint_eq(tl_mock_clock_reads(fx.ctx), 1);
}

static void set_timer_slowly(tl_ctx *ctx, void *self UNUSED, const tl_event *event UNUSED)
{
    ck_assert_int_eq(tl_now(ctx), TL_SEC);
    tl_timer_opts opts = tl_timer_make(on_tick, NULL);
    MUST(tl_timer_at(ctx, &opts, tl_now(ctx) + HOUR, NULL));
    MUST(tl_mock_advance(ctx, TL_MSEC));
}

LOOP_TEST(the_turns_time_is_read_once_for_all_callbacks)
{
    for (int i = 0; i < 10; i++)
        make_ready(500 + i, set_timer_slowly);
    ck_assert_int_eq(turn(TL_FOREVER), 10);
    ck_assert_uint_eq(tl_mock_clock_reads(fx.ctx), 1);
}

static void delay_slowly(tl_ctx *ctx, void *self UNUSED, const tl_event *event UNUSED)
{
    tl_now(ctx);
    MUST(tl_mock_advance(ctx, HOUR));
    after(5);
}

LOOP_TEST(a_delay_counts_from_the_call_not_the_turn)
{
    make_ready(500, delay_slowly);
    REPEAT_UNTIL(ticks == 1, turn(TL_FOREVER));
    ck_assert_int_eq(last.deadline, TL_SEC + HOUR + 5);
}

TEST_EACH(a_spinning_loop_reaches_its_timer, 2)
{
    tl_loop_opts opts = fixture_opts();
    opts.spin_ns = _i ? TL_FOREVER : TL_MSEC;
    open_loop(opts);
    after(HOUR);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_int_eq(fired_at, TL_SEC + HOUR);
}

LOOP_TEST(a_wait_that_nothing_could_end_fails)
{
    MUST(tl_timer_cancel(fx.ctx, after(HOUR)));
    ck_assert_int_eq(tl_loop_run(fx.loop), -EDEADLK);
    ck_assert_int_eq(ticks, 0);
}

static void *quit_from_afar(void *remote)
{
    MUST(tl_remote_quit(remote));
    return NULL;
}

LOOP_TEST(a_loop_with_a_remote_waits_for_other_threads)
{
    tl_remote *remote;
    MUST(tl_remote_acquire(fx.ctx, &remote));
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, quit_from_afar, remote));
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    MUST(-pthread_join(thread, NULL));
    tl_remote_release(remote);
    ck_assert_int_eq(tl_clock(fx.ctx), TL_SEC);
    ck_assert_uint_eq(tl_mock_record_count(fx.ctx), 0);
}
