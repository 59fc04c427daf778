/* Quiet sends, whose success costs no completion and no turn of its own.
 *
 * The backend either sends during the call, or later, and then speaks up only if the socket did not
 * take everything. So silence means success, but only once the backend has confirmed that there is
 * nothing more to hear. Whatever is left to send goes on as the steps of an ordinary operation. */
#include <thinloop/socket.h>

#include <limits.h>

#include "core/io/submit.h"

/* One system call moves under 2 GiB, and a backend may cut a request down to that. */
#define LARGEST_QUIET_SEND ((size_t)1 << 30)

/* The number of bytes, or 0 if it is too large. */
static size_t size_of(const struct iovec *iov, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (iov[i].iov_len > LARGEST_QUIET_SEND || (size += iov[i].iov_len) > LARGEST_QUIET_SEND)
            return 0;
    return size;
}

static ALWAYS_INLINE int start(tl_ctx *ctx, tl_op *op, size_t size)
{
    struct op *inside = op_inside(op);
    inside->request.flags = MSG_NOSIGNAL;
    int64_t result = -EAGAIN;
    if (likely(ctx->extension.send_quietly && size && !has_deadline(op) &&
               !lane_head(op_box(inside), LANE_OUT)))
        result = ctx->extension.send_quietly(ctx->driver, &inside->request);
    /* Whoever runs single turns expects the one that ends a write to return, and to count it. */
    if (result == (int64_t)size && ctx->running)
        return TL_SENT;
    if (unlikely(result == -EAGAIN)) {
        tl__op_queue(ctx, inside);
        return 0;
    }
    lane_open(ctx, inside);
    if (likely(result == TL_SEND_PENDING)) {
        inside->stage = OP_QUIET;
        inside->result = (int64_t)size;
        list_append(&ctx->ops.quiet, &inside->queue);
    } else {
        op_stepped(ctx, inside, result);
    }
    note_change(ctx);
    return 0;
}

static NOINLINE int send_vectors(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov,
                                 size_t count)
{
    int error = count > IOV_MAX ? -EINVAL : tl__op_prepare(ctx, sub, op, TL_REQ_SENDMSG);
    if (error)
        return error;
    aim_at_message(op_inside(op), &(struct msghdr){.msg_iov = writable(iov), .msg_iovlen = count});
    return start(ctx, op, size_of(iov, count));
}

int tl_send_quietly(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count)
{
    if (count != 1)
        return send_vectors(ctx, sub, op, iov, count);
    int error = op_prepare(ctx, sub, op, TL_REQ_SEND);
    if (unlikely(error))
        return error;
    aim_at_bytes(op_inside(op), iov->iov_base, iov->iov_len);
    return start(ctx, op, size_of(iov, 1));
}

void tl_host_confirm_sends(tl_host *host)
{
    struct ops *ops = &ctx_of_host(host)->ops;
    list_splice(&ops->sent, &ops->quiet);
    ops->quiet_awaited = false;
}
