/* Custom operations.
 *
 * The ring takes a step if it can, and the kind's own function otherwise. What follows from the
 * result is decided here, and so is the same for both. */
#include "core/io/custom.h"

#include <string.h>

#include "core/io/submit.h"

/* A CQE that has come while another awaits its callback. */
struct later {
    struct link link;
    tl_cqe cqe;
};

static bool has_flag(const struct op *op, uint32_t flag)
{
    return op->custom.kind->flags & flag;
}

static int check_kind(const tl_custom_kind *given)
{
    const uint32_t repeats = TL_CUSTOM_GIVES_FD | TL_CUSTOM_MULTISHOT;
    tl_custom_kind kind;
    int error = tl_opts_read(&kind, sizeof kind, given);
    if (error)
        return error;
    if (given->struct_size < sizeof kind || !kind.name || !*kind.name ||
        !(kind.prepare || kind.run) || (unsigned)kind.lane > TL_LANE_OUT ||
        kind.flags & ~(repeats | TL_CUSTOM_NOTIFIES | TL_CUSTOM_NONBLOCKING) ||
        (kind.flags & TL_CUSTOM_NOTIFIES && kind.flags & repeats))
        return -EINVAL;
    return strnlen(kind.name, TL_CUSTOM_NAME_LIMIT + 1) > TL_CUSTOM_NAME_LIMIT ? -ENAMETOOLONG : 0;
}

int tl_custom(tl_ctx *ctx, tl_sub sub, tl_op *op, const tl_custom_kind *kind, void *arg)
{
    static const uint8_t lanes[] = {
        [TL_LANE_NONE] = LANE_NONE, [TL_LANE_IN] = LANE_IN, [TL_LANE_OUT] = LANE_OUT};
    int error = check_kind(kind);
    if (error || (error = tl__op_prepare(ctx, sub, op, TL_REQ_CUSTOM)))
        return error;
    struct op *inside = op_inside(op);
    if (kind->lane != TL_LANE_NONE && inside->request.watch->fd < 0)
        return -EBADF;
    inside->lane = lanes[kind->lane];
    inside->request.data = arg;
    inside->custom = (struct custom_op){.kind = kind};
    if (!kind->prepare && !(ctx->extension.flags & TL_EXTENSION_EVERY_CUSTOM))
        inside->flags |= OP_DECLINED;
    tl__op_queue_with_care(ctx, inside);
    return 0;
}

tl_cqe tl_custom_cqe(const tl_op *op)
{
    return ((const struct op *)&op->opaque)->custom.current;
}

/* The backend's side. */

const tl_custom_kind *tl_request_custom(const tl_request *request)
{
    assert(request->kind == TL_REQ_CUSTOM);
    return op_of_request(writable(request))->custom.kind;
}

static void discard(tl_ctx *ctx, const struct op *op, int64_t result)
{
    if (result >= 0 && has_flag(op, TL_CUSTOM_GIVES_FD))
        (void)SYSTEM(ctx, fd_close, (int)result);
}

static bool keep_for_later(tl_ctx *ctx, struct op *op, const tl_cqe *cqe)
{
    struct later *later = tl_alloc(ctx, sizeof *later);
    if (later) {
        later->cqe = *cqe;
        fifo_append(&op->custom.later, &later->link);
    }
    return later != NULL;
}

void tl_request_progress(tl_host *host, tl_request *request, const tl_cqe *cqe)
{
    tl_ctx *ctx = ctx_of_host(host);
    struct op *op = op_of_request(request);
    assert(op->stage == OP_ACTIVE && request->kind == TL_REQ_CUSTOM);
    if (op->custom_state & CUSTOM_LOST_CQE ||
        (custom_has_cqe(op) && !keep_for_later(ctx, op, cqe))) {
        op->custom_state |= CUSTOM_LOST_CQE;
        discard(ctx, op, cqe->result);
        return;
    }
    if (!custom_has_cqe(op))
        op->custom.current = *cqe;
    op->custom_state |= CUSTOM_HAS_CQE;
    op_mark_due(ctx, op);
}

void tl_request_last_cqe(tl_request *request, const tl_cqe *cqe)
{
    op_of_request(request)->custom.last = *cqe;
}

/* The reporting side. */

bool tl__custom_next_cqe(tl_ctx *ctx, struct op *op)
{
    struct link *link = fifo_pop(&op->custom.later);
    if (link) {
        struct later *later = container_of(link, struct later, link);
        op->custom.current = later->cqe;
        tl_dealloc(ctx, later);
        return true;
    }
    op->custom_state &= (uint8_t)~CUSTOM_HAS_CQE;
    if (op->custom_state & CUSTOM_LOST_CQE)
        tl__op_stop(ctx, op, -ENOMEM);
    if (has_flag(op, TL_CUSTOM_NOTIFIES)) {
        op->custom_state |= CUSTOM_ANNOUNCED;
        tl__op_yield_lane(ctx, op);
    }
    return false;
}

/* Whether the step has given a multishot operation one of its results, and not its end. */
static bool is_one_of_many(const struct op *op)
{
    return has_flag(op, TL_CUSTOM_MULTISHOT) && op->result >= !has_flag(op, TL_CUSTOM_GIVES_FD);
}

bool tl__custom_take_result(tl_ctx *ctx, struct op *op)
{
    op->custom.current = op->custom.last;
    op->custom.last = (tl_cqe){0};
    if (op->custom_state & CUSTOM_LOST_CQE) {
        discard(ctx, op, op->result);
        op->result = -ENOMEM;
    }
    if (op->request.kind != TL_REQ_CUSTOM || op->result < 0)
        return false;
    return is_one_of_many(op) ||
           (has_flag(op, TL_CUSTOM_NOTIFIES) && !(op->custom_state & CUSTOM_ANNOUNCED));
}

/* A try may block although its fd is ready, as a splice does for its other fd. No event says when
 * that changes, so from then on it pauses before each wait. */
static void await_lane(tl_ctx *ctx, struct op *op)
{
    op->request.kind = REQ_AWAIT_LANE;
    op->request.offset = 0;
    if (op->custom_state & CUSTOM_WAS_READY)
        tl__op_back_off(ctx, op);
    else
        op_restart(ctx, op);
}

bool tl__custom_go_on(tl_ctx *ctx, struct op *op)
{
    bool has_waited = op->request.kind == REQ_AWAIT_LANE;
    bool would_block = op->result == -EAGAIN && is_in_order(op);
    if (op->result >= 0 && !has_waited && !is_one_of_many(op))
        return false;
    if (op->result >= 0)
        op->custom.current = (tl_cqe){0}; /* it has had its callback */
    int verdict = op->result >= 0 || would_block ? OP_GOES_ON : tl__op_advance(op);
    if (verdict != OP_GOES_ON || op->stop) {
        op->result = verdict == OP_GOES_ON ? op->stop : verdict;
        return false;
    }
    if (would_block && !ctx->plays_kernel) {
        await_lane(ctx, op);
        return true;
    }
    if (has_waited) {
        op->custom_state |= CUSTOM_WAS_READY;
    } else {
        op->custom_state &= (uint8_t)~CUSTOM_WAS_READY;
        op->request.size = 0; /* its pause */
    }
    op->request.kind = TL_REQ_CUSTOM;
    op_restart(ctx, op);
    return true;
}
