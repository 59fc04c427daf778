/* The loop's clock, and the turn's time. */
#include <thinloop/timer.h>

#include "core/base/ctx.h"

int64_t tl_clock(tl_ctx *ctx)
{
    return on_thread(ctx) ? read_clock(ctx) : -EPERM;
}

int64_t tl_now(tl_ctx *ctx)
{
    if (!on_thread(ctx) || !ctx->in_turn)
        return tl_clock(ctx);
    return ctx->now ? ctx->now : (ctx->now = tl_clock(ctx));
}
