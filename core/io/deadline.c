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

/* A timer would have to be allocated, so the pause borrows the operation's place in the heap. */
void tl__op_pause(tl_ctx *ctx, struct op *op, int64_t pause_ns)
{
    int64_t deadline = op->result = op->expiry.deadline;
    int64_t end = time_add(tl_clock(ctx), pause_ns);
    op->stage = OP_BACKING_OFF;
    tl__op_set_deadline(ctx, op, end < deadline ? end : deadline);
}

void tl__op_back_off(tl_ctx *ctx, struct op *op)
{
    tl_request *request = &op->request;
    if (request->size < LONGEST_PAUSE)
        request->size = request->size ? 2 * request->size : FIRST_PAUSE;
    tl__op_pause(ctx, op, (int64_t)request->size);
}

void tl__ops_expire(tl_ctx *ctx)
{
    struct heap *deadlines = &ctx->ops.deadlines;
    while (deadlines->first && deadlines->first->deadline <= tl_now(ctx)) {
        struct op *op = container_of(deadlines->first, struct op, expiry);
        if (op->stage == OP_BACKING_OFF) {
            tl__op_set_deadline(ctx, op, op->result);
            op_restart(ctx, op);
        } else {
            /* Its time stays as it is, since a worker may be reading it. */
            tl__heap_remove(deadlines, &op->expiry);
            op->flags &= (uint16_t)~OP_HAS_DEADLINE;
            tl__op_stop(ctx, op, -ETIMEDOUT);
        }
    }
}
