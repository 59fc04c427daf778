/* What a backend can take over beyond the entries of its tl_backend.
 *
 * Programs that only use a loop do not need this header. */
#ifndef THINLOOP_EXTENSION_H
#define THINLOOP_EXTENSION_H

#include <thinloop/backend.h>
#include <thinloop/custom.h>
#include <thinloop/file.h>
#include <thinloop/process.h>
#include <thinloop/system.h>

TL_BEGIN_DECLS_

/* The set of request kinds that contains only `kind`. Combine sets with a bitwise OR. */
#define TL_KIND(kind) (UINT64_C(1) << (kind))
/* The set of kinds that every backend with `submit` knows, which ends at TL_REQ_FALLOCATE. */
#define TL_KINDS_1_0 UINT64_C(0x1ffff)

/* The means by which other threads wake a loop. A waker lives as long as the loop's tl_remote, so
 * it can outlive the backend. */
typedef struct tl_waker tl_waker;
struct tl_waker {
    /* Ends the current `wait`, or else the next. It may be called from any thread. */
    void (*wake)(const tl_waker *waker);
    /* Frees the waker, and is the last call on it. It may be called from any thread. */
    void (*close)(const tl_waker *waker);
    /* For the backend's use. */
    void *arg;
    /* An eventfd that `wake` writes and the core watches, or -1 if the backend arranges its own
     * waking. The core may move the eventfd to another number, which it then stores here. */
    int fd;
};

/* Everything that a loop does to the outside world, except waiting, running operations and reading
 * the clock.
 *
 * Each entry is called on the loop's thread, and must not wait for I/O. It returns what its system
 * call would return, or a negative errno. If an entry is NULL, the loop makes the system call.
 *
 * Each entry from `socket_open` to `path_unlink` implements the function in <thinloop/system.h>
 * that has the same name with the prefix tl_. */
typedef struct {
    size_t struct_size;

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
    int64_t (*socket_recv)(tl_driver *driver, int fd, void *data, size_t size, int flags);
    int64_t (*socket_sendv)(tl_driver *driver, int fd, const struct iovec *iov, size_t count);
    int (*socket_send_many)(tl_driver *driver, int fd, struct mmsghdr *messages, unsigned count);
    int (*socket_recv_many)(tl_driver *driver, int fd, struct mmsghdr *messages, unsigned count,
                            int flags);
    int64_t (*socket_unacknowledged)(tl_driver *driver, int fd);
    int64_t (*fd_unread)(tl_driver *driver, int fd);
    int (*fd_flags)(tl_driver *driver, int fd);
    int (*fd_status)(tl_driver *driver, int fd, struct stat *out);
    int (*fd_readiness)(tl_driver *driver, int fd, uint32_t conditions);
    int (*fd_prepare)(tl_driver *driver, int fd);
    /* tl_loop_free calls this entry in a forked child too. */
    int (*fd_close)(tl_driver *driver, int fd);
    int (*path_status)(tl_driver *driver, const char *path, struct stat *out);
    /* `dir` and `path` have the meanings that they have in unlinkat(2). */
    int (*path_unlink)(tl_driver *driver, int dir, const char *path);

    /* Implements tl_direct_alignment. */
    int (*fd_alignment)(tl_driver *driver, int fd, tl_alignment *out);

    /* Returns whether the fd can be read at an offset or, with `for_writing`, written at an offset.
     * Returns true if it cannot tell. */
    bool (*fd_has_position)(tl_driver *driver, int fd, bool for_writing);
    /* Returns a close-on-exec duplicate of the fd, whose number is at least `lowest`. */
    int (*fd_duplicate)(tl_driver *driver, int fd, int lowest);

    /* Returns an fd that is readable while the signal is pending. */
    int (*signal_open)(tl_driver *driver, int signo);
    /* Takes one pending signal from an fd that `signal_open` returned, and fills in every member of
     * `event` except `sub`. */
    int (*signal_take)(tl_driver *driver, int fd, tl_signal_event *event);
    /* Returns an fd that is readable once the child has ended. */
    int (*child_open)(tl_driver *driver, pid_t pid);
    /* Returns 1 if the child behind an fd from `child_open` can be reaped, and 0 if not. If `event`
     * is not NULL, it also reaps the child and fills in `exit_code` or `signo`. */
    int (*child_reap)(tl_driver *driver, int fd, tl_child_event *event);
    /* Implements tl_process_start. The core has already validated the command. */
    pid_t (*process_start)(tl_driver *driver, const tl_command *command);
    /* Implements tl_process_abort. */
    int (*process_abort)(tl_driver *driver, pid_t pid);

    /* Fills in a waker. The core calls it when other threads first need to wake the loop. */
    int (*waker_open)(tl_driver *driver, tl_waker *out);
    /* Returns the generation at which the loop's ids start. It should differ for every loop. */
    uint32_t (*id_seed)(tl_driver *driver);
} tl_system;

