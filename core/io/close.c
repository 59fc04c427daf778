/* tl_close. */
#include "core/io/close.h"

#include <sys/file.h>

#include <thinloop/file.h>

#include "core/io/submit.h"
#include "core/sub/sub.h"

/* Reads and writes may wait for readiness, which a deleted subscriber is not told of, and a
 * multishot has no end of its own. */
static bool may_never_drain(const struct box *box)
{
    for (struct dependant *head = first_dependant(box); is_operation(head);
         head = dependant_next(head)) {
        const struct op *op = container_of(head, struct op, dependant);
        if (is_in_order(op) || (is_custom(op) && op->custom.kind->flags & TL_CUSTOM_MULTISHOT))
            return true;
    }
    return false;
}

int tl_close(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    int error = tl__op_prepare(ctx, sub, op, TL_REQ_CLOSE);
    if (error)
        return error;
    struct op *inside = op_inside(op);
    struct box *box = op_box(inside);
    if (!box_owns_fd(box))
        return -EBADF;
    if (may_never_drain(box))
        return -EBUSY;
    /* A kernel worker of io_uring's can hold the file, and so its lock, past its last result. */
    inside->request.flags = box->may_be_locked ? LOCK_UN : 0;
    (void)tl__rewatch(ctx, box, 0, 0);
    tl__op_enrol(ctx, inside);
    inside->stage = OP_DRAINING;
    list_append(&ctx->ops.closes, &inside->close);
    tl__delete_sparing_ops(ctx, box);
    close_if_drained(ctx, box);
    return 0;
}

/* Of any other close, nobody can tell whether it ran before the fork. */
static bool has_yet_to_close(const tl_ctx *ctx, const struct op *op)
{
    if (op->stage == OP_ACTIVE)
        return runner_of(ctx, op) == RUN_ON_WORKER && op->thread_stage == THREAD_WAITING;
    return op->stage == OP_STARTING || op->stage == OP_BACKING_OFF ||
           (op->stage == OP_STEPPED && op->result == -ECANCELED);
}

void tl__closes_abandon(const tl_ctx *ctx)
{
    for (struct link *link = ctx->ops.closes.next; link != &ctx->ops.closes; link = link->next) {
        const struct op *op = container_of(link, struct op, close);
        if (!box_owns_fd(op_box(op)) && has_yet_to_close(ctx, op))
            (void)SYSTEM(ctx, fd_close, op->request.watch->fd);
    }
}
