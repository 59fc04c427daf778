/* Keeping each lane in order.
 *
 * The operations of a lane are a circular list through `peers`. Only the head is among its box's
 * dependants, so that finding a lane takes constant time however many operations there are. */
#include "core/io/bufpool.h"
#include "core/io/close.h"
#include "core/io/file.h"

static struct op *op_of_dependant(struct dependant *dependant)
{
    return is_operation(dependant) ? container_of(dependant, struct op, dependant) : NULL;
}

static void join_box(struct op *op, enum lane place)
{
    assert(!op->dependant.owner && (place == LANE_NONE || !lane_head(op_box(op), place)));
    struct box *box = op_box(op);
    struct dependant *before = first_dependant(box);
    for (struct op *head; place == LANE_NONE && (head = op_of_dependant(before)) && head->lane;)
        before = dependant_next(before);
    dependant_join(&op->dependant, box, before);
}

struct op *tl__lane_join(tl_ctx *ctx, struct op *op)
{
    assert(op->stage == OP_IDLE && op_box(op)->state == BOX_LIVE);
    ctx->ops.in_flight++;
    struct op *head = op->lane ? lane_head(op_box(op), op->lane) : NULL;
    if (head) {
        list_append(&head->peers, &op->peers);
        return head;
    }
    list_init(&op->peers);
    join_box(op, op->lane);
    return op;
}

static void stand_alone(struct op *op)
{
    list_init(&op->peers);
    op->lane = LANE_NONE;
    join_box(op, LANE_NONE);
}

void tl__op_leave_lane(tl_ctx *ctx, struct op *op)
{
    assert(op->stage == OP_BEHIND && op->stop && !op->dependant.owner);
    list_remove(&op->peers);
    stand_alone(op);
    op_restart(ctx, op);
}

/* Makes the next in a lane its head. */
static void hand_on(tl_ctx *ctx, struct op *head)
{
    struct op *next = container_of(head->peers.next, struct op, peers);
    assert(next->lane == head->lane && (next->lane == LANE_FILE || next->stage == OP_BEHIND));
    join_box(next, next->lane);
    if (next->lane == LANE_FILE)
        next->file.shared = head->file.shared;
    else
        op_restart(ctx, next);
}

/* Takes it from its box's dependants, and from among its peers. */
static void step_down(tl_ctx *ctx, struct op *op)
{
    bool was_head = op->dependant.owner != NULL;
    dependant_leave(&op->dependant);
    if (list_empty(&op->peers))
        return;
    if (was_head)
        hand_on(ctx, op);
    list_remove(&op->peers);
}

void tl__op_yield_lane(tl_ctx *ctx, struct op *op)
{
    step_down(ctx, op);
    stand_alone(op);
}

void tl__op_release(tl_ctx *ctx, struct op *op, const tl_result *result)
{
    if (op->flags & OP_TIMED)
        tl__op_time_end(ctx, op, result);
    if (op->flags & OP_HAS_DEADLINE)
        tl__heap_remove(&ctx->ops.deadlines, &op->expiry);
    if (has_traits(&op->request, KIND_MULTISHOT))
        pool_of(op)->streams--;
    if (op->lane == LANE_FILE)
        tl__file_release(ctx, op);
    if (has_traits(&op->request, KIND_CLOSES))
        close_release(op);
    step_down(ctx, op);
    if (op_box(op)->state != BOX_LIVE)
        close_if_drained(ctx, op_box(op));
}
