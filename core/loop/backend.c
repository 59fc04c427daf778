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
    extension.system = &ctx->system;
    ctx->system = system;
    ctx->extension = extension;
    return 0;
}

int tl__backend_read(tl_ctx *ctx)
{
    int error = tl_opts_read(&ctx->backend, sizeof ctx->backend, ctx->opts.backend);
    if (error || !is_complete(&ctx->backend))
        return error ? error : -EINVAL;
    if (ctx->opts.flags & TL_EMBEDDED && !ctx->backend.pollable_fd)
        return -EOPNOTSUPP;
    return extend(ctx, tl_extension_make(ctx->opts.backend));
}

int tl_host_extend(tl_host *host, const tl_extension *extension)
{
    tl_ctx *ctx = ctx_of_host(host);
    if (ctx->driver)
        return -EBUSY;
    tl_extension read;
    int error = tl_opts_read(&read, sizeof read, extension);
    if (error || read.backend != ctx->opts.backend)
        return error;
    return read.kinds && !ctx->backend.submit ? -EINVAL : extend(ctx, read);
}
