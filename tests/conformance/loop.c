/* Making, running and quitting a loop, and who may. */
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/conformance/backend_wrapper.h"
#include "tests/conformance/other_thread.h"
#include "tests/conformance/probe.h"

static probe a, b;

static void quit(probe *self UNUSED)
{
    MUST(tl_quit(fx.ctx));
}

TEST(the_library_has_the_version_of_its_headers)
{
    ck_assert_int_eq(tl_version(), TL_VERSION);
    ck_assert_int_lt(TL_VERSION_OF(1, 999, 999), TL_VERSION_OF(2, 0, 0));
    ck_assert_int_lt(TL_VERSION_OF(1, 1, 999), TL_VERSION_OF(1, 2, 0));
}

LOOP_TEST(a_loop_takes_the_backend_that_is_named_and_says_why)
{
    ck_assert_ptr_eq(tl_backend_of(fx.ctx), variant.backend());
    ck_assert_str_ne(tl_backend_reason(fx.ctx), "");
}

TEST(freeing_no_loop_is_allowed)
{
    ck_assert_int_eq(tl_loop_free(NULL), 0);
}

LOOP_TEST(an_empty_loop_sleeps_through_its_timeout)
{
    ck_assert_int_eq(turn(0), 0);
    expect_idle();
}

LOOP_TEST(a_turn_counts_its_events_timers_and_tasks_but_not_its_hooks)
{
    static int calls;
    tl_task task = tl_task_make(tally_task, &calls);
    probe_add(&a, make_eventfd(), TL_READ);
    hook_at(TL_PHASE_END_OF_TURN, trace_hook, "hook");
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    timer_after(0, tally_tick, &calls);
    MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    ck_assert_int_eq(turn(0), 3);
    ck_assert_int_eq(a.calls + calls, 3);
    expect_trace("hook");
}

LOOP_TEST(quit_ends_the_run_only_when_the_turn_is_over)
{
    tl_task task = tl_task_make(trace_task, "task");
    a.on_event = b.on_event = quit;
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    MUST(tl_call_again(fx.ctx, b.sub, TL_READ));
    MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    ck_assert_int_eq(a.calls + b.calls, 2);
    expect_trace("task");
}

LOOP_TEST(quit_before_a_run_is_remembered_once)
{
    a.on_event = quit;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    MUST(tl_quit(fx.ctx));
    MUST(tl_quit(fx.ctx));
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    ck_assert_int_eq(a.calls, 0);
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    ck_assert_int_eq(a.calls, 1);
}

LOOP_TEST(single_turns_pay_no_heed_to_quit_and_leave_it_pending)
{
    MUST(tl_quit(fx.ctx));
    expect_idle();
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
}

LOOP_TEST(a_negative_timeout_other_than_for_ever_is_refused)
{
    ck_assert_int_eq(tl_loop_run_once(fx.loop, -2), -EINVAL);
}

LOOP_TEST(the_longest_timeout_does_not_overflow)
{
    static int ticks;
    timer_after(2 * TL_MSEC, tally_tick, &ticks);
    for (int turns = 0; ticks == 0; turns++) {
        ck_assert_int_lt(turns, 10);
        turn(INT64_MAX);
    }
}

TEST(a_failed_wait_is_reported_and_the_loop_runs_again)
{
    open_loop(wrapper_opts());
    a.on_event = quit;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    wrapper.wait_error = -EIO;
    ck_assert_int_eq(tl_loop_run(fx.loop), -EIO);
    wrapper.wait_error = -EIO;
    ck_assert_int_eq(tl_loop_run_once(fx.loop, 0), -EIO);
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    ck_assert_int_eq(a.calls, 1);
}

static pthread_t loop_thread;
static atomic_int interruptions;

static void on_interruption(int signo UNUSED)
{
    interruptions++;
}

static void interrupt_then_fire(void)
{
    for (int sent = 1; sent <= 5; sent++) {
        MUST(-pthread_kill(loop_thread, SIGUSR1));
        nap();
    }
    fire(a.fd);
}

