/* Taking operations on. A call checks and readies one, fills in what its kind needs, and queues it.
 */
#ifndef THINLOOP_CORE_IO_SUBMIT_H
#define THINLOOP_CORE_IO_SUBMIT_H

#include "core/io/op.h"
#include "core/sub/registry.h"

/* Whether an operation of that kind may have TL_OP_POLLED. */
int tl__op_check_polled(tl_ctx *ctx, uint8_t kind);

static ALWAYS_INLINE int check_op(tl_ctx *ctx, const struct box *box, tl_op *op, uint8_t kind)
{
    if (unlikely(op_inside(op)->stage != OP_IDLE))
        return -EBUSY;
    if (unlikely(!op->on_done || op->flags & ~(uint64_t)TL_OP_POLLED ||
                 box->watch.interest & TL_MODES))
        return -EINVAL;
    if (unlikely(box->watch.fd < 0) && tl__kinds[kind].fds)
        return -EBADF;
    return unlikely(op->flags) ? tl__op_check_polled(ctx, kind) : 0;
}

static ALWAYS_INLINE int op_prepare(tl_ctx *ctx, tl_sub sub, tl_op *op, uint8_t kind)
{
    struct box *box;
    int error = check_open(ctx);
    if (unlikely(error || (error = find_box(ctx, sub, &box)) ||
                 (error = check_op(ctx, box, op, kind))))
        return error;
    struct op *inside = op_inside(op);
    inside->lane = tl__kinds[kind].lane;
    inside->flags = 0;
    inside->urgent_stage = URGENT_NONE;
    inside->last_flags = 0;
    inside->stop = 0;
    inside->ctx = ctx;
    inside->request = (tl_request){.watch = &box->watch, .kind = kind, .polled = op->flags != 0};
    inside->bytes = 0;
    inside->dependant.kind = &tl__op_kind;
    inside->expiry.deadline = TL_DEADLINE_NEVER;
    return 0;
}

static inline bool has_deadline(const tl_op *op)
{
    return unlikely(op->deadline) && op->deadline != TL_FOREVER;
}

/* op_prepare out of line, for all but the busiest calls. */
int tl__op_prepare(tl_ctx *ctx, tl_sub sub, tl_op *op, uint8_t kind);

void tl__op_queue(tl_ctx *ctx, struct op *op);

/* Prepares and queues one of a kind that needs only its request and some op_flags. */
static inline int op_submit(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_request request, uint8_t flags)
{
    int error = tl__op_prepare(ctx, sub, op, request.kind);
    if (error)
        return error;
    struct op *inside = op_inside(op);
    inside->flags |= flags;
    inside->request.data = request.data;
    inside->request.size = request.size;
    inside->request.offset = request.offset;
    inside->request.flags = request.flags;
    tl__op_queue(ctx, inside);
    return 0;
}

static inline void aim_at_bytes(struct op *op, const void *data, size_t size)
{
    op->request.data = writable(data);
    op->request.size = size;
}

static inline void aim_at_message(struct op *op, const struct msghdr *message)
{
    op->flags |= OP_VECTORED;
    op->unsent = *message;
    op->request.message = &op->unsent;
}

#endif
