/* Edge-triggered, one-shot and exclusive subscribers, on backends that have them. */
#include <unistd.h>

#include "tests/conformance/backend_wrapper.h"
#include "tests/conformance/probe.h"

static probe a;

TEST(a_mode_that_the_backend_lacks_is_refused_and_can_be_asked_about)
{
    static const uint32_t modes[] = {TL_EDGE, TL_ONESHOT};
    tl_loop_opts opts = wrapper_opts();
    wrapper.backend.modes = 0;
    open_loop(opts);
    ck_assert_uint_eq(tl_modes(fx.ctx), 0);
    ck_assert(!has_mode(TL_EXCLUSIVE));
    probe_add(&a, make_fired_eventfd(), TL_READ);
    for (int i = 0; i < COUNT_OF(modes); i++) {
        ck_assert(!has_mode(modes[i]));
        ck_assert_int_eq(tl_modify(fx.ctx, a.sub, TL_READ | modes[i]), -EOPNOTSUPP);
    }
    RUN_UNTIL(a.calls == 2);
}

/* The tests of a mode do not apply without it, so none of them would notice that it had gone. */
LOOP_TEST(epoll_and_io_uring_have_every_mode)
{
    if (!backend_is("epoll") && !backend_is("io_uring"))
        not_applicable("other backends choose their modes");
    ck_assert_uint_eq(tl_modes(fx.ctx), TL_MODES);
}

LOOP_TEST(an_edge_subscriber_hears_the_first_state_and_then_each_change)
{
    need_mode(TL_EDGE);
    fd_pair pair = make_socket_pair();
    put(pair.far, "before the add");
    probe_add(&a, pair.near, TL_READ | TL_EDGE);
    for (int change = 0; change < 3; change++) {
        ck_assert_uint_eq(probe_next(&a), TL_READ);
        probe_expect_silence(&a);
        put(pair.far, "more");
    }
    SYS(close(pair.far));
    RUN_UNTIL(a.ready & TL_HANGUP);
    settle();
    probe_expect_silence(&a);
}

static void rearm(probe *self)
{
    uint32_t interest = 0;
    MUST(tl_get_interest(fx.ctx, self->sub, &interest));
    MUST(tl_modify(fx.ctx, self->sub, interest));
}

static const uint32_t rearmed_modes[] = {TL_EDGE, TL_ONESHOT, TL_EDGE | TL_ONESHOT};

LOOP_TEST_EACH(modify_reports_the_state_again_from_outside_or_inside_the_handler, 3)
{
    need_mode(rearmed_modes[_i]);
    probe_add(&a, make_fired_eventfd(), TL_READ | rearmed_modes[_i]);
    probe_next(&a);
    probe_expect_silence(&a);
    rearm(&a);
    a.on_event = rearm;
    RUN_UNTIL(a.calls == 10);
    a.on_event = NULL;
    probe_next(&a);
    probe_expect_silence(&a);
}

LOOP_TEST_EACH(a_subscriber_can_move_between_level_and_another_mode, 2)
{
    need_mode(rearmed_modes[_i]);
    probe_add(&a, make_fired_eventfd(), TL_READ);
    for (int round = 0; round < 2; round++) {
        probe_next(&a);
        probe_next(&a);
        MUST(tl_modify(fx.ctx, a.sub, TL_READ | rearmed_modes[_i]));
        probe_next(&a);
        settle();
        probe_expect_silence(&a);
        MUST(tl_modify(fx.ctx, a.sub, TL_READ));
    }
}

LOOP_TEST(a_mode_alone_is_paused)
{
    fd_pair pair = make_socket_pair();
    SYS(close(pair.far));
    probe_add(&a, pair.near, tl_modes(fx.ctx) & (TL_EDGE | TL_ONESHOT));
    probe_expect_silence(&a);
}

LOOP_TEST(a_spent_one_shot_hears_nothing_not_even_a_hang_up)
{
    need_mode(TL_ONESHOT);
    fd_pair pair = make_socket_pair();
    probe_add(&a, pair.near, TL_READ | TL_ONESHOT);
    put(pair.far, "x");
    probe_next(&a);
    put(pair.far, "y");
    SYS(close(pair.far));
    probe_expect_silence(&a);
    rearm(&a);
    ck_assert_uint_eq(probe_next(&a), TL_READ | TL_HANGUP);
    probe_expect_silence(&a);
}

static void rearm_other_once(probe *self)
{
    self->on_event = self->other->on_event = NULL;
    MUST(tl_modify(fx.ctx, self->other->sub, TL_READ | TL_ONESHOT));
}

LOOP_TEST(a_one_shot_modified_while_in_the_batch_still_reports_once)
{
    static probe b = {.on_event = rearm_other_once, .other = &a};
    need_mode(TL_ONESHOT);
    a = (probe){.on_event = rearm_other_once, .other = &b};
    probe_add(&a, make_fired_eventfd(), TL_READ | TL_ONESHOT);
    probe_add(&b, make_fired_eventfd(), TL_READ | TL_ONESHOT);
    RUN_UNTIL(a.calls && b.calls);
    settle();
    ck_assert_int_eq(a.calls + b.calls, 2);
}

LOOP_TEST(an_exclusive_subscriber_is_level_triggered_and_cannot_be_modified)
{
    need_mode(TL_EXCLUSIVE);
    probe_add(&a, make_eventfd(), TL_READ | TL_EXCLUSIVE);
    ck_assert_int_eq(tl_modify(fx.ctx, a.sub, TL_READ), -EINVAL);
    ck_assert_int_eq(tl_modify(fx.ctx, a.sub, TL_WRITE | TL_EXCLUSIVE), -EINVAL);
    probe_expect_silence(&a);
    fire(a.fd);
    RUN_UNTIL(a.calls == 3);
}

LOOP_TEST(exclusive_has_the_same_limits_everywhere)
{
    static const uint32_t others[] = {TL_ONESHOT, TL_PRIORITY, TL_READ_CLOSED};
    need_mode(TL_EXCLUSIVE);
    need_mode(TL_ONESHOT);
    int fd = make_eventfd();
    for (int i = 0; i < COUNT_OF(others); i++)
        ck_assert_int_eq(probe_try_add(&a, fd, TL_READ | TL_EXCLUSIVE | others[i]), -EINVAL);
    probe_add(&a, fd, TL_READ);
    ck_assert_int_eq(tl_modify(fx.ctx, a.sub, TL_READ | TL_EXCLUSIVE), -EINVAL);
}