LOOP_TEST(a_signal_neither_fails_nor_ends_a_run)
{
    SYS(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_interruption}, NULL));
    a.on_event = quit;
    probe_add(&a, make_eventfd(), TL_READ);
    loop_thread = pthread_self();
    pthread_t thread = other_thread_once_asleep(interrupt_then_fire);
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    other_thread_join(thread);
    ck_assert_int_eq(a.calls, 1);
    ck_assert_int_gt(interruptions, 0);
}

static void try_to_reenter(void)
{
    ck_assert_int_eq(tl_loop_run(fx.loop), -EBUSY);
    ck_assert_int_eq(tl_loop_run_once(fx.loop, 0), -EBUSY);
    ck_assert_int_eq(tl_loop_free(fx.loop), -EBUSY);
    trace("refused");
}

static void reenter_from_probe(probe *self UNUSED)
{
    try_to_reenter();
}

static void reenter_from_timer(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    try_to_reenter();
}

static void reenter_from_task(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    try_to_reenter();
}

static bool reenter_from_hook(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    try_to_reenter();
    return false;
}

LOOP_TEST(no_callback_of_a_turn_can_run_or_free_the_loop)
{
    tl_task task = tl_task_make(reenter_from_task, NULL);
    a.on_event = reenter_from_probe;
    probe_add(&a, make_eventfd(), TL_READ);
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    timer_after(0, reenter_from_timer, NULL);
    MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    hook_at(TL_PHASE_BEFORE_WAIT | TL_PHASE_END_OF_TURN, reenter_from_hook, NULL);
    turn(0);
    expect_trace("refused refused refused refused refused");
}

LOOP_TEST(no_callback_outside_a_turn_can_run_or_free_the_loop)
{
    tl_task task = tl_task_make(reenter_from_task, NULL);
    a.on_drop = b.on_drop = reenter_from_probe;
    probe_add(&a, -1, 0);
    probe_add(&b, -1, 0);
    probe_delete(&a);
    MUST(tl_remote_run(loop_remote(), &task));
    close_loop();
    expect_trace("refused refused refused");
}

static tl_timer live_timer;
static tl_hook live_hook;
static tl_channel live_channel;

static void trespass_on_the_loop(void)
{
    tl_stats stats = tl_stats_make();
    tl_remote *remote = NULL;
    tl_pool *pool = NULL;
    int64_t timeout_ns = 0;
    ck_assert(!tl_on_loop_thread(fx.ctx));
    ck_assert_ptr_null(tl_current());
    ck_assert_int_eq(tl_loop_run(fx.loop), -EPERM);
    ck_assert_int_eq(tl_loop_run_once(fx.loop, 0), -EPERM);
    ck_assert_int_eq(tl_loop_free(fx.loop), -EPERM);
    ck_assert_int_eq(tl_loop_fd(fx.loop), -EPERM);
    ck_assert_int_eq(tl_loop_prepare(fx.loop, &timeout_ns), -EPERM);
    ck_assert_int_eq(tl_quit(fx.ctx), -EPERM);
    ck_assert_int_eq(tl_stats_get(fx.ctx, &stats), -EPERM);
    ck_assert_int_eq(tl_report_slow(fx.ctx, 1, NULL, NULL), -EPERM);
    ck_assert_int_eq(tl_remote_acquire(fx.ctx, &remote), -EPERM);
    ck_assert_int_eq(tl_pool_start(fx.ctx, 0, NULL, &pool), -EPERM);
    ck_assert_ptr_null(tl_alloc(fx.ctx, 1));
    ck_assert_ptr_eq(tl_loop_ctx(fx.loop), fx.ctx);
    ck_assert_ptr_eq(tl_backend_of(fx.ctx), variant.backend());
}

