/* A borrowed fd that is closed before its subscriber is deleted. */
#include <unistd.h>

#include "tests/conformance/other_thread.h"
#include "tests/conformance/probe.h"

static probe stale, fresh;

/* Adds `stale`, lets the kernel see it if `armed`, and closes its fd. Returns a duplicate. */
static int add_and_close(bool armed)
{
    int duplicate = make_eventfd();
    probe_add(&stale, make_dup(duplicate), TL_READ);
    if (armed)
        settle();
    SYS(close(stale.fd));
    return duplicate;
}

LOOP_TEST_EACH(after_the_delete_a_file_kept_open_elsewhere_causes_no_call_and_no_spin, 2)
{
    probe_add(&fresh, make_eventfd(), TL_READ);
    int duplicate = add_and_close(_i);
    probe_delete(&stale);
    ck_assert_int_eq(stale.drops, 1);
    fire(duplicate);
    probe_expect_silence(&stale);
    fire(fresh.fd);
    RUN_UNTIL(fresh.calls == 2);
}

static void close_then_delete(probe *self)
{
    SYS(close(self->fd));
    probe_delete(self);
}

LOOP_TEST(a_handler_may_close_its_fd_and_then_delete_itself)
{
    stale.on_event = close_then_delete;
    probe_add(&stale, make_dup(make_fired_eventfd()), TL_READ);
    probe_next(&stale);
    probe_expect_silence(&stale);
}

LOOP_TEST_EACH(before_the_delete_the_loop_stays_quiet, 2)
{
    probe_add(&stale, renumber(make_eventfd(), 200), TL_READ);
    if (_i)
        settle();
    SYS(close(stale.fd));
    settle();
    probe_expect_silence(&stale);
    probe_delete(&stale);
}

LOOP_TEST(it_can_still_be_paused)
{
    int duplicate = add_and_close(true);
    int blocker = renumber(make_eventfd(), stale.fd);
    fire(duplicate);
    ck_assert_int_eq(tl_modify(fx.ctx, stale.sub, 0), 0);
    probe_expect_silence(&stale);
    SYS(close(blocker));
    probe_delete(&stale);
    probe_expect_silence(&stale);
}

LOOP_TEST(the_next_holder_of_the_number_gets_only_its_own_events)
{
    int duplicate = add_and_close(true);
    int reused = renumber(make_eventfd(), stale.fd);
    ck_assert_int_eq(probe_try_add(&fresh, reused, TL_READ), -EEXIST);
    probe_delete(&stale);
    probe_add(&fresh, reused, TL_READ);
    fire(duplicate);
    probe_expect_silence(&fresh);
    fire(reused);
    RUN_UNTIL(fresh.calls == 2);
    ck_assert_int_eq(stale.calls, 0);
}

LOOP_TEST(the_same_file_can_come_back_under_the_same_number)
{
    int duplicate = add_and_close(true);
    probe_delete(&stale);
    probe_add(&fresh, renumber(make_dup(duplicate), stale.fd), TL_READ);
    fire(duplicate);
    RUN_UNTIL(fresh.calls == 2);
    probe_delete(&fresh);
    probe_expect_silence(&stale);
}

LOOP_TEST(recovery_neither_wakes_a_spent_one_shot_nor_loses_an_armed_one)
{
    static probe spent;
    need_mode(TL_ONESHOT);
    probe_add(&spent, make_fired_eventfd(), TL_READ | TL_ONESHOT);
    probe_add(&fresh, make_eventfd(), TL_READ | TL_ONESHOT);
    probe_next(&spent);
    int duplicate = add_and_close(true);
    probe_delete(&stale);
    fire(duplicate);
    probe_expect_silence(&spent);
    fire(fresh.fd);
    probe_next(&fresh);
    MUST(tl_modify(fx.ctx, spent.sub, TL_READ | TL_ONESHOT));
    probe_next(&spent);
}

static tl_remote *remote;

static void quit_remotely(void)
{
    MUST(tl_remote_quit(remote));
}

LOOP_TEST(the_loops_wake_up_survives_taking_the_number)
{
    add_and_close(true);
    remote = loop_remote();
    turn(0);
    probe_delete(&stale);
    pthread_t thread = other_thread_once_asleep(quit_remotely);
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    other_thread_join(thread);
    expect_idle();
}

LOOP_TEST(the_loops_timers_survive_taking_the_number)
{
    static int ticks;
    add_and_close(true);
    timer_after(TL_MSEC, tally_tick, &ticks);
    RUN_UNTIL(ticks == 1);
    probe_delete(&stale);
    timer_after(TL_MSEC, tally_tick, &ticks);
    while (ticks < 2)
        turn(TL_FOREVER);
    expect_idle();
}

LOOP_TEST_EACH(nothing_grows_however_often_it_happens, 2)
{
    enum {
        ROUNDS = 2000,
        KEPT = 500
    };
    int kept[KEPT];
    size_t most_blocks = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (round >= KEPT)
            SYS(close(kept[round % KEPT]));
        kept[round % KEPT] = add_and_close(false);
        if (_i)
            turn(0);
        probe_delete(&stale);
        if (fx.memory.blocks > most_blocks)
            most_blocks = fx.memory.blocks;
    }
    ck_assert_uint_lt(most_blocks, ROUNDS / 4);
    probe_expect_silence(&stale);
}

LOOP_TEST(the_loop_can_be_freed_with_it_still_there)
{
    fire(add_and_close(true));
    close_loop();
    ck_assert_int_eq(stale.drops, 1);
}

LOOP_TEST(closing_before_deleting_costs_a_few_system_calls_however_many_others_there_are)
{
    enum {
        CROWD = 900,
        ROUNDS = 1000
    };
    static probe crowd[CROWD];
    need_room_for_fds(CROWD + 1);
    for (int i = 0; i < CROWD; i++)
        probe_add(&crowd[i], make_eventfd(), TL_READ);
    settle();
    uint64_t before = loop_stats().syscalls;
    for (int i = 0; i < ROUNDS; i++) {
        probe_add(&stale, make_eventfd(), TL_READ);
        SYS(close(stale.fd));
        probe_delete(&stale);
    }
    ck_assert_uint_le(loop_stats().syscalls - before, 8 * (uint64_t)ROUNDS);
}
