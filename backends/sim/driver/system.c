/* The calls that do not wait. An entry that was missing would be the real system call. */
#include <fcntl.h>

#include "backends/sim/disk/disk.h"
#include "backends/sim/driver/driver.h"
#include "backends/sim/net/net.h"

/* Each returns from its function if the fd is not what it must be. */
#define FIND(type, name, find)                                                                     \
    type *name = NULL; /* NOLINT(bugprone-macro-parentheses): they are a type and a name */        \
    int not_found = find(driver->host, fd, &(name));                                               \
    if (not_found)                                                                                 \
    return not_found
#define FIND_SOCKET FIND(struct socket, socket, tl__sim_socket_find)
#define FIND_FILE FIND(struct open_file, file, tl__sim_fd_find)

/* Sockets. */

static int socket_open(tl_driver *driver, int family, int type, int protocol)
{
    return tl__sim_socket(driver->host, family, type, protocol);
}

static int socket_pair(tl_driver *driver, int fds[2])
{
    return tl__sim_socket_pair(driver->host, fds);
}

static int socket_bind(tl_driver *driver, int fd, const tl_address *address)
{
    FIND_SOCKET;
    return tl__sim_bind(socket, address);
}

static int socket_connect(tl_driver *driver, int fd, const tl_address *address)
{
    FIND_SOCKET;
    return tl__sim_connect(socket, &address->as.any, address->size);
}

static int socket_listen(tl_driver *driver, int fd, int backlog)
{
    FIND_SOCKET;
    return tl__sim_listen(socket, backlog);
}

static int socket_set_option(tl_driver *driver, int fd, int level, int name, const void *value,
                             socklen_t size)
{
    FIND_SOCKET;
    return tl__sim_set_option(socket, level, name, value, size);
}

static int socket_get_option(tl_driver *driver, int fd, int level, int name, void *value,
                             socklen_t *size)
{
    FIND_SOCKET;
    return tl__sim_get_option(socket, level, name, value, size);
}

static int socket_local(tl_driver *driver, int fd, tl_address *out)
{
    FIND_SOCKET;
    return tl__sim_local_name(socket, out);
}

static int socket_peer(tl_driver *driver, int fd, tl_address *out)
{
    FIND_SOCKET;
    return tl__sim_peer_name(socket, out);
}

static int socket_shutdown(tl_driver *driver, int fd, int how)
{
    FIND_SOCKET;
    return tl__sim_shutdown(socket, how);
}

static int64_t socket_recv(tl_driver *driver, int fd, void *data, size_t size, int flags)
{
    FIND_SOCKET;
    return tl__sim_receive(
        socket, &(struct msghdr){.msg_iov = &(struct iovec){data, size}, .msg_iovlen = 1}, flags);
}

static int64_t socket_sendv(tl_driver *driver, int fd, const struct iovec *iov, size_t count)
{
    FIND_SOCKET;
    return tl__sim_send(socket, &(struct msghdr){.msg_iov = writable(iov), .msg_iovlen = count}, 0);
}

/* An error that follows a success is lost. */
static int socket_send_many(tl_driver *driver, int fd, struct mmsghdr *messages, unsigned count)
{
    FIND_SOCKET;
    for (unsigned i = 0; i < count; i++) {
        int64_t size = tl__sim_send(socket, &messages[i].msg_hdr, 0);
        if (size < 0)
            return i ? (int)i : (int)size;
        messages[i].msg_len = (unsigned)size;
    }
    return (int)count;
}

/* Here it is kept for the next call. */
static int socket_recv_many(tl_driver *driver, int fd, struct mmsghdr *messages, unsigned count,
                            int flags)
{
    FIND_SOCKET;
    for (unsigned i = 0; i < count; i++) {
        if (i && !(flags & MSG_ERRQUEUE) && tl__sim_has_error(socket))
            return (int)i;
        int64_t size = tl__sim_receive(socket, &messages[i].msg_hdr, flags);
        if (size < 0)
            return i ? (int)i : (int)size;
        messages[i].msg_len = (unsigned)size;
    }
    return (int)count;
}

static int64_t socket_unacknowledged(tl_driver *driver, int fd)
{
    FIND_FILE;
    return tl__sim_socket_of(file) ? tl__sim_unacknowledged(tl__sim_socket_of(file)) : -ENOTTY;
}

