/* Running inside somebody else's loop. */
#include "core/io/io.h"
#include "core/loop/wait.h"
#include "core/sources/hook.h"
#include "core/sources/timer.h"
#include "core/sub/handling.h"
#include "core/thread/mailbox.h"

int tl_loop_fd(tl_loop *loop)
{
    tl_ctx *ctx = &loop->ctx;
    if (!on_thread(ctx))
        return -EPERM;
    return ctx->opts.flags & TL_EMBEDDED ? ctx->backend.pollable_fd(ctx->driver) : -EINVAL;
}

/* The first half of a turn, up to the sleep. Returns whether a hook found work. */
static bool begin_turn(tl_ctx *ctx)
{
    ctx->in_turn = true;
    ctx->now = 0;
    if (ctx->turn_modes & TURN_TIMED)
        tl__laps_prepare(ctx);
    bool busy = run_hooks(ctx, TL_PHASE_BEFORE_WAIT);
    busy |= run_hooks(ctx, TL_PHASE_POLL);
    busy |= run_hooks(ctx, TL_PHASE_FLUSH);
    busy = busy || run_hooks(ctx, TL_PHASE_BEFORE_SLEEP);
    PHASE_ENDS(ctx, true, hooks_ns);
    tl__ops_start(ctx);
    PHASE_ENDS(ctx, true, starts_ns);
    tl__sweep(ctx);
    ctx->in_turn = false;
    return busy;
}

int(tl_loop_prepare)(tl_loop *loop, int64_t *timeout_ns)
{
    tl_ctx *ctx = &loop->ctx;
    int error = check_idle(ctx);
    if (error || (error = check_open(ctx)))
        return error;
    if (!(ctx->opts.flags & TL_EMBEDDED))
        return -EINVAL;
    ctx->parked = ctx->outer_woken = false;
    mailbox_awake(ctx);
    bool busy = begin_turn(ctx);
    int hidden = ctx->backend.park ? ctx->backend.park(ctx->driver) : 0;
    if (is_timing(ctx))
        (void)lap(ctx, &ctx->instruments.turn.backend_ns);
    ctx->instruments.lap_start = 0;
    if (hidden < 0)
        return hidden;
    (void)tl__timers_next(ctx,
                          TL_DEADLINE_NEVER); /* the outer loop cannot wake for nothing cheaply */
    int64_t deadline = busy || hidden ? TL_DEADLINE_NOW : tl__next_deadline(ctx, TL_DEADLINE_NEVER);
    ctx->parked = true;
    if (deadline == TL_DEADLINE_NOW || !mailbox_sleep(ctx)) {
        *timeout_ns = 0;
    } else if (deadline == TL_DEADLINE_NEVER) {
        *timeout_ns = TL_FOREVER;
    } else {
        int64_t now = tl_clock(ctx);
        *timeout_ns = deadline > now ? deadline - now : 0;
    }
    return 0;
}
