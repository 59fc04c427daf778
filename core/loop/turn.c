/* The turn, and running a loop. */
#include "core/io/io.h"
#include "core/loop/wait.h"
#include "core/sources/hook.h"
#include "core/sources/task.h"
#include "core/sources/timer.h"
#include "core/sub/dispatch.h"
#include "core/sub/handling.h"
#include "core/thread/mailbox.h"

/* Whether there is anything to the turn but fds. One branch, not one a feature: after a system call
 * the processor has forgotten much of what it knew about them. */
static inline bool has_extras(const tl_ctx *ctx)
{
    return ctx->hooks.phases | (uintptr_t)ctx->mailbox.remote | (uintptr_t)ctx->timers.heap.first |
           ((uintptr_t)ctx->deferred.next ^ (uintptr_t)&ctx->deferred) | ctx->dispatch.again_count |
           ctx->ops.in_flight | ctx->turn_modes;
}

static inline bool waits_plainly(const tl_ctx *ctx, int64_t timeout_ns)
{
    return !(has_extras(ctx) | (timeout_ns > 0));
}

static inline int wait_plainly(tl_ctx *ctx, int64_t deadline)
{
    int count;
    do {
        ctx->stats.waits++;
        count = BACKEND(ctx, wait, ctx->dispatch.batch, (int)ctx->dispatch.batch_size, deadline);
    } while (unlikely(count == 0) && deadline != TL_DEADLINE_NOW);
    return count;
}

/* Failing to grow loses nothing: what does not fit in one turn comes in the next. */
static void grow_batch(tl_ctx *ctx)
{
    ctx->stats.overflows++;
    uint32_t size = ctx->dispatch.batch_size * 2;
    if (size > ctx->opts.max_batch)
        size = ctx->opts.max_batch;
    tl_ready *batch = size > ctx->dispatch.batch_size ? tl_alloc(ctx, size * sizeof *batch) : NULL;
    if (!batch)
        return;
    tl_dealloc(ctx, ctx->dispatch.batch);
    ctx->dispatch.batch = batch;
    ctx->dispatch.batch_size = size;
}

static ALWAYS_INLINE void run_extras(tl_ctx *ctx, size_t count, bool timed)
{
    if (unlikely(count == ctx->dispatch.batch_size))
        grow_batch(ctx);
    if (ctx->ops.in_flight && ops_can_report(ctx))
        tl__ops_report(ctx);
    PHASE_ENDS(ctx, timed, completions_ns);
    if (unlikely(ctx->timers.heap.first))
        tl__timers_run(ctx);
    PHASE_ENDS(ctx, timed, timers_ns);
    if (ctx->mailbox.remote && !ctx->mailbox.posted && unlikely(mailbox_has_mail(ctx)))
        tl__mailbox_take(ctx);
    if (unlikely(!list_empty(&ctx->deferred)))
        tl__deferred_run(ctx, 0);
    if (unlikely(ctx->mailbox.posted || ctx->mailbox.quit))
        tl__posted_run(ctx, 0);
    PHASE_ENDS(ctx, timed, tasks_ns);
    ctx->hooks.have_more = run_each_hook(ctx, TL_PHASE_END_OF_TURN);
    PHASE_ENDS(ctx, timed, hooks_ns);
}

static NOINLINE void run_handlers_with_care(tl_ctx *ctx, size_t count)
{
    uint32_t asked = tl__dispatch_merge_again(ctx, count);
    report_quiet_sends(ctx);
    tl__dispatch_with_care(ctx, count, asked);
}

static ALWAYS_INLINE void run_handlers(tl_ctx *ctx, size_t count, bool plain)
{
    ctx->dispatch.batch_used = count;
    if (unlikely(ctx->dispatch.again_count | ctx->times_callbacks)) {
        run_handlers_with_care(ctx, count);
    } else {
        if (unlikely(!plain))
            report_quiet_sends(ctx);
        /* A lone event has no batch to share the cost of a call with. */
        if (likely(count == 1))
            dispatch_record(ctx, ctx->dispatch.batch);
        else if (count)
            tl__dispatch(ctx, count);
    }
    ctx->dispatch.batch_used = 0;
}

