#include "core/io/submit.h"

#include "core/io/file.h"

void tl__ops_init(struct ops *ops)
{
    ops->kind.stop = tl__op_stop_with_lane;
    list_init(&ops->starting);
    list_init(&ops->due);
    list_init(&ops->quiet);
    list_init(&ops->sent);
    list_init(&ops->pools);
    list_init(&ops->backlog);
    list_init(&ops->closes);
    tl__workers_init(&ops->workers);
}

bool tl_op_in_flight(const tl_op *op)
{
    return ((const struct op *)&op->opaque)->stage != OP_IDLE;
}

static uint64_t flags_for(const struct kind *kind)
{
    uint64_t flags = TL_OP_LAYER;
    if (kind->lane == LANE_FILE || kind->traits & KIND_BACKGROUND)
        flags |= TL_OP_BACKGROUND;
    if (kind->traits & KIND_CUSTOM)
        flags |= TL_OP_POLLED;
    if (kind->traits & KIND_POSITIONED)
        flags |= TL_OP_POLLED | TL_OP_NOWAIT | (kind->traits & KIND_WRITES ? TL_OP_DSYNC : 0);
    return flags;
}

static int check_polled(tl_ctx *ctx, const tl_op *op, uint8_t kind)
{
    if (op->flags & TL_OP_BACKGROUND)
        return -EINVAL;
    bool can_poll =
        is_native(ctx, kind) && ctx->backend.can_poll && ctx->backend.can_poll(ctx->driver);
    return can_poll ? 0 : -EOPNOTSUPP;
}

int tl__op_check_further(tl_ctx *ctx, const struct box *box, const tl_op *op, uint8_t kind)
{
    if (box->watch.fd < 0 && tl__kinds[kind].fds)
        return -EBADF;
    if (op->flags & ~flags_for(&tl__kinds[kind]))
        return -EINVAL;
    return op->flags & TL_OP_POLLED ? check_polled(ctx, op, kind) : 0;
}

int tl__op_prepare(tl_ctx *ctx, tl_sub sub, tl_op *op, uint8_t kind)
{
    struct box *box;
    int error = op_check(ctx, sub, op, kind, &box);
    if (error)
        return error;
    op_inside(op)->request =
        (tl_request){.watch = &box->watch, .kind = kind, .polled = op->flags & TL_OP_POLLED};
    op_init(ctx, op_inside(op), tl__kinds[kind].lane, 0);
    return 0;
}

struct op *tl__op_enrol(tl_ctx *ctx, struct op *op)
{
    const tl_op *outer = container_of(op, tl_op, opaque);
    if (has_deadline(outer))
        tl__op_set_deadline(ctx, op, outer->deadline);
    if (outer->flags & TL_OP_BACKGROUND)
        op->flags |= OP_BACKGROUND;
    if (ctx->ops.marks)
        tl__op_mark(ctx, op);
    note_change(ctx);
    return tl__lane_join(ctx, op);
}

NOINLINE void tl__op_queue_with_care(tl_ctx *ctx, struct op *op)
{
    struct op *head = tl__op_enrol(ctx, op);
    if (op->lane == LANE_FILE) {
        op->file = (struct file_op){0};
        tl__file_enqueue(ctx, &head->file.shared, op);
    } else if (head == op) {
        op_restart(ctx, op);
    } else {
        op->stage = OP_BEHIND;
        ctx->ops.quiet_awaited |= head->stage == OP_QUIET;
    }
}

void tl__op_queue(tl_ctx *ctx, struct op *op)
{
    assert(!(op->request.flags & ~kind_of(&op->request)->flags));
    if (unlikely(!is_in_order(op) || ctx->ops.marks ||
                 has_deadline(container_of(op, tl_op, opaque)) ||
                 lane_head(op_box(op), op->lane))) {
        tl__op_queue_with_care(ctx, op);
        return;
    }
    lane_open(ctx, op);
    op_restart(ctx, op);
    note_change(ctx);
}
