/* Waking a loop from another thread. */
#include "core/sub/registry.h"
#include "core/thread/remote.h"

static int watch_waker(tl_ctx *ctx, int fd)
{
    int error = tl__registry_reserve_fd(ctx, fd);
    if (error)
        return error;
    tl_watch *watch = &ctx->mailbox.waker.watch;
    watch->fd = fd;
    tl__registry_set_aside(ctx, fd, true);
    if (ctx->backend.wake_on) {
        error = ctx->backend.wake_on(ctx->driver, fd);
    } else {
        /* Every write is an edge, so where there are edges the counter need never be read. */
        watch->wanted = (uint16_t)(TL_READ | (ctx->backend.modes & TL_EDGE));
        error = BACKEND(ctx, add, watch);
    }
    if (error) {
        watch->wanted = 0;
        tl__registry_set_aside(ctx, fd, false);
    }
    return error;
}

int tl__waker_open(tl_ctx *ctx, tl_remote *remote)
{
    tl_waker *waker = &remote->waker;
    int error = SYSTEM(ctx, waker_open, waker);
    if (error || waker->fd < 0)
        return error;
    if ((error = tl__registry_claim(ctx, &waker->fd)) || (error = watch_waker(ctx, waker->fd)))
        waker->close(waker);
    return error;
}

void tl__waker_unwatch(tl_ctx *ctx)
{
    uint32_t before = ctx->mailbox.waker.watch.wanted;
    ctx->mailbox.waker.watch.wanted = 0;
    if (before)
        BACKEND(ctx, remove, &ctx->mailbox.waker.watch, before);
}

void tl__waker_drain(tl_ctx *ctx)
{
    if (ctx->mailbox.waker.watch.wanted & TL_EDGE)
        return;
    ctx->host.syscalls++;
    tl__eventfd_drain(ctx->mailbox.waker.watch.fd);
}

void tl__waker_wake(tl_remote *remote)
{
    atomic_fetch_add_explicit(&remote->wakeups, 1, memory_order_relaxed);
    remote->waker.wake(&remote->waker);
}

void tl__wake_outer_loop(tl_ctx *ctx)
{
    if (!ctx->outer_woken)
        tl__waker_wake(ctx->mailbox.remote);
    ctx->outer_woken = true;
}
