#include "core/loop/backend.h"

#include "core/io/kinds.h"

static bool is_complete(const tl_backend *backend)
{
    int for_ops = !!backend->submit + !!backend->cancel + !!backend->group_open +
                  !!backend->group_give + !!backend->group_close;
    return backend->name && backend->open && backend->close && backend->add && backend->modify &&
           backend->remove && backend->wait && (for_ops == 0 || for_ops == 5);
}

static int extend(tl_ctx *ctx, tl_extension extension)
{
    tl_system system;
    int error =
        tl__system_read(&system, extension.system ? extension.system : tl_system_defaults());
    if (error)
        return error;
    if (!extension.kinds && ctx->backend.submit)
        extension.kinds = TL_KINDS_1_0;
    extension.kinds &= ~PRIVATE_KINDS;
    extension.background_kinds &= extension.kinds;
    extension.system = &ctx->system;
    ctx->system = system;
    ctx->extension = extension;
    return 0;
}

int tl__backend_read(tl_ctx *ctx)
{
    if (!(ctx->unwrapped = tl_unwrap(ctx->opts.backend)))
        return -ENOENT;
    int error = tl_opts_read(&ctx->backend, sizeof ctx->backend, ctx->unwrapped);
    if (error || !is_complete(&ctx->backend))
        return error ? error : -EINVAL;
    if (ctx->opts.flags & TL_EMBEDDED && !ctx->backend.pollable_fd)
        return -EOPNOTSUPP;
    ctx->plays_kernel = ctx->backend.clock && ctx->backend.wake_on;
    return extend(ctx, tl_extension_make(ctx->unwrapped));
}

static int keep_wrapped(struct wrapped *wrapped, const tl_extension *extension)
{
    tl_system system = {0};
    int error = extension->system ? tl__system_read(&system, extension->system) : 0;
    if (error)
        return error;
    wrapped->system = system;
    wrapped->extension = *extension;
    wrapped->extension.system = extension->system ? &wrapped->system : NULL;
    return 0;
}

/* A receive in the backend would take the error that an emulated connect is waiting for. */
static bool are_sound(const tl_ctx *ctx, uint64_t kinds)
{
    const uint64_t receives = TL_KIND(TL_REQ_READ) | TL_KIND(TL_REQ_RECV) |
                              TL_KIND(TL_REQ_RECVMSG) | TL_KIND(TL_REQ_RECV_STREAM);
    return (!kinds || ctx->backend.submit) &&
           (!(kinds & receives) || kinds & TL_KIND(TL_REQ_CONNECT));
}

int tl_host_extend(tl_host *host, const tl_extension *extension)
{
    tl_ctx *ctx = ctx_of_host(host);
    if (ctx->driver)
        return -EBUSY;
    tl_extension read;
    int error = tl_opts_read(&read, sizeof read, extension);
    if (error)
        return error;
    if (read.first_fd < 0 || read.flags & ~TL_EXTENSION_EVERY_CUSTOM)
        return -EINVAL;
    read.struct_size = sizeof read;
    if (read.backend != ctx->unwrapped)
        return keep_wrapped(&ctx->wrapped, &read);
    error = are_sound(ctx, read.kinds) ? extend(ctx, read) : -EINVAL;
    ctx->wrapped.is_heeded |= !error;
    return error;
}

const tl_extension *tl_host_inner_extension(tl_host *host)
{
    const tl_extension *extension = &ctx_of_host(host)->wrapped.extension;
    return extension->struct_size ? extension : NULL;
}

/* A wrapper that knows nothing of extensions passes on whatever it is given. It cannot pass on the
 * system calls, since they would get its driver, and without them the loop would make real ones. */
int tl__backend_opened(tl_ctx *ctx)
{
    const tl_extension *inner = &ctx->wrapped.extension;
    if (ctx->wrapped.is_heeded)
        return 0;
    if (inner->kinds)
        ctx->extension.kinds &= inner->kinds;
    return inner->system ? -EOPNOTSUPP : 0;
}