/* Returns the tl_system whose entries make the real system calls.
 *
 * An entry of your own that takes over only some fds can pass the others to these defaults, which
 * ignore their `driver` argument. It may be called from any thread. */
const tl_system *tl_system_defaults(void);

/* A result of `send_quietly`: the send will happen later, and the backend will complete the request
 * only if the socket does not take every byte. The core never cancels such a request, so the send
 * must not wait for the socket. */
#define TL_SEND_PENDING INT64_MIN

/* Extension flag: `submit` is given every TL_REQ_CUSTOM, even if its kind has no `prepare`. */
#define TL_EXTENSION_EVERY_CUSTOM 0x1u

/* The further entries of a backend. A member that is zero always gives the behaviour of a backend
 * that has no extension. */
typedef struct {
    size_t struct_size;
    /* The table that this extension belongs to. */
    const tl_backend *backend;
    /* The request kinds that `submit` runs. The default is TL_KINDS_1_0. The core runs any other
     * kind itself, either when the fd is ready or on a thread. The backend is given buffer groups
     * only if the set includes TL_REQ_RECV_STREAM. */
    uint64_t kinds;
    /* The system calls that the backend takes over, or NULL for none. The table is copied. */
    const tl_system *system;
    /* Starts the first step of a tl_send_quietly, which is a TL_REQ_SEND or a TL_REQ_SENDMSG,
     * without waiting for the socket. Returns the result of the send, or TL_SEND_PENDING.
     *
     * If it returns -EAGAIN, the core runs the step as an ordinary request, so a backend may also
     * return -EAGAIN to decline. If this entry is NULL, the step is always an ordinary request. */
    int64_t (*send_quietly)(tl_driver *driver, tl_request *request);
    /* The members of `kinds` that `submit` also runs for operations with TL_OP_BACKGROUND. The
     * default is none. */
    uint64_t background_kinds;
    /* The lowest fd number, for a backend that makes its own fds and numbers them apart from the
     * kernel's. The core's table of fds is indexed from this number. The default is 0. */
    int first_fd;
    /* Extension flags. */
    uint32_t flags;
} tl_extension;

/* Returns an extension of `backend` that changes nothing. */
static inline tl_extension tl_extension_make(const tl_backend *backend)
{
    tl_extension extension = TL_ZERO_;
    extension.struct_size = sizeof extension;
    extension.backend = backend;
    return extension;
}

/* Declares a backend's extension to the loop.
 *
 * Call it from the backend's `open`. The extension is copied.
 *
 * The extension takes effect only if the loop was opened on the table that extension->backend
 * names. So a backend that wraps another, and calls the inner backend's `open`, is given nothing
 * that it has not declared itself. It can find the inner extension with tl_host_inner_extension.
 *
 * Errors:
 *
 *     -EINVAL    The extension has `kinds`, but the backend has no `submit`.
 *     -EINVAL    `kinds` has a kind that receives, but lacks TL_REQ_CONNECT. A
 *                receive could take the error that a connect is waiting for.
 *     -EINVAL    `first_fd` is negative, or a flag is unknown.
 *     -EBUSY     The loop is already open.
 */
int tl_host_extend(tl_host *host, const tl_extension *extension);

/* Returns the extension that an inner backend has declared, or NULL.
 *
 * It is for a backend that wraps another by calling the inner backend's `open`. Call it after that
 * `open` has returned. To pass the extension on, copy it, set the copy's `backend` to your own
 * table, and declare the copy with tl_host_extend.
 *
 * If the inner extension has a `system` and you declare no extension at all, the loop fails to open
 * with -EOPNOTSUPP. */
