/* Handing steps to whoever is to take them. */
#include <thinloop/timer.h>

#include "core/io/bufpool.h"
#include "core/io/emulate/resolver.h"
#include "core/io/file.h"

/* False if the backend has no room. */
static NOINLINE bool hand_over(tl_ctx *ctx, struct op *op)
{
    switch (runner_of(ctx, op)) {
    case RUN_BY_BACKEND:
        return ctx->backend.submit(ctx->driver, &op->request);
    case RUN_WHEN_READY:
        tl__emulate_start(ctx, op);
        break;
    case RUN_ON_WORKER:
        if (!is_pread(op) || !tl__read_cached(ctx, op))
            tl__workers_queue(ctx, op);
        break;
    case RUN_ON_RESOLVER:
        tl__resolver_queue(ctx, op);
        break;
    case RUN_AT_ONCE:
        op_stepped(ctx, op, tl_request_run(&op->request));
        break;
    case RUN_AS_SEQUENCE:
        op->sequence.start(ctx, op);
        break;
    }
    return true;
}

void tl_request_decline(tl_host *host, tl_request *request)
{
    struct op *op = op_of_request(request);
    assert(op->stage == OP_ACTIVE && (is_custom(op) || (!is_in_order(op) && !request->polled)));
    op->flags |= OP_DECLINED;
    if (list_linked(&op->queue)) /* it owed a cancel */
        list_remove(&op->queue);
    op_restart(ctx_of_host(host), op);
}

static bool start_on_file(tl_ctx *ctx, struct op *op)
{
    int error = tl__file_check(ctx, op);
    if (error) {
        op_stepped(ctx, op, error);
        return true;
    }
    if (!hand_over(ctx, op))
        return false;
    if (shares_failures(op))
        tl__sync_note_start(op);
    return true;
}

/* False if it has been refused or put off. */
static bool may_start(tl_ctx *ctx, struct op *op)
{
    /* The clock is read afresh, since callbacks and other steps may have taken any time. */
    if (op->flags & OP_HAS_DEADLINE && op->expiry.deadline <= tl_clock(ctx)) {
        op_refuse(ctx, op, -ETIMEDOUT);
        return false;
    }
    return !(op->flags & OP_WRAPPED) || tl__wrapped_start(ctx, op);
}

static bool start(tl_ctx *ctx, struct op *op)
{
    assert(op->stage == OP_STARTING && !op->stop);
    bool is_plain = !(op->flags & (OP_HAS_DEADLINE | OP_WRAPPED | OP_DECLINED | OP_BACKGROUND));
    if (unlikely(!is_plain) && !may_start(ctx, op))
        return true;
    op->stage = OP_ACTIVE;
    op->request.state = 0;
    if (likely(is_plain && is_in_order(op) && is_native(ctx, op->request.kind)))
        return ctx->backend.submit(ctx->driver, &op->request);
    return op->lane == LANE_FILE ? start_on_file(ctx, op) : hand_over(ctx, op);
}

void tl__ops_start(tl_ctx *ctx)
{
    if (unlikely(ctx->ops.need_buffers))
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
