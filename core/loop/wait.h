/* The wait of a loop that has more to think of than fds: hooks, deadlines, spinning, sleeping.
 *
 * The usual way to the backend is inline, since every frame that a system call returns through
 * costs a mispredicted return. */
#ifndef THINLOOP_CORE_LOOP_WAIT_H
#define THINLOOP_CORE_LOOP_WAIT_H

#include "core/io/io.h"
#include "core/loop/observe/laps.h"
#include "core/sources/hook.h"
#include "core/sources/timer.h"
#include "core/thread/mailbox.h"

static ALWAYS_INLINE bool has_work(const tl_ctx *ctx)
{
    return (ctx->ops.in_flight && ops_have_work(ctx)) || !list_empty(&ctx->deferred) ||
           ctx->dispatch.again_count || ctx->hooks.have_more || (ctx->quit && ctx->running) ||
           (ctx->mailbox.remote && (ctx->mailbox.posted || mailbox_has_mail(ctx)));
}

/* When the wait must end, `limit` at the latest: TL_DEADLINE_NOW if there is work already. */
static ALWAYS_INLINE int64_t next_deadline(tl_ctx *ctx, int64_t limit)
{
    if (unlikely(has_work(ctx)))
        return TL_DEADLINE_NOW;
    int64_t timer =
        ctx->timers.heap.first ? tl__timers_next(ctx, ctx->latest_time) : TL_DEADLINE_NEVER;
    if (timer < limit)
        limit = timer;
    if (ctx->ops.deadlines.first && ctx->ops.deadlines.first->deadline < limit)
        limit = ctx->ops.deadlines.first->deadline;
    return limit <= ctx->latest_time ? TL_DEADLINE_NOW : limit;
}

static ALWAYS_INLINE int ask_backend(tl_ctx *ctx, int64_t deadline)
{
    ctx->now = 0;
    return BACKEND(ctx, wait, ctx->dispatch.batch, (int)ctx->dispatch.batch_size, deadline);
}

/* One sleep in the backend that other threads can end. */
static ALWAYS_INLINE int sleep_until(tl_ctx *ctx, int64_t deadline)
{
    ctx->stats.waits++;
    if (!ctx->mailbox.remote || deadline == TL_DEADLINE_NOW)
        return ask_backend(ctx, deadline);
    int count = ask_backend(ctx, mailbox_sleep(ctx) ? deadline : TL_DEADLINE_NOW);
    mailbox_awake(ctx);
    /* Alone, the waker is no reason for a turn: its mail may have been taken already. */
    if (count == 1 && unlikely(ctx->dispatch.batch[0].watch == &ctx->mailbox.waker.watch)) {
        tl__waker_drain(ctx);
        return 0;
    }
    return count;
}

/* Those two out of line, the second with its laps if the turn is being timed. */
int64_t tl__next_deadline(tl_ctx *ctx, int64_t limit);
int tl__sleep(tl_ctx *ctx, int64_t deadline);

/* Hands over what is queued, and says how long the backend may then wait. */
static ALWAYS_INLINE int64_t get_ready(tl_ctx *ctx, int64_t limit)
{
    if (ops_can_start(ctx))
        tl__ops_start(ctx);
    return next_deadline(ctx, limit);
}

/* Whether `deadline` has come. If so, that reading of the clock is the turn's time. */
static inline bool has_come(tl_ctx *ctx, int64_t deadline)
{
    return deadline != TL_DEADLINE_NEVER && tl_now(ctx) >= deadline;
}

/* Whether a wait for `deadline` that found no event is over all the same. */
static ALWAYS_INLINE bool is_over(tl_ctx *ctx, int64_t deadline, int64_t limit)
{
    if (likely(has_work(ctx)) || deadline == TL_DEADLINE_NOW)
        return true;
    /* The timer that it was for may have been postponed. */
    return has_come(ctx, deadline) && tl__next_deadline(ctx, limit) == TL_DEADLINE_NOW;
}

/* Spins and sleeps until there is something to do, or `limit` comes. */
int tl__idle(tl_ctx *ctx, int64_t limit);

/* Waits as tl_loop_run_once is asked to, and returns the number of records. */
static ALWAYS_INLINE int wait_with_extras(tl_ctx *ctx, int64_t timeout_ns, bool timed)
{
    if (unlikely(ctx->parked)) {
        ctx->parked = false;
        mailbox_awake(ctx);
    }
    int64_t limit = timeout_ns == TL_FOREVER ? TL_DEADLINE_NEVER
                    : timeout_ns             ? time_add(tl_clock(ctx), timeout_ns)
                                             : TL_DEADLINE_NOW;
    if (run_hooks(ctx, TL_PHASE_BEFORE_WAIT))
        limit = TL_DEADLINE_NOW;
    if (run_hooks(ctx, TL_PHASE_POLL))
        limit = TL_DEADLINE_NOW;
    if (run_each_hook(ctx, TL_PHASE_FLUSH))
        limit = TL_DEADLINE_NOW;
    PHASE_ENDS(ctx, timed, hooks_ns);
    bool skipped = ctx->skipped_wait;
    ctx->skipped_wait = false;
    int64_t deadline = get_ready(ctx, limit);
    if (deadline == TL_DEADLINE_NOW) {
        /* An emulated send has ended at once. Its callback needs no system call, as long as the
         * next turn makes one. */
        ctx->skipped_wait =
            ctx->running && !skipped && !ctx->backend.submit && !list_empty(&ctx->ops.due);
        if (!ctx->skipped_wait)
            return tl__sleep(ctx, TL_DEADLINE_NOW);
        PHASE_ENDS(ctx, timed, starts_ns);
        return 0;
    }
    /* This is the first round of tl__idle, without the work that has just been done. */
    if (likely(!ctx->turn_modes && !(ctx->hooks.phases & TL_PHASE_BEFORE_SLEEP))) {
        int count = sleep_until(ctx, deadline);
        if (count || likely(is_over(ctx, deadline, limit)))
            return count;
    }
    return tl__idle(ctx, limit);
}

#endif
