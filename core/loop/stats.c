/* Counters, and reports of slow callbacks. */
#include <string.h>

#include <thinloop/timer.h>

#include "core/base/ctx.h"
#include "core/thread/mailbox.h"

int tl_stats_get(tl_ctx *ctx, tl_stats *stats)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (stats->struct_size < sizeof stats->struct_size)
        return -EINVAL;
    tl_stats now = ctx->stats;
    now.struct_size = stats->struct_size;
    now.syscalls = ctx->host.syscalls;
    now.overflows += ctx->host.overflows;
    now.wakeups = ctx->remote ? tl__waker_count(ctx) : 0;
    memcpy(stats, &now, now.struct_size < sizeof now ? now.struct_size : sizeof now);
    return 0;
}

int tl_report_slow(tl_ctx *ctx, int64_t threshold_ns, tl_slow_fn *on_slow, void *arg)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (threshold_ns < 0)
        return -EINVAL;
    ctx->slow_ns = threshold_ns;
    ctx->on_slow = on_slow;
    ctx->slow_arg = arg;
    return 0;
}

void tl__stopwatch_start(tl_ctx *ctx, struct stopwatch *watch, tl_callback_kind kind, tl_sub sub,
                         tl_any_fn *function)
{
    watch->report = (tl_slow_report){.sub = sub, .function = function, .kind = kind};
    watch->started = tl_clock(ctx);
}

void tl__stopwatch_stop(tl_ctx *ctx, struct stopwatch *watch)
{
    watch->report.duration_ns = tl_clock(ctx) - watch->started;
    if (ctx->on_slow && watch->report.duration_ns > ctx->slow_ns)
        ctx->on_slow(ctx, ctx->slow_arg, &watch->report);
}
