/* The operations on files. */
#include <thinloop/file.h>

#include <limits.h>
#include <sys/file.h>

#include "core/io/emulate/disk.h"
#include "core/io/submit.h"

static int submit(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_request request, uint16_t flags)
{
    /* To io_uring, -1 would mean the file's own position. */
    return request.offset < 0 ? -EINVAL : op_submit(ctx, sub, op, request, flags);
}

/* A backend that runs plain writes keeps them, even if it does not know RWF_DSYNC. */
static bool can_sync_in_write(const tl_ctx *ctx, const tl_op *op, bool vectored)
{
    uint64_t kinds = declared_kinds(ctx, op->flags & TL_OP_BACKGROUND);
    return kinds & TL_KIND(transfer_kind(true, vectored, true)) ||
           !(kinds & TL_KIND(transfer_kind(true, vectored, false)));
}

/* `kind` is one without flags. If it has vectors, `data` and `size` are those and their count. */
static int transfer(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_request_kind kind, const void *data,
                    size_t size, int64_t offset, uint16_t flags)
{
    tl_request request = {
        .kind = (uint8_t)kind, .data = writable(data), .size = size, .offset = offset};
    bool writes = has_traits(&request, KIND_WRITES), vectored = has_traits(&request, KIND_VECTORED);
    if (vectored && size > IOV_MAX)
        return -EINVAL;
    /* The ring and the system call disagree about whether an empty one would wait. */
    if (op->flags & TL_OP_NOWAIT && size_of_transfer(&request)) {
        request.flags |= RW_NOWAIT;
        flags |= OP_NOWAIT;
    }
    if (op->flags & TL_OP_DSYNC && !(flags & OP_THEN_SYNC)) {
        bool in_write = can_sync_in_write(ctx, op, vectored);
        request.flags |= in_write ? RW_DSYNC : 0;
        flags |= in_write ? OP_SYNCS_ITSELF : OP_THEN_SYNC;
    }
    request.kind = transfer_kind(writes, vectored, request.flags);
    return submit(ctx, sub, op, request, flags);
}

int tl_pread(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int64_t offset)
{
    return transfer(ctx, sub, op, TL_REQ_PREAD, data, size, offset, 0);
}

int tl_preadv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
              int64_t offset)
{
    return transfer(ctx, sub, op, TL_REQ_PREADV, iov, count, offset, 0);
}

int tl_pread_fd(tl_ctx *ctx, tl_sub sub, tl_op *op, int file, void *data, size_t size,
                int64_t offset)
{
    tl_request request = {
        .kind = TL_REQ_PREAD_FD, .flags = file, .data = data, .size = size, .offset = offset};
    return file < 0 ? -EBADF : submit(ctx, sub, op, request, 0);
}

int tl_pwrite(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int64_t offset)
{
    return transfer(ctx, sub, op, TL_REQ_PWRITE, data, size, offset, 0);
}

int tl_pwritev(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
               int64_t offset)
{
    return transfer(ctx, sub, op, TL_REQ_PWRITEV, iov, count, offset, OP_VECTORED);
}

int tl_pwrite_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size,
                   int64_t offset)
{
    return transfer(ctx, sub, op, TL_REQ_PWRITE, data, size, offset, OP_THEN_SYNC);
}

int tl_pwritev_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
                    int64_t offset)
{
    return transfer(ctx, sub, op, TL_REQ_PWRITEV, iov, count, offset, OP_VECTORED | OP_THEN_SYNC);
}

int tl_fsync(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    return submit(ctx, sub, op, (tl_request){.kind = TL_REQ_FSYNC}, 0);
}

int tl_fdatasync(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    return submit(ctx, sub, op, (tl_request){.kind = TL_REQ_FDATASYNC}, 0);
}

static tl_request on_range(tl_request_kind kind, int64_t offset, int64_t size, int flags)
{
    return (tl_request){
        .kind = (uint8_t)kind, .offset = offset, .size = (size_t)size, .flags = flags};
}

int tl_fallocate(tl_ctx *ctx, tl_sub sub, tl_op *op, int mode, int64_t offset, int64_t size)
{
    return size <= 0 ? -EINVAL
                     : submit(ctx, sub, op, on_range(TL_REQ_FALLOCATE, offset, size, mode), 0);
}

int tl_ftruncate(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t size)
{
    return submit(ctx, sub, op, (tl_request){.kind = TL_REQ_FTRUNCATE, .offset = size}, 0);
}

int tl_sync_file_range(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t offset, int64_t size,
                       unsigned flags)
{
    if (size < 0 || flags & ~(unsigned)RANGE_FLAGS)
        return -EINVAL;
    return submit(ctx, sub, op, on_range(TL_REQ_SYNC_FILE_RANGE, offset, size, (int)flags),
                  flags & RANGE_WAITS ? OP_SYNCS_ITSELF : 0);
}

int tl_fadvise(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t offset, int64_t size, int advice)
{
    return size < 0 ? -EINVAL
                    : submit(ctx, sub, op, on_range(TL_REQ_FADVISE, offset, size, advice), 0);
}

int tl_flock(tl_ctx *ctx, tl_sub sub, tl_op *op, int operation)
{
    int lock = operation & ~LOCK_NB;
    if (lock != LOCK_SH && lock != LOCK_EX && lock != LOCK_UN)
        return -EINVAL;
    int error = submit(ctx, sub, op, (tl_request){.kind = TL_REQ_FLOCK, .flags = lock | LOCK_NB},
                       operation & LOCK_NB ? OP_NOWAIT : 0);
    if (!error)
        op_box(op_inside(op))->may_be_locked = true;
    return error;
}
