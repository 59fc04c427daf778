/* Taking operations on. */
#include "core/io/file.h"
#include "core/sub/registry.h"

void tl__ops_init(struct ops *ops)
{
    list_init(&ops->starting);
    list_init(&ops->due);
    list_init(&ops->pools);
    list_init(&ops->backlog);
    tl__workers_init(&ops->workers);
}

bool tl_op_in_flight(const tl_op *op)
{
    return ((const struct op *)&op->opaque)->stage != OP_IDLE;
}

static int check_polled(tl_ctx *ctx, uint8_t kind)
{
    if (!(tl__kinds[kind].traits & KIND_POSITIONED))
        return -EINVAL;
    bool can_poll =
        is_native(ctx, kind) && ctx->backend.can_poll && ctx->backend.can_poll(ctx->driver);
    return can_poll ? 0 : -EOPNOTSUPP;
}

static int check_op(tl_ctx *ctx, const struct box *box, tl_op *op, uint8_t kind)
{
    if (unlikely(op_inside(op)->stage != OP_IDLE))
        return -EBUSY;
    if (unlikely(!op->on_done || op->flags & ~(uint64_t)TL_OP_POLLED ||
                 box->watch.interest & TL_MODES))
        return -EINVAL;
    if (unlikely(box->watch.fd < 0) && tl__kinds[kind].fds)
        return -EBADF;
    return unlikely(op->flags) ? check_polled(ctx, kind) : 0;
}

int tl__op_prepare(tl_ctx *ctx, tl_sub sub, tl_op *op, uint8_t kind)
{
    struct box *box;
    int error = check_open(ctx);
    if (error || (error = find_box(ctx, sub, &box)) || (error = check_op(ctx, box, op, kind)))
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

static void set_deadline(tl_ctx *ctx, struct op *op, int64_t deadline)
{
    op->flags |= OP_HAS_DEADLINE;
    op->expiry.deadline = deadline;
    op->expiry.order = ++ctx->ops.deadlines.last_order;
    tl__heap_insert(&ctx->ops.deadlines, &op->expiry);
}

void tl__op_queue(tl_ctx *ctx, struct op *op)
{
    assert(!(op->request.flags & ~kind_of(&op->request)->flags));
    int64_t deadline = container_of(op, tl_op, opaque)->deadline;
    if (unlikely(deadline) && deadline != TL_FOREVER)
        set_deadline(ctx, op, deadline);
    struct op *head = tl__lane_join(ctx, op);
    if (op->lane == LANE_FILE) {
        op->file = (struct file_op){0};
        tl__file_enqueue(ctx, &head->file.shared, op);
    } else if (head == op) {
        op_restart(ctx, op);
    } else {
        op->stage = OP_BEHIND;
    }
    note_change(ctx);
}
