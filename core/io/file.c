/* The operations on files. */
#include <thinloop/file.h>

#include <limits.h>

#include "core/io/submit.h"

static int submit(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_request request, uint8_t flags)
{
    /* To io_uring, -1 would mean the file's own position. */
    return request.offset < 0 ? -EINVAL : op_submit(ctx, sub, op, request, flags);
}

static tl_request transfer(tl_request_kind kind, const void *data, size_t size, int64_t offset)
{
    return (tl_request){
        .kind = (uint8_t)kind, .data = writable(data), .size = size, .offset = offset};
}

int tl_pread(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int64_t offset)
{
    return submit(ctx, sub, op, transfer(TL_REQ_PREAD, data, size, offset), 0);
}

int tl_preadv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
              int64_t offset)
{
    if (count > IOV_MAX)
        return -EINVAL;
    return submit(ctx, sub, op, transfer(TL_REQ_PREADV, iov, count, offset), 0);
}

int tl_pwrite(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int64_t offset)
{
    return submit(ctx, sub, op, transfer(TL_REQ_PWRITE, data, size, offset), 0);
}

int tl_pwritev(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
               int64_t offset)
{
    if (count > IOV_MAX)
        return -EINVAL;
    return submit(ctx, sub, op, transfer(TL_REQ_PWRITEV, iov, count, offset), OP_VECTORED);
}

int tl_pwrite_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size,
                   int64_t offset)
{
    return submit(ctx, sub, op, transfer(TL_REQ_PWRITE, data, size, offset), OP_THEN_SYNC);
}

int tl_fsync(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    return submit(ctx, sub, op, (tl_request){.kind = TL_REQ_FSYNC}, 0);
}

int tl_fdatasync(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    return submit(ctx, sub, op, (tl_request){.kind = TL_REQ_FDATASYNC}, 0);
}

int tl_fallocate(tl_ctx *ctx, tl_sub sub, tl_op *op, int mode, int64_t offset, int64_t size)
{
    tl_request request = transfer(TL_REQ_FALLOCATE, NULL, (size_t)size, offset);
    request.flags = mode;
    return size <= 0 ? -EINVAL : submit(ctx, sub, op, request, 0);
}
