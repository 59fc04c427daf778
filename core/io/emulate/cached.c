/* Reading from the page cache on the loop's thread, which takes a tenth of a trip to a worker. */
#include <sys/stat.h>

#include "core/base/kernel_files.h"
#include "core/io/file.h"

/* Copying more takes longer than the trip. */
#define LARGEST_CACHED_READ ((size_t)128 << 10)

/* A miss starts the device's read on this thread, which takes as long as copying this much. */
#define MISS_COST ((size_t)256 << 10)

/* RWF_NOWAIT also stops at the first page that is not cached. A device has no such pages. */
static bool is_rightly_short(tl_ctx *ctx, const tl_request *request, int64_t count)
{
    struct stat file;
    ctx->host.syscalls++;
    if (SYSTEM(ctx, fd_status, request->watch->fd, &file))
        return false;
    return S_ISREG(file.st_mode) ? request->offset + count >= file.st_size : !S_ISBLK(file.st_mode);
}

static bool is_worth_trying(tl_ctx *ctx, const struct op *op, size_t size)
{
    struct box *box = op_box(op);
    if (box->skips_cache || op->flags & OP_BACKGROUND || size > LARGEST_CACHED_READ ||
        !copy_budget_take(&ctx->ops.cached, ctx->stats.turns, size))
        return false;
    /* A direct read waits for the device, even with RWF_NOWAIT. */
    box->skips_cache = tl__file_is_direct(ctx, box);
    return !box->skips_cache;
}

/* After a part, the worker reads the whole again: its result is then that of one pread(2). */
bool tl__read_cached(tl_ctx *ctx, struct op *op)
{
    tl_request attempt = op->request;
    size_t size = size_of_transfer(&attempt);
    if (!is_worth_trying(ctx, op, size))
        return false;
    attempt.kind = transfer_kind(false, has_traits(&attempt, KIND_VECTORED), true);
    attempt.flags = RW_NOWAIT;
    ctx->host.syscalls++;
    int64_t result = tl_request_run(&attempt);
    op_box(op)->skips_cache = result == -EOPNOTSUPP;
    bool is_hit =
        result == (int64_t)size || (result >= 0 && is_rightly_short(ctx, &attempt, result));
    if (!is_hit)
        copy_budget_charge(&ctx->ops.cached, MISS_COST);
    bool has_ended = is_hit || op->flags & OP_NOWAIT;
    if (has_ended)
        op_stepped(ctx, op, result);
    return has_ended;
}
