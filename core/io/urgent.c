/* Sends with MSG_OOB.
 *
 * The kernel makes urgent the last byte that a call managed to send, and the receiver takes that
 * byte out of the stream. Any call may turn out short, so the only one that can safely have the
 * flag is a call for the last byte alone. */
#include <sys/uio.h>

#include "core/io/op.h"

/* Any other socket sends a message whole or not at all, and must not be given it in parts. */
static bool may_be_stream(tl_ctx *ctx, int fd)
{
    int type;
    ctx->host.syscalls++;
    return SYSTEM(ctx, socket_get_option, fd, SOL_SOCKET, SO_TYPE, &type,
                  &(socklen_t){sizeof type}) < 0 ||
           type == SOCK_STREAM;
}

static void trim_empty_vectors(struct msghdr *message)
{
    while (message->msg_iovlen && !message->msg_iov[message->msg_iovlen - 1].iov_len)
        message->msg_iovlen--;
    for (; message->msg_iovlen && !message->msg_iov->iov_len; message->msg_iovlen--)
        message->msg_iov++;
}

void tl__urgent_hold_back(tl_ctx *ctx, struct op *op)
{
    tl_request *request = &op->request;
    struct iovec last = {request->data, request->size};
    bool has_others = false;
    if (request->kind == TL_REQ_SENDMSG) {
        trim_empty_vectors(&op->unsent);
        if (!op->unsent.msg_iovlen)
            return;
        last = op->unsent.msg_iov[op->unsent.msg_iovlen - 1];
        has_others = op->unsent.msg_iovlen > 1;
    }
    if ((!has_others && last.iov_len <= 1) || !may_be_stream(ctx, request->watch->fd))
        return;
    op->urgent.tail = (struct iovec){last.iov_base, last.iov_len - 1};
    op->urgent_stage = has_others ? URGENT_VECTORS : URGENT_TAIL;
    request->flags &= ~op->last_flags;
    if (has_others)
        op->unsent.msg_iovlen--;
    else if (request->kind == TL_REQ_SENDMSG)
        op->unsent.msg_iov = &op->urgent.tail;
    else
        request->size--;
}

void tl__urgent_advance(struct op *op)
{
    tl_request *request = &op->request;
    struct iovec tail = op->urgent.tail;
    request->kind = TL_REQ_SEND;
    if (op->urgent_stage == URGENT_VECTORS && tail.iov_len) {
        op->urgent_stage = URGENT_TAIL;
        request->data = tail.iov_base;
        request->size = tail.iov_len;
    } else {
        op->urgent_stage = URGENT_NONE;
        request->data = (char *)tail.iov_base + tail.iov_len;
        request->size = 1;
        request->flags |= op->last_flags;
    }
}
