/* A test's calls on any fd. Those on a real one, such as its standard output, stay real. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backends/sim/disk/disk.h"
#include "backends/sim/net/net.h"
#include "tests/sim/shim/host.h"

/* NULL, with errno set, if there is none. */
static struct open_file *find(int fd)
{
    struct open_file *file = NULL;
    (void)with_errno(tl__sim_fd_find(host, fd, &file));
    return file;
}

bool must_retry(int fd, int64_t result)
{
    if (result != -EAGAIN || find(fd)->flags & O_NONBLOCK)
        return false;
    nap();
    return true;
}

WRAP(int, close, int fd)
{
    return fd < FIRST_FD ? __real_close(fd) : (int)with_errno(tl__sim_fd_close(host, fd));
}

WRAP(int, fcntl, int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    if (fd < FIRST_FD)
        return __real_fcntl(fd, command, argument);
    struct open_file *file = find(fd);
    if (!file)
        return -1;
    const int settable = O_NONBLOCK | O_APPEND | O_DIRECT;
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return (int)with_errno(tl__sim_fd_add(file, (int)argument));
    case F_GETFD:
        return FD_CLOEXEC;
    case F_GETFL:
        return file->flags;
    case F_SETFL:
        file->flags = (file->flags & ~settable) | ((int)argument & settable);
        return 0;
    default:
        not_applicable("it uses a command of fcntl that thinloop has no call for");
    }
}

WRAP(int, dup, int fd)
{
    return __wrap_fcntl(fd, F_DUPFD, 0L);
}

WRAP(int, ioctl, int fd, unsigned long request, int *out)
{
    if (fd < FIRST_FD)
        return __real_ioctl(fd, request, out);
    struct socket *socket = NULL;
    MUST(tl__sim_socket_find(host, fd, &socket));
    /* Between sockets of one host, whatever has been sent has been acknowledged. */
    EXPECT(request == FIONREAD || request == SIOCOUTQ || request == SIOCOUTQNSD);
    *out = MUST(request == FIONREAD ? tl__sim_unread(socket) : tl__sim_unacknowledged(socket));
    return 0;
}

WRAP(ssize_t, read, int fd, void *data, size_t size)
{
    if (fd < FIRST_FD)
        return __real_read(fd, data, size);
    struct file *file = find(fd) ? tl__sim_file_of(find(fd)) : NULL;
    return file ? with_errno(tl__sim_read(file, &(struct iovec){data, size}, 1, AT_POSITION))
                : recv(fd, data, size, 0);
}

WRAP(ssize_t, write, int fd, const void *data, size_t size)
{
    if (fd < FIRST_FD)
        return __real_write(fd, data, size);
    struct file *file = find(fd) ? tl__sim_file_of(find(fd)) : NULL;
    struct iovec bytes = {writable(data), size};
    return file ? with_errno(tl__sim_write(file, &bytes, 1, AT_POSITION)) : send(fd, data, size, 0);
}

static short poll_one(const struct pollfd *entry)
{
    const struct open_file *file = find(entry->fd);
    if (!file)
        return POLLNVAL;
    uint32_t ready = file->type->poll ? file->type->poll(file) : POLLIN | POLLOUT;
    return (short)(ready & (uint32_t)(entry->events | POLLERR | POLLHUP));
}

WRAP(int, poll, struct pollfd *entries, nfds_t count, int timeout_ms)
{
    EXPECT(count <= 1 && timeout_ms >= 0);
    if (!count)
        return MUST(tl_sim_run(host->sim, timeout_ms * TL_MSEC));
    int64_t end = monotonic_ns() + timeout_ms * TL_MSEC;
    while (!(entries->revents = poll_one(entries)) && monotonic_ns() < end)
        nap();
    return entries->revents != 0;
}

/* A test gives either a count of fds or the number of one. */
WRAP(int, setrlimit, int resource, const struct rlimit *limit)
{
    if (resource == RLIMIT_CORE)
        return __real_setrlimit(resource, limit);
    if (resource != RLIMIT_NOFILE)
        not_applicable("it changes a limit of the real process");
    rlim_t count = limit->rlim_cur >= FIRST_FD ? limit->rlim_cur - FIRST_FD : limit->rlim_cur;
    host->fds.withheld = FD_LIMIT - MIN(count, FD_LIMIT);
    return 0;
}

/* Most tests want of it only that it stays readable. */
WRAP(int, make_fired_eventfd, void)
{
    fd_pair pair = make_socket_pair();
    SYS(close(pair.far));
    return pair.near;
}

WRAP(int, open_fd_count, void)
{
    return __real_open_fd_count() + (host ? (int)host->fds.open : 0);
}
