/* The seam between the core and a backend. Programs that only use a loop do not need it.
 *
 * A backend translates. It never calls user code and decides no lifetime: it says which addresses
 * the kernel still knows, by pins, and the core does the rest. All of this happens on the loop's
 * thread. */
#ifndef THINLOOP_BACKEND_H
#define THINLOOP_BACKEND_H

#include <thinloop/loop.h>
#include <thinloop/sub.h>

TL_BEGIN_DECLS_

/* One loop's instance of a backend. Each backend defines this struct for itself. */
typedef struct tl_driver tl_driver;

/* The loop as a backend sees it. */
typedef struct {
    tl_allocator allocator; /* for all of the backend's memory; both functions are set */
    uint64_t syscalls;      /* the backend adds those that it makes between open and close */
    uint64_t overflows;     /* and the times that a kernel queue overflowed */
    uint32_t flags;         /* the loop's */
} tl_host;

/* The parts of an interest. */
#define TL_CONDITIONS (TL_READ | TL_PRIORITY | TL_WRITE | TL_READ_CLOSED)
#define TL_MODES (TL_EDGE | TL_ONESHOT | TL_EXCLUSIVE)

/* The start of a subscriber's box. Its address, a multiple of 16, is what to give the kernel. */
typedef struct tl_watch {
    struct tl_watch *link; /* the backend's, NULL at first */
    uint32_t state;        /* the backend's, 0 at first */
    uint16_t pins;         /* through tl_watch_pin and tl_watch_unpin */
    uint16_t wanted;       /* read only: the interest to watch for; 0 if paused or removed */
    int fd;                /* read only */
    uint16_t interest;     /* the core's */
    uint16_t deliver;      /* the core's */
} tl_watch;

/* Keeps a watch's memory, even past its removal, until the matching unpin. Hold a pin for as long
 * as the kernel, or a list of the backend's, may give the address back. */
static inline void tl_watch_pin(tl_watch *watch)
{
    watch->pins++;
}

/* Gives up a pin. The memory lasts until the backend function that called this returns, and from
 * `wait` until its records have been dispatched. */
void tl_watch_unpin(tl_host *host, tl_watch *watch);

/* Iterates over the watches that are added and not removed, from NULL and back to NULL. */
tl_watch *tl_watch_next(tl_host *host, const tl_watch *after);

/* The subscriber that a watch is, or was, part of; the zero id for the loop's own. */
tl_sub tl_watch_sub(const tl_watch *watch);

/* In `add`: the subscriber flags, such as TL_CONNECTED_FD, by which the user has vouched for the
 * fd. A backend may ignore them. After tl_set_fd there are none. */
uint64_t tl_watch_flags(tl_host *host, const tl_watch *watch);

/* What `wait` reports. It has the layout of struct epoll_event, so the kernel can fill it. */
typedef struct
#ifdef __x86_64__
    __attribute__((packed))
#endif
{
    uint32_t ready; /* conditions; the core ignores bits that nobody wants */
    tl_watch *watch;
} tl_ready;

/* Deadlines for `wait`, besides times on the loop's clock. */
#define TL_DEADLINE_NOW INT64_C(0)
#define TL_DEADLINE_NEVER INT64_MAX

/* The steps that operations are made of, most named for their system calls. A backend that has
 * `submit` is given those up to TL_REQ_FALLOCATE, unless it declares others: see
 * <thinloop/extension.h>. A kind never gains a flag, so a new flag comes as a new kind. */
