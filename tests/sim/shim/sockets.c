/* A test's own sockets. */
#include <fcntl.h>

#include "backends/sim/net/net.h"
#include "tests/sim/shim/host.h"

/* Returns from the wrapper if there is no such socket. */
#define FIND(socket, fd)                                                                           \
    struct socket *socket = NULL; /* NOLINT(bugprone-macro-parentheses): it is a name */           \
    if (with_errno(tl__sim_socket_find(host, fd, &(socket))) < 0)                                  \
    return -1

static int with_type(int fd, int type)
{
    struct open_file *file = NULL;
    if (fd >= 0 && !tl__sim_fd_find(host, fd, &file))
        file->flags = O_RDWR | (type & SOCK_NONBLOCK ? O_NONBLOCK : 0);
    return (int)with_errno(fd);
}

WRAP(int, socket, int family, int type, int protocol)
{
    return with_type(tl__sim_socket(host, family, type, protocol), type);
}

WRAP(int, socketpair, int family, int type, int protocol UNUSED, int fds[2])
{
    if (family != AF_UNIX || (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM)
        not_applicable("only Unix streams are simulated");
    MUST(tl__sim_socket_pair(host, fds));
    with_type(fds[0], type);
    with_type(fds[1], type);
    return 0;
}

WRAP(int, bind, int fd, const struct sockaddr *name, socklen_t size)
{
    FIND(socket, fd);
    tl_address address = {.size = size};
    memcpy(&address.as, name, MIN(size, sizeof address.as));
    return (int)with_errno(tl__sim_bind(socket, &address));
}

WRAP(int, connect, int fd, const struct sockaddr *name, socklen_t size)
{
    FIND(socket, fd);
    int result = tl__sim_connect(socket, name, size);
    if (result == -EINPROGRESS && must_retry(fd, -EAGAIN))
        while (must_retry(fd, result = tl__sim_connect_result(socket)))
            continue;
    return (int)with_errno(result);
}

WRAP(int, listen, int fd, int backlog)
{
    FIND(socket, fd);
    return (int)with_errno(tl__sim_listen(socket, backlog));
}

WRAP(int, accept4, int fd, struct sockaddr *name, socklen_t *size UNUSED, int flags)
{
    EXPECT(!name);
    FIND(socket, fd);
    int accepted;
    while (must_retry(fd, accepted = tl__sim_accept(socket)))
        continue;
    return with_type(accepted, flags);
}

WRAP(int, accept, int fd, struct sockaddr *name, socklen_t *size)
{
    return __wrap_accept4(fd, name, size, 0);
}

WRAP(int, shutdown, int fd, int how)
{
    FIND(socket, fd);
    return (int)with_errno(tl__sim_shutdown(socket, how));
}

WRAP(int, getsockname, int fd, struct sockaddr *name, socklen_t *size)
{
    FIND(socket, fd);
    tl_address address;
    MUST(tl__sim_local_name(socket, &address));
    memcpy(name, &address.as, MIN(*size, address.size));
    *size = address.size;
    return 0;
}

WRAP(int, getsockopt, int fd, int level, int name, void *value, socklen_t *size)
{
    FIND(socket, fd);
    return (int)with_errno(tl__sim_get_option(socket, level, name, value, size));
}

WRAP(int, setsockopt, int fd, int level, int name, const void *value, socklen_t size)
{
    FIND(socket, fd);
    return (int)with_errno(tl__sim_set_option(socket, level, name, value, size));
}

WRAP(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
    FIND(socket, fd);
    int64_t size;
    while ((size = tl__sim_send(socket, message, flags)) < 0 && !(flags & MSG_DONTWAIT) &&
           must_retry(fd, size))
        continue;
    return with_errno(size);
}

WRAP(ssize_t, sendto, int fd, const void *data, size_t size, int flags, const struct sockaddr *name,
     socklen_t name_size)
{
    struct msghdr message = {.msg_name = writable(name),
                             .msg_namelen = name_size,
                             .msg_iov = &(struct iovec){writable(data), size},
                             .msg_iovlen = 1};
    return __wrap_sendmsg(fd, &message, flags);
}

WRAP(ssize_t, send, int fd, const void *data, size_t size, int flags)
{
    return __wrap_sendto(fd, data, size, flags, NULL, 0);
}

WRAP(ssize_t, recvfrom, int fd, void *data, size_t size, int flags, struct sockaddr *name,
     socklen_t *name_size)
{
    FIND(socket, fd);
    struct msghdr message = {.msg_name = name,
                             .msg_namelen = name ? *name_size : 0,
                             .msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1};
    int64_t got;
    while ((got = tl__sim_receive(socket, &message, flags)) < 0 && !(flags & MSG_DONTWAIT) &&
           must_retry(fd, got))
        continue;
    if (name)
        *name_size = message.msg_namelen;
    return with_errno(got);
}

WRAP(ssize_t, recv, int fd, void *data, size_t size, int flags)
{
    return __wrap_recvfrom(fd, data, size, flags, NULL, NULL);
}
