/* Operations and the clock. */
#include <thinloop/timer.h>

#include "core/io/op.h"

#define FIRST_PAUSE ((size_t)TL_MSEC)
#define LONGEST_PAUSE (32 * FIRST_PAUSE)

void tl__op_set_deadline(tl_ctx *ctx, struct op *op, int64_t deadline)
{
    if (op->flags & OP_HAS_DEADLINE)
        tl__heap_remove(&ctx->ops.deadlines, &op->expiry);
    op->flags &= (uint16_t)~OP_HAS_DEADLINE;
    op->expiry.deadline = deadline;
    if (deadline == TL_DEADLINE_NEVER)
        return;
    op->flags |= OP_HAS_DEADLINE;
    op->expiry.order = ++ctx->ops.deadlines.last_order;
    tl__heap_insert(&ctx->ops.deadlines, &op->expiry);
}

/* A timer would have to be allocated, so the pause borrows the operation's place in the heap. Such
 * a step has no other use for its size and offset, which hold the pause and the real deadline. */
void tl__op_back_off(tl_ctx *ctx, struct op *op)
{
    tl_request *request = &op->request;
    if (request->size < LONGEST_PAUSE)
        request->size = request->size ? 2 * request->size : FIRST_PAUSE;
    request->offset = op->expiry.deadline;
    int64_t end = time_add(tl_clock(ctx), (int64_t)request->size);
    op->stage = OP_BACKING_OFF;
    tl__op_set_deadline(ctx, op, end < request->offset ? end : request->offset);
}

void tl__ops_expire(tl_ctx *ctx)
{
    struct heap *deadlines = &ctx->ops.deadlines;
    while (deadlines->first && deadlines->first->deadline <= tl_now(ctx)) {
        struct op *op = container_of(deadlines->first, struct op, expiry);
        if (op->stage == OP_BACKING_OFF) {
            tl__op_set_deadline(ctx, op, op->request.offset);
            op_restart(ctx, op);
        } else {
            /* Its time stays as it is, since a worker may be reading it. */
            tl__heap_remove(deadlines, &op->expiry);
            op->flags &= (uint16_t)~OP_HAS_DEADLINE;
            tl__op_stop(ctx, op, -ETIMEDOUT);
        }
    }
}