/* Any fd. */

static int64_t fd_unread(tl_driver *driver, int fd)
{
    FIND_FILE;
    if (tl__sim_socket_of(file))
        return tl__sim_unread(tl__sim_socket_of(file));
    return tl__sim_file_of(file) ? tl__sim_file_unread(tl__sim_file_of(file)) : -ENOTTY;
}

static int fd_flags(tl_driver *driver, int fd)
{
    FIND_FILE;
    return file->flags;
}

static int fd_status(tl_driver *driver, int fd, struct stat *out)
{
    return tl__sim_fd_status(driver->host, fd, out);
}

static int fd_readiness(tl_driver *driver, int fd, uint32_t conditions)
{
    FIND_FILE;
    uint32_t ready = file->type->poll ? file->type->poll(file) : TL_READ | TL_WRITE;
    return (int)(ready & (conditions | TL_ERROR | TL_HANGUP));
}

static int fd_prepare(tl_driver *driver, int fd)
{
    FIND_FILE;
    file->flags |= O_NONBLOCK;
    return 0;
}

static int fd_close(tl_driver *driver, int fd)
{
    return tl__sim_fd_close(driver->host, fd);
}

static int fd_alignment(tl_driver *driver, int fd, tl_alignment *out)
{
    FIND_FILE;
    *out = (tl_alignment){SECTOR_SIZE, SECTOR_SIZE};
    return 0;
}

static bool fd_has_position(tl_driver *driver, int fd, bool for_writing)
{
    (void)for_writing;
    struct open_file *file = NULL;
    return tl__sim_fd_find(driver->host, fd, &file) || tl__sim_file_of(file);
}

static int fd_duplicate(tl_driver *driver, int fd, int lowest)
{
    FIND_FILE;
    return tl__sim_fd_add(file, lowest);
}

static int path_status(tl_driver *driver, const char *path, struct stat *out)
{
    return tl__sim_path_status(driver->host, path, out);
}

static int path_unlink(tl_driver *driver, int dir, const char *path)
{
    return tl__sim_unlink(driver->host, &(tl_paths){.dir = dir, .path = path});
}

/* Signals and processes. Without these fds, nothing reaches signal_take or child_reap. */

static int signal_open(tl_driver *driver, int signo)
{
    return tl__sim_unsupported(driver->host, "tl_signal_add of signal %d", signo);
}

static int child_open(tl_driver *driver, pid_t pid)
{
    (void)pid;
    return tl__sim_unsupported(driver->host, "tl_child_add");
}

static pid_t process_start(tl_driver *driver, const tl_command *command)
{
    (void)command;
    return tl__sim_unsupported(driver->host, "tl_spawn or tl_process_start");
}

static int process_abort(tl_driver *driver, pid_t pid)
{
    (void)pid;
    return tl__sim_unsupported(driver->host, "tl_process_abort");
}

static uint32_t id_seed(tl_driver *driver)
{
    return (uint32_t)roll(&driver->host->dice, UINT32_MAX);
}

#define ENTRY(name) .name = (name)

const tl_system tl__sim_system = {
    .struct_size = sizeof tl__sim_system,
    .waker_open = tl__sim_waker_open,
    /* clang-format off */
    ENTRY(socket_open), ENTRY(socket_pair), ENTRY(socket_bind), ENTRY(socket_connect),
    ENTRY(socket_listen), ENTRY(socket_set_option), ENTRY(socket_get_option), ENTRY(socket_local),
    ENTRY(socket_peer), ENTRY(socket_shutdown), ENTRY(socket_recv), ENTRY(socket_sendv),
    ENTRY(socket_send_many), ENTRY(socket_recv_many), ENTRY(socket_unacknowledged),
    ENTRY(fd_unread), ENTRY(fd_flags), ENTRY(fd_status), ENTRY(fd_readiness), ENTRY(fd_prepare),
    ENTRY(fd_close), ENTRY(fd_alignment), ENTRY(fd_has_position), ENTRY(fd_duplicate),
    ENTRY(path_status), ENTRY(path_unlink), ENTRY(signal_open), ENTRY(child_open),
    ENTRY(process_start), ENTRY(process_abort), ENTRY(id_seed),
    /* clang-format on */
};
