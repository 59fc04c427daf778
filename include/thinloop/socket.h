/* Operations on sockets, pipes and the like, which must be non-blocking. <thinloop/op.h> has the
 * rules.
 *
 * A subscriber's inbound operations run one at a time in the order submitted, and so do its
 * outbound ones. One that fails or is cancelled does not stop those behind it. */
#ifndef THINLOOP_SOCKET_H
#define THINLOOP_SOCKET_H

#include <sys/socket.h>
#include <sys/uio.h>

#include <thinloop/bufpool.h>
#include <thinloop/op.h>

TL_BEGIN_DECLS_

/* Inbound. */

/* Accepts one connection, or one after another until an error or a cancel. Each is non-blocking and
 * close-on-exec. One that arrives for a deleted subscriber is closed. */
int tl_accept(tl_ctx *ctx, tl_sub sub, tl_op *op);
int tl_accept_stream(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* Closes the listening socket that a paused subscriber owns, and cancels its accepts. When this
 * returns, even inside a callback, the address and the fd's number are free. The subscriber lives
 * on with no fd, so an accept that had already taken a connection still delivers it.
 * -EBADF: it owns no fd. -EBUSY: it is not paused, or has other operations than accepts. */
int tl_close_listener(tl_ctx *ctx, tl_sub sub);

/* The same, but it returns the fd, open and listening, which is now the caller's. */
int tl_take_listener(tl_ctx *ctx, tl_sub sub);

/* Reads up to `size` bytes, which must not be 0, as soon as there are any. tl_recv is for sockets,
 * and its `flags` may have MSG_PEEK, MSG_TRUNC and MSG_OOB. */
int tl_read(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size);
int tl_recv(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int flags);

/* Receives one message, updating `message` as recvmsg(2) does. `flags` as for tl_recv. Any fds
 * that it carries are close-on-exec. */
int tl_recvmsg(tl_ctx *ctx, tl_sub sub, tl_op *op, struct msghdr *message, int flags);

/* Receives from a stream socket into buffers from `pool`, with a callback for each. The final
 * callback carries no bytes: it is the end of input, an error or a cancel. While the pool is empty,
 * streams wait their turn and the bytes wait in the kernel. */
int tl_recv_stream(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool);

/* tl_recv_stream may fill every buffer of its pool before the first callback. This takes at most
 * `ahead` bytes, plus one buffer, from the socket ahead of its callbacks, so no more than that
 * follows a tl_op_cancel. With 0 it takes one buffer at a time. A backend from elsewhere, and the
 * mock, may ignore the bound. */
int tl_recv_stream_bounded(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool, size_t ahead);

/* tl_recv_stream for a pipe, an eventfd or the like, with one read(2) to each buffer. */
int tl_read_stream(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool);

/* Outbound. None raises SIGPIPE on a socket; tl_write to a pipe with no reader does, as ever. */

/* Connects. A Unix socket whose listener's backlog is full gives -EAGAIN. */
int tl_connect(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct sockaddr *address, socklen_t size);

/* Write every byte, through short writes, or fail. tl_send and tl_sendv are for sockets, and their
 * `flags` may have MSG_MORE, MSG_EOR and MSG_OOB. `count` is at most IOV_MAX. */
int tl_write(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size);
int tl_send(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int flags);
int tl_sendv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count, int flags);

/* What tl_send_quietly returns when it has nothing left to do. */
#define TL_SENT 1

/* tl_sendv on a stream socket, for a caller that is in no hurry to hear of success. It spares the
 * loop a completion and a turn whenever the socket takes every byte at once.
 *
 * It may start during this call, and then cannot be cancelled. If it also ends there, under
 * tl_loop_run, the call returns TL_SENT and there is no callback. Otherwise there is the usual one,
 * but tl_loop_run may sleep on until something else wakes it before it reports a success. A
 * failure, a cancel, a delete, an operation that waits behind this one and a stream that waits for
 * a buffer all wake it.
 *
 * It is an ordinary tl_sendv if it has a deadline or has to wait its turn, and on a backend that
 * has no shorter way. */
int tl_send_quietly(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count);

/* Sends one message. On a stream socket any rest follows, without the ancillary data. */
int tl_sendmsg(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct msghdr *message, int flags);

/* Sends `size` bytes of `file` from `offset` to a socket, with sendfile(2). That call blocks on
 * pages that are not cached, so a worker makes it, though none waits for the socket. `file` must
 * stay open until the callback. As results, -ENODATA: the file ended first; -EINVAL: it is open
 * with O_DIRECT. */
int tl_sendfile(tl_ctx *ctx, tl_sub sub, tl_op *op, int file, int64_t offset, size_t size);

/* Calls shutdown(2) once the outbound operations before it have ended. */
int tl_shutdown(tl_ctx *ctx, tl_sub sub, tl_op *op, int how);

TL_END_DECLS_

#endif
