/* From ended steps to callbacks. */
#include "core/io/bufpool.h"
#include "core/io/custom.h"
#include "core/io/file.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"

/* The most connections that an accept stream takes in a turn. */
enum {
    ACCEPT_BURST = 64
};

void tl_request_complete(tl_host *host, tl_request *request, int64_t result)
{
    struct op *op = op_of_request(request);
    assert(op->stage == OP_ACTIVE || op->stage == OP_QUIET);
    if (unlikely(op->stage == OP_QUIET))
        list_remove(&op->queue);
    op_stepped(ctx_of_host(host), op, result);
}

void tl_request_backlogged(tl_request *request)
{
    op_of_request(request)->flags |= OP_BACKLOGGED;
}

static NOINLINE void call_timed(tl_ctx *ctx, tl_op *op, struct box *box, const tl_result *result)
{
    if (op->flags & TL_OP_LAYER) {
        tl_result timed = *result;
        timed.timed = true;
        op->on_done(ctx, box_payload(box), op, &timed);
    } else {
        TIMED(ctx, TL_CALLBACK_COMPLETION, box_sub(box), op->on_done,
              op->on_done(ctx, box_payload(box), op, result));
    }
}

static ALWAYS_INLINE void call(tl_ctx *ctx, struct op *op, struct box *box, const tl_result *result)
{
    tl_op *outer = container_of(op, tl_op, opaque);
    ctx->stats.completions++;
    if (unlikely(ctx->times_callbacks))
        call_timed(ctx, outer, box, result);
    else
        outer->on_done(ctx, box_payload(box), outer, result);
}

static ALWAYS_INLINE void make_final_call(tl_ctx *ctx, struct op *op, const tl_result *result)
{
    struct box *box = op_box(op);
    op_retire(ctx, op, result);
    if (unlikely(box->state != BOX_LIVE))
        tl__settle(ctx, box); /* held, so this only frees a borrowed fd's number */
    call(ctx, op, box, result);
}

static void finish(tl_ctx *ctx, struct op *op, int error, int fd)
{
    make_final_call(ctx, op, &(tl_result){.error = error, .fd = fd, .bytes = op->bytes});
}

static ALWAYS_INLINE void deliver_buffers(tl_ctx *ctx, struct op *op, struct box *box)
{
    for (struct buffer *buffer; (buffer = op->received.first);) {
        op->received.first = buffer->next;
        buffer->stage = BUFFER_LENT;
        if (unlikely(op->flags & OP_SHOWN))
            tl__wrapped_progress(ctx, op, (int64_t)buffer->buf.size);
        if (likely(box->state == BOX_LIVE)) {
            tl_result result = {
                .fd = -1, .bytes = buffer->buf.size, .buf = &buffer->buf, .more = true};
            call(ctx, op, box, &result);
        }
        if (likely(buffer->stage == BUFFER_LENT))
            buffer_give(ctx, buffer);
    }
}

/* Asked before accepting because an accept that finds nothing costs ten times as much. */
static bool is_readable(tl_ctx *ctx, int fd)
{
    ctx->host.syscalls++;
    return SYSTEM(ctx, fd_readiness, fd, TL_READ) > 0;
}

/* Takes one more connection of a backlog, as the result of the same step. Not under a wrapper,
 * which would miss it. */
static bool accept_another(tl_ctx *ctx, struct op *op)
{
    if ((op->flags & (OP_BACKLOGGED | OP_WRAPPED)) != OP_BACKLOGGED || op->stop ||
        !is_readable(ctx, op->request.watch->fd))
        return false;
    ctx->host.syscalls++;
    op->result = tl_request_run(&op->request);
    return op->result >= 0; /* the next step will meet any error that lasts */
}

static void deliver_subscriber(tl_ctx *ctx, struct op *op)
{
    tl_sub_opts opts = tl_sub_make((int)op->result, 0, op->path.on_event);
    opts.on_drop = op->path.on_drop;
    opts.size = op->path.size;
    opts.align = op->path.align;
    opts.flags = TL_OWN_FD;
    tl_result result = {.fd = -1, .error = ctx->closing ? -ECANCELED : 0};
    if (result.error || (result.error = tl__registry_claim(ctx, &opts.fd)) ||
        (result.error = tl_add(ctx, &opts, &result.sub, NULL)))
        (void)SYSTEM(ctx, fd_close, opts.fd);
    make_final_call(ctx, op, &result);
}

/* Whether nobody is left to take what it brings. A close deletes a subscriber without stopping its
 * operations. */
static bool is_unwanted(const struct op *op)
{
    return op_box(op)->state != BOX_LIVE && op->stop;
}

static void deliver_fds(tl_ctx *ctx, struct op *op)
{
    if (is_unwanted(op)) {
        (void)SYSTEM(ctx, fd_close, (int)op->result);
        finish(ctx, op, -ECANCELED, -1);
        return;
    }
    if (op->request.kind == TL_REQ_OPEN) {
        deliver_subscriber(ctx, op);
        return;
    }
    if (!(op->flags & OP_STREAM)) {
        finish(ctx, op, 0, (int)op->result);
        return;
    }
    int taken = 0;
    do {
        call(ctx, op, op_box(op), &(tl_result){.fd = (int)op->result, .more = true});
    } while (++taken < ACCEPT_BURST && accept_another(ctx, op));
    op->flags &= (uint16_t)~OP_BACKLOGGED;
    op_restart(ctx, op);
}

