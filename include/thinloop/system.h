/* Calls that make, configure and close sockets through a loop.
 *
 * Each function is a thin wrapper of a system call, which the loop's backend may replace. Code that
 * uses only these functions and operations, as the TCP layer does, therefore runs unchanged on a
 * backend that has its own network.
 *
 * None of the functions waits for I/O, allocates or runs a callback. Each returns what its system
 * call returns, or a negative errno. They still work while the loop is being freed. */
#ifndef THINLOOP_SYSTEM_H
#define THINLOOP_SYSTEM_H

#include <thinloop/address.h>

TL_BEGIN_DECLS_

struct iovec;
struct mmsghdr;
struct stat;

/* A callback that sets options on a new socket of a server, a client or a UDP endpoint.
 *
 * It runs after the library has set its own options, and before the socket is bound to `address`
 * or, for a client, connected to it. It may run during the call that starts the server, client or
 * endpoint, and must do nothing with the loop except configure the socket. If it returns a negative
 * errno, the socket fails with that error. */
typedef int tl_socket_fn(tl_ctx *ctx, void *arg, int fd, const tl_address *address);

/* Makes a socket, as socket(2) does.
 *
 * Returns the fd, which is non-blocking and close-on-exec. */
int tl_socket_open(tl_ctx *ctx, int family, int type, int protocol);

/* Makes a connected pair of Unix stream sockets, as socketpair(2) does.
 *
 * Both fds are close-on-exec and are numbered above the standard streams. Each is blocking until
 * you pass it to tl_fd_prepare. */
int tl_socket_pair(tl_ctx *ctx, int fds[2]);

/* Binds a socket to an address, as bind(2) does.
 *
 * Fails with -EINVAL if the address's `size` is more than a tl_address can hold. */
int tl_socket_bind(tl_ctx *ctx, int fd, const tl_address *address);

/* Connects a datagram socket to an address, as connect(2) does.
 *
 * For a stream socket, use tl_connect. Fails with -EINVAL if the address's `size` is more than a
 * tl_address can hold. */
int tl_socket_connect(tl_ctx *ctx, int fd, const tl_address *address);

/* Makes a socket listen for connections, as listen(2) does. */
int tl_socket_listen(tl_ctx *ctx, int fd, int backlog);

/* Sets a socket option, as setsockopt(2) does. */
int tl_socket_set_option(tl_ctx *ctx, int fd, int level, int name, const void *value,
                         socklen_t size);

/* Gets a socket option, as getsockopt(2) does. */
int tl_socket_get_option(tl_ctx *ctx, int fd, int level, int name, void *value, socklen_t *size);

/* Gets a socket's own address, as getsockname(2) does. */
int tl_socket_local(tl_ctx *ctx, int fd, tl_address *out);

/* Gets the address of a socket's peer, as getpeername(2) does. */
int tl_socket_peer(tl_ctx *ctx, int fd, tl_address *out);

/* Shuts a socket down immediately, as shutdown(2) does.
 *
 * Unlike tl_shutdown, it does not wait for earlier operations. */
int tl_socket_shutdown(tl_ctx *ctx, int fd, int how);

/* Receives from a socket immediately, as recv(2) does.
 *
 * Unlike tl_recv, it does not wait for earlier operations or for input. Returns the number of bytes
 * received, or 0 at the end of input. Fails with -EAGAIN if it would have to wait. */
int64_t tl_socket_recv(tl_ctx *ctx, int fd, void *data, size_t size, int flags);

/* Sends bytes on a socket immediately, as sendmsg(2) does.
 *
 * It sends no address or ancillary data, and never raises SIGPIPE. Returns the number of bytes
 * sent.
 *
 * Fails with -EAGAIN if it would have to wait, and with -ENOSYS if the backend imitates the kernel
 * only through operations, as the mock does. */
int64_t tl_socket_sendv(tl_ctx *ctx, int fd, const struct iovec *iov, size_t count);

/* Sends several messages on a socket immediately, as sendmmsg(2) does.
 *
 * It never raises SIGPIPE. Returns the number of messages sent.
 *
 * Fails with -EAGAIN if it would have to wait, and with -ENOSYS if the backend imitates the kernel
 * only through operations, as the mock does. */
int tl_socket_send_many(tl_ctx *ctx, int fd, struct mmsghdr *messages, unsigned count);

/* Receives several messages immediately, as recvmmsg(2) does.
 *
 * Returns the number of messages received.
 *
 * Fails with -EAGAIN if it would have to wait, and with -ENOSYS if the backend imitates the kernel
 * only through operations, as the mock does. */
int tl_socket_recv_many(tl_ctx *ctx, int fd, struct mmsghdr *messages, unsigned count, int flags);

/* Returns how many bytes of a TCP socket's output are not yet acknowledged.
 *
 * A FIN counts as one byte. */
int64_t tl_socket_unacknowledged(tl_ctx *ctx, int fd);

/* Returns how many bytes are waiting to be read, as FIONREAD reports. */
int64_t tl_fd_unread(tl_ctx *ctx, int fd);

/* Returns an fd's status flags, as F_GETFL reports them. */
int tl_fd_flags(tl_ctx *ctx, int fd);

/* Gets the status of an open file, as fstat(2) does. */
int tl_fd_status(tl_ctx *ctx, int fd, struct stat *out);

/* Returns an fd's current readiness, as poll(2) reports it.
 *
 * `conditions` is a mask of the conditions to check, such as TL_READ. The result has those that
 * hold now, together with TL_ERROR and TL_HANGUP if they hold. */
int tl_fd_readiness(tl_ctx *ctx, int fd, uint32_t conditions);

/* Makes an fd that was opened elsewhere non-blocking and close-on-exec. */
int tl_fd_prepare(tl_ctx *ctx, int fd);

/* Closes an fd that no subscriber owns, as close(2) does. */
int tl_fd_close(tl_ctx *ctx, int fd);

/* Gets the status of a path, as lstat(2) does.
 *
 * It is meant for the file that binding a Unix socket creates. */
int tl_path_status(tl_ctx *ctx, const char *path, struct stat *out);

/* Removes a path, as unlink(2) does.
 *
 * It is meant for the file that binding a Unix socket creates. */
int tl_path_unlink(tl_ctx *ctx, const char *path);

TL_END_DECLS_

#endif
