/* The interface between the core of a loop and a backend.
 *
 * Programs that only use a loop do not need this header.
 *
 * A backend translates between the core and the kernel. It never calls user code, and it does not
 * decide when anything is freed. It only pins the addresses that the kernel still knows, and the
 * core keeps that memory valid. The core and the backend call each other on the loop's thread. */
#ifndef THINLOOP_BACKEND_H
#define THINLOOP_BACKEND_H

#include <thinloop/loop.h>
#include <thinloop/sub.h>

TL_BEGIN_DECLS_

/* The state of a backend for one loop. Each backend defines this struct for itself. */
typedef struct tl_driver tl_driver;

/* The loop as a backend sees it. */
typedef struct {
    /* The backend takes all of its memory from this allocator. Both functions are set. */
    tl_allocator allocator;
    /* The backend adds the number of system calls that it makes between `open` and `close`. */
    uint64_t syscalls;
    /* The backend adds the number of times that a kernel queue has overflowed. */
    uint64_t overflows;
    /* The flags from the loop's options. */
    uint32_t flags;
} tl_host;

/* The bits of an interest that are conditions. */
#define TL_CONDITIONS (TL_READ | TL_PRIORITY | TL_WRITE | TL_READ_CLOSED)
/* The bits of an interest that are modes. */
#define TL_MODES (TL_EDGE | TL_ONESHOT | TL_EXCLUSIVE)

/* A subscriber as a backend sees it. A watch is the start of the subscriber's header in memory. Its
 * address is a multiple of 16, and is the value that the backend should give to the kernel. */
typedef struct tl_watch {
    struct tl_watch *link; /* for the backend's use; initially NULL */
    uint32_t state;        /* for the backend's use; initially 0 */
    uint16_t pins;         /* changed only by tl_watch_pin and tl_watch_unpin */
    uint16_t wanted;       /* read-only: conditions and modes, or 0 if paused or removed */
    int fd;                /* read-only */
    uint16_t interest;     /* private to the core */
    uint16_t deliver;      /* private to the core */
} tl_watch;

/* Keeps a watch's memory valid until the matching tl_watch_unpin.
 *
 * The memory stays valid even after the watch has been removed. Hold a pin for as long as the
 * kernel, or one of the backend's own lists, may return the watch's address. */
static inline void tl_watch_pin(tl_watch *watch)
{
    watch->pins++;
}

/* Releases a pin that tl_watch_pin took.
 *
 * The watch's memory stays valid until the backend function that made this call returns. If that
 * function is `wait`, the memory stays valid until the core has dispatched the records. */
void tl_watch_unpin(tl_host *host, tl_watch *watch);

/* Iterates over the watches that have been added and not removed.
 *
 * Returns the watch that follows `after`, or the first watch if `after` is NULL. Returns NULL after
 * the last watch. */
tl_watch *tl_watch_next(tl_host *host, const tl_watch *after);

/* Returns the id of the subscriber that a watch belongs or belonged to.
 *
 * Returns the zero id for the watch of the loop's own wake-up eventfd. */
tl_sub tl_watch_sub(const tl_watch *watch);

/* Returns the subscriber flags of a watch that is being added.
 *
 * Call it from the backend's `add`. With flags such as TL_CONNECTED_FD the user guarantees what
 * kind of fd this is, so the backend can skip a check. A backend may ignore the flags. Returns 0
 * outside `add`, and in an `add` that tl_set_fd has caused. */
uint64_t tl_watch_flags(tl_host *host, const tl_watch *watch);

/* One record that `wait` reports. It has the layout of struct epoll_event, so the kernel can fill
 * it in directly. */
typedef struct
#ifdef __x86_64__
    __attribute__((packed))
#endif
{
    uint32_t ready; /* the conditions that hold; the core ignores bits that were not asked for */
    tl_watch *watch;
} tl_ready;

/* The deadline of a `wait` that must not block. */
#define TL_DEADLINE_NOW INT64_C(0)
/* The deadline of a `wait` that has no time limit. Any deadline other than this and TL_DEADLINE_NOW
 * is a time on the loop's clock. */
#define TL_DEADLINE_NEVER INT64_MAX

/* The kinds of step that operations are made of. Most are named after their system calls, and the
 * comment on each kind lists the members of tl_request that hold its arguments.
 *
 * A backend that has `submit` is given the kinds up to TL_REQ_FALLOCATE, unless it declares another
 * set with <thinloop/extension.h>. An existing kind never gains a flag. A new flag comes with a new
 * kind, so a backend never receives a flag that it does not know. */