typedef enum {
    TL_REQ_ACCEPT,      /* non-blocking and close-on-exec; the result is the fd */
    TL_REQ_READ,        /* data, size */
    TL_REQ_RECV,        /* data, size, flags */
    TL_REQ_RECVMSG,     /* message, flags */
    TL_REQ_RECV_STREAM, /* group, size, flags: see tl_request_received */
    TL_REQ_CONNECT,     /* address, size */
    TL_REQ_WRITE,       /* data, size */
    TL_REQ_SEND,        /* data, size, flags */
    TL_REQ_SENDMSG,     /* message, flags */
    TL_REQ_SHUTDOWN,    /* flags is `how` */
    TL_REQ_PREAD,       /* data, size, offset */
    TL_REQ_PREADV,      /* iov, size (the count), offset */
    TL_REQ_PWRITE,      /* data, size, offset */
    TL_REQ_PWRITEV,     /* iov, size (the count), offset */
    TL_REQ_FSYNC,
    TL_REQ_FDATASYNC,
    TL_REQ_FALLOCATE, /* flags is the mode; offset, size */
    TL_REQ_WORK,      /* tl_work, whose function tl_request_run calls; the watch may have no fd */
    TL_REQ_LOOKUP,    /* tl_resolve of a name, likewise with no fd: see tl_request_host_name */
    TL_REQ_SENDFILE,  /* flags is the file's fd; offset, size. It must raise no SIGPIPE. */

    /* As those without the 2. Their flags may have RWF_NOWAIT and, for a write, RWF_DSYNC. */
    TL_REQ_PREAD2,
    TL_REQ_PREADV2,
    TL_REQ_PWRITE2,
    TL_REQ_PWRITEV2,

    TL_REQ_FTRUNCATE,       /* offset is the size */
    TL_REQ_SYNC_FILE_RANGE, /* offset, size, flags */
    TL_REQ_FADVISE,         /* offset, size; flags is the advice */
    TL_REQ_FLOCK,           /* flags, which has LOCK_NB */
    TL_REQ_READDIR,         /* getdents64 into data, size, after a seek to offset */
    /* Of a removed watch. If flags is LOCK_UN, it gives up the file's lock first. Only -ECANCELED
     * says that the fd is still open. */
    TL_REQ_CLOSE,

    /* On paths: see tl_request_paths. The watch may have no fd. */
    TL_REQ_OPEN, /* never waits for the other end of a FIFO; the result is the fd */
    TL_REQ_STAT, /* data is a struct statx, of that size; flags is the mask */
    TL_REQ_RENAME,
    TL_REQ_LINK,
    TL_REQ_UNLINK,
    TL_REQ_MKDIR,

    TL_REQ_CUSTOM, /* data is its argument: see tl_request_custom; the watch may have no fd */

    TL_REQ_PREAD_FD, /* flags is the file's fd; data, size, offset. The watch may have no fd. */
} tl_request_kind;

/* The one flag of a TL_REQ_RECV_STREAM: the fd may be no socket, so read(2) it. */
#define TL_STREAM_BY_READ 0x1

/* A buffer pool as a backend sees it. */
typedef struct {
    struct tl_group_state *state; /* the backend's, which defines the struct */
    uint32_t count;
    uint32_t size; /* of each buffer */
} tl_group;

struct iovec;
struct msghdr;
struct sockaddr;

/* One step, on watch->fd. Its address is a multiple of 8, and it stays put until it is completed.
 * Ordering, short writes, deadlines and the sync after a write are the core's business. */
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
    bool polled;    /* TL_OP_POLLED */
    uint16_t state; /* the backend's, 0 at each submit */
} tl_request;

/* Ends a request with its system call's result, or a negative errno. The core submits it again
 * after -EAGAIN, so report that only once the fd may be ready. May be called from any backend
 * function, `submit` and `cancel` included: callbacks come later. */
void tl_request_complete(tl_host *host, tl_request *request, int64_t result);

/* Reports that a TL_REQ_RECV_STREAM has put `size` bytes in buffer `index` of its group. The
 * request goes on until it is completed: with 0 at the end of input, -ENOBUFS if the group is
 * empty, -EAGAIN if it merely stopped, or an error. Unless request->size is 0, it should stop with
 * the buffer that brings its total to that many bytes. */
void tl_request_received(tl_host *host, tl_request *request, uint32_t index, size_t size);

