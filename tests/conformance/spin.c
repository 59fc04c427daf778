/* Busy-polling, and the system calls that it and wake-ups do without. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/conformance/other_thread.h"
#include "tests/conformance/probe.h"
#include "tests/support/seccomp.h"

static probe a;
static tl_remote *remote;
static atomic_int rounds;
static int sleeps, ticks;

static void open_spinning(int64_t spin_ns)
{
    tl_loop_opts opts = fixture_opts();
    opts.spin_ns = spin_ns;
    open_loop(opts);
}

static bool count_phases(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase)
{
    rounds += phase == TL_PHASE_POLL;
    sleeps += phase == TL_PHASE_BEFORE_SLEEP;
    return false;
}

TEST(a_loop_that_spins_for_ever_never_sleeps_yet_keeps_timeouts_and_timers)
{
    open_spinning(TL_FOREVER);
    hook_at(TL_PHASE_POLL | TL_PHASE_BEFORE_SLEEP, count_phases, NULL);
    ck_assert_int_eq(turn(0), 0);
    ck_assert_uint_eq(loop_stats().spins, 0);
    int64_t start = monotonic_ns();
    ck_assert_int_eq(turn(2 * TL_MSEC), 0);
    ck_assert_int_ge(monotonic_ns() - start, 2 * TL_MSEC);
    timer_after(2 * TL_MSEC, tally_tick, &ticks);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_int_eq(sleeps, 0);
}

static void await_spin(void)
{
    int seen = rounds;
    WAIT_UNTIL(rounds > seen + 10);
}

static void fire_in_spin(void)
{
    await_spin();
    fire(a.fd);
}

static void disturb_the_spin(void)
{
    static tl_task task;
    task = tl_task_make(tally_task, &ticks);
    await_spin();
    MUST(tl_remote_post(remote, &task));
    await_spin();
    MUST(tl_remote_quit(remote));
}

TEST(a_spin_sees_posts_and_quit_with_no_wake_up)
{
    open_spinning(TL_FOREVER);
    remote = loop_remote();
    hook_at(TL_PHASE_POLL, count_phases, NULL);
    pthread_t thread = other_thread_start(disturb_the_spin);
    MUST(tl_loop_run(fx.loop));
    other_thread_join(thread);
    ck_assert_int_eq(ticks, 1);
    ck_assert_uint_eq(loop_stats().wakeups, 0);
    ck_assert_uint_gt(loop_stats().spins, 10);
}

TEST(a_spin_ends_for_an_event_that_comes_during_it)
{
    open_spinning(TL_FOREVER);
    probe_add(&a, make_eventfd(), TL_READ);
    hook_at(TL_PHASE_POLL, count_phases, NULL);
    pthread_t thread = other_thread_start(fire_in_spin);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    other_thread_join(thread);
}

static bool end_on_sleep(tl_ctx *ctx UNUSED, void *at, tl_phase phase UNUSED)
{
    *(int64_t *)at = monotonic_ns();
    return true;
}

TEST(a_loop_spins_for_its_time_and_then_makes_the_last_check)
{
    int64_t checked_at = 0;
    open_spinning(2 * TL_MSEC);
    hook_at(TL_PHASE_BEFORE_SLEEP, end_on_sleep, &checked_at);
    int64_t start = monotonic_ns();
    turn(TL_FOREVER);
    ck_assert_int_ge(checked_at - start, 2 * TL_MSEC);
    ck_assert_uint_gt(loop_stats().spins, 0);
}

static bool find_work_late(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    return ++rounds == 100;
}

TEST(a_poll_hook_runs_in_each_round_and_ends_the_spin_with_work)
{
    open_spinning(TL_FOREVER);
    hook_at(TL_PHASE_POLL, find_work_late, NULL);
    turn(TL_FOREVER);
    ck_assert_int_eq(rounds, 100);
    ck_assert_uint_eq(loop_stats().turns, 1);
}

static bool set_timer_late(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (++rounds == 10)
        timer_after(TL_USEC, tally_tick, &ticks);
    return false;
}

TEST(a_timer_set_in_the_middle_of_a_spin_ends_it)
{
    open_spinning(TL_FOREVER);
    hook_at(TL_PHASE_POLL, set_timer_late, NULL);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
}

/* From here on this thread's process dies of any system call but those that the clock and the
 * sanitizers may need. */
static void forbid_system_calls(void)
{
    static const int allowed[] = {SYS_exit_group, SYS_clock_gettime, SYS_mmap, SYS_munmap,
                                  SYS_madvise};
    filter_syscalls(allowed, COUNT_OF(allowed), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

static void exit_at_once(void)
{
    syscall(SYS_exit_group, 0);
}

static bool spin_under_filter(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (++rounds == 100)
        forbid_system_calls();
    if (rounds == 5000)
        exit_at_once();
    return false;
}

static int spin_idly(void)
{
    open_spinning(TL_FOREVER);
    loop_remote();
    probe_add(&a, make_eventfd(), TL_READ);
    timer_after(HOUR, tally_tick, &ticks);
    settle();
    hook_at(TL_PHASE_POLL, spin_under_filter, NULL);
    tl_loop_run(fx.loop);
    return 1;
}

TEST(an_idle_spin_on_io_uring_makes_no_system_call)
{
    only_on_backend("io_uring");
    ck_assert_int_eq(status_of_child(spin_idly), 0);
}

static void post_under_filter(void)
{
    tl_task task = tl_task_make(tally_task, &ticks);
    forbid_system_calls();
    if (tl_remote_post(remote, &task) || tl_remote_wake(remote) || tl_remote_quit(remote))
        abort();
    exit_at_once();
}

static void post_while_awake(probe *self UNUSED)
{
    other_thread_run(post_under_filter);
}

static int wake_an_awake_loop(void)
{
    open_loop(fixture_opts());
    remote = loop_remote();
    expect_idle();
    a.on_event = post_while_awake;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
    return 1;
}

TEST(reaching_a_loop_that_is_awake_makes_no_system_call)
{
    ck_assert_int_eq(status_of_child(wake_an_awake_loop), 0);
}