const tl_extension *tl_host_inner_extension(tl_host *host);

/* Reports that every pending quiet send has been sent in full.
 *
 * Call it from the backend's `wait`. It applies to each request for which `send_quietly` returned
 * TL_SEND_PENDING, and which the backend has not completed. If a send is still pending after one
 * wait, the loop does not sleep in the next. */
void tl_host_confirm_sends(tl_host *host);

/* Makes a request's system call as the core would, and returns the result.
 *
 * It may be called from any thread. It blocks for a request on a file (including TL_REQ_SENDFILE),
 * for TL_REQ_WORK and for TL_REQ_LOOKUP. It does not block on a non-blocking socket or pipe.
 *
 * If a non-blocking socket or pipe gives -EAGAIN, or a connect gives -EINPROGRESS or -EALREADY,
 * call it again when the fd is ready. Complete the request with any other result. The exception is
 * -EAGAIN from a connect, which is final, so complete the request with it.
 *
 * It fails with -EINVAL for TL_REQ_RECV_STREAM, which needs a buffer group. */
int64_t tl_request_run(const tl_request *request);

/* Returns a submitted request to the core, which then runs it itself.
 *
 * Call it in place of tl_request_complete. The core also runs all later steps of the operation. The
 * request must be either a TL_REQ_CUSTOM, or a request on a file or a path that has had no effect
 * yet and is not `polled`. */
void tl_request_decline(tl_host *host, tl_request *request);

/* Returns whether a request is meant for the background workers.
 *
 * It is for a backend that runs TL_REQ_WORK itself. A request is a background request if its
 * operation has TL_OP_BACKGROUND. */
bool tl_request_is_background(const tl_request *request);

/* Returns how many requests of this request's class may run at once.
 *
 * It is for a backend that runs TL_REQ_WORK itself. The result is the loop's
 * `max_background_workers` if tl_request_is_background is true, and otherwise its `max_workers`. */
size_t tl_request_worker_limit(const tl_request *request);

/* Returns the tl_custom_kind of a TL_REQ_CUSTOM request.
 *
 * A backend is given only the requests whose kind has a `prepare`, unless its extension has the
 * flag TL_EXTENSION_EVERY_CUSTOM. */
const tl_custom_kind *tl_request_custom(const tl_request *request);

/* Reports a CQE of a TL_REQ_CUSTOM request that is not its last.
 *
 * The CQE is copied, and the request stays active. If the kind has TL_CUSTOM_NOTIFIES, make this
 * call only for a success, and later complete the request with that same result. */
void tl_request_progress(tl_host *host, tl_request *request, const tl_cqe *cqe);

/* Records the last CQE of a TL_REQ_CUSTOM request.
 *
 * The CQE is copied. The backend must still end the request with tl_request_complete. */
void tl_request_last_cqe(tl_request *request, const tl_cqe *cqe);

/* Returns how long a round of a spin may stay in the kernel, in nanoseconds.
 *
 * It is for a backend that polls a device only while it waits in the kernel. Call it from a `wait`
 * whose deadline is TL_DEADLINE_NOW. It returns 0 if that `wait` is not a round of a spin, or has
 * to return at once. After a positive result, other threads wake the loop as if it were asleep. */
int64_t tl_host_spin_in_kernel(tl_host *host);

/* The arguments of a request on a path. A member is zero if the request's system call has no such
 * argument. */
typedef struct {
    const char *path, *new_path;
    int dir, new_dir;
    int flags;
    mode_t mode;
} tl_paths;

/* Returns the arguments of a request on a path.
 *
 * The request's kind must be one of those from TL_REQ_OPEN to TL_REQ_MKDIR. */
const tl_paths *tl_request_paths(const tl_request *request);

/* Returns the host name that a TL_REQ_LOOKUP request asks for.
 *
 * The request's `offset` is the port, and its `data` points to the tl_resolved that receives the
 * answer. On success, fill in `addresses` (each with the port) and `count`, set `why` to NULL, and
 * complete the request with 0. On failure, set `why` to a static string and complete the request
 * with a negative errno. */
const char *tl_request_host_name(const tl_request *request);

TL_END_DECLS_

#endif