typedef enum {
    TL_REQ_ACCEPT,      /* the result is the new fd, which is non-blocking and close-on-exec */
    TL_REQ_READ,        /* data, size */
    TL_REQ_RECV,        /* data, size, flags */
    TL_REQ_RECVMSG,     /* message, flags */
    TL_REQ_RECV_STREAM, /* group, size, flags; see tl_request_received */
    TL_REQ_CONNECT,     /* address, size */
    TL_REQ_WRITE,       /* data, size */
    TL_REQ_SEND,        /* data, size, flags */
    TL_REQ_SENDMSG,     /* message, flags */
    TL_REQ_SHUTDOWN,    /* flags (the `how` of shutdown(2)) */
    TL_REQ_PREAD,       /* data, size, offset */
    TL_REQ_PREADV,      /* iov, size (the number of vectors), offset */
    TL_REQ_PWRITE,      /* data, size, offset */
    TL_REQ_PWRITEV,     /* iov, size (the number of vectors), offset */
    TL_REQ_FSYNC,
    TL_REQ_FDATASYNC,
    TL_REQ_FALLOCATE, /* flags (the mode), offset, size */

    /* Runs the function of a tl_work, which tl_request_run calls. The watch may have no fd. */
    TL_REQ_WORK,
    /* Looks up a name for tl_resolve; see tl_request_host_name. The watch may have no fd. */
    TL_REQ_LOOKUP,
    /* Sends `size` bytes from `offset` of the file whose fd is in `flags`. It must not raise
     * SIGPIPE. */
    TL_REQ_SENDFILE,

    TL_REQ_PREAD2,   /* like TL_REQ_PREAD, and flags may have RWF_NOWAIT */
    TL_REQ_PREADV2,  /* like TL_REQ_PREADV, and flags may have RWF_NOWAIT */
    TL_REQ_PWRITE2,  /* like TL_REQ_PWRITE, and flags may have RWF_NOWAIT and RWF_DSYNC */
    TL_REQ_PWRITEV2, /* like TL_REQ_PWRITEV, and flags may have RWF_NOWAIT and RWF_DSYNC */

    TL_REQ_FTRUNCATE,       /* offset (the new size) */
    TL_REQ_SYNC_FILE_RANGE, /* offset, size, flags */
    TL_REQ_FADVISE,         /* offset, size, flags (the advice) */
    TL_REQ_FLOCK,           /* flags, which includes LOCK_NB */
    TL_REQ_READDIR,         /* data, size, offset; seeks to the offset, then calls getdents64 */
    /* Closes the fd of a watch that has been removed. If `flags` is LOCK_UN, it releases the file's
     * lock first. The only result which means that the fd is still open is -ECANCELED. */
    TL_REQ_CLOSE,

    /* Opens a path, and never waits for the other end of a FIFO. The result is the new fd.
     *
     * The kinds from TL_REQ_OPEN to TL_REQ_MKDIR act on paths. tl_request_paths returns their
     * arguments, and their watch may have no fd. */
    TL_REQ_OPEN,
    TL_REQ_STAT, /* data (a struct statx), size (of that struct), flags (the mask) */
    TL_REQ_RENAME,
    TL_REQ_LINK,
    TL_REQ_UNLINK,
    TL_REQ_MKDIR,

    /* Runs a custom operation, whose argument is in `data`; see tl_request_custom. The watch may
     * have no fd. */
    TL_REQ_CUSTOM,

    /* Reads `size` bytes into `data` from `offset` of the file whose fd is in `flags`. The watch
     * may have no fd. */
    TL_REQ_PREAD_FD,
} tl_request_kind;

/* The only flag of a TL_REQ_RECV_STREAM. The fd might not be a socket, so use read(2) on it. */
#define TL_STREAM_BY_READ 0x1

/* A buffer pool as a backend sees it. */
typedef struct {
    struct tl_group_state *state; /* for the backend's use; the backend defines the struct */
    uint32_t count;               /* the number of buffers */
    uint32_t size;                /* the size of each buffer */
} tl_group;

struct iovec;
struct msghdr;
struct sockaddr;

/* One step of an operation, which acts on watch->fd. The request's address is a multiple of 8, and
 * the request does not move until it is completed. The core takes care of ordering, short writes,
 * deadlines and the sync after a write. */
typedef struct {
    tl_watch *watch;
    union {
        void *data;
        const struct iovec *iov;
        struct msghdr *message;
        const struct sockaddr *address;
        tl_group *group;
    };
    size_t size;
    int64_t offset;
    int flags;
    uint8_t kind;   /* a tl_request_kind */
    bool polled;    /* whether the operation has TL_OP_POLLED */
    uint16_t state; /* for the backend's use; 0 at each submit */
} tl_request;

/* Ends a request with the result of its system call, or a negative errno.
 *
 * The core normally submits a transfer or an accept again after -EAGAIN, so report that error only
 * when the fd may be ready. Any backend function may make this call, including `submit` and
 * `cancel`, because the core runs the user's callbacks later. */
void tl_request_complete(tl_host *host, tl_request *request, int64_t result);

/* Reports that a TL_REQ_RECV_STREAM request has received into a buffer.
 *
 * The request has put `size` bytes in buffer number `index` of its group. Unless request->size is
 * 0, the request should stop after the buffer that brings its total to request->size bytes.
 *
 * The request stays active until the backend passes one of these results to tl_request_complete:
 *
 *     0           The input has ended.
 *     -ENOBUFS    The group has no buffers left.
 *     -EAGAIN     The request has merely stopped, and may be submitted again.
 *     other       The receive failed with this negative errno.
 */
void tl_request_received(tl_host *host, tl_request *request, uint32_t index, size_t size);

