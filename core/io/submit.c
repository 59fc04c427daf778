/* Taking operations on, keeping each lane in order, and handing steps over. */
#include <time.h>

#include <thinloop/timer.h>

#include "core/io/bufpool.h"
#include "core/io/emulate/resolver.h"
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

static struct op *op_of_dependant(struct dependant *dependant)
{
    return dependant && dependant->kind == &tl__op_kind
               ? container_of(dependant, struct op, dependant)
               : NULL;
}

/* The heads of the lanes are the first three, at most, of the list of what a box owns. */
struct op *tl__lane_head(const struct box *box, enum lane lane)
{
    for (struct op *op = op_of_dependant(first_dependant(box)); op && op->lane != LANE_NONE;
         op = op_of_dependant(dependant_next(&op->dependant)))
        if (op->lane == lane)
            return op;
    return NULL;
}

static void join_box(struct op *op, enum lane place)
{
    struct box *box = op_box(op);
    struct dependant *before = first_dependant(box);
    for (struct op *head; place == LANE_NONE && (head = op_of_dependant(before)) && head->lane;)
        before = dependant_next(before);
    dependant_join(&op->dependant, box, before);
}

void tl__op_restart(tl_ctx *ctx, struct op *op)
{
    if (op->stop) {
        tl__op_stepped(ctx, op, -ECANCELED);
        return;
    }
    op->stage = OP_STARTING;
    list_append(&ctx->ops.starting, &op->queue);
}

static void enqueue(tl_ctx *ctx, struct op *op)
{
    struct op *head = op->lane ? tl__lane_head(op_box(op), op->lane) : NULL;
    if (head) {
        list_append(&head->peers, &op->peers);
    } else {
        list_init(&op->peers);
        join_box(op, op->lane);
    }
    if (op->lane == LANE_FILE)
        tl__file_enqueue(ctx, &(head ? head : op)->file.shared, op);
    else if (head)
        op->stage = OP_BEHIND;
    else
        tl__op_restart(ctx, op);
}

void tl__op_leave_lane(tl_ctx *ctx, struct op *op)
{
    assert(op->stage == OP_BEHIND);
    list_remove(&op->peers);
    list_init(&op->peers);
    op->lane = LANE_NONE;
    join_box(op, LANE_NONE);
    tl__op_restart(ctx, op);
}

/* Makes the next in a lane its head. */
static void hand_on(tl_ctx *ctx, struct op *head)
{
    struct op *next = container_of(head->peers.next, struct op, peers);
    join_box(next, next->lane);
    if (next->lane == LANE_FILE)
        next->file.shared = head->file.shared;
    else
        tl__op_restart(ctx, next);
}

void tl__op_retire(tl_ctx *ctx, struct op *op)
{
    assert(!list_linked(&op->queue));
    if (op->flags & OP_HAS_DEADLINE)
        tl__heap_remove(&ctx->ops.deadlines, &op->expiry);
    if (op->request.kind == TL_REQ_RECV_STREAM)
        pool_of(op)->streams--;
    if (op->lane == LANE_FILE)
        tl__file_release(ctx, op);
    bool was_head = op->dependant.owner != NULL;
    dependant_leave(&op->dependant);
    if (!list_empty(&op->peers)) {
        if (was_head)
            hand_on(ctx, op);
        list_remove(&op->peers);
    }
    op->stage = OP_IDLE;
    ctx->ops.in_flight--;
}

static int check_op(tl_ctx *ctx, const struct box *box, tl_op *op, uint8_t kind)
{
    if (tl_op_in_flight(op))
        return -EBUSY;
    if (!op->on_done || op->flags & ~(uint64_t)TL_OP_POLLED || box->watch.interest & TL_MODES)
        return -EINVAL;
    if (box->watch.fd < 0 && kind != REQ_WORK && kind != REQ_LOOKUP)
        return -EBADF;
    if (!(op->flags & TL_OP_POLLED))
        return 0;
    if (kind < TL_REQ_PREAD || kind > TL_REQ_PWRITEV)
        return -EINVAL;
    return ctx->backend.can_poll && ctx->backend.can_poll(ctx->driver) ? 0 : -EOPNOTSUPP;
}

