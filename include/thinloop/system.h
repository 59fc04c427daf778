/* Making, configuring and closing sockets through a loop.
 *
 * Each of these is one system call, unless the loop's backend has taken it over. Code that keeps to
 * them and to operations, as the TCP layer does, therefore runs unchanged on a backend that has a
 * network of its own. None waits for I/O, allocates or runs a callback. They return what the system
 * call does, or a negative errno, and still work while the loop is being freed. */
#ifndef THINLOOP_SYSTEM_H
#define THINLOOP_SYSTEM_H

#include <thinloop/address.h>

TL_BEGIN_DECLS_

struct iovec;
struct mmsghdr;
struct stat;

/* Sets options on a new socket of a server, a client or a UDP endpoint. It comes after the
 * library's own, and before the socket is bound to `address` or, for a client, connected to it. It
 * may run during the call that starts any of those, and must do nothing else with the loop. A
 * negative result is the error of that socket. */
typedef int tl_socket_fn(tl_ctx *ctx, void *arg, int fd, const tl_address *address);

/* socket(2). Returns the fd, which is non-blocking and close-on-exec. */
int tl_socket_open(tl_ctx *ctx, int family, int type, int protocol);

/* socketpair(2) of Unix stream sockets. Both are close-on-exec, above the standard streams, and
 * blocking until tl_fd_adopt. */
int tl_socket_pair(tl_ctx *ctx, int fds[2]);

/* bind(2), connect(2) of a datagram socket, and listen(2). -EINVAL: the address's size is more than
 * it has room for. */
int tl_socket_bind(tl_ctx *ctx, int fd, const tl_address *address);
int tl_socket_connect(tl_ctx *ctx, int fd, const tl_address *address);
int tl_socket_listen(tl_ctx *ctx, int fd, int backlog);

/* setsockopt(2) and getsockopt(2). */
int tl_socket_set_option(tl_ctx *ctx, int fd, int level, int name, const void *value,
                         socklen_t size);
int tl_socket_get_option(tl_ctx *ctx, int fd, int level, int name, void *value, socklen_t *size);

/* The socket's own address, and its peer's. */
int tl_socket_local(tl_ctx *ctx, int fd, tl_address *out);
int tl_socket_peer(tl_ctx *ctx, int fd, tl_address *out);

/* shutdown(2) and recv(2) at once, where tl_shutdown and tl_recv wait their turn. The second
 * returns a count, 0 at the end of input, or -EAGAIN if it would have to wait. */
int tl_socket_shutdown(tl_ctx *ctx, int fd, int how);
int64_t tl_socket_receive(tl_ctx *ctx, int fd, void *data, size_t size, int flags);

/* sendmsg(2) of bytes alone, sendmmsg(2) and recvmmsg(2), at once and with no SIGPIPE. They return
 * a count, or -EAGAIN if they would have to wait. -ENOSYS: the backend plays the kernel through
 * operations alone, as the mock does. */
int64_t tl_socket_send(tl_ctx *ctx, int fd, const struct iovec *iov, size_t count);
int tl_socket_send_many(tl_ctx *ctx, int fd, struct mmsghdr *messages, unsigned count);
int tl_socket_receive_many(tl_ctx *ctx, int fd, struct mmsghdr *messages, unsigned count,
                           int flags);

/* How much of a TCP socket's output the peer has not acknowledged. A FIN counts as one byte. */
int64_t tl_socket_unacknowledged(tl_ctx *ctx, int fd);

/* How many bytes wait to be read, as FIONREAD says. */
int64_t tl_fd_unread(tl_ctx *ctx, int fd);

/* The fd's status flags, as F_GETFL gives them; and fstat(2). */
int tl_fd_flags(tl_ctx *ctx, int fd);
int tl_fd_status(tl_ctx *ctx, int fd, struct stat *out);

/* Which of `conditions`, such as TL_READ, hold now, with TL_ERROR and TL_HANGUP: poll(2). */
int tl_fd_readiness(tl_ctx *ctx, int fd, uint32_t conditions);

/* Makes an fd from elsewhere non-blocking and close-on-exec. */
int tl_fd_adopt(tl_ctx *ctx, int fd);

/* close(2), for an fd that no subscriber owns. */
int tl_fd_close(tl_ctx *ctx, int fd);

/* lstat(2) and unlink(2), for the file that binding a Unix socket makes. */
int tl_path_status(tl_ctx *ctx, const char *path, struct stat *out);
int tl_path_unlink(tl_ctx *ctx, const char *path);

TL_END_DECLS_

#endif
