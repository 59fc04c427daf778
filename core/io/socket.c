/* The operations on sockets and pipes. */
#include <thinloop/socket.h>

#include <limits.h>

#include "core/io/bufpool.h"
#include "core/io/submit.h"

int tl_accept(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    return op_submit(ctx, sub, op, (tl_request){.kind = TL_REQ_ACCEPT}, 0);
}

int tl_accept_stream(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    return op_submit(ctx, sub, op, (tl_request){.kind = TL_REQ_ACCEPT}, OP_STREAM);
}

int tl_read(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size)
{
    tl_request request = {.kind = TL_REQ_READ, .data = data, .size = size};
    return size ? op_submit(ctx, sub, op, request, 0) : -EINVAL;
}

int tl_recv(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int flags)
{
    tl_request request = {.kind = TL_REQ_RECV, .data = data, .size = size, .flags = flags};
    return size && !(flags & ~RECV_FLAGS) ? op_submit(ctx, sub, op, request, 0) : -EINVAL;
}

int tl_recvmsg(tl_ctx *ctx, tl_sub sub, tl_op *op, struct msghdr *message, int flags)
{
    tl_request request = {
        .kind = TL_REQ_RECVMSG, .message = message, .flags = flags | MSG_CMSG_CLOEXEC};
    return message && !(flags & ~RECV_FLAGS) ? op_submit(ctx, sub, op, request, 0) : -EINVAL;
}

/* A step ends once it has `limit` bytes, unless that is 0. The next follows their callbacks. */
static int stream(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool, size_t limit, int flags)
{
    if (!pool || pool->ctx != ctx)
        return -EINVAL;
    tl_request request = {
        .kind = TL_REQ_RECV_STREAM, .group = &pool->group, .size = limit, .flags = flags};
    int error = op_submit(ctx, sub, op, request, OP_STREAM);
    if (!error) {
        op_inside(op)->received.first = NULL;
        pool->streams++;
    }
    return error;
}

int tl_recv_stream(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool)
{
    return stream(ctx, sub, op, pool, 0, 0);
}

int tl_recv_stream_bounded(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool, size_t ahead)
{
    return stream(ctx, sub, op, pool, ahead < SIZE_MAX ? ahead + 1 : 0, 0);
}

int tl_read_stream(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool)
{
    return stream(ctx, sub, op, pool, 0, TL_STREAM_BY_READ);
}

int tl_connect(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct sockaddr *address, socklen_t size)
{
    tl_request request = {.kind = TL_REQ_CONNECT, .address = address, .size = size};
    return address ? op_submit(ctx, sub, op, request, 0) : -EINVAL;
}

static void aim_at_bytes(struct op *op, const void *data, size_t size)
{
    op->request.data = writable(data);
    op->request.size = size;
}

static void aim_at_message(struct op *op, const struct msghdr *message)
{
    op->flags |= OP_VECTORED;
    op->unsent = *message;
    op->request.message = &op->unsent;
}

static void queue_send(tl_ctx *ctx, struct op *op, int flags)
{
    op->request.flags = flags | MSG_NOSIGNAL;
    op->last_flags = (uint8_t)(flags & (MSG_OOB | MSG_EOR));
    if (unlikely(flags & MSG_OOB))
        tl__urgent_hold_back(ctx, op);
    tl__op_queue(ctx, op);
}

int tl_write(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size)
{
    int error = tl__op_prepare(ctx, sub, op, TL_REQ_SEND);
    if (error)
        return error;
    struct op *inside = op_inside(op);
    inside->flags |= OP_ANY_FD;
    if (op_box(inside)->flags & BOX_NO_SOCKET)
        inside->request.kind = TL_REQ_WRITE;
    aim_at_bytes(inside, data, size);
    queue_send(ctx, inside, 0);
    return 0;
}

int tl_send(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int flags)
{
    int error = flags & ~SEND_FLAGS ? -EINVAL : tl__op_prepare(ctx, sub, op, TL_REQ_SEND);
    if (error)
        return error;
    aim_at_bytes(op_inside(op), data, size);
    queue_send(ctx, op_inside(op), flags);
    return 0;
}

int tl_sendmsg(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct msghdr *message, int flags)
{
    if (!message || message->msg_iovlen > IOV_MAX || flags & ~SEND_FLAGS)
        return -EINVAL;
    int error = tl__op_prepare(ctx, sub, op, TL_REQ_SENDMSG);
    if (error)
        return error;
    aim_at_message(op_inside(op), message);
    queue_send(ctx, op_inside(op), flags);
    return 0;
}

int tl_sendv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count, int flags)
{
    struct msghdr message = {.msg_iov = writable(iov), .msg_iovlen = count};
    return tl_sendmsg(ctx, sub, op, &message, flags);
}

int tl_sendfile(tl_ctx *ctx, tl_sub sub, tl_op *op, int file, int64_t offset, size_t size)
{
    if (offset < 0 || size > (uint64_t)(INT64_MAX - offset))
        return -EINVAL;
    int error = file < 0 ? -EBADF : tl__op_prepare(ctx, sub, op, TL_REQ_SENDFILE);
    if (error)
        return error;
    struct op *inside = op_inside(op);
    inside->source.fd = file;
    inside->source.offset = offset;
    inside->source.size = size;
    tl__op_aim_at_source(inside);
    tl__op_queue(ctx, inside);
    return 0;
}

int tl_shutdown(tl_ctx *ctx, tl_sub sub, tl_op *op, int how)
{
    if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
        return -EINVAL;
    return op_submit(ctx, sub, op, (tl_request){.kind = TL_REQ_SHUTDOWN, .flags = how}, 0);
}
