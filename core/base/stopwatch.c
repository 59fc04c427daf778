#include "core/base/stopwatch.h"

#include <thinloop/timer.h>

int tl_report_slow(tl_ctx *ctx, int64_t threshold_ns, tl_slow_fn *on_slow, void *arg)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (threshold_ns < 0)
        return -EINVAL;
    ctx->slow.threshold_ns = threshold_ns;
    ctx->slow.on_slow = on_slow;
    ctx->slow.arg = arg;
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
    if (ctx->slow.on_slow && watch->report.duration_ns > ctx->slow.threshold_ns)
        ctx->slow.on_slow(ctx, ctx->slow.arg, &watch->report);
}