/* Even after a delete, since the CQE may bring a buffer that only the user can give back. */
static void deliver_custom(tl_ctx *ctx, struct op *op, int64_t value)
{
    tl_result result = custom_result(op, value, true);
    if (result.fd >= 0 && is_unwanted(op))
        (void)SYSTEM(ctx, fd_close, result.fd);
    else
        call(ctx, op, op_box(op), &result);
}

/* The callbacks may cause more to come, and so put it on ops.due again. */
static void deliver_cqes(tl_ctx *ctx, struct op *op)
{
    if (!custom_has_cqe(op))
        return;
    do {
        if (op->flags & OP_SHOWN)
            tl__wrapped_progress(ctx, op, op->custom.current.result);
        deliver_custom(ctx, op, op->custom.current.result);
    } while (tl__custom_next_cqe(ctx, op));
    list_leave(&op->queue);
}

static void conclude_custom(tl_ctx *ctx, struct op *op)
{
    if (tl__custom_take_result(ctx, op))
        deliver_custom(ctx, op, op->result);
    if (tl__custom_go_on(ctx, op))
        return;
    tl_result result = custom_result(op, op->result, false);
    if (result.fd >= 0 && is_unwanted(op))
        deliver_fds(ctx, op);
    else
        make_final_call(ctx, op, &result);
}

static void conclude_step(tl_ctx *ctx, struct op *op)
{
    if (unlikely(op->flags & OP_SHOWN))
        tl__wrapped_end(ctx, op);
    if (is_custom(op)) {
        conclude_custom(ctx, op);
        return;
    }
    if (has_traits(&op->request, KIND_GIVES_FD) && op->result >= 0) {
        deliver_fds(ctx, op);
        return;
    }
    bool needs_buffer = has_traits(&op->request, KIND_MULTISHOT) && op->result == -ENOBUFS;
    int verdict = needs_buffer ? OP_GOES_ON : tl__op_advance(op);
    if (verdict == OP_GOES_ON && op->stop)
        verdict = op->stop;
    if (verdict != OP_GOES_ON && is_exposed(op))
        verdict = tl__sync_conclude(ctx, op, verdict);
    if (verdict <= 0)
        finish(ctx, op, verdict, -1);
    else if (needs_buffer)
        tl__bufpool_await(ctx, op);
    else if (verdict == OP_GOES_ON && kind_of(&op->request)->repeat == REPEAT_LATER)
        tl__op_back_off(ctx, op);
    else if (verdict == OP_GOES_ON)
        op_restart(ctx, op);
}

/* Whether its one step has ended it well, and nothing is to follow. */
static inline bool has_simply_succeeded(const struct op *op)
{
    return op->stage == OP_STEPPED && op->result >= 0 && !kind_of(&op->request)->traits &&
           op->lane != LANE_FILE && !(op->flags & OP_SHOWN);
}

static NOINLINE void report_with_care(tl_ctx *ctx, struct op *op)
{
    if (is_custom(op))
        deliver_cqes(ctx, op);
    if (op->stage == OP_STEPPED)
        conclude_step(ctx, op);
    else if (op->stage == OP_ENDED)
        finish(ctx, op, (int)op->result, -1);
    else if (op->flags & OP_OWES_CANCEL)
        tl__op_recall(ctx, op);
}

static ALWAYS_INLINE void report(tl_ctx *ctx, struct op *op)
{
    struct box *box = op_box(op);
    hold(box);
    if (has_traits(&op->request, KIND_MULTISHOT)) {
        /* It stays on its list meanwhile, so whatever the callbacks cause is seen just below. */
        deliver_buffers(ctx, op, box);
        list_remove(&op->queue);
        if (unlikely(op->stage != OP_ACTIVE || op->flags & OP_OWES_CANCEL))
            report_with_care(ctx, op);
    } else {
        list_remove(&op->queue);
        if (likely(has_simply_succeeded(op)))
            make_final_call(ctx, op, &(tl_result){.fd = -1, .bytes = (size_t)op->result});
        else
            report_with_care(ctx, op);
    }
    unhold(ctx, box);
}

void tl__op_report(tl_ctx *ctx, struct op *op)
{
    report(ctx, op);
}

void tl__ops_report_sent(tl_ctx *ctx)
{
    /* The loop sleeps through a quiet send only once. */
    ctx->ops.quiet_awaited = !list_empty(&ctx->ops.quiet);
    tl_result result = {.fd = -1, .late = true};
    for (struct link *link; (link = list_pop(&ctx->ops.sent));) {
        struct op *op = container_of(link, struct op, queue);
        struct box *box = op_box(op);
        hold(box);
        result.bytes = (size_t)op->result;
        make_final_call(ctx, op, &result);
        unhold(ctx, box);
    }
}

void tl__ops_report(tl_ctx *ctx)
{
    if (unlikely(workers_have_results(&ctx->ops.workers)))
        tl__workers_collect(ctx);
    if (unlikely(ctx->ops.deadlines.first))
        tl__ops_expire(ctx);
    struct link due;
    list_snapshot(&due, &ctx->ops.due);
    while (!list_empty(&due))
        report(ctx, container_of(due.next, struct op, queue));
}
