/* The loop's allocator. */
#include <string.h>

#include "core/base/ctx.h"

void *tl_alloc(tl_ctx *ctx, size_t size)
{
    return on_thread(ctx) ? ctx->host.allocator.alloc(ctx->host.allocator.arg, size) : NULL;
}

void tl_dealloc(tl_ctx *ctx, void *memory)
{
    if (memory && on_thread(ctx))
        ctx->host.allocator.free(ctx->host.allocator.arg, memory);
}

void *tl__grow(tl_ctx *ctx, void *array, uint32_t *capacity, uint32_t index, size_t item_size)
{
    /* By a quarter, since the slack counts toward what each subscriber costs. */
    size_t count = (size_t)index + index / 4 + 16;
    char *grown = count <= INT32_MAX ? tl_alloc(ctx, count * item_size) : NULL;
    if (!grown)
        return NULL;
    size_t kept = *capacity * item_size;
    if (array)
        memcpy(grown, array, kept);
    memset(grown + kept, 0, count * item_size - kept);
    tl_dealloc(ctx, array);
    *capacity = (uint32_t)count;
    return grown;
}
