/* Completion operations: what those on sockets, files and workers have in common.
 *
 * An operation is submitted against a subscriber, paused or not, and acts on its fd. It starts when
 * the loop next waits, and ends in exactly one final callback, which no call but running or
 * freeing the loop makes; tl_send_quietly alone may start, and end, during its call. Until then the
 * tl_op and all that it was given (buffers, vectors, addresses) must stay in place, and the
 * subscriber is not dropped; after it none is touched.
 *
 * One whose deadline has passed by the time that it would start never starts.
 *
 * Submitting allocates nothing. It fails with -EBUSY if the tl_op is in flight, -EBADF if the
 * subscriber has no fd, and -EINVAL if it is an edge, one-shot or exclusive one or if the tl_op has
 * a flag that is not for this operation. */
#ifndef THINLOOP_OP_H
#define THINLOOP_OP_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

typedef struct tl_op tl_op;

/* A buffer from a tl_bufpool. */
typedef struct {
    unsigned char *data;
    size_t size; /* of the bytes received into it */
} tl_buf;

/* How an operation went. Cancels and deadlines are requests, so one that was too late gives the
 * ordinary result, and one that cut a write short gives both `error` and `bytes`. A backend that
 * gives up for lack of a thread causes -EAGAIN, and never a -ECANCELED that nobody asked for. */
typedef struct {
    int error;    /* 0, -ECANCELED, -ETIMEDOUT for the deadline, or the system's error */
    int fd;       /* an accepted connection, now the callback's to close; else -1 */
    size_t bytes; /* transferred; from a read, none and no error is the end of input */
    tl_buf *buf;  /* from a stream of bytes, these; else NULL */
    bool more;    /* a stream goes on: this is not the final callback */
    bool late;    /* a tl_send_quietly succeeded as it started, perhaps long before this */
    bool timed;   /* with TL_OP_LAYER: callbacks are being timed, so use a tl_stopwatch */
    tl_sub sub;   /* from tl_open, the subscriber that owns the file; else the zero id */
} tl_result;

/* An operation's callback. `self` is the subscriber's payload, valid even if it has been deleted.
 * A final callback may free the tl_op or submit it again. */
typedef void tl_op_fn(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result);

/* Operation flag: poll the device for this read or write of a file. It needs O_DIRECT and a loop
 * with TL_IO_URING_IOPOLL (else -EOPNOTSUPP at the call), and a device with poll queues (else
 * -EOPNOTSUPP as the result). */
#define TL_OP_POLLED 0x1u

/* Operation flag: a write of a file is durable when it succeeds, as with RWF_DSYNC. That takes one
 * step where tl_pwrite_sync takes two, but says nothing of any other write's bytes. It shares
 * failures as tl_pwrite_sync does. */
#define TL_OP_DSYNC 0x2u

/* Operation flag: a read or write of a file ends with -EAGAIN where it would wait, as with
 * RWF_NOWAIT, and also if the file system cannot tell. A read may be short before the file ends. */
#define TL_OP_NOWAIT 0x4u

/* Operation flag: tl_work, or an operation on a file or a path, runs on a background worker. Those
 * have the idle I/O priority and a limit of their own, tl_loop_opts.max_background_workers. It
 * cannot be combined with TL_OP_POLLED. */
#define TL_OP_BACKGROUND 0x8u

/* Operation flag, for any kind: the callback belongs to a layer, which times its user's functions
 * with a tl_stopwatch. So tl_report_slow and the trace leave the callback itself out. */
#define TL_OP_LAYER 0x10u

/* An operation, owned by the caller. The public fields are kept from one use to the next. */
struct tl_op {
    tl_op_fn *on_done;
    void *arg;        /* the caller's */
    int64_t deadline; /* on the loop's clock, as read at submission; 0 or TL_FOREVER: none */
    uint64_t flags;   /* operation flags */
    union {
        uint64_t align;
        unsigned char bytes[240];
    } opaque;
};

/* An idle operation. Zeroed memory, such as a new payload, with on_done set is the same. */
static inline tl_op tl_op_make(tl_op_fn *on_done)
{
    tl_op op = TL_ZERO_;
    op.on_done = on_done;
    return op;
}

/* Asks for an operation to end early; asking again changes nothing. One that has not started never
 * does. A stream still delivers what it had received. -ENOENT: it is not in flight. */
int tl_op_cancel(tl_ctx *ctx, tl_op *op);

/* Whether the operation has been submitted and its final callback has yet to begin. */
bool tl_op_in_flight(const tl_op *op);

/* A function that may block. It returns a negative errno, which becomes tl_result.error, or a
 * count, which becomes tl_result.bytes. */
typedef int64_t tl_work_fn(void *arg);

/* Runs `fn` on one of the loop's worker threads, which block every signal. The subscriber needs no
 * fd. Once begun it ends only by returning, and tl_loop_free waits for that. If there is no worker
 * and none can be started, that error is the result. */
int tl_work(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_work_fn *fn, void *arg);

/* For the function of a tl_work, with its own `op`: whether a cancel, the deadline, a delete or
 * tl_loop_free has asked it to end. If it then returns -ECANCELED, the result says which. */
bool tl_work_cancelled(const tl_op *op);

TL_END_DECLS_

#endif
