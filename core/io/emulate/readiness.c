/* Steps on sockets and pipes that the backend does not run, over its readiness.
 *
 * A step is tried at once, and otherwise when the fd is ready. The interest that it needed outlives
 * it, since another step nearly always follows, and is dropped the first time that none has.
 *
 * An fd may be reported for ever while its step would still block. If that is for an error that
 * lasts, such as a socket's error queue, it is watched for edges until a step gets somewhere.
 * Otherwise, or if the backend has no edges, the step backs off. */
#include "core/io/bufpool.h"
#include "core/io/op.h"
#include "core/sources/backoff.h"
#include "core/sub/sub.h"

/* The most buffers that one stream fills in a turn. */
enum {
    RECEIVE_BURST = 4
};

/* Returns -EAGAIN while the stream goes on. */
static ALWAYS_INLINE int64_t receive(tl_ctx *ctx, struct op *op)
{
    tl_bufpool *pool = pool_of(op);
    for (size_t count = 1;; count++) {
        struct buffer *buffer = pool->spare;
        if (unlikely(!buffer))
            return -ENOBUFS;
        ctx->host.syscalls++;
        int64_t size = fill_buffer(&op->request, buffer->memory);
        if (unlikely(size <= 0))
            return size;
        pool->spare = buffer->next;
        buffer_filled(ctx, op, buffer, (size_t)size);
        if (likely(size < pool->group.size) || count == RECEIVE_BURST ||
            (op->request.size && count * pool->group.size >= op->request.size))
            return -EAGAIN;
    }
}

/* Returns whether the step has ended. */
static bool attempt(tl_ctx *ctx, struct op *op)
{
    int64_t result;
    if (op->request.kind == TL_REQ_RECV_STREAM) {
        result = receive(ctx, op);
    } else {
        ctx->host.syscalls++;
        result = tl_request_run(&op->request);
    }
    if (op->request.kind == TL_REQ_CONNECT ? result == -EINPROGRESS || result == -EALREADY
                                           : result == -EAGAIN)
        return false;
    if (op->request.kind == TL_REQ_ACCEPT)
        tl_request_backlogged(&op->request);
    op_stepped(ctx, op, result);
    return true;
}

static bool is_worth_trying(const struct op *op, bool watched)
{
    if (op->lane == LANE_OUT)
        return true;
    /* A read would take the error that a connect is waiting for. */
    const struct op *out = lane_head(op_box(op), LANE_OUT);
    if (out && out->request.kind == TL_REQ_CONNECT)
        return false;
    /* Input is rarely there yet, so a try pays only if it may spare the fd from being watched, as
     * it cannot for a socket's stream. But a resumed stream must have its buffer before others do,
     * and readiness says nothing of urgent data. */
    if (op->request.kind == TL_REQ_RECV_STREAM)
        return op->flags & OP_RESUMED || (!watched && op->request.flags & TL_STREAM_BY_READ);
    return !watched || op->request.flags & MSG_OOB;
}

/* Watches the level of the lanes in `op_wants`. */
static int watch_lanes(tl_ctx *ctx, struct box *box, uint32_t op_wants)
{
    return tl__rewatch(ctx, box, box->watch.interest, op_wants & ~OP_WANTS_EDGES);
}

void tl__emulate_start(tl_ctx *ctx, struct op *op)
{
    struct box *box = op_box(op);
    if (unlikely(box->op_wants & OP_WANTS_EDGES))
        (void)watch_lanes(ctx, box, box->op_wants);
    bool watched = box->op_wants & op->lane;
    if ((is_worth_trying(op, watched) && attempt(ctx, op)) || watched)
        return;
    int error = watch_lanes(ctx, box, box->op_wants | op->lane);
    if (error == -EPERM && op->request.kind == TL_REQ_RECV_STREAM) /* a file: always ready */
        error = op->request.flags & TL_STREAM_BY_READ ? -EAGAIN : -ENOTSOCK;
    if (error)
        op_stepped(ctx, op, error);
}

/* Whether a step is this file's to take. */
static ALWAYS_INLINE bool is_ours(const tl_ctx *ctx, const struct op *op, enum lane lane)
{
    return lane == LANE_IN && likely(op->request.kind == TL_REQ_RECV_STREAM)
               ? !is_native(ctx, TL_REQ_RECV_STREAM)
               : runner_of(ctx, op) == RUN_WHEN_READY;
}

/* A step on a socket or a pipe has no other use for its offset, nor the emulation for its state. So
 * they hold the id of the timer that it waits for, and the number of rounds. */
static void resume_lane(tl_ctx *ctx, struct box *box, enum lane lane, tl_timer timer)
{
    struct op *op = lane_head(box, lane);
    if (!op || op->stage != OP_ACTIVE || !is_ours(ctx, op, lane) ||
        (uint64_t)op->request.offset != timer.bits)
        return;
    op->request.offset = 0;
    int error = watch_lanes(ctx, box, box->op_wants | lane);
    if (error)
        op_stepped(ctx, op, error);
}

