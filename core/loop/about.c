/* What a program may ask about the library and a loop. */
#include <thinloop/thread.h>
#include <thinloop/version.h>

#include "core/base/ctx.h"

int tl_version(void)
{
    return TL_VERSION;
}

const char *tl_backend_name(const tl_backend *backend)
{
    return backend->name;
}

const tl_backend *tl_backend_of(const tl_ctx *ctx)
{
    return ctx->opts.backend;
}

const char *tl_backend_reason(const tl_ctx *ctx)
{
    return ctx->reason;
}

size_t tl_index_in_pool(const tl_ctx *ctx)
{
    return ctx->index;
}