/* Before completing a TL_REQ_ACCEPT: more connections wait, which the core may take itself. */
void tl_request_backlogged(tl_request *request);

/* A backend. NULL means that it lacks an optional function. Programs copy this table to wrap it, so
 * it never grows: newer entries are in <thinloop/extension.h>. */
struct tl_backend {
    size_t struct_size;
    const char *name;
    uint64_t modes; /* which of TL_MODES it has; the core refuses the rest */

    /* Required. */

    /* `opts` is NULL, or was made for this backend: read it with tl_opts_read. */
    int (*open)(tl_host *host, const tl_backend_opts *opts, tl_driver **out);
    /* Every watch has been removed and every request completed: give up the last pins, and free.
     * If `forked`, none of that holds and this is a child: only close fds and unmap. */
    void (*close)(tl_driver *driver, bool forked);
    /* Starts on a watch, even a paused one. -EBADF if the fd is not open; -EPERM if conditions are
     * wanted of an fd that epoll would refuse. After tl_set_fd it is one that was removed before,
     * now paused, with another fd and with its link, state and pins as the backend left them. */
    int (*add)(tl_driver *driver, tl_watch *watch);
    /* watch->wanted has changed from `before`, or an edge or one-shot watch is to be re-armed.
     * Errors as for add, on which the core restores it. Pausing must not fail. */
    int (*modify)(tl_driver *driver, tl_watch *watch, uint32_t before);
    /* Ends a watch that wanted `before`. Its fd may have been closed, or be another file by now.
     * Must not fail or allocate. */
    void (*remove)(tl_driver *driver, tl_watch *watch, uint32_t before);
    /* Waits until `deadline` at most, fills up to `capacity` records, each watch at most once and
     * none starved, and returns how many. It may return 0 early, as after EINTR. */
    int (*wait)(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline);

    /* Optional. */

    /* Returns once the kernel has let go of the file of every removed watch. */
    void (*release)(tl_driver *driver);
    /* Stands in for CLOCK_MONOTONIC. Always positive. */
    int64_t (*clock)(tl_driver *driver);
    /* Takes the eventfd that other threads write to wake the loop: `wait` must return, and read
     * it, when it is readable. Without this the core adds it as a watch. */
    int (*wake_on)(tl_driver *driver, int fd);
    /* For TL_EMBEDDED: an fd, the same every time, that is readable when `wait` has something. */
    int (*pollable_fd)(tl_driver *driver);
    /* Called before an outer loop sleeps on that fd. Returns 1 if `wait` has something that the fd
     * would not show, or else 0, or an error. Called again after each `release` meanwhile, when the
     * sleep's length is settled: events that it took in must then make the fd readable. */
    int (*park)(tl_driver *driver);

    /* Optional, all five or none. Without them the core emulates operations. */

    /* Starts a request, by the next `wait` at the latest; false if there is no room until then. */
    bool (*submit)(tl_driver *driver, tl_request *request);
    /* Asks for a submitted request to be completed soon; false as for submit. It will not be
     * submitted again, so from now on its `flags` are the backend's. */
    bool (*cancel)(tl_driver *driver, tl_request *request);
    /* A group starts empty, and is given each buffer whenever it becomes free. */
    int (*group_open)(tl_driver *driver, tl_group *group);
    void (*group_give)(tl_driver *driver, tl_group *group, uint32_t index, void *data);
    void (*group_close)(tl_driver *driver, tl_group *group);

    /* Optional, with submit. */

    /* Whether requests may be `polled`. */
    bool (*can_poll)(tl_driver *driver);
    /* See tl_register_region. */
    int (*register_region)(tl_driver *driver, void *data, size_t size);
};

/* The driver under a loop, for a backend that has calls of its own; NULL if the loop is on another
 * backend or belongs to another thread. */
tl_driver *tl_driver_of(tl_ctx *ctx, const tl_backend *backend);

TL_END_DECLS_

#endif