static void resume(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    struct box *box = end_back_off(ctx, arg);
    resume_lane(ctx, box, LANE_OUT, tick->timer);
    resume_lane(ctx, box, LANE_IN, tick->timer);
}

/* With no memory for a timer it stays watched: a busy loop is better than a step that never ends.
 */
static void suspend(tl_ctx *ctx, struct op *op)
{
    struct box *box = op_box(op);
    tl_timer timer;
    if (back_off(ctx, box, resume, &op->request.state, &timer))
        return;
    op->request.offset = (int64_t)timer.bits;
    (void)watch_lanes(ctx, box, box->op_wants & ~(uint32_t)op->lane);
}

/* A handler is told of the error too, and is the one to clear it. */
static void outlast_error(tl_ctx *ctx, struct op *op)
{
    struct box *box = op_box(op);
    if (box_mask(box) || box->op_wants & OP_WANTS_EDGES)
        return;
    if (!(ctx->backend.modes & TL_EDGE) ||
        tl__rewatch(ctx, box, box->watch.interest, box->op_wants | OP_WANTS_EDGES))
        suspend(ctx, op);
}

/* A peer may accept, answer and reset before we look. A second connect(2) would then report the
 * reset, and throw the answer away. */
static bool ends_with_input(tl_ctx *ctx, struct op *op)
{
    int fd = op->request.watch->fd, error = 0;
    ctx->host.syscalls++;
    if (SYSTEM(ctx, fd_unread, fd) <= 0)
        return false;
    ctx->host.syscalls++;
    if (SYSTEM(ctx, socket_get_option, fd, SOL_SOCKET, SO_ERROR, &error,
               &(socklen_t){sizeof error}) ||
        !error)
        return false;
    op_stepped(ctx, op, -error);
    return true;
}

/* After a try: returns whether the step has ended, or has received something. */
static inline bool note_progress(tl_ctx *ctx, struct op *op)
{
    if (unlikely(!list_linked(&op->queue)))
        return false;
    op->request.state = 0;
    struct box *box = op_box(op);
    if (unlikely(box->op_wants & OP_WANTS_EDGES))
        (void)watch_lanes(ctx, box, box->op_wants);
    return true;
}

static bool gets_anywhere(tl_ctx *ctx, struct op *op)
{
    if (unlikely(op->request.kind == TL_REQ_CONNECT) && ends_with_input(ctx, op))
        return true;
    (void)attempt(ctx, op);
    return note_progress(ctx, op);
}

/* Usually somebody else was quicker, and the fd is no longer ready. */
static NOINLINE void after_vain_try(tl_ctx *ctx, struct op *op)
{
    uint32_t wanted = op->lane == LANE_IN ? TL_READ | TL_READ_CLOSED : TL_WRITE;
    ctx->host.syscalls++;
    int ready = SYSTEM(ctx, fd_readiness, op->request.watch->fd, wanted);
    if (ready <= 0) {
        op->request.state = 0;
    } else if (!((uint32_t)ready & wanted)) {
        outlast_error(ctx, op);
    } else if (!gets_anywhere(ctx, op)) { /* it may have become ready just now */
        /* After shutdown(SHUT_RD), a datagram socket or a Unix listener is readable for ever. */
        if ((uint32_t)ready & TL_READ_CLOSED)
            op_stepped(ctx, op, op->request.kind == TL_REQ_ACCEPT ? -EINVAL : 0);
        else
            suspend(ctx, op);
    }
}

static ALWAYS_INLINE void serve_stream(tl_ctx *ctx, struct op *op)
{
    /* What a resumed stream took as it started counts toward its bound until it is reported. */
    if (unlikely(op->received.first))
        return;
    int64_t result = receive(ctx, op);
    if (unlikely(result != -EAGAIN))
        op_stepped(ctx, op, result);
    if (unlikely(!note_progress(ctx, op)))
        after_vain_try(ctx, op);
    /* At once, so that the next stream gets the same buffer while it is still in the cache. */
    if (likely(list_linked(&op->queue)))
        tl__op_report(ctx, op);
}

static ALWAYS_INLINE void serve_lane(tl_ctx *ctx, struct box *box, enum lane lane, uint32_t ready)
{
    if (!(box->op_wants & lane) || !(ready & (lane | TL_ERROR | TL_HANGUP)))
        return;
    struct op *op = lane_head(box, lane);
    if (unlikely(!op || op->stage == OP_NEEDS_BUFFER || !is_ours(ctx, op, lane)))
        (void)watch_lanes(ctx, box, box->op_wants & ~(uint32_t)lane);
    else if (unlikely(op->stage != OP_ACTIVE))
        return;
    else if (lane == LANE_IN && likely(op->request.kind == TL_REQ_RECV_STREAM))
        serve_stream(ctx, op);
    else if (!gets_anywhere(ctx, op))
        after_vain_try(ctx, op);
}

void tl__emulate_ready(tl_ctx *ctx, struct box *box, uint32_t ready)
{
    if (unlikely(box->op_wants & LANE_OUT))
        serve_lane(ctx, box, LANE_OUT, ready);
    serve_lane(ctx, box, LANE_IN, ready);
}
