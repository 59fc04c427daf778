/* Ending operations early: by request, with their subscriber, and with the loop. */
#include "core/io/bufpool.h"
#include "core/io/emulate/resolver.h"
#include "core/io/file.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"

/* Whether the step has been taken back, and will have no result of its own. */
static bool withdraw(tl_ctx *ctx, struct op *op)
{
    switch (runner_of(ctx, op)) {
    case RUN_BY_BACKEND:
        if (!ctx->backend.cancel(ctx->driver, &op->request)) {
            op->flags |= OP_OWES_CANCEL;
            op_mark_due(ctx, op);
        }
        return false;
    case RUN_ON_WORKER:
        return tl__workers_withdraw(ctx, op);
    case RUN_ON_RESOLVER:
        return tl__resolver_withdraw(ctx, op);
    case RUN_AS_SEQUENCE:
        op->sequence.recall(ctx, op);
        return false;
    case RUN_WHEN_READY:
    case RUN_AT_ONCE:
        break;
    }
    return true;
}

void tl__op_recall(tl_ctx *ctx, struct op *op)
{
    assert(op->stage == OP_ACTIVE);
    op->flags &= (uint16_t)~OP_OWES_CANCEL;
    if (withdraw(ctx, op))
        op_stepped(ctx, op, -ECANCELED);
}

static void stop_all_of(tl_ctx *ctx, const struct box *box)
{
    for (struct dependant *head = first_dependant(box); is_operation(head);
         head = dependant_next(head))
        head->kind->stop(ctx, head);
}

void tl__op_stop(tl_ctx *ctx, struct op *op, int reason)
{
    if (op->stop)
        return;
    __atomic_store_n(&op->stop, (int16_t)reason, __ATOMIC_RELAXED);
    switch ((enum op_stage)op->stage) {
    case OP_BEHIND:
        tl__op_leave_lane(ctx, op);
        break;
    case OP_QUEUED:
        fifo_remove(&file_of(op)->queued, &op->file.link);
        op_end(ctx, op, reason);
        break;
    case OP_UNSYNCED:
        fifo_remove(&file_of(op)->unsynced, &op->file.link);
        op_end(ctx, op, reason);
        break;
    case OP_NEEDS_BUFFER:
    case OP_STARTING:
        ctx->ops.need_buffers -= op->stage == OP_NEEDS_BUFFER;
        list_remove(&op->queue);
        op_stepped(ctx, op, -ECANCELED);
        break;
    case OP_BACKING_OFF:
        op_stepped(ctx, op, -ECANCELED);
        break;
    case OP_DRAINING: /* what is left of a delete */
        op_stepped(ctx, op, -ECANCELED);
        tl__unwatch(ctx, op_box(op));
        stop_all_of(ctx, op_box(op));
        break;
    case OP_ACTIVE:
        tl__op_recall(ctx, op);
        break;
    case OP_QUIET:
        ctx->ops.quiet_awaited = true;
        break;
    case OP_IDLE:
    case OP_UNCONFIRMED:
    case OP_STEPPED:
    case OP_ENDED:
        break;
    }
    note_change(ctx);
}

int tl_op_cancel(tl_ctx *ctx, tl_op *op)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (!tl_op_in_flight(op) || op_ctx(op_inside(op)) != ctx)
        return -ENOENT;
    tl__op_stop(ctx, op_inside(op), -ECANCELED);
    return 0;
}

/* Those that wait behind the head are only marked: each ends as it comes to the head, so in the
 * order submitted. */
void tl__op_stop_with_lane(tl_ctx *ctx, struct dependant *dependant)
{
    struct op *head = container_of(dependant, struct op, dependant);
    tl__op_stop(ctx, head, -ECANCELED);
    for (struct link *link = head->peers.next; link != &head->peers; link = link->next) {
        struct op *op = container_of(link, struct op, peers);
        if (op->stage == OP_BEHIND)
            op->stop = -ECANCELED;
        else
            tl__op_stop(ctx, op, -ECANCELED);
    }
}

void tl__ops_cancel_all(tl_ctx *ctx)
{
    if (!ctx->ops.in_flight)
        return;
    for (struct box *box = next_box(ctx, NULL); box; box = next_box(ctx, box))
        stop_all_of(ctx, box);
    for (struct link *link = ctx->ops.closes.next; link != &ctx->ops.closes; link = link->next)
        tl__op_stop(ctx, container_of(link, struct op, close), -ECANCELED);
}

void tl__ops_close(tl_ctx *ctx)
{
    assert(ctx->ops.in_flight == 0);
    tl__resolver_close(ctx);
    tl__workers_close(ctx);
}
