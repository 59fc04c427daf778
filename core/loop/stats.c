/* The counters. */
#include <string.h>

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
    now.wakeups = ctx->mailbox.remote ? atomic_load(&ctx->mailbox.remote->wakeups) : 0;
    memcpy(stats, &now, now.struct_size < sizeof now ? now.struct_size : sizeof now);
    return 0;
}
