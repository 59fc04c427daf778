/* Scenarios for the loop itself: making and freeing it, subscribers, timers, threads. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/sweep.h"

static bool modify(tl_sub sub, uint32_t interest)
{
    uint32_t before, after;
    MUST(tl_get_interest(fx.ctx, sub, &before));
    bool modified = ok(tl_modify(fx.ctx, sub, interest));
    MUST(tl_get_interest(fx.ctx, sub, &after));
    CHECK(after == (modified ? interest : before));
    return modified;
}

static bool use_every_mode(void)
{
    static const uint32_t modes[] = {0, TL_EDGE, TL_ONESHOT};
    calls = 0;
    for (int i = 0; i < COUNT_OF(modes); i++) {
        uint32_t mode = modes[i] & tl_modes(fx.ctx);
        tl_sub_opts opts = tl_sub_make(eventfd_for_this_run(0), TL_READ | mode, count_and_pause);
        opts.align = TL_ALIGN_LIMIT;
        tl_sub sub;
        if (!add_for_this_run(opts, &sub) || !ok(tl_call_again(fx.ctx, sub, TL_READ)))
            return false;
        TURN_UNTIL(calls == 2 * i + 1);
        if (!modify(sub, TL_READ | mode) || !modify(sub, TL_WRITE | mode))
            return false;
        TURN_UNTIL(calls == 2 * i + 2);
    }
    return true;
}

SWEEP(subscribers_in_every_mode, use_every_mode)

static bool outgrow_every_table(void)
{
    calls = 0;
    for (int i = 0; i < 70; i++) {
        tl_sub sub;
        if (!add_for_this_run(tl_sub_make(eventfd_for_this_run(1), TL_READ, count_and_pause), &sub))
            return false;
    }
    TURN_UNTIL(calls == 70);
    return true;
}

SWEEP(more_subscribers_than_the_tables_and_the_batch_start_with, outgrow_every_table)

static void count_tick(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    calls++;
}

static bool quit_after_ticks(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (calls >= 3)
        MUST(tl_quit(ctx));
    return false;
}

static void finish_task(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    finished();
}

static bool use_timers_hooks_and_tasks(void)
{
    static tl_task task;
    tl_timer_opts timer = tl_timer_make(count_tick, NULL);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_END_OF_TURN, quit_after_ticks, NULL);
    if (!add_for_this_run(tl_sub_make(-1, 0, NULL), &timer.owner))
        return false;
    calls = 0;
    task = tl_task_make(finish_task, NULL);
    hook.owner = timer.owner;
    hook.on_drop = timer.on_drop = finished_on_drop;
    if (!started(tl_timer_at(fx.ctx, &timer, 1, NULL)) ||
        !started(tl_timer_after(fx.ctx, &timer, TL_MSEC, NULL)) ||
        !started(tl_timer_every(fx.ctx, &timer, 2 * TL_MSEC, NULL)) ||
        !started(tl_hook_add(fx.ctx, &hook, NULL)) ||
        !started(tl_defer(fx.ctx, timer.owner, &task)))
        return false;
    while (!ok(tl_loop_run(fx.loop)))
        continue;
    return calls >= 3;
}

SWEEP(timers_hooks_and_tasks, use_timers_hooks_and_tasks)

static tl_channel channel;

static void count_and_disable(tl_ctx *ctx, void *arg UNUSED, tl_channel writable)
{
    calls++;
    CHECK(tl_channel_disable_all(ctx, writable) == 0);
}

static bool use_a_channel(void)
{
    tl_channel_opts opts = tl_channel_make(pair_for_this_run().near, NULL);
    opts.on_write = count_and_disable;
    opts.on_drop = finished_on_drop;
    calls = 0;
    if (!started(tl_channel_add(fx.ctx, &opts, &channel)) ||
        !ok(tl_channel_set_reading(fx.ctx, channel, true)) ||
        !ok(tl_channel_set_writing(fx.ctx, channel, true))) {
        CHECK(!tl_channel_is_writing(fx.ctx, channel));
        return false;
    }
    TURN_UNTIL(calls == 1);
    return true;
}

static void delete_channel(void)
{
    (void)tl_delete(fx.ctx, channel.sub);
}

SWEEP(channels, use_a_channel, delete_channel)

static bool hang_up_on_a_channel(void)
{
    int ends[2];
    SYS(pipe2(ends, O_NONBLOCK | O_CLOEXEC));
    SYS(close(ends[1]));
    tl_channel_opts opts = tl_channel_make(for_this_run(ends[0]), NULL);
    opts.on_close = count_and_disable;
    calls = 0;
    if (!ok(tl_channel_add(fx.ctx, &opts, &channel)) ||
        !ok(tl_channel_set_reading(fx.ctx, channel, true)))
        return false;
    TURN_UNTIL(calls == 1);
    return true;
}

SWEEP(a_channel_that_is_hung_up_on, hang_up_on_a_channel, delete_channel)

static void count_signal(tl_ctx *ctx, void *arg UNUSED, const tl_signal_event *event)
{
    calls++;
    MUST(tl_delete(ctx, event->sub));
}

static void count_exit(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_child_event *event)
{
    CHECK(event->exit_code == (ok(event->error) ? 3 : -1));
    if (event->error)
        SYS(TEMP_FAILURE_RETRY(waitpid(event->pid, NULL, 0)));
    calls++;
}

static bool watch_a_signal_and_a_child(void)
{
    sigset_t set;
    SYS(sigemptyset(&set));
    SYS(sigaddset(&set, SIGUSR1));
    MUST(-pthread_sigmask(SIG_BLOCK, &set, NULL));
    tl_signal_opts signalled = tl_signal_make(SIGUSR1, count_signal, NULL);
    signalled.on_drop = finished_on_drop;
    calls = 0;
    if (!started(tl_signal_add(fx.ctx, &signalled, NULL)))
        return false;
    SYS(raise(SIGUSR1));
    tl_child_opts child = tl_child_make(SYS(fork()), count_exit, NULL);
    if (child.pid == 0)
        _exit(3);
    child.on_drop = finished_on_drop;
    if (!started(tl_child_add(fx.ctx, &child, NULL))) {
        SYS(TEMP_FAILURE_RETRY(waitpid(child.pid, NULL, 0)));
        return false;
    }
    TURN_UNTIL(calls == 2);
    return true;
}

SWEEP(signals_and_children, watch_a_signal_and_a_child)

static int64_t give_seven(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    return 7;
}

static bool call_on(tl_remote *remote)
{
    int64_t result = 0;
    bool called = ok(tl_remote_call(remote, give_seven, NULL, patience_ns(), &result));
    CHECK(result == (called ? 7 : 0));
    return called;
}

static bool use_a_thread_and_a_pool(void)
{
    tl_loop_opts loop = variant_opts();
    tl_thread_opts opts = tl_thread_make(NULL, NULL);
    int cpu = SYS(sched_getcpu());
    opts.name = "faults";
    opts.cpus = &cpu;
    opts.cpu_count = 1;
    opts.loop = &loop;
    tl_thread *thread = NULL;
    tl_pool *pool = NULL;
    bool reached = ok(tl_thread_start(&opts, &thread)) && call_on(tl_thread_remote(thread)) &&
                   ok(tl_pool_start(fx.ctx, 2, NULL, &pool)) && call_on(tl_pool_next(pool));
    reached &= ok(tl_thread_stop(thread));
    return ok(tl_pool_stop(pool)) && reached;
}

SWEEP(threads_and_pools, use_a_thread_and_a_pool)

static bool post_to_self(void)
{
    static tl_task task;
    tl_remote *remote = NULL;
    tl_pool *pool = NULL;
    task = tl_task_make(finish_task, NULL);
    bool reached = ok(tl_remote_acquire(fx.ctx, &remote)) &&
                   started(tl_remote_post(remote, &task)) &&
                   ok(tl_pool_start(fx.ctx, 0, NULL, &pool));
    tl_remote_release(remote);
    return ok(tl_pool_stop(pool)) && reached;
}

SWEEP(remotes, post_to_self)

static void finish_op(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                      const tl_result *result)
{
    CHECK(!ok(result->error));
    finished();
}

static bool take_an_embedded_turn(tl_loop *loop)
{
    int64_t timeout_ns;
    if (!ok(tl_loop_fd(loop)) || !ok(tl_loop_prepare(loop, &timeout_ns)))
        return false;
    return ok(tl_loop_run_once(loop, 0));
}

/* The loop is freed with a subscriber watched and an operation in flight. */
static bool open_and_free(tl_loop_opts opts)
{
    static tl_op op;
    static char byte;
    tl_loop *loop = NULL;
    opts.flags |= TL_SHARE_THREAD;
    int opened = tl_loop_new(&opts, &loop);
    if (!ok(opened)) {
        CHECK(loop == NULL);
        return opened == -EOPNOTSUPP; /* NAPI's refusal */
    }
    tl_ctx *ctx = tl_loop_ctx(loop);
    tl_sub_opts watch = tl_sub_make(pair_for_this_run().near, TL_READ, count_and_pause);
    tl_sub sub;
    op = tl_op_make(finish_op);
    bool reached = ok(tl_register_region(ctx, &byte, 1)) && ok(tl_add(ctx, &watch, &sub, NULL)) &&
                   started(tl_read(ctx, sub, &op, &byte, 1)) &&
                   (opts.flags & TL_EMBEDDED ? take_an_embedded_turn(loop)
                                             : ok(tl_loop_run_once(loop, 10 * TL_USEC)));
    CHECK(tl_loop_free(loop) == 0);
    return reached;
}

static bool open_and_free_every_way(void)
{
    tl_loop_opts opts = variant_opts();
    tl_io_uring_opts ring = fx.ring;
    if (!open_and_free(opts))
        return false;
    if (backend_is("poll"))
        return true;
    opts.flags = TL_EMBEDDED;
    if (!open_and_free(opts))
        return false;
    if (!opts.backend_opts)
        return true;
    opts.flags = 0;
    opts.backend_opts = &ring.base;
    ring.flags = TL_IO_URING_SQPOLL | TL_IO_URING_IOPOLL;
    if (!open_and_free(opts))
        return false;
    ring.flags = 0;
    ring.napi_us = 1;
    return open_and_free(opts);
}

SWEEP(making_and_freeing_loops, open_and_free_every_way)

static bool leave_the_choice_open(void)
{
    return open_and_free(tl_loop_defaults());
}

SWEEP(choosing_a_backend, leave_the_choice_open)
