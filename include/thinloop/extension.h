/* What a backend may take over beyond its tl_backend. Programs that only use a loop do not need it.
 */
#ifndef THINLOOP_EXTENSION_H
#define THINLOOP_EXTENSION_H

#include <thinloop/backend.h>
#include <thinloop/custom.h>
#include <thinloop/file.h>
#include <thinloop/process.h>
#include <thinloop/system.h>

TL_BEGIN_DECLS_

/* A set of request kinds with one member, and those that every backend with `submit` knows. */
#define TL_KIND(kind) (UINT64_C(1) << (kind))
#define TL_KINDS_1_0 UINT64_C(0x1ffff)

/* What other threads wake a loop with. It outlives the backend, for as long as the loop's remote.
 */
typedef struct tl_waker tl_waker;
struct tl_waker {
    void (*wake)(const tl_waker *waker);  /* ends the present `wait`, or the next; any thread */
    void (*close)(const tl_waker *waker); /* the last call; any thread */
    void *arg;                            /* the backend's */
    /* An eventfd that `wake` writes, which the core watches and may give another number; or -1 if
     * the backend sees to its own waking. */
    int fd;
};

/* All that a loop does to the outside world, other than waiting, operations and reading the clock.
 * Each entry is called on the loop's thread, does not wait for I/O, and returns what its system
 * call would, or a negative errno. One that is NULL is the system call. */
typedef struct {
    size_t struct_size;

    /* As the calls of the same names in <thinloop/system.h>. */
    int (*socket_open)(tl_driver *driver, int family, int type, int protocol);
    int (*socket_pair)(tl_driver *driver, int fds[2]);
    int (*socket_bind)(tl_driver *driver, int fd, const tl_address *address);
    int (*socket_connect)(tl_driver *driver, int fd, const tl_address *address);
    int (*socket_listen)(tl_driver *driver, int fd, int backlog);
    int (*socket_set_option)(tl_driver *driver, int fd, int level, int name, const void *value,
                             socklen_t size);
    int (*socket_get_option)(tl_driver *driver, int fd, int level, int name, void *value,
                             socklen_t *size);
    int (*socket_local)(tl_driver *driver, int fd, tl_address *out);
    int (*socket_peer)(tl_driver *driver, int fd, tl_address *out);
    int (*socket_shutdown)(tl_driver *driver, int fd, int how);
    int64_t (*socket_receive)(tl_driver *driver, int fd, void *data, size_t size, int flags);
    int64_t (*socket_send)(tl_driver *driver, int fd, const struct iovec *iov, size_t count);
    int (*socket_send_many)(tl_driver *driver, int fd, struct mmsghdr *messages, unsigned count);
    int (*socket_receive_many)(tl_driver *driver, int fd, struct mmsghdr *messages, unsigned count,
                               int flags);
    int64_t (*socket_unacknowledged)(tl_driver *driver, int fd);
    int64_t (*fd_unread)(tl_driver *driver, int fd);
    int (*fd_flags)(tl_driver *driver, int fd);
    int (*fd_status)(tl_driver *driver, int fd, struct stat *out);
    int (*fd_readiness)(tl_driver *driver, int fd, uint32_t conditions);
    int (*fd_adopt)(tl_driver *driver, int fd);
    int (*fd_close)(tl_driver *driver, int fd); /* also by tl_loop_free in a forked child */
    int (*path_status)(tl_driver *driver, const char *path, struct stat *out);
    int (*path_unlink)(tl_driver *driver, int dir, const char *path); /* as unlinkat(2) */

    /* As tl_direct_alignment. */
    int (*fd_alignment)(tl_driver *driver, int fd, tl_alignment *out);

    /* Whether it can be read, or written, at an offset. True if that cannot be told. */
    bool (*fd_has_position)(tl_driver *driver, int fd, bool for_writing);
    /* A close-on-exec duplicate whose number is at least `lowest`. */
    int (*fd_duplicate)(tl_driver *driver, int fd, int lowest);

    /* An fd that is readable while the signal is pending; and the taking of one, which fills in all
     * of the event but its `sub`. */
    int (*signal_open)(tl_driver *driver, int signo);
    int (*signal_take)(tl_driver *driver, int fd, tl_signal_event *event);
    /* An fd that is readable once the child has ended; and 1 if it can be reaped, or else 0. With
     * an `event` it is reaped, and exit_code or signo filled in. */
    int (*child_open)(tl_driver *driver, pid_t pid);
    int (*child_reap)(tl_driver *driver, int fd, tl_child_event *event);
    /* As the calls of the same names in <thinloop/process.h>, with a command that has been checked.
     */
    pid_t (*process_start)(tl_driver *driver, const tl_command *command);
    int (*process_abort)(tl_driver *driver, pid_t pid);

    /* Called when the loop first needs to be woken by another thread. */
    int (*waker_open)(tl_driver *driver, tl_waker *out);
    /* The generation that the loop's ids start at, which should differ from every other loop's. */
    uint32_t (*id_seed)(tl_driver *driver);
} tl_system;

/* The system calls, for an entry that takes only some fds over. They ignore `driver`. Any thread.
 */
const tl_system *tl_system_defaults(void);

