/* Stands between the library and each call of libc's that can fail for a reason other than a bad
 * argument. BUILD.bazel lists the same names for the linker.
 *
 * These have no such reason, and are let through:
 *  - timerfd_settime allocates nothing, and on the monotonic clock refuses only a malformed time;
 *  - fcntl, unless it duplicates, reads or sets a flag of an fd that is open;
 *  - preadv and pwritev with no vectors, which are made through syscall, only look at the fd;
 *  - close gives up the fd whatever it returns, and ioprio_set is only a request;
 *  - reading a socket's error queue neither waits nor allocates;
 *  - EPOLL_CTL_MOD and EPOLL_CTL_DEL allocate nothing without EPOLLWAKEUP. They fail for an fd that
 *    was closed early, which closed_early.c has really happen. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/inject.h"
#include "tests/faults/wrappers.h"

static atomic_long blocks;

long blocks_in_use(void)
{
    return blocks;
}

static void *count_block(void *block)
{
    blocks += block != NULL;
    return block;
}

#define ALLOCATOR(name, params, args)                                                              \
    WRAPPER(void *, name, params)                                                                  \
    {                                                                                              \
        return injected_error(#name, ENOMEM, ALLOCATES) ? NULL : count_block(__real_##name args);  \
    }

ALLOCATOR(malloc, (size_t size), (size))
ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(aligned_alloc, (size_t align, size_t size), (align, size))

WRAPPER(void *, realloc, (void *block, size_t size))
{
    if (injected_error("realloc", ENOMEM, ALLOCATES))
        return NULL;
    return block ? __real_realloc(block, size) : count_block(__real_realloc(NULL, size));
}

WRAPPER(void, free, (void *block))
{
    blocks -= block != NULL;
    __real_free(block);
}

static bool fails(const char *call, int error, call_nature nature)
{
    error = injected_error(call, error, nature);
    if (error)
        errno = error;
    return error != 0;
}

/* A call that returns -1 and sets errno, and can fail whenever `can_fail` holds. */
#define CALL_IF(can_fail, type, name, error, nature, params, args)                                 \
    WRAPPER(type, name, params)                                                                    \
    {                                                                                              \
        return (can_fail) && fails(#name, error, nature) ? -1 : __real_##name args;                \
    }
#define CALL(...) CALL_IF(true, __VA_ARGS__)

CALL(int, fstat, ENOMEM, PLAIN, (int fd, struct stat *out), (fd, out))

/* Reading an eventfd, a signalfd or a timerfd has nothing to go wrong. */
static bool carries_data(int fd)
{
    struct stat file;
    return __real_fstat(fd, &file) == 0 && (S_ISSOCK(file.st_mode) || S_ISFIFO(file.st_mode));
}

/* For a call that is made through syscall; 0 if it is let through. */
static int error_of_call(long number)
{
    switch (number) {
    case SYS_pidfd_open:
        return EMFILE;
    case SYS_pwritev2:
    case SYS_renameat2:
        return EDQUOT;
    case SYS_preadv2:
    case SYS_getdents64:
    case SYS_statx:
        return EIO;
    default:
        return 0;
    }
}

/* clang-format off */
CALL(int, eventfd, EMFILE, PLAIN, (unsigned count, int flags), (count, flags))
CALL(int, signalfd, EMFILE, PLAIN, (int fd, const sigset_t *set, int flags), (fd, set, flags))
CALL(int, timerfd_create, EMFILE, PLAIN, (int clock, int flags), (clock, flags))
CALL(int, epoll_create1, EMFILE, PLAIN, (int flags), (flags))
CALL(int, epoll_wait, ENOMEM, BLOCKS,
     (int set, struct epoll_event *events, int count, int ms), (set, events, count, ms))
CALL(int, poll, ENOMEM, BLOCKS, (struct pollfd *fds, nfds_t count, int ms), (fds, count, ms))
CALL(int, ppoll, ENOMEM, BLOCKS,
     (struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask),
     (fds, count, timeout, mask))

/* As when somebody else has reaped the child. */
CALL(int, waitid, ECHILD, PLAIN,
     (idtype_t type, id_t id, siginfo_t *info, int flags), (type, id, info, flags))

CALL(int, socket, EMFILE, PLAIN, (int family, int type, int protocol), (family, type, protocol))
CALL(int, socketpair, EMFILE, PLAIN,
     (int family, int type, int protocol, int fds[2]), (family, type, protocol, fds))
CALL(int, bind, EADDRINUSE, PLAIN, (int fd, const void *name, socklen_t size), (fd, name, size))
CALL(int, listen, EADDRINUSE, PLAIN, (int fd, int backlog), (fd, backlog))
CALL(int, connect, ENETUNREACH, PLAIN, (int fd, const void *name, socklen_t size), (fd, name, size))
CALL(int, accept4, ENFILE, BLOCKS,
     (int fd, void *name, socklen_t *size, int flags), (fd, name, size, flags))
CALL(int, getsockname, ENOBUFS, PLAIN, (int fd, void *name, socklen_t *size), (fd, name, size))
CALL(int, getpeername, ENOBUFS, PLAIN, (int fd, void *name, socklen_t *size), (fd, name, size))
CALL(int, getsockopt, ENOBUFS, PLAIN,
     (int fd, int level, int option, void *value, socklen_t *size),
     (fd, level, option, value, size))
CALL(int, setsockopt, ENOBUFS, PLAIN,
     (int fd, int level, int option, const void *value, socklen_t size),
     (fd, level, option, value, size))

CALL_IF(carries_data(fd), ssize_t, read, EIO, BLOCKS,
        (int fd, void *data, size_t size), (fd, data, size))
CALL_IF(carries_data(fd), ssize_t, write, EIO, BLOCKS,
        (int fd, const void *data, size_t size), (fd, data, size))
CALL(ssize_t, recv, ENOMEM, BLOCKS,
     (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
CALL(ssize_t, send, ENOBUFS, BLOCKS,
     (int fd, const void *data, size_t size, int flags), (fd, data, size, flags))
CALL(ssize_t, recvmsg, ENOMEM, BLOCKS,
     (int fd, struct msghdr *message, int flags), (fd, message, flags))
CALL(ssize_t, sendmsg, ENOBUFS, BLOCKS,
     (int fd, const struct msghdr *message, int flags), (fd, message, flags))
CALL_IF(!(flags & MSG_ERRQUEUE), int, recvmmsg, ENOMEM, BLOCKS,
        (int fd, struct mmsghdr *messages, unsigned count, int flags, struct timespec *timeout),
        (fd, messages, count, flags, timeout))
CALL(int, sendmmsg, ENOMEM, BLOCKS,
     (int fd, struct mmsghdr *messages, unsigned count, int flags), (fd, messages, count, flags))
CALL(ssize_t, sendfile, EIO, BLOCKS,
     (int to, int from, off_t *at, size_t size), (to, from, at, size))

CALL(ssize_t, pread, EIO, BLOCKS,
     (int fd, void *data, size_t size, off_t at), (fd, data, size, at))
CALL(ssize_t, pwrite, ENOSPC, BLOCKS,
     (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
CALL(ssize_t, preadv, EIO, BLOCKS,
     (int fd, const struct iovec *iov, int count, off_t at), (fd, iov, count, at))
CALL(ssize_t, pwritev, ENOSPC, BLOCKS,
     (int fd, const struct iovec *iov, int count, off_t at), (fd, iov, count, at))
CALL(int, fallocate, ENOSPC, BLOCKS, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size))
CALL(int, fsync, EIO, PLAIN, (int fd), (fd))
CALL(int, fdatasync, EIO, PLAIN, (int fd), (fd))
CALL(int, sync_file_range, EIO, PLAIN,
     (int fd, off_t at, off_t size, unsigned flags), (fd, at, size, flags))
CALL(int, ftruncate, EIO, BLOCKS, (int fd, off_t size), (fd, size))
CALL(int, flock, ENOLCK, BLOCKS, (int fd, int operation), (fd, operation))
CALL(int, openat, EMFILE, BLOCKS,
     (int dir, const char *path, int flags, mode_t mode), (dir, path, flags, mode))
CALL(int, linkat, EDQUOT, BLOCKS,
     (int dir, const char *path, int new_dir, const char *new_path, int flags),
     (dir, path, new_dir, new_path, flags))
CALL(int, unlinkat, EIO, BLOCKS, (int dir, const char *path, int flags), (dir, path, flags))
CALL(int, mkdirat, EDQUOT, BLOCKS, (int dir, const char *path, mode_t mode), (dir, path, mode))

/* The registers that hold a system call's arguments are passed on, used or not. */
CALL_IF(error_of_call(number), long, syscall, error_of_call(number),
        number == SYS_pidfd_open || number == SYS_statx ? PLAIN : BLOCKS,
        (long number, long a, long b, long c, long d, long e, long f), (number, a, b, c, d, e, f))
CALL_IF(command == F_DUPFD_CLOEXEC, int, fcntl, EMFILE, PLAIN,
        (int fd, int command, long arg), (fd, command, arg))
/* Not every file can count its bytes, and busy-polling can take a privilege. */
CALL(int, ioctl, request == FIONREAD ? ENOTTY : EPERM, PLAIN,
     (int fd, unsigned long request, void *arg), (fd, request, arg))
/* clang-format on */

WRAPPER(FILE *, fopen, (const char *path, const char *mode))
{
    return fails("fopen", EMFILE, PLAIN) ? NULL : __real_fopen(path, mode);
}

/* The kernel looks for room only once it has found nothing wrong, such as that the fd is there. */
WRAPPER(int, epoll_ctl, (int set, int op, int fd, struct epoll_event *event))
{
    int result = __real_epoll_ctl(set, op, fd, event);
    if (result < 0 || op != EPOLL_CTL_ADD || !fails("epoll_ctl", ENOSPC, PLAIN))
        return result;
    (void)__real_epoll_ctl(set, EPOLL_CTL_DEL, fd, NULL);
    return -1;
}

/* It fails only on a TCP connection that has been reset, so this resets it. */
WRAPPER(int, shutdown, (int fd, int how))
{
    int domain = 0;
    (void)__real_getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    if (domain == AF_INET && injected_error("shutdown", ENOTCONN, PLAIN))
        (void)__real_connect(fd, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr));
    return __real_shutdown(fd, how);
}

/* A call that returns its error, as a positive number. */
#define POSIX_CALL(name, error, nature, params, args)                                              \
    WRAPPER(int, name, params)                                                                     \
    {                                                                                              \
        int injected = injected_error(#name, error, nature);                                       \
        return injected ? injected : __real_##name args;                                           \
    }

/* clang-format off */
POSIX_CALL(pthread_create, EAGAIN, PLAIN,
           (pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg),
           (thread, attr, run, arg))
POSIX_CALL(posix_fadvise, ENOMEM, PLAIN,
           (int fd, off_t at, off_t size, int advice), (fd, at, size, advice))
POSIX_CALL(pthread_setaffinity_np, EINVAL, PLAIN,
           (pthread_t thread, size_t size, const cpu_set_t *cpus), (thread, size, cpus))
POSIX_CALL(posix_spawnp, EAGAIN, PLAIN,
           (pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
            const posix_spawnattr_t *attributes, char *const *argv, char *const *envp),
           (pid, program, actions, attributes, argv, envp))
POSIX_CALL(posix_spawn_file_actions_adddup2, ENOMEM, ALLOCATES,
           (posix_spawn_file_actions_t *actions, int from, int to), (actions, from, to))
POSIX_CALL(posix_spawn_file_actions_addopen, ENOMEM, ALLOCATES,
           (posix_spawn_file_actions_t *actions, int fd, const char *path, int flags, mode_t mode),
           (actions, fd, path, flags, mode))
#if __GLIBC_PREREQ(2, 34)
POSIX_CALL(posix_spawn_file_actions_addclosefrom_np, ENOMEM, ALLOCATES,
           (posix_spawn_file_actions_t *actions, int from), (actions, from))
#endif
POSIX_CALL(posix_spawn_file_actions_addchdir_np, ENOMEM, ALLOCATES,
           (posix_spawn_file_actions_t *actions, const char *path), (actions, path))
/* clang-format on */

WRAPPER(int, getaddrinfo,
        (const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **out))
{
    return injected_error("getaddrinfo", ENOMEM, ALLOCATES)
               ? EAI_MEMORY
               : __real_getaddrinfo(host, port, hints, out);
}