static void trespass_on_subscribers(void)
{
    int fd = 0;
    uint32_t interest = 0;
    tl_channel_opts channel = tl_channel_make(-1, NULL);
    ck_assert_int_eq(probe_try_add(&b, -1, 0), -EPERM);
    ck_assert_int_eq(tl_modify(fx.ctx, a.sub, 0), -EPERM);
    ck_assert_int_eq(tl_delete(fx.ctx, a.sub), -EPERM);
    ck_assert_int_eq(tl_call_again(fx.ctx, a.sub, TL_READ), -EPERM);
    ck_assert_int_eq(tl_get_fd(fx.ctx, a.sub, &fd), -EPERM);
    ck_assert_int_eq(tl_get_interest(fx.ctx, a.sub, &interest), -EPERM);
    ck_assert_int_eq(tl_set_fd(fx.ctx, a.sub, -1), -EPERM);
    ck_assert_int_eq(tl_disown_fd(fx.ctx, a.sub), -EPERM);
    ck_assert_ptr_null(tl_get(fx.ctx, a.sub));
    ck_assert_uint_eq(tl_find(fx.ctx, a.fd).bits, 0);
    ck_assert_uint_eq(tl_next(fx.ctx, tl_no_sub()).bits, 0);
    ck_assert_int_eq(tl_channel_add(fx.ctx, &channel, &(tl_channel){0}), -EPERM);
    ck_assert_int_eq(tl_channel_set_writing(fx.ctx, live_channel, true), -EPERM);
    ck_assert_int_eq(tl_channel_disable_all(fx.ctx, live_channel), -EPERM);
    ck_assert(!tl_channel_is_reading(fx.ctx, live_channel));
}

static void trespass_on_timers_tasks_and_hooks(void)
{
    tl_timer_opts timer = tl_timer_make(trace_tick, "timer");
    tl_hook_opts hook = tl_hook_make(TL_PHASE_POLL, trace_hook, "hook");
    tl_task task = tl_task_make(trace_task, "task");
    ck_assert_int_eq(tl_timer_at(fx.ctx, &timer, 1, NULL), -EPERM);
    ck_assert_int_eq(tl_timer_after(fx.ctx, &timer, 1, NULL), -EPERM);
    ck_assert_int_eq(tl_timer_every(fx.ctx, &timer, 1, NULL), -EPERM);
    ck_assert_int_eq(tl_timer_rearm_at(fx.ctx, live_timer, 1), -EPERM);
    ck_assert_int_eq(tl_timer_rearm_after(fx.ctx, live_timer, 1), -EPERM);
    ck_assert_int_eq(tl_timer_cancel(fx.ctx, live_timer), -EPERM);
    ck_assert_int_eq(tl_defer(fx.ctx, tl_no_sub(), &task), -EPERM);
    ck_assert_int_eq(tl_hook_add(fx.ctx, &hook, NULL), -EPERM);
    ck_assert_int_eq(tl_hook_delete(fx.ctx, live_hook), -EPERM);
}

LOOP_TEST(another_thread_is_refused_and_finds_nothing)
{
    tl_channel_opts channel = tl_channel_make(make_eventfd(), NULL);
    MUST(tl_channel_add(fx.ctx, &channel, &live_channel));
    MUST(tl_channel_set_reading(fx.ctx, live_channel, true));
    probe_add(&a, make_eventfd(), TL_READ);
    live_timer = timer_after(HOUR, trace_tick, "timer");
    live_hook = hook_at(TL_PHASE_END_OF_TURN, trace_hook, "end");
    other_thread_run(trespass_on_the_loop);
    other_thread_run(trespass_on_subscribers);
    other_thread_run(trespass_on_timers_tasks_and_hooks);
    ck_assert(tl_on_loop_thread(fx.ctx));
    ck_assert_int_eq(turn(0), 0);
    expect_trace("end");
}

LOOP_TEST(a_thread_has_one_loop_at_a_time)
{
    tl_loop_opts opts = variant_opts();
    tl_loop *second = NULL;
    ck_assert_ptr_eq(tl_current(), fx.ctx);
    ck_assert_int_eq(tl_loop_new(&opts, &second), -EEXIST);
    ck_assert_ptr_eq(tl_current(), fx.ctx);
    close_loop();
    ck_assert_ptr_null(tl_current());
    open_loop(fixture_opts());
    ck_assert_ptr_eq(tl_current(), fx.ctx);
}