/* From `send_quietly`: the request will be completed later, unless the socket takes all of it. It
 * is never cancelled, so it must not wait for the socket. */
#define TL_SEND_PENDING INT64_MIN

/* Extension flag: `submit` is given every TL_REQ_CUSTOM, even one that has no `prepare`. */
#define TL_EXTENSION_EVERY_CUSTOM 0x1u

/* A backend's further entries. Zero always means what a backend without any gets. */
typedef struct {
    size_t struct_size;
    const tl_backend *backend; /* the table that these belong to */
    /* The kinds that `submit` runs (TL_KINDS_1_0). The core runs any other itself, when the fd is
     * ready or on a thread. Groups are the backend's only if TL_REQ_RECV_STREAM is. */
    uint64_t kinds;
    const tl_system *system; /* copied too (all of the defaults) */
    /* Starts the first step of a tl_send_quietly, a TL_REQ_SEND or TL_REQ_SENDMSG, without waiting
     * for the socket. Returns its result, or TL_SEND_PENDING. After -EAGAIN, with which it may also
     * decline, the step is taken in the ordinary way. Without this entry it always is. */
    int64_t (*send_quietly)(tl_driver *driver, tl_request *request);
    /* The kinds that `submit` runs for operations with TL_OP_BACKGROUND too (none). */
    uint64_t background_kinds;
    /* The lowest of its fds, if it makes its own and numbers them apart from the kernel's (0). The
     * core keeps a table that is indexed from there. */
    int first_fd;
    uint32_t flags; /* extension flags */
} tl_extension;

/* An extension of `backend` that changes nothing. */
static inline tl_extension tl_extension_make(const tl_backend *backend)
{
    tl_extension extension = TL_ZERO_;
    extension.struct_size = sizeof extension;
    extension.backend = backend;
    return extension;
}

/* From a backend's `open`: gives the loop its extension, which is copied.
 *
 * It has no effect unless the loop was opened on that very table. So a backend that wraps another,
 * and calls its `open`, is given nothing that it has not declared itself.
 * -EINVAL: it has kinds and the backend has no `submit`, or it has a kind that receives and not
 * TL_REQ_CONNECT, whose error a receive could take, or its `first_fd` is negative.
 * -EBUSY: the loop is open already. */
int tl_host_extend(tl_host *host, const tl_extension *extension);

/* For a wrapper, after the `open` of the backend inside it: what that one has declared, or NULL. To
 * pass it on, declare a copy whose `backend` is your own table. If it has a `system` and you
 * declare nothing at all, the loop fails to open with -EOPNOTSUPP. */
const tl_extension *tl_host_wrapped(tl_host *host);

/* From `wait`: every pending quiet send that has not been completed by now was sent whole. A
 * send that is still pending after one wait keeps the loop from sleeping in the next. */
void tl_host_confirm_sends(tl_host *host);

/* Makes a request's system call as the core would, and returns its result. Any thread. It blocks
 * for a file, even one that it sends, for work and for a look-up, but not for a non-blocking socket
 * or pipe.
 *
 * If one of those gives -EAGAIN, or a connect gives -EINPROGRESS or -EALREADY, call it again once
 * the fd is ready. Complete the request with any other result, and with the -EAGAIN of a connect.
 * -EINVAL: TL_REQ_RECV_STREAM, which needs a group. */
int64_t tl_request_run(const tl_request *request);

/* In place of tl_request_complete, for a request on a file or a path that has done nothing and is
 * not polled, or a custom one: has the core run it, and whatever steps of its operation follow. */
void tl_request_decline(tl_host *host, tl_request *request);

/* For a backend that runs TL_REQ_WORK itself: whether this is for the background workers, and how
 * many of its group the loop's options allow to run at once. */
bool tl_request_is_background(const tl_request *request);
size_t tl_request_worker_limit(const tl_request *request);

/* The kind of a TL_REQ_CUSTOM. Unless it asks, a backend is given only those with a `prepare`. */
const tl_custom_kind *tl_request_custom(const tl_request *request);

/* Report a CQE of a TL_REQ_CUSTOM: one that the request goes on after, and its last, which is then
 * still to be completed. With TL_CUSTOM_NOTIFIES the first is for a success alone, and the request
 * is completed with that same result. */
void tl_request_progress(tl_host *host, tl_request *request, const tl_cqe *cqe);
void tl_request_last_cqe(tl_request *request, const tl_cqe *cqe);

/* From a `wait` for TL_DEADLINE_NOW, for a backend that polls a device only while it waits in the
 * kernel: how long it may stay there if this is a round of a spin, and otherwise 0. Other threads
 * then wake the loop as if it were asleep. */
int64_t tl_host_spin_in_kernel(tl_host *host);

/* The arguments of a request on a path. Those that its system call lacks are zero. */
typedef struct {
    const char *path, *new_path;
    int dir, new_dir;
    int flags;
    mode_t mode;
} tl_paths;

const tl_paths *tl_request_paths(const tl_request *request);

/* The name that a TL_REQ_LOOKUP asks for. Its `offset` is the port, and its `data` is a
 * tl_resolved: fill in `addresses` and `count`, set `why` to NULL and complete it with 0; or set
 * `why` and give an error. */
const char *tl_request_host_name(const tl_request *request);

TL_END_DECLS_

#endif
