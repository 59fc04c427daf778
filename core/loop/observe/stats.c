/* The counters, and asking for reports. */
#include <string.h>

#include "core/loop/observe/observe.h"
#include "core/thread/mailbox.h"

tl_stats tl__stats_of(tl_ctx *ctx)
{
    tl_stats now = ctx->stats;
    now.syscalls = ctx->host.syscalls;
    now.overflows += ctx->host.overflows;
    now.wakeups = ctx->mailbox.remote ? atomic_load(&ctx->mailbox.remote->wakeups) : 0;
    now.subscribers = ctx->registry.count;
    now.operations = ctx->ops.in_flight;
    now.queued_work = tl__workers_backlog(&ctx->ops.workers);
    now.free_buffers = tl__bufpools_available(ctx);
    return now;
}

int tl__copy_out(void *out, const void *from, size_t size)
{
    size_t room = *(size_t *)out;
    if (room < sizeof room)
        return -EINVAL;
    memcpy(out, from, room < size ? room : size);
    *(size_t *)out = room;
    return 0;
}

int tl_stats_get(tl_ctx *ctx, tl_stats *stats)
{
    if (!on_thread(ctx))
        return -EPERM;
    tl_stats now = tl__stats_of(ctx);
    return tl__copy_out(stats, &now, sizeof now);
}

static int check_threshold(const tl_ctx *ctx, int64_t threshold_ns)
{
    if (!on_thread(ctx))
        return -EPERM;
    return threshold_ns < 0 ? -EINVAL : 0;
}

int tl_report_slow(tl_ctx *ctx, int64_t threshold_ns, tl_slow_fn *on_slow, void *arg)
{
    int error = check_threshold(ctx, threshold_ns);
    if (error)
        return error;
    ctx->instruments.slow_ns = threshold_ns;
    ctx->instruments.on_slow = on_slow;
    ctx->instruments.slow_arg = arg;
    instruments_changed(ctx);
    return 0;
}

int tl_report_slow_turns(tl_ctx *ctx, int64_t threshold_ns, tl_slow_turn_fn *on_slow, void *arg)
{
    int error = check_threshold(ctx, threshold_ns);
    if (error)
        return error;
    /* The phases of a turn that is under way have not been told apart. */
    if (on_slow && !ctx->instruments.on_slow_turn) {
        ctx->instruments.turn = (tl_turn_report){0};
        ctx->instruments.lap_start = 0;
    }
    ctx->instruments.slow_turn_ns = threshold_ns;
    ctx->instruments.on_slow_turn = on_slow;
    ctx->instruments.slow_turn_arg = arg;
    instruments_changed(ctx);
    return 0;
}