static void follow_plan(struct op *op, struct box *box, const struct op_plan *plan)
{
    op->lane = (uint8_t)plan->lane;
    op->flags = plan->flags;
    op->urgent_stage = URGENT_NONE;
    op->last_flags = 0;
    op->stop = 0;
    op->bytes = 0;
    op->dependant.kind = &tl__op_kind;
    op->request = plan->request;
    op->request.watch = &box->watch;
    if (plan->lane == LANE_FILE) {
        op->file = (struct file_op){0};
    } else if (plan->vectors) {
        op->flags |= OP_VECTORED;
        op->unsent = *plan->vectors;
        op->request.message = &op->unsent;
    } else if (plan->work) {
        op->work = plan->work;
    } else if (op->request.kind == TL_REQ_RECV_STREAM) {
        op->received.first = NULL;
        pool_of(op)->streams++;
    } else if (op->flags & OP_ANY_FD && box->flags & BOX_NO_SOCKET) {
        op->request.kind = TL_REQ_WRITE;
    }
}

static bool is_send(uint8_t kind)
{
    return kind == TL_REQ_SEND || kind == TL_REQ_SENDMSG;
}

static void plan_last_step(tl_ctx *ctx, struct op *op)
{
    op->last_flags = (uint8_t)(op->request.flags & (MSG_OOB | MSG_EOR));
    if (op->last_flags & MSG_OOB)
        tl__urgent_hold_back(ctx, op);
}

int tl__op_submit(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct op_plan *plan)
{
    struct box *box;
    int error = check_open(ctx);
    if (error || (error = find_box(ctx, sub, &box)) ||
        (error = check_op(ctx, box, op, plan->request.kind)))
        return error;
    struct op *inside = op_inside(op);
    inside->ctx = ctx;
    follow_plan(inside, box, plan);
    inside->request.polled = op->flags & TL_OP_POLLED;
    if (unlikely(plan->request.flags & (MSG_OOB | MSG_EOR)) && is_send(plan->request.kind))
        plan_last_step(ctx, inside);
    inside->expiry.deadline = TL_DEADLINE_NEVER;
    if (op->deadline && op->deadline != TL_FOREVER) {
        inside->flags |= OP_HAS_DEADLINE;
        inside->expiry.deadline = op->deadline;
        inside->expiry.order = ++ctx->ops.deadlines.last_order;
        tl__heap_insert(&ctx->ops.deadlines, &inside->expiry);
    }
    ctx->ops.in_flight++;
    enqueue(ctx, inside);
    note_change(ctx);
    return 0;
}

bool tl_op_in_flight(const tl_op *op)
{
    return ((const struct op *)&op->opaque)->stage != OP_IDLE;
}

bool tl__op_is_overdue(const struct op *op)
{
    /* A backend's own clock can be read only on the loop's thread, which takes the step back. */
    if (op->expiry.deadline == TL_DEADLINE_NEVER || op->ctx->backend.clock)
        return false;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return op->expiry.deadline <= now.tv_sec * TL_SEC + now.tv_nsec;
}

/* False if the backend has no room. */
static inline bool hand_over(tl_ctx *ctx, struct op *op)
{
    if (op_needs_worker(ctx, op))
        tl__workers_queue(ctx, op);
    else if (unlikely(op->request.kind == REQ_LOOKUP))
        tl__lookup_start(ctx, op);
    else if (ctx->backend.submit)
        return ctx->backend.submit(ctx->driver, &op->request);
    else
        tl__emulate_start(ctx, op);
    return true;
}

static bool start_on_file(tl_ctx *ctx, struct op *op)
{
    int error = tl__file_check(ctx, op);
    if (error) {
        tl__op_stepped(ctx, op, error);
        return true;
    }
    if (!hand_over(ctx, op))
        return false;
    if (needs_durability(op))
        tl__sync_note_start(op);
    return true;
}

static bool start(tl_ctx *ctx, struct op *op)
{
    /* The clock is read afresh, since callbacks and other steps may have taken any time. */
    if (unlikely(op->flags & OP_HAS_DEADLINE) && op->expiry.deadline <= tl_clock(ctx)) {
        tl__op_refuse(ctx, op, -ETIMEDOUT);
        return true;
    }
    op->stage = OP_ACTIVE;
    op->request.state = 0;
    return op->lane == LANE_FILE ? start_on_file(ctx, op) : hand_over(ctx, op);
}

void tl__ops_start(tl_ctx *ctx)
{
    if (ctx->ops.need_buffers)
        tl__bufpools_resume(ctx);
    for (struct link *link; (link = list_pop(&ctx->ops.starting));) {
        struct op *op = container_of(link, struct op, queue);
        if (!start(ctx, op)) {
            op->stage = OP_STARTING;
            list_append(ctx->ops.starting.next, link);
            break;
        }
    }
}

bool tl__ops_have_work(const tl_ctx *ctx)
{
    return !list_empty(&ctx->ops.due) || !list_empty(&ctx->ops.starting) ||
           workers_have_results(&ctx->ops.workers) ||
           (ctx->ops.need_buffers && tl__bufpools_can_resume(ctx));
}
