/* Showing steps to the wrappers around a backend, and doing to them what those ask.
 *
 * A wrapper never holds a request. It says what it wants, and the core does that with the means
 * that it has anyway, so a wrapper cannot get cancels, deadlines or lifetimes wrong. */
#include <fcntl.h>
#include <sys/uio.h>

#include "core/io/file.h"

enum {
    CUT_LIMIT = 64
};

/* The steps that have been cut short, each with the request that it had. An operation has no room
 * for that. */
struct cuts {
    size_t count;
    struct cut {
        const struct op *op;
        tl_request whole;
    } all[CUT_LIMIT];
};

int tl__ops_show_steps(tl_ctx *ctx)
{
    if (!ctx->ops.cuts && !(ctx->ops.cuts = tl_alloc(ctx, sizeof *ctx->ops.cuts)))
        return -ENOMEM;
    ctx->ops.cuts->count = 0;
    ctx->ops.marks |= OP_WRAPPED;
    ctx->extension.send_quietly = NULL;
    return 0;
}

static struct iovec first_bytes(const struct iovec *iov, size_t count)
{
    for (; count; iov++, count--)
        if (iov->iov_len)
            return *iov;
    return (struct iovec){0};
}

/* The request of a step that moves only what comes first in this one, which may be nothing. */
static tl_request first_piece(const struct op *op)
{
    tl_request piece = op->request;
    struct iovec bytes = {0};
    if (is_pwrite(op)) {
        piece.kind = transfer_kind(true, false, piece.flags);
        bytes = has_traits(&op->request, KIND_VECTORED) ? first_bytes(piece.iov, piece.size)
                                                        : (struct iovec){piece.data, piece.size};
    } else if (piece.flags & ~(MSG_NOSIGNAL | MSG_MORE)) {
        /* Such flags are about the whole of a transfer. */
    } else if (piece.kind == TL_REQ_SENDMSG) {
        piece.kind = TL_REQ_SEND;
        if (!piece.message->msg_name && !piece.message->msg_controllen)
            bytes = first_bytes(piece.message->msg_iov, piece.message->msg_iovlen);
    } else if (piece.kind == TL_REQ_SEND || piece.kind == TL_REQ_RECV ||
               piece.kind == TL_REQ_READ) {
        bytes = (struct iovec){piece.data, piece.size};
    }
    piece.data = bytes.iov_base;
    piece.size = bytes.iov_len;
    return piece;
}

/* Cutting would split a datagram or an append in two, and misalign direct I/O. */
static bool takes_any_size(tl_ctx *ctx, const struct op *op)
{
    int fd = op->request.watch->fd, type = 0;
    if (is_simulated(ctx))
        return true;
    ctx->host.syscalls++;
    if (op->lane == LANE_FILE) {
        int flags = SYSTEM(ctx, fd_flags, fd);
        return flags >= 0 && !(flags & (O_DIRECT | O_APPEND));
    }
    return !SYSTEM(ctx, socket_get_option, fd, SOL_SOCKET, SO_TYPE, &type,
                   &(socklen_t){sizeof type}) &&
           type == SOCK_STREAM;
}

size_t tl_request_cuttable(const tl_request *request)
{
    const struct op *op = op_of_request(writable(request));
    size_t size = first_piece(op).size;
    return size && takes_any_size(op_ctx(op), op) ? size : 0;
}

static void cut(tl_ctx *ctx, struct op *op, size_t max_bytes)
{
    struct cuts *cuts = ctx->ops.cuts;
    tl_request piece = first_piece(op);
    if (cuts->count == CUT_LIMIT || !piece.size || !takes_any_size(ctx, op))
        return;
    cuts->all[cuts->count++] = (struct cut){op, op->request};
    op->request = piece;
    op->request.size = piece.size < max_bytes ? piece.size : max_bytes;
}

/* To the rest of the core, the step has then simply fallen short. */
static void uncut(struct cuts *cuts, struct op *op)
{
    for (struct cut *found = cuts->all; found < cuts->all + cuts->count; found++) {
        if (found->op == op) {
            op->request = found->whole;
            *found = cuts->all[--cuts->count];
            return;
        }
    }
}

bool tl__wrapped_start(tl_ctx *ctx, struct op *op)
{
    if (op->flags & OP_SHOWN || PRIVATE_KINDS & TL_KIND(op->request.kind))
        return true;
    op->flags |= OP_SHOWN;
    tl_step_change change = {0};
    for (struct wrapper *wrapper = ctx->wrappers; wrapper; wrapper = wrapper->inner)
        if (wrapper->entries.on_step)
            wrapper->entries.on_step(wrapper_driver(wrapper), &op->request, &change);
    if (change.error < 0 && !has_traits(&op->request, KIND_CLOSES)) {
        op_stepped(ctx, op, change.error);
        return false;
    }
    if (change.max_bytes)
        cut(ctx, op, change.max_bytes);
    /* A receive that was submitted just after a connect counts on that having begun. */
    if (change.delay_ns <= 0 || op->request.kind == TL_REQ_CONNECT)
        return true;
    tl__op_pause(ctx, op, change.delay_ns);
    return false;
}

void tl__wrapped_progress(const tl_ctx *ctx, const struct op *op, int64_t result)
{
    for (struct wrapper *wrapper = ctx->wrappers; wrapper; wrapper = wrapper->inner)
        if (wrapper->entries.on_progress)
            wrapper->entries.on_progress(wrapper_driver(wrapper), &op->request, result);
}

/* From the innermost outward. */
void tl__wrapped_end(tl_ctx *ctx, struct op *op)
{
    op->flags &= (uint16_t)~OP_SHOWN;
    uncut(ctx->ops.cuts, op);
    struct wrapper *wrapper = ctx->wrappers;
    while (wrapper->inner)
        wrapper = wrapper->inner;
    for (; wrapper; wrapper = wrapper->outer)
        if (wrapper->entries.on_result)
            op->result =
                wrapper->entries.on_result(wrapper_driver(wrapper), &op->request, op->result);
}
