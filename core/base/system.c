#include "core/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "core/base/command.h"
#include "core/base/compiler.h"
#include "core/base/kernel_files.h"

/* P_PIDFD, which glibc has only from 2.36, and as an enumerator that #ifdef cannot see. */
#define ID_IS_PIDFD ((idtype_t)3)

/* Headers from before Linux 5.3 lack it. Only Alpha and MIPS number it differently. */
#if !defined(SYS_pidfd_open) && !defined(__alpha__) && !defined(__mips__)
#define SYS_pidfd_open 434
#endif

#define UNUSED __attribute__((unused))

static int checked(int result)
{
    return result < 0 ? -errno : result;
}

int64_t tl__monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TL_SEC + now.tv_nsec;
}

int64_t tl__thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * TL_SEC + used.tv_nsec;
}

/* The class, because mq-deadline heeds no level within one. */
void tl__lower_io_priority(void)
{
    const long one_thread = 1, this_thread = 0, idle_class = 3 << 13;
    (void)syscall(SYS_ioprio_set, one_thread, this_thread, idle_class);
}

static int socket_open(tl_driver *driver UNUSED, int family, int type, int protocol)
{
    return checked(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
}

/* Returns the fd under a number that cannot be taken for a standard stream's, or an error. */
static int clear_of_streams(int fd)
{
    if (fd > STDERR_FILENO)
        return fd;
    int moved = checked(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    close(fd);
    return moved;
}

static int socket_pair(tl_driver *driver UNUSED, int fds[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return -errno;
    int first = fds[0] = clear_of_streams(fds[0]), second = fds[1] = clear_of_streams(fds[1]);
    if (first >= 0 && second >= 0)
        return 0;
    if (first >= 0 || second >= 0)
        close(first >= 0 ? first : second);
    return first < 0 ? first : second;
}

static int socket_connect(tl_driver *driver UNUSED, int fd, const tl_address *address)
{
    return checked(connect(fd, &address->as.any, address->size));
}

static int socket_bind(tl_driver *driver UNUSED, int fd, const tl_address *address)
{
    return checked(bind(fd, &address->as.any, address->size));
}

static int socket_listen(tl_driver *driver UNUSED, int fd, int backlog)
{
    return checked(listen(fd, backlog));
}

static int socket_set_option(tl_driver *driver UNUSED, int fd, int level, int name,
                             const void *value, socklen_t size)
{
    return checked(setsockopt(fd, level, name, value, size));
}

static int socket_get_option(tl_driver *driver UNUSED, int fd, int level, int name, void *value,
                             socklen_t *size)
{
    return checked(getsockopt(fd, level, name, value, size));
}

static int socket_local(tl_driver *driver UNUSED, int fd, tl_address *out)
{
    *out = (tl_address){.size = sizeof out->as};
    return checked(getsockname(fd, &out->as.any, &out->size));
}

static int socket_peer(tl_driver *driver UNUSED, int fd, tl_address *out)
{
    *out = (tl_address){.size = sizeof out->as};
    return checked(getpeername(fd, &out->as.any, &out->size));
}

static int socket_shutdown(tl_driver *driver UNUSED, int fd, int how)
{
    return checked(shutdown(fd, how));
}

static int64_t socket_recv(tl_driver *driver UNUSED, int fd, void *data, size_t size, int flags)
{
    ssize_t count;
    do
        count = recv(fd, data, size, flags | MSG_DONTWAIT);
    while (count < 0 && errno == EINTR);
    return count < 0 ? -errno : count;
}

static int64_t socket_sendv(tl_driver *driver UNUSED, int fd, const struct iovec *iov, size_t count)
{
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    ssize_t size =
        count == 1
            ? send(fd, iov->iov_base, iov->iov_len, flags)
            : sendmsg(fd, &(struct msghdr){.msg_iov = writable(iov), .msg_iovlen = count}, flags);
    return size < 0 ? -errno : size;
}

static int socket_send_many(tl_driver *driver UNUSED, int fd, struct mmsghdr *messages,
                            unsigned count)
{
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    const struct msghdr *first = &messages->msg_hdr;
    if (count != 1 || first->msg_iovlen != 1 || first->msg_controllen)
        return checked(sendmmsg(fd, messages, count, flags));
    /* The kernel then has no headers to copy in. */
    ssize_t size = sendto(fd, first->msg_iov->iov_base, first->msg_iov->iov_len, flags,
                          first->msg_name, first->msg_namelen);
    if (size < 0)
        return -errno;
    messages->msg_len = (unsigned)size;
    return 1;
}

static int socket_recv_many(tl_driver *driver UNUSED, int fd, struct mmsghdr *messages,
                            unsigned count, int flags)
{
    return checked(recvmmsg(fd, messages, count, flags | MSG_DONTWAIT, NULL));
}

static int64_t socket_unacknowledged(tl_driver *driver UNUSED, int fd)
{
    int size = 0;
    return ioctl(fd, TIOCOUTQ, &size) < 0 ? -errno : size;
}

static int64_t fd_unread(tl_driver *driver UNUSED, int fd)
{
    int size = 0;
    return ioctl(fd, FIONREAD, &size) < 0 ? -errno : size;
}

static int fd_prepare(tl_driver *driver UNUSED, int fd)
{
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
        return -errno;
    return checked(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
}

static int fd_close(tl_driver *driver UNUSED, int fd)
{
    return checked(close(fd));
}

static int path_status(tl_driver *driver UNUSED, const char *path, struct stat *out)
{
    return checked(lstat(path, out));
}

static int path_unlink(tl_driver *driver UNUSED, int dir, const char *path)
{
    return checked(unlinkat(dir, path, 0));
}

static int fd_alignment(tl_driver *driver UNUSED, int fd, tl_alignment *out)
{
    struct file_status status;
    int error = fd < 0 ? -EBADF : cached_status(fd, &status);
    if (error)
        return error;
    if (!(status.mask & STATUS_ALIGNMENT))
        status.memory_alignment = status.offset_alignment = (uint32_t)getpagesize();
    *out = (tl_alignment){.memory = status.memory_alignment, .offset = status.offset_alignment};
    return out->offset ? 0 : -EOPNOTSUPP;
}

static int fd_flags(tl_driver *driver UNUSED, int fd)
{
    return checked(fcntl(fd, F_GETFL));
}

static int fd_status(tl_driver *driver UNUSED, int fd, struct stat *out)
{
    return checked(fstat(fd, out));
}

static int fd_readiness(tl_driver *driver UNUSED, int fd, uint32_t conditions)
{
    struct pollfd asked = {.fd = fd, .events = (short)conditions};
    return poll(&asked, 1, 0) < 0 ? -errno : (uint16_t)asked.revents;
}

/* Neither the file's type nor lseek(2) tells exactly which fds pread(2) and pwrite(2) refuse, but a
 * call with no vectors does, and it never reaches a driver, so it cannot block. */
static bool fd_has_position(tl_driver *driver UNUSED, int fd, bool for_writing)
{
    long call = for_writing ? SYS_pwritev : SYS_preadv;
    return syscall(call, (long)fd, NULL, 0L, 0L, 0L) >= 0 || errno != ESPIPE;
}

static int fd_duplicate(tl_driver *driver UNUSED, int fd, int lowest)
{
    return checked(fcntl(fd, F_DUPFD_CLOEXEC, lowest));
}

static int signal_open(tl_driver *driver UNUSED, int signo)
{
    sigset_t set;
    pthread_sigmask(SIG_BLOCK, NULL, &set);
    if (sigismember(&set, signo) != 1)
        return -EINVAL;
    sigemptyset(&set);
    sigaddset(&set, signo);
    return checked(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
}

static int signal_take(tl_driver *driver UNUSED, int fd, tl_signal_event *event)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return -EAGAIN;
    event->signo = (int)info.ssi_signo;
    event->pid = (pid_t)info.ssi_pid;
    event->uid = info.ssi_uid;
    event->value = info.ssi_int;
    return 0;
}

static int child_open(tl_driver *driver UNUSED, pid_t pid)
{
    return checked((int)syscall(SYS_pidfd_open, pid, 0));
}

static int child_reap(tl_driver *driver UNUSED, int fd, tl_child_event *event)
{
    siginfo_t info = {0};
    if (waitid(ID_IS_PIDFD, (id_t)fd, &info, WEXITED | WNOHANG | (event ? 0 : WNOWAIT)) < 0)
        return -errno;
    if (event && info.si_pid)
        *(info.si_code == CLD_EXITED ? &event->exit_code : &event->signo) = info.si_status;
    return info.si_pid != 0;
}

static pid_t process_start(tl_driver *driver UNUSED, const tl_command *command)
{
    return tl__command_run(command);
}

static int process_abort(tl_driver *driver UNUSED, pid_t pid)
{
    /* A pid that is not an unreaped child's may be anybody's by now. */
    if (waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0 ||
        kill(pid, SIGKILL) < 0)
        return -errno;
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return 0;
}

static void write_eventfd(const tl_waker *waker)
{
    (void)eventfd_write(waker->fd, 1); /* fails only after 2^64 writes that nobody read */
}

static void close_eventfd(const tl_waker *waker)
{
    close(waker->fd);
}

void tl__eventfd_drain(int fd)
{
    eventfd_t count;
    (void)eventfd_read(fd, &count);
}

static int waker_open(tl_driver *driver UNUSED, tl_waker *out)
{
    int fd = checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    *out = (tl_waker){.wake = write_eventfd, .close = close_eventfd, .fd = fd};
    return fd < 0 ? fd : 0;
}

/* Multiples of 2^32 / phi keep as far from one another as numbers can. */
static uint32_t id_seed(tl_driver *driver UNUSED)
{
    static _Atomic uint32_t seeds_given;
    return (atomic_fetch_add(&seeds_given, 1) + 1) * 0x9e3779b9U;
}

/* clang-format off */
#define EACH_ENTRY(X) \
    X(socket_open) X(socket_pair) X(socket_bind) X(socket_connect) X(socket_listen) \
    X(socket_set_option) X(socket_get_option) X(socket_local) X(socket_peer) X(socket_shutdown) \
    X(socket_recv) X(socket_sendv) X(socket_send_many) X(socket_recv_many) \
    X(socket_unacknowledged) X(fd_unread) X(fd_flags) X(fd_status) X(fd_prepare) X(fd_close) \
    X(path_status) X(path_unlink) X(fd_readiness) X(fd_has_position) X(fd_duplicate) \
    X(signal_open) X(signal_take) X(child_open) X(child_reap) X(process_start) X(process_abort) \
    X(waker_open) X(id_seed) X(fd_alignment)
/* clang-format on */

const tl_system *tl_system_defaults(void)
{
#define DEFAULT(entry) .entry = (entry),
    static const tl_system defaults = {.struct_size = sizeof defaults, EACH_ENTRY(DEFAULT)};
    return &defaults;
}

int tl__system_read(tl_system *out, const tl_system *given)
{
    int error = tl_opts_read(out, sizeof *out, given);
    if (error)
        return error;
#define FILL_IN(entry) out->entry = out->entry ? out->entry : (entry);
    EACH_ENTRY(FILL_IN)
    return 0;
}