/* Tells the core that more connections are waiting to be accepted.
 *
 * Call it before you complete a TL_REQ_ACCEPT. The core may then accept the others itself. */
void tl_request_backlogged(tl_request *request);

/* The table of a backend's functions. Leave an optional function NULL if the backend lacks it.
 *
 * Programs copy this table in order to wrap it, so it never grows. Newer entries are in
 * <thinloop/extension.h>. */
struct tl_backend {
    size_t struct_size;
    const char *name;
    uint64_t modes; /* the bits of TL_MODES that it supports; the core refuses the others */

    /* Required. Creates the driver for a loop, and stores it in `out`. `opts` is either NULL or an
     * options struct that was made for this backend. Read it with tl_opts_read. */
    int (*open)(tl_host *host, const tl_backend_opts *opts, tl_driver **out);

    /* Required. Releases the remaining pins and frees the driver. By then every watch has been
     * removed and every request has been completed.
     *
     * If `forked` is true, the caller is a forked child, and watches and requests may remain. In
     * that case the function must only close fds and unmap memory. */
    void (*close)(tl_driver *driver, bool forked);

    /* Required. Registers a watch, which may be paused. Fails with -EBADF if the fd is not open,
     * and with -EPERM if the watch wants conditions of an fd that epoll would refuse.
     *
     * After tl_set_fd, the core adds a watch that it removed earlier. That watch is paused and has
     * another fd, and its `link`, `state` and `pins` are as the backend left them. */
    int (*add)(tl_driver *driver, tl_watch *watch);

    /* Required. Applies watch->wanted, whose previous value was `before`. The core also calls it to
     * re-arm an edge-triggered or one-shot watch. It has the same errors as `add`, and after an
     * error the core restores watch->wanted. Pausing a watch must not fail. */
    int (*modify)(tl_driver *driver, tl_watch *watch, uint32_t before);

    /* Required. Unregisters a watch whose interest was `before`. The fd may have been closed, or
     * may refer to another file by this time. The function must not fail or allocate. */
    void (*remove)(tl_driver *driver, tl_watch *watch, uint32_t before);

    /* Required. Waits for events until `deadline` at the latest, fills in up to `capacity` records,
     * and returns their number or a negative errno. It must report each watch at most once, and
     * must not starve any. It may return 0 before the deadline, for example after EINTR. */
    int (*wait)(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline);

    /* Optional. Returns once the kernel has released the file of every removed watch. */
    void (*release)(tl_driver *driver);

    /* Optional. Returns the time, in place of CLOCK_MONOTONIC. The time must be positive. */
    int64_t (*clock)(tl_driver *driver);

    /* Optional. Receives the eventfd that other threads write in order to wake the loop. Whenever
     * the eventfd is readable, `wait` must read it and return. If this entry is NULL, the core adds
     * the eventfd as a watch. */
    int (*wake_on)(tl_driver *driver, int fd);

    /* Optional, and needed for TL_EMBEDDED. Returns an fd that is readable when `wait` has
     * something to report. It must return the same fd every time. */
    int (*pollable_fd)(tl_driver *driver);

    /* Optional. The core calls it before an outer loop sleeps on the fd from `pollable_fd`. Returns
     * 1 if `wait` has something to report that the fd would not show, 0 if not, or a negative
     * errno.
     *
     * Until the loop next runs, the core calls it again after each `release`. The outer loop has
     * chosen its timeout by then, so if `release` has consumed any events, this call must make the
     * fd readable. */
    int (*park)(tl_driver *driver);

    /* Optional. Starts a request, by the next `wait` at the latest. Returns false if there is no
     * room for the request until that `wait`.
     *
     * Provide all five of `submit`, `cancel`, `group_open`, `group_give` and `group_close`, or none
     * of them. Without them, the core emulates operations. */
    bool (*submit)(tl_driver *driver, tl_request *request);

    /* Asks the backend to complete a submitted request soon. Returns false if there is no room for
     * the cancel until the next `wait`. The core will not submit the request again, so from this
     * call on the backend may use the request's `flags` for itself. */
    bool (*cancel)(tl_driver *driver, tl_request *request);

    /* Sets up a group, which starts with no buffers. */
    int (*group_open)(tl_driver *driver, tl_group *group);
    /* Gives the group buffer number `index`. The core calls it whenever a buffer becomes free. */
    void (*group_give)(tl_driver *driver, tl_group *group, uint32_t index, void *data);
    /* Frees what `group_open` set up. */
    void (*group_close)(tl_driver *driver, tl_group *group);

    /* Optional, for a backend that has `submit`. Returns whether requests may be `polled`. */
    bool (*can_poll)(tl_driver *driver);

    /* Optional, for a backend that has `submit`. Registers the memory of a tl_register_region. */
    int (*register_region)(tl_driver *driver, void *data, size_t size);
};

/* Returns a loop's driver, for a backend that offers calls of its own.
 *
 * Returns NULL if the loop does not run on `backend`, or belongs to another thread. */
tl_driver *tl_driver_of(tl_ctx *ctx, const tl_backend *backend);

TL_END_DECLS_

#endif
