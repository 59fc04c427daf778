#include "core/loop/wait.h"

#include "core/io/io.h"
#include "core/sources/hook.h"
#include "core/sources/timer.h"
#include "core/thread/mailbox.h"

/* A backend's own clock may move only while it sleeps. A spin that waits on such a clock gives up
 * after this many rounds. */
enum {
    STILL_ROUNDS = 1000
};

static ALWAYS_INLINE bool has_work(const tl_ctx *ctx)
{
    return (ctx->ops.in_flight && ops_have_work(ctx)) || !list_empty(&ctx->deferred) ||
           ctx->dispatch.again_count || ctx->hooks.have_more || (ctx->quit && ctx->running) ||
           (ctx->mailbox.remote && (ctx->mailbox.posted || mailbox_has_mail(ctx)));
}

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

int64_t tl__next_deadline(tl_ctx *ctx, int64_t limit)
{
    return next_deadline(ctx, limit);
}

static ALWAYS_INLINE int ask_backend(tl_ctx *ctx, int64_t deadline)
{
    ctx->now = 0;
    return ctx->backend.wait(ctx->driver, ctx->dispatch.batch, (int)ctx->dispatch.batch_size,
                             deadline);
}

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

int tl__sleep(tl_ctx *ctx, int64_t deadline)
{
    return sleep_until(ctx, deadline);
}

/* Hands over what is queued, and says how long the backend may then wait. */
static ALWAYS_INLINE int64_t get_ready(tl_ctx *ctx, int64_t limit)
{
    if (ops_can_start(ctx))
        tl__ops_start(ctx);
    return next_deadline(ctx, limit);
}

/* Whether `deadline` has come. If so, that reading of the clock is the turn's time. */
static bool has_come(tl_ctx *ctx, int64_t deadline)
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

/* Returns true, with `count` set, if the wait is over; false if it is time to sleep. */
static bool spin(tl_ctx *ctx, int64_t limit, int *count)
{
    int64_t span = ctx->opts.spin_ns;
    int64_t end = span == TL_FOREVER ? TL_DEADLINE_NEVER : time_add(tl_clock(ctx), span);
    for (int still = 0; still < STILL_ROUNDS;) {
        int64_t before = ctx->latest_time;
        ctx->stats.spins++;
        int64_t deadline = get_ready(ctx, limit);
        *count = ask_backend(ctx, TL_DEADLINE_NOW);
        if (*count || is_over(ctx, deadline, limit))
            return true;
        if (has_come(ctx, end))
            break;
        if (ctx->backend.clock && ctx->now == before)
            still += ctx->now != 0;
        if (run_hooks(ctx, TL_PHASE_POLL))
            limit = TL_DEADLINE_NOW;
    }
    return false;
}

static NOINLINE int idle(tl_ctx *ctx, int64_t limit)
{
    int count = 0;
    if (ctx->opts.spin_ns && spin(ctx, limit, &count))
        return count;
    for (;;) {
        int64_t deadline =
            get_ready(ctx, run_hooks(ctx, TL_PHASE_BEFORE_SLEEP) ? TL_DEADLINE_NOW : limit);
        count = tl__sleep(ctx, deadline);
        if (count || is_over(ctx, deadline, limit))
            return count;
    }
}

static NOINLINE int idle_timed(tl_ctx *ctx, int64_t limit)
{
    int64_t start = tl_clock(ctx);
    int count = idle(ctx, limit);
    ctx->stats.idle_ns += tl_now(ctx) - start;
    return count;
}

int tl__wait(tl_ctx *ctx, int64_t timeout_ns)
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
    bool skipped = ctx->skipped_wait;
    ctx->skipped_wait = false;
    int64_t deadline = get_ready(ctx, limit);
    if (deadline == TL_DEADLINE_NOW) {
        /* An emulated send has ended at once. Its callback needs no system call, as long as the
         * next turn makes one. */
        ctx->skipped_wait =
            ctx->running && !skipped && !ctx->backend.submit && !list_empty(&ctx->ops.due);
        return ctx->skipped_wait ? 0 : tl__sleep(ctx, TL_DEADLINE_NOW);
    }
    if (unlikely(ctx->opts.flags & TL_TIME_IDLE))
        return idle_timed(ctx, limit);
    /* This is the first round of idle(), without the work that has just been done. */
    if (likely(!ctx->opts.spin_ns && !(ctx->hooks.phases & TL_PHASE_BEFORE_SLEEP))) {
        int count = sleep_until(ctx, deadline);
        if (count || likely(is_over(ctx, deadline, limit)))
            return count;
    }
    return idle(ctx, limit);
}
