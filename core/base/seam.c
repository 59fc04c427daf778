/* The public calls that reach the outside world through a loop's tl_system. */
#include <thinloop/system.h>

#include <fcntl.h>

#include "core/base/command.h"
#include "core/base/ctx.h"

int tl_socket_open(tl_ctx *ctx, int family, int type, int protocol)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_open, family, type, protocol) : -EPERM;
}

int tl_socket_bind(tl_ctx *ctx, int fd, const tl_address *address)
{
    if (address->size > sizeof address->as)
        return -EINVAL;
    return on_thread(ctx) ? SYSTEM(ctx, socket_bind, fd, address) : -EPERM;
}

int tl_socket_pair(tl_ctx *ctx, int fds[2])
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_pair, fds) : -EPERM;
}

int tl_socket_connect(tl_ctx *ctx, int fd, const tl_address *address)
{
    if (address->size > sizeof address->as)
        return -EINVAL;
    return on_thread(ctx) ? SYSTEM(ctx, socket_connect, fd, address) : -EPERM;
}

int tl_socket_listen(tl_ctx *ctx, int fd, int backlog)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_listen, fd, backlog) : -EPERM;
}

int tl_socket_set_option(tl_ctx *ctx, int fd, int level, int name, const void *value,
                         socklen_t size)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_set_option, fd, level, name, value, size) : -EPERM;
}

int tl_socket_get_option(tl_ctx *ctx, int fd, int level, int name, void *value, socklen_t *size)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_get_option, fd, level, name, value, size) : -EPERM;
}

int tl_socket_local(tl_ctx *ctx, int fd, tl_address *out)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_local, fd, out) : -EPERM;
}

int tl_socket_peer(tl_ctx *ctx, int fd, tl_address *out)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_peer, fd, out) : -EPERM;
}

int tl_socket_shutdown(tl_ctx *ctx, int fd, int how)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_shutdown, fd, how) : -EPERM;
}

int64_t tl_socket_recv(tl_ctx *ctx, int fd, void *data, size_t size, int flags)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_recv, fd, data, size, flags) : -EPERM;
}

/* These three stand in for operations, so they are counted as those are. They must not go behind
 * the back of a backend that plays the kernel and knows nothing of them. */
#define TRANSFER(ctx, entry, ...)                                                                  \
    (unlikely((ctx)->plays_kernel) && (ctx)->system.entry == tl_system_defaults()->entry           \
         ? -ENOSYS                                                                                 \
         : ((ctx)->host.syscalls++, SYSTEM(ctx, entry, __VA_ARGS__)))

int64_t tl_socket_sendv(tl_ctx *ctx, int fd, const struct iovec *iov, size_t count)
{
    return on_thread(ctx) ? TRANSFER(ctx, socket_sendv, fd, iov, count) : -EPERM;
}

int tl_socket_send_many(tl_ctx *ctx, int fd, struct mmsghdr *messages, unsigned count)
{
    return on_thread(ctx) ? TRANSFER(ctx, socket_send_many, fd, messages, count) : -EPERM;
}

int tl_socket_recv_many(tl_ctx *ctx, int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    return on_thread(ctx) ? TRANSFER(ctx, socket_recv_many, fd, messages, count, flags) : -EPERM;
}

int64_t tl_socket_unacknowledged(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_unacknowledged, fd) : -EPERM;
}

int64_t tl_fd_unread(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_unread, fd) : -EPERM;
}

int tl_fd_flags(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_flags, fd) : -EPERM;
}

int tl_fd_status(tl_ctx *ctx, int fd, struct stat *out)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_status, fd, out) : -EPERM;
}

int tl_fd_readiness(tl_ctx *ctx, int fd, uint32_t conditions)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_readiness, fd, conditions) : -EPERM;
}

int tl_fd_prepare(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_prepare, fd) : -EPERM;
}

int tl_fd_close(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_close, fd) : -EPERM;
}

int tl_path_status(tl_ctx *ctx, const char *path, struct stat *out)
{
    return on_thread(ctx) ? SYSTEM(ctx, path_status, path, out) : -EPERM;
}

int tl_path_unlink(tl_ctx *ctx, const char *path)
{
    return on_thread(ctx) ? SYSTEM(ctx, path_unlink, AT_FDCWD, path) : -EPERM;
}

int tl_direct_alignment(tl_ctx *ctx, int fd, tl_alignment *out)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_alignment, fd, out) : -EPERM;
}

pid_t tl_process_start(tl_ctx *ctx, const tl_command *command)
{
    tl_command read;
    int error = ctx ? check_open(ctx) : 0;
    if (error || (error = tl_opts_read(&read, sizeof read, command)))
        return error;
    if (!read.argv || !read.argv[0] ||
        read.flags & ~(TL_COMMAND_NEW_GROUP | TL_COMMAND_MERGE_ERRORS | TL_COMMAND_INHERIT_FDS))
        return -EINVAL;
    if (read.stdio[0] < -1 || read.stdio[1] < -1 || read.stdio[2] < -1)
        return -EBADF;
    return ctx ? SYSTEM(ctx, process_start, &read) : tl__command_run(&read);
}

int tl_process_abort(tl_ctx *ctx, pid_t pid)
{
    if (pid <= 0)
        return -EINVAL;
    return on_thread(ctx) ? SYSTEM(ctx, process_abort, pid) : -EPERM;
}
