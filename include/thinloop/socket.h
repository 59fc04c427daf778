/* Operations on sockets, pipes and similar fds.
 *
 * The fd must be non-blocking, and the rules in <thinloop/op.h> apply.
 *
 * Accepts, reads and receives are inbound operations. Connects, writes, sends and shutdowns are
 * outbound operations. A subscriber's inbound operations run one at a time in the order submitted,
 * and so do its outbound operations. An operation that fails or is cancelled does not stop the ones
 * queued behind it.
 *
 * No operation raises SIGPIPE on a socket. A tl_write to a pipe with no reader does raise it, as
 * write(2) does. */
#ifndef THINLOOP_SOCKET_H
#define THINLOOP_SOCKET_H

#include <sys/socket.h>
#include <sys/uio.h>

#include <thinloop/bufpool.h>
#include <thinloop/op.h>

TL_BEGIN_DECLS_

/* Submits an operation that accepts one connection.
 *
 * The result's `fd` is the new socket, which is non-blocking and close-on-exec, and which the
 * callback owns. If the subscriber has been deleted when a connection arrives, the loop closes the
 * connection. */
int tl_accept(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* Submits an operation that accepts one connection after another.
 *
 * Like tl_accept, but its callback runs for each connection, and it continues until an error or a
 * cancel. */
int tl_accept_stream(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* Closes a subscriber's listening socket and cancels its accepts.
 *
 * The subscriber must be paused and must own the socket. When the call returns, even inside a
 * callback, the address and the fd's number are free. The subscriber stays alive with no fd, so an
 * accept that had already taken a connection still delivers it.
 *
 * Fails with -EBADF if the subscriber owns no fd, and with -EBUSY if it is not paused or has
 * operations other than accepts. */
int tl_close_listener(tl_ctx *ctx, tl_sub sub);

/* Takes a listening socket from its subscriber and cancels its accepts.
 *
 * Like tl_close_listener, and with the same errors, but the socket stays open and listening.
 * Returns the fd, which the caller now owns. */
int tl_take_listener(tl_ctx *ctx, tl_sub sub);

/* Submits a read from a socket, a pipe or a similar fd.
 *
 * The operation reads up to `size` bytes, and ends as soon as any are available. Fails with -EINVAL
 * if `size` is 0. */
int tl_read(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size);

/* Submits a receive from a socket.
 *
 * The operation receives up to `size` bytes, and ends as soon as any are available. `flags` may
 * contain MSG_PEEK, MSG_TRUNC and MSG_OOB. Fails with -EINVAL if `size` is 0 or any other flag is
 * set. */
int tl_recv(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int flags);

/* Submits a receive of one message from a socket.
 *
 * The operation updates `message` as recvmsg(2) does. Any fds that the message carries are
 * close-on-exec. `flags` may contain MSG_PEEK, MSG_TRUNC and MSG_OOB. */
int tl_recvmsg(tl_ctx *ctx, tl_sub sub, tl_op *op, struct msghdr *message, int flags);

/* Submits a continuous receive from a stream socket into a pool's buffers.
 *
 * The operation's callback runs for each buffer that it receives into. The final callback carries
 * no bytes, and reports the end of input, an error or a cancel. While `pool` has no free buffer,
 * its streams queue for one and the bytes stay in the kernel. */
int tl_recv_stream(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool);

/* Submits a continuous receive that limits how far it reads ahead.
 *
 * tl_recv_stream may fill every buffer of its pool before the first callback. This operation works
 * like tl_recv_stream, but takes at most `ahead` bytes plus one buffer from the socket ahead of its
 * callbacks, so no more than that is delivered after a tl_op_cancel. If `ahead` is 0, it takes one
 * buffer at a time.
 *
 * The mock backend and third-party backends may ignore the limit. */
int tl_recv_stream_bounded(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool, size_t ahead);

/* Submits a continuous read from a pipe, an eventfd or a similar fd.
 *
 * Like tl_recv_stream, but it makes one read(2) into each buffer. */
int tl_read_stream(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_bufpool *pool);

/* Submits an operation that connects a socket to an address.
 *
 * On a Unix socket, the operation ends with -EAGAIN if the listener's backlog is full. */
int tl_connect(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct sockaddr *address, socklen_t size);

/* Submits a write to a socket, a pipe or a similar fd.
 *
 * The operation continues after short writes until every byte is written or an error occurs. It
 * never raises SIGPIPE on a socket, but does raise it on a pipe that has no reader. */
int tl_write(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size);

/* Submits a send on a socket.
 *
 * The operation continues after short writes until every byte is sent or an error occurs. It never
 * raises SIGPIPE. `flags` may contain MSG_MORE, MSG_EOR and MSG_OOB. */
int tl_send(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int flags);

/* Submits a send of several buffers on a socket.
 *
 * Like tl_send, but it gathers the bytes from `iov`.
 *
 * Fails with -EINVAL if `count` exceeds IOV_MAX. */
int tl_sendv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count, int flags);

/* tl_send_quietly returns this value if it has sent every byte and no callback will follow. */
#define TL_SENT 1

/* Sends on a stream socket, and reports success late or with no callback.
 *
 * Like tl_sendv, but for a caller that does not need prompt notice of success. Whenever the socket
 * takes every byte at once, it saves the loop a completion and a turn.
 *
 * The send may start during this call, and then cannot be cancelled. If it also ends during the
 * call, and the loop is being run by tl_loop_run, the call returns TL_SENT and there is no
 * callback. Otherwise the call returns 0, or a negative errno if the send could not be submitted.
 *
 * After a return of 0 the usual callback follows, but tl_loop_run may delay reporting a success
 * until something else wakes the loop. The loop wakes promptly for a failure, a cancel, a delete,
 * an operation that is queued behind this send, or a stream that is waiting for a buffer.
 *
 * The send is an ordinary tl_sendv if it has a deadline, if it has to wait behind another outbound
 * operation, or if the backend has no faster way to send. */
int tl_send_quietly(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count);

/* Submits a send of one message on a socket.
 *
 * If a stream socket takes only part of the message, the remaining bytes follow without the
 * ancillary data. `flags` may contain MSG_MORE, MSG_EOR and MSG_OOB. */
int tl_sendmsg(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct msghdr *message, int flags);

/* Submits a send of a range of a file on a socket.
 *
 * The operation sends `size` bytes of `file`, starting at `offset`, with sendfile(2). That system
 * call blocks on pages that are not cached, so a worker thread makes it. No worker waits for room
 * in the socket. `file` must stay open until the callback.
 *
 * The operation ends with -ENODATA if the file ends before the range does, and with -EINVAL if the
 * file is open with O_DIRECT. */
int tl_sendfile(tl_ctx *ctx, tl_sub sub, tl_op *op, int file, int64_t offset, size_t size);

/* Submits a shutdown(2), which runs after earlier outbound operations end. */
int tl_shutdown(tl_ctx *ctx, tl_sub sub, tl_op *op, int how);

TL_END_DECLS_

#endif