static ALWAYS_INLINE void sweep(tl_ctx *ctx)
{
    if (unlikely(ctx->handling.owes_release | (uintptr_t)ctx->handling.buried))
        tl__sweep(ctx);
}

/* Returns 0 or an error. `*plain` says whether this turn may wait plainly, and then whether the
 * next may, if nothing comes between them.
 *
 * Always inlined: every frame that a system call returns through costs a mispredicted return. */
static ALWAYS_INLINE int run_phases(tl_ctx *ctx, int64_t timeout_ns, bool *plain, bool timed)
{
    ctx->stats.turns++;
    ctx->in_turn = true;
    ctx->now = 0;
    int count = likely(*plain) ? wait_plainly(ctx, timeout_ns ? TL_DEADLINE_NEVER : TL_DEADLINE_NOW)
                               : wait_with_extras(ctx, timeout_ns, timed);
    if (likely(count >= 0)) {
        run_handlers(ctx, (size_t)count, *plain);
        PHASE_ENDS(ctx, timed, events_ns);
        ctx->hooks.have_more = false;
        if (unlikely(!*plain | has_extras(ctx) | ((uint32_t)count == ctx->dispatch.batch_size))) {
            run_extras(ctx, (size_t)count, timed);
            *plain = waits_plainly(ctx, timeout_ns);
        }
    }
    sweep(ctx);
    ctx->in_turn = timed;
    return count < 0 ? count : 0;
}

static uint64_t count_callbacks(const tl_ctx *ctx)
{
    return ctx->stats.events + ctx->stats.completions + ctx->callbacks;
}

/* The report is a callback like any other, so the turn ends only after it. */
static NOINLINE int timed_turn(tl_ctx *ctx, int64_t timeout_ns)
{
    uint64_t before = count_callbacks(ctx);
    int64_t start = ctx->instruments.lap_start = read_clock(ctx);
    int error = run_phases(ctx, timeout_ns, &(bool){false}, true);
    if (is_timing(ctx))
        tl__laps_end(ctx, start, count_callbacks(ctx) - before);
    sweep(ctx);
    ctx->in_turn = false;
    return error;
}

static ALWAYS_INLINE int turn(tl_ctx *ctx, int64_t timeout_ns, bool *plain)
{
    if (unlikely(!*plain) && unlikely(ctx->turn_modes & TURN_TIMED))
        return timed_turn(ctx, timeout_ns);
    return run_phases(ctx, timeout_ns, plain, false);
}

int(tl_loop_run_once)(tl_loop *loop, int64_t timeout_ns)
{
    tl_ctx *ctx = &loop->ctx;
    int error = check_idle(ctx);
    if (error || (error = check_open(ctx)))
        return error;
    if (timeout_ns < TL_FOREVER)
        return -EINVAL;
    uint64_t before = count_callbacks(ctx);
    error = turn(ctx, timeout_ns, &(bool){waits_plainly(ctx, timeout_ns)});
    return error ? error : (int)(count_callbacks(ctx) - before);
}

int(tl_loop_run)(tl_loop *loop)
{
    tl_ctx *ctx = &loop->ctx;
    int result = check_idle(ctx);
    if (result || (result = check_open(ctx)))
        return result;
    ctx->running = true;
    for (bool plain = waits_plainly(ctx, TL_FOREVER); likely(!ctx->quit && !result);)
        result = turn(ctx, TL_FOREVER, &plain);
    ctx->running = false;
    if (result)
        return result;
    ctx->quit = false;
    return 0;
}

int tl_quit(tl_ctx *ctx)
{
    if (!on_thread(ctx))
        return -EPERM;
    ctx->quit = true;
    return 0;
}
