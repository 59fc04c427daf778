#include "core/loop/backend.h"

#include "core/io/kinds.h"

static bool is_complete(const tl_backend *backend)
{
    int for_ops = !!backend->submit + !!backend->cancel + !!backend->group_open +
                  !!backend->group_give + !!backend->group_close;
    return backend->name && backend->open && backend->close && backend->add && backend->modify &&
           backend->remove && backend->wait && (for_ops == 0 || for_ops == 5);
}

static void extend(tl_ctx *ctx, tl_extension extension)
{
    if (!extension.kinds && ctx->backend.submit)
        extension.kinds = TL_KINDS_1_0;
    extension.kinds &= ~PRIVATE_KINDS;
    ctx->extension = extension;
}

int tl__backend_read(tl_ctx *ctx)
{
    int error = tl_opts_read(&ctx->backend, sizeof ctx->backend, ctx->opts.backend);
    if (error || !is_complete(&ctx->backend))
        return error ? error : -EINVAL;
    extend(ctx, tl_extension_make(ctx->opts.backend));
    return ctx->opts.flags & TL_EMBEDDED && !ctx->backend.pollable_fd ? -EOPNOTSUPP : 0;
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
    if (read.kinds && !ctx->backend.submit)
        return -EINVAL;
    extend(ctx, read);
    return 0;
}
