/* Taking operations on. A call checks and readies one, fills in what its kind needs, and queues it.
 */
#ifndef THINLOOP_CORE_IO_SUBMIT_H
#define THINLOOP_CORE_IO_SUBMIT_H

#include "core/io/op.h"
#include "core/sub/registry.h"

/* For an operation that has flags, or whose subscriber has no fd. */
int tl__op_check_further(tl_ctx *ctx, const struct box *box, const tl_op *op, uint8_t kind);

/* Whether the operation may be submitted, and if so the box that it is for. */
static ALWAYS_INLINE int op_check(tl_ctx *ctx, tl_sub sub, tl_op *op, uint8_t kind,
                                  struct box **box)
{
    int error = check_open(ctx);
    if (unlikely(error || (error = find_box(ctx, sub, box))))
        return error;
    if (unlikely(op_inside(op)->stage != OP_IDLE))
        return -EBUSY;
    const tl_watch *watch = &(*box)->watch;
    if (unlikely(!op->on_done || watch->interest & TL_MODES))
        return -EINVAL;
    return unlikely(op->flags & ~(uint64_t)TL_OP_LAYER || watch->fd < 0)
               ? tl__op_check_further(ctx, *box, op, kind)
               : 0;
}

/* Readies all of an operation but its request. */
static inline void op_init(tl_ctx *ctx, struct op *op, enum lane lane, uint16_t flags)
{
    assert(lane == kind_of(&op->request)->lane);
    op->lane = (uint8_t)lane;
    op->flags = flags;
    op->urgent_stage = URGENT_NONE;
    op->last_flags = 0;
    op->stop = 0;
    op->bytes = 0;
    op->dependant.kind = &ctx->ops.kind;
    op->expiry.deadline = TL_DEADLINE_NEVER;
}

/* Both of those, with a request that has only its kind. */
int tl__op_prepare(tl_ctx *ctx, tl_sub sub, tl_op *op, uint8_t kind);

static inline bool has_deadline(const tl_op *op)
{
    return unlikely(op->deadline) && op->deadline != TL_FOREVER;
}

/* Puts it on the books, with its deadline, class and marks. Returns the head of its lane. */
struct op *tl__op_enrol(tl_ctx *ctx, struct op *op);

/* Both do that, and have it start in its turn. The second has a short cut for a read or write of a
 * socket, which can have no flags. */
void tl__op_queue_with_care(tl_ctx *ctx, struct op *op);
void tl__op_queue(tl_ctx *ctx, struct op *op);

/* Prepares and queues one of a kind that needs only its request and some op_flags. */
static ALWAYS_INLINE int op_submit(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_request request,
                                   uint16_t flags)
{
    struct box *box;
    int error = op_check(ctx, sub, op, request.kind, &box);
    if (unlikely(error))
        return error;
    struct op *inside = op_inside(op);
    inside->request = request;
    inside->request.watch = &box->watch;
    inside->request.polled = op->flags & TL_OP_POLLED;
    op_init(ctx, inside, tl__kinds[request.kind].lane, flags);
    tl__op_queue(ctx, inside);
    return 0;
}

#endif
