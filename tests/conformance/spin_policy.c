/* The adaptive spin, and policies of the user's. */
#include "tests/conformance/virtual_time.h"

static bool has_ticked;

static void tick(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    has_ticked = true;
}

/* Has work come `count` times, each after `gap_ns`. Returns how many of those spells had a spin. */
static int spells(int count, int64_t gap_ns)
{
    int spun = 0;
    virtual_time.wait_ns = TL_USEC;
    for (tl_timer_opts opts = tl_timer_make(tick, NULL); count > 0; count--) {
        uint64_t before = loop_stats().spins;
        MUST(tl_timer_after(fx.ctx, &opts, gap_ns, NULL));
        for (has_ticked = false; !has_ticked;)
            turn(TL_FOREVER);
        spun += loop_stats().spins > before;
    }
    return spun;
}

TEST_EACH(an_adaptive_loop_spins_only_while_work_comes_within_the_limit, 2)
{
    tl_loop_opts opts = virtual_time_opts();
    opts.flags = _i ? TL_ADAPTIVE_SPIN : 0;
    open_loop(opts);
    if (!_i)
        MUST(tl_spin_adaptive(fx.ctx, 0));
    ck_assert_int_eq(spells(50, 2 * TL_MSEC), 0);
    ck_assert_int_ge(spells(50, 10 * TL_USEC), 40);
    ck_assert_int_eq(spells(50, 40 * TL_USEC), 50);
    ck_assert_int_eq(spells(1, TL_SEC) + spells(5, 10 * TL_USEC), 6);
    ck_assert_int_le(spells(50, 2 * TL_MSEC), 5);
    ck_assert_int_eq(spells(50, 2 * TL_MSEC), 0);
}

VIRTUAL_TEST(one_short_spell_for_each_long_one_is_no_reason_to_spin)
{
    MUST(tl_spin_adaptive(fx.ctx, 0));
    for (int i = 0; i < 50; i++)
        ck_assert_int_eq(spells(1, 5 * TL_USEC) + spells(1, 2 * TL_MSEC), 0);
}

static int turns_left;

static void take_turns(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    if (--turns_left == 0)
        MUST(tl_modify(ctx, event->sub, 0));
}

TEST_EACH(sparse_requests_that_each_take_many_turns_are_no_reason_to_spin, 2)
{
    if (variant.sqpoll)
        not_applicable("under SQPOLL an event is not there at once");
    open_loop(virtual_time_opts());
    MUST(tl_spin_adaptive(fx.ctx, 0));
    tl_sub_opts opts = tl_sub_make(make_fired_eventfd(), 0, take_turns);
    tl_sub sub;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    int vain = 0;
    for (int request = 0; request < 50; request++) {
        MUST(tl_modify(fx.ctx, sub, TL_READ));
        for (turns_left = _i ? 20 : 3; turns_left > 0;)
            turn(TL_FOREVER);
        vain += spells(1, 2 * TL_MSEC);
    }
    ck_assert_int_le(vain, _i ? 2 : 0);
    ck_assert_int_ge(spells(100, 10 * TL_USEC), 60);
}

VIRTUAL_TEST(a_loop_that_misses_only_because_waking_is_slow_finds_that_out)
{
    MUST(tl_spin_adaptive(fx.ctx, 100 * TL_USEC));
    virtual_time.late_ns = 80 * TL_USEC;
    ck_assert_int_ge(spells(100, 60 * TL_USEC), 80);
    ck_assert_int_le(spells(200, 110 * TL_USEC), 20);
}

static tl_idle seen;
static int asked;

static int64_t as_told(tl_ctx *ctx UNUSED, void *arg, const tl_idle *last)
{
    asked++;
    seen = *last;
    return *(int64_t *)arg;
}

VIRTUAL_TEST(a_policy_is_told_of_each_spell_and_decides_the_next)
{
    static int64_t span = 20 * TL_USEC;
    MUST(tl_spin_by(fx.ctx, as_told, &span));
    spells(1, 10 * TL_USEC);
    ck_assert(asked == 1 && !seen.duration_ns && !seen.rounds && !seen.slept);
    spells(1, TL_MSEC);
    ck_assert(seen.duration_ns == 10 * TL_USEC && seen.rounds == 10 && !seen.slept);
    span = -5;
    ck_assert_int_eq(spells(1, TL_MSEC), 0);
    ck_assert(seen.duration_ns == TL_MSEC && seen.rounds == 20 && seen.slept);
    span = TL_FOREVER;
    spells(2, 500 * TL_USEC);
    ck_assert(seen.rounds == 500 && !seen.slept);
    MUST(tl_spin_fixed(fx.ctx, 0));
    ck_assert(spells(3, TL_USEC) == 0 && asked == 5);
}

static bool stop_spinning(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (loop_stats().spins == 7)
        MUST(tl_spin_fixed(ctx, 0));
    return false;
}

VIRTUAL_TEST(a_change_reaches_a_spin_that_is_under_way)
{
    tl_hook_opts hook = tl_hook_make(TL_PHASE_POLL, stop_spinning, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    MUST(tl_spin_fixed(fx.ctx, TL_FOREVER));
    spells(1, TL_SEC);
    ck_assert_uint_le(loop_stats().spins, 8);
}

static int64_t quit_when_asked(tl_ctx *ctx, void *arg UNUSED, const tl_idle *last UNUSED)
{
    return MUST(tl_quit(ctx));
}

static void take_up_policy(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    drain(event->fd);
    MUST(tl_spin_by(ctx, quit_when_asked, NULL));
}

TEST(a_handler_can_give_a_policy_to_a_running_loop_that_has_only_fds)
{
    tl_loop_opts opts = fixture_opts();
    opts.spin_ns = 0;
    open_loop(opts);
    tl_sub_opts sub = tl_sub_make(make_fired_eventfd(), TL_READ, take_up_policy);
    MUST(tl_add(fx.ctx, &sub, NULL, NULL));
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
}

TEST(bad_policies_are_refused)
{
    tl_loop_opts opts = fixture_opts();
    opts.flags = TL_ADAPTIVE_SPIN;
    opts.spin_ns = TL_FOREVER;
    ck_assert_int_eq(tl_loop_new(&opts, &fx.loop), -EINVAL);
    open_loop(fixture_opts());
    ck_assert_int_eq(tl_spin_adaptive(fx.ctx, TL_FOREVER), -EINVAL);
    ck_assert_int_eq(tl_spin_fixed(fx.ctx, -2), -EINVAL);
    ck_assert_int_eq(tl_spin_by(fx.ctx, NULL, NULL), -EINVAL);
}
