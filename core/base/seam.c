/* The public calls that reach the outside world through a loop's tl_system. */
#include <thinloop/system.h>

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

int64_t tl_socket_receive(tl_ctx *ctx, int fd, void *data, size_t size, int flags)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_receive, fd, data, size, flags) : -EPERM;
}

int64_t tl_socket_unacknowledged(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, socket_unacknowledged, fd) : -EPERM;
}

int64_t tl_fd_unread(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_unread, fd) : -EPERM;
}

int tl_fd_adopt(tl_ctx *ctx, int fd)
{
    return on_thread(ctx) ? SYSTEM(ctx, fd_adopt, fd) : -EPERM;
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
    return on_thread(ctx) ? SYSTEM(ctx, path_unlink, path) : -EPERM;
}
