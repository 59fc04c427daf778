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

static ALWAYS_INLINE bool may_be_quiet(const tl_ctx *ctx, const struct box *box, const tl_op *op,
                                       size_t size)
{
    return ctx->extension.send_quietly && size > 0 && size <= LARGEST_QUIET_SEND &&
           !has_deadline(op) && !lane_head(box, LANE_OUT);
}

/* Sees to an operation whose request is filled in, and gives the call's result. */
static ALWAYS_INLINE int start(tl_ctx *ctx, struct box *box, tl_op *op, size_t size, uint8_t flags,
                               bool is_marked)
{
    struct op *inside = op_inside(op);
    int64_t result = likely(may_be_quiet(ctx, box, op, size))
                         ? ctx->extension.send_quietly(ctx->driver, &inside->request)
                         : -EAGAIN;
    /* Whoever runs single turns expects the one that ends a write to return, and to count it. */
    if (result > 0 && (size_t)result == size && ctx->running) {
        if (is_marked && ctx->instruments.track)
            tl__op_time_sent(ctx, &inside->request, size);
        return TL_SENT;
    }
    op_init(ctx, inside, LANE_OUT, flags);
    if (is_marked && result != -EAGAIN)
        tl__op_mark(ctx, inside);
    if (likely(result == TL_SEND_PENDING)) {
        lane_open(ctx, inside);
        inside->stage = OP_QUIET;
        inside->result = (int64_t)size;
        list_append(&ctx->ops.quiet, &inside->queue);
    } else if (result == -EAGAIN) {
        tl__op_queue(ctx, inside);
    } else {
        lane_open(ctx, inside);
        op_stepped(ctx, inside, result);
    }
    note_change(ctx);
    return 0;
}

static NOINLINE int start_with_care(tl_ctx *ctx, struct box *box, tl_op *op, size_t size,
                                    uint8_t flags)
{
    return start(ctx, box, op, size, flags, ctx->ops.marks);
}

static NOINLINE int send_vectors(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov,
                                 size_t count)
{
    struct box *box;
    int error = count > IOV_MAX ? -EINVAL : op_check(ctx, sub, op, TL_REQ_SENDMSG, &box);
    if (error)
        return error;
    struct op *inside = op_inside(op);
    inside->unsent = (struct msghdr){.msg_iov = writable(iov), .msg_iovlen = count};
    inside->request = (tl_request){.watch = &box->watch,
                                   .message = &inside->unsent,
                                   .flags = MSG_NOSIGNAL,
                                   .kind = TL_REQ_SENDMSG};
    return start_with_care(ctx, box, op, size_of_vectors(iov, count), OP_VECTORED);
}

int tl_send_quietly(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count)
{
    if (unlikely(count != 1))
        return send_vectors(ctx, sub, op, iov, count);
    struct box *box;
    int error = op_check(ctx, sub, op, TL_REQ_SEND, &box);
    if (unlikely(error))
        return error;
    op_inside(op)->request = (tl_request){.watch = &box->watch,
                                          .data = iov->iov_base,
                                          .size = iov->iov_len,
                                          .flags = MSG_NOSIGNAL,
                                          .kind = TL_REQ_SEND};
    return unlikely(ctx->ops.marks) ? start_with_care(ctx, box, op, iov->iov_len, 0)
                                    : start(ctx, box, op, iov->iov_len, 0, false);
}

void tl_host_confirm_sends(tl_host *host)
{
    struct ops *ops = &ctx_of_host(host)->ops;
    list_splice(&ops->sent, &ops->quiet);
}