TEST(loops_that_share_a_thread_never_count)
{
    tl_loop_opts opts = variant_opts();
    opts.flags = TL_SHARE_THREAD;
    tl_loop *before = NULL, *after = NULL;
    MUST(new_loop(&opts, &before));
    ck_assert_ptr_null(tl_current());
    open_loop(fixture_opts());
    MUST(new_loop(&opts, &after));
    ck_assert(tl_on_loop_thread(tl_loop_ctx(after)));
    MUST(tl_loop_run_once(before, 0));
    MUST(tl_loop_free(before));
    MUST(tl_loop_free(after));
    ck_assert_ptr_eq(tl_current(), fx.ctx);
}

LOOP_TEST(ids_from_another_loop_miss)
{
    probe_add(&a, -1, 0);
    tl_timer timer = timer_after(HOUR, trace_tick, "");
    tl_hook hook = hook_at(TL_PHASE_POLL, trace_hook, "");
    close_loop();
    open_loop(fixture_opts());
    probe_add(&b, -1, 0);
    timer_after(HOUR, trace_tick, "");
    hook_at(TL_PHASE_POLL, trace_hook, "");
    ck_assert_int_eq(tl_delete(fx.ctx, a.sub), -ENOENT);
    ck_assert_int_eq(tl_timer_cancel(fx.ctx, timer), -ENOENT);
    ck_assert_int_eq(tl_hook_delete(fx.ctx, hook), -ENOENT);
}

static nlink_t thread_count(void)
{
    struct stat threads;
    SYS(stat("/proc/self/task", &threads));
    return threads.st_nlink - 2;
}

TEST(a_loop_starts_no_thread_unasked)
{
    static int ticks;
    nlink_t before = thread_count();
    open_loop(fixture_opts());
    MUST(tl_remote_wake(loop_remote()));
    timer_after(TL_MSEC, tally_tick, &ticks);
    settle();
    RUN_UNTIL(ticks == 1);
    ck_assert_uint_eq(thread_count(), before + variant.sqpoll);
}

TEST(a_loop_changes_nothing_process_wide)
{
    enum {
        FDS = 64
    };
    bool inherited[FDS];
    struct sigaction before[NSIG] = {0};
    sigset_t mask_before, mask;
    static int ticks;
    for (int fd = 0; fd < FDS; fd++)
        inherited[fd] = is_open(fd);
    for (int signo = 1; signo < NSIG; signo++)
        sigaction(signo, NULL, &before[signo]);
    pthread_sigmask(SIG_BLOCK, NULL, &mask_before);

    open_loop(fixture_opts());
    probe_add(&a, make_eventfd(), TL_READ);
    MUST(tl_remote_wake(loop_remote()));
    timer_after(TL_MSEC, tally_tick, &ticks);
    RUN_UNTIL(ticks == 1);

    for (int fd = 0; fd < FDS; fd++)
        EXPECT(inherited[fd] || !is_open(fd) || fcntl(fd, F_GETFD) & FD_CLOEXEC);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int signo = 1; signo < NSIG; signo++) {
        struct sigaction now;
        EXPECT(sigaction(signo, NULL, &now) < 0 || now.sa_handler == before[signo].sa_handler);
        EXPECT(sigismember(&mask, signo) == sigismember(&mask_before, signo));
    }
}

LOOP_TEST(layers_can_use_the_loops_allocator)
{
    size_t blocks = fx.memory.blocks;
    void *memory = tl_alloc(fx.ctx, 100);
    ck_assert_uint_eq(fx.memory.blocks, blocks + 1);
    ck_assert_uint_eq((uintptr_t)memory % alignof(max_align_t), 0);
    memset(memory, 1, 100);
    tl_dealloc(fx.ctx, memory);
    tl_dealloc(fx.ctx, NULL);
    ck_assert_uint_eq(fx.memory.blocks, blocks);
    fx.memory.fail_all = true;
    ck_assert_ptr_null(tl_alloc(fx.ctx, 100));
}
