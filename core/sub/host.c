/* What a backend may ask about a loop. */
#include "core/sub/registry.h"

tl_watch *tl_watch_next(tl_host *host, const tl_watch *after)
{
    tl_ctx *ctx = ctx_of_host(host);
    if (!after && ctx->mailbox.waker.watch.wanted)
        return &ctx->mailbox.waker.watch;
    /* The waker has the zero id, so the subscribers follow it. */
    struct box *box = next_box(ctx, (const struct box *)(const void *)after);
    while (box && box->watch.fd < 0)
        box = next_box(ctx, box);
    return box ? &box->watch : NULL;
}

tl_sub tl_watch_sub(const tl_watch *watch)
{
    return box_sub((const struct box *)(const void *)watch);
}

uint64_t tl_watch_flags(tl_host *host, const tl_watch *watch)
{
    const struct registry *registry = &ctx_of_host(host)->registry;
    return registry->adding == watch ? registry->adding_flags : 0;
}

tl_driver *tl_driver_of(tl_ctx *ctx, const tl_backend *backend)
{
    if (!on_thread(ctx))
        return NULL;
    for (struct wrapper *wrapper = ctx->wrappers; wrapper; wrapper = wrapper->inner)
        if (wrapper->table == backend)
            return wrapper_driver(wrapper);
    return ctx->unwrapped == backend ? ctx->driver : NULL;
}
