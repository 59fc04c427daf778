/* Ending operations early: by request, with their subscriber, and with the loop. */
#include "core/io/bufpool.h"
#include "core/io/emulate/resolver.h"
#include "core/io/file.h"
#include "core/loop/turn.h"
#include "core/sub/registry.h"
#include "core/sub/sub.h"

/* How many waits in a row may fail before tl_loop_free gives up. */
enum {
    CLOSE_ATTEMPTS = 16
};

void tl__op_recall(tl_ctx *ctx, struct op *op)
{
    assert(op->stage == OP_ACTIVE);
    op->flags &= (uint8_t)~OP_OWES_CANCEL;
    if (op_needs_worker(ctx, op)) {
        if (tl__workers_withdraw(ctx, op))
            tl__op_stepped(ctx, op, -ECANCELED);
    } else if (op->request.kind == REQ_LOOKUP) {
        if (tl__resolver_withdraw(ctx, op))
            tl__op_stepped(ctx, op, -ECANCELED);
    } else if (!ctx->backend.cancel) {
        tl__op_stepped(ctx, op, -ECANCELED);
    } else if (!ctx->backend.cancel(ctx->driver, &op->request)) {
        op->flags |= OP_OWES_CANCEL;
        tl__op_mark_due(ctx, op);
    }
}

void tl__op_stop(tl_ctx *ctx, struct op *op, int reason)
{
    if (op->stop)
        return;
    op->stop = (int16_t)reason;
    switch ((enum op_stage)op->stage) {
    case OP_BEHIND:
        tl__op_leave_lane(ctx, op);
        break;
    case OP_QUEUED:
        fifo_remove(&file_of(op)->queued, &op->file.link);
        tl__op_end(ctx, op, reason);
        break;
    case OP_UNSYNCED:
        fifo_remove(&file_of(op)->unsynced, &op->file.link);
        tl__op_end(ctx, op, reason);
        break;
    case OP_NEEDS_BUFFER:
    case OP_STARTING:
        ctx->ops.need_buffers -= op->stage == OP_NEEDS_BUFFER;
        list_remove(&op->queue);
        tl__op_stepped(ctx, op, -ECANCELED);
        break;
    case OP_ACTIVE:
        tl__op_recall(ctx, op);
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
    if (!tl_op_in_flight(op) || op_inside(op)->ctx != ctx)
        return -ENOENT;
    tl__op_stop(ctx, op_inside(op), -ECANCELED);
    return 0;
}

/* Those that wait behind the head are only marked: each ends as it comes to the head, so in the
 * order submitted. */
static void stop_with_lane(tl_ctx *ctx, struct dependant *dependant)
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

const struct dependant_kind tl__op_kind = {.stop = stop_with_lane};

/* No handler runs any more, so a subscriber that is ready would keep the wait from sleeping. */
static void silence(tl_ctx *ctx, tl_watch *watch)
{
    struct box *box = box_of_watch(watch);
    if (box == &ctx->waker)
        tl__waker_drain(ctx);
    else if (box->state == BOX_LIVE)
        (void)tl__rewatch(ctx, box, 0, 0);
}

static int wait_for_ops(tl_ctx *ctx)
{
    if (ctx->remote)
        (void)tl__mailbox_take(ctx);
    int count = tl__sleep(ctx, tl__ops_have_work(ctx) ? TL_DEADLINE_NOW : TL_DEADLINE_NEVER);
    for (int i = 0; i < count; i++)
        silence(ctx, ctx->batch[i].watch);
    return count < 0 ? count : 0;
}

int tl__ops_close(tl_ctx *ctx)
{
    if (ctx->ops.in_flight)
        for (struct box *box = next_box(ctx, NULL); box; box = next_box(ctx, box))
            for (struct dependant *dependant = first_dependant(box);
                 dependant && dependant->kind == &tl__op_kind;
                 dependant = dependant_next(dependant))
                stop_with_lane(ctx, dependant);
    int failures = 0;
    for (tl__ops_report(ctx); ctx->ops.in_flight; tl__ops_report(ctx)) {
        int error = wait_for_ops(ctx);
        failures = error ? failures + 1 : 0;
        if (failures == CLOSE_ATTEMPTS)
            return error;
    }
    tl__resolver_close(ctx);
    tl__workers_close(ctx);
    return 0;
}
