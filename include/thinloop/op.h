/* The types and rules that all completion operations share.
 *
 * An operation asks the loop to do I/O on a socket or a file, or to run a function on a worker
 * thread, and reports the result to a callback. You submit it against a subscriber, which may be
 * paused, and it acts on that subscriber's fd.
 *
 * An operation starts when the loop next waits, unless its deadline has passed by then, in which
 * case it never starts. It ends in exactly one final callback, which runs only while the loop is
 * being run or freed. Only tl_send_quietly may start during the call that submits it. If it also
 * ends there and returns TL_SENT, it has no callback.
 *
 * Until the final callback, the tl_op and everything that you passed with it (buffers, vectors and
 * addresses) must stay in place, and the subscriber is not dropped. After the final callback, the
 * library does not touch any of that memory.
 *
 * Submitting an operation allocates nothing. The errors below apply to every call that submits an
 * operation.
 *
 * Errors:
 *
 *     -EBUSY     The tl_op is already in flight.
 *     -EBADF     The operation needs an fd, and the subscriber has none.
 *     -EINVAL    The subscriber is edge-triggered, one-shot or exclusive, or the tl_op has no
 *                on_done, or it has a flag that does not apply to this operation. */
#ifndef THINLOOP_OP_H
#define THINLOOP_OP_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

typedef struct tl_op tl_op;

/* A buffer from a tl_bufpool. */
typedef struct {
    unsigned char *data;
    size_t size; /* the number of bytes received into the buffer */
} tl_buf;

/* The result of an operation.
 *
 * A cancel or a deadline is only a request to stop. If it comes too late, the operation gives its
 * ordinary result. If it interrupts a write, both `error` and `bytes` are set. An operation that
 * cannot get a thread ends with -EAGAIN, so -ECANCELED always means that cancellation was
 * requested. */
typedef struct {
    int error;    /* 0, -ECANCELED, -ETIMEDOUT if the deadline passed, or the system's error */
    int fd;       /* an accepted connection, which the callback now owns; otherwise -1 */
    size_t bytes; /* bytes transferred; for a read, 0 with no error means the end of input */
    tl_buf *buf;  /* the buffer that holds a receive stream's bytes; otherwise NULL */
    bool more;    /* true if more callbacks follow, and false in the final callback */
    bool late;    /* true if a tl_send_quietly succeeded as it started, perhaps long ago */
    bool timed;   /* with TL_OP_LAYER: true if callbacks are being timed, so use a tl_stopwatch */
    tl_sub sub;   /* from tl_open, the subscriber that owns the file; otherwise the zero id */
} tl_result;

/* An operation's callback. `self` is the subscriber's payload, which is valid even if the
 * subscriber has been deleted. A final callback may free the tl_op or submit it again. */
typedef void tl_op_fn(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result);

/* An operation flag that polls the device for a read or write of a file. The file needs O_DIRECT.
 * If the loop does not have TL_IO_URING_IOPOLL, the call fails with -EOPNOTSUPP. If the device has
 * no poll queues, the operation ends with -EOPNOTSUPP. */
#define TL_OP_POLLED 0x1u

/* An operation flag that makes a successful write of a file durable, as RWF_DSYNC does. The write
 * takes one step where tl_pwrite_sync takes two, but its success says nothing about the bytes of
 * any other write. It shares failures as described for tl_pwrite_sync. */
#define TL_OP_DSYNC 0x2u

/* An operation flag that makes a read or write of a file end with -EAGAIN instead of waiting, as
 * RWF_NOWAIT does. The result is also -EAGAIN if the file system cannot tell whether it would wait.
 * With this flag, a read may be short before the end of the file. */
#define TL_OP_NOWAIT 0x4u

/* An operation flag that runs tl_work, or an operation on a file or a path, on a background worker.
 * Background workers have the idle I/O priority, and tl_loop_opts.max_background_workers limits
 * their number separately. The flag cannot be combined with TL_OP_POLLED. */
#define TL_OP_BACKGROUND 0x8u

/* An operation flag, valid for any operation, which says that the callback belongs to a layer built
 * on the loop. A layer times its user's functions itself with a tl_stopwatch, so tl_report_slow and
 * the trace leave the layer's own callback out. */
#define TL_OP_LAYER 0x10u

/* An operation, which the caller owns. The public fields keep their values from one use to the
 * next. */
struct tl_op {
    tl_op_fn *on_done; /* the operation's callback */
    void *arg;         /* for the caller's use */
    /* The deadline is a time on the loop's clock, and is read when the operation is submitted. Both
     * 0 and TL_FOREVER mean no deadline. */
    int64_t deadline;
    uint64_t flags; /* TL_OP_ flags */
    union {
        uint64_t align;
        unsigned char bytes[240];
    } opaque;
};

/* Returns an idle operation with the given callback.
 *
 * Setting on_done in zeroed memory, such as a new payload, has the same effect. */
static inline tl_op tl_op_make(tl_op_fn *on_done)
{
    tl_op op = TL_ZERO_;
    op.on_done = on_done;
    return op;
}

/* Asks for an operation to end early.
 *
 * The operation still gets its final callback. If it has not started yet, it never starts. A stream
 * still delivers what it has already received. Cancelling an operation a second time changes
 * nothing.
 *
 * Fails with -ENOENT if the operation is not in flight. */
int tl_op_cancel(tl_ctx *ctx, tl_op *op);

/* Returns whether an operation is in flight.
 *
 * An operation is in flight from its submission until its final callback begins. */
bool tl_op_in_flight(const tl_op *op);

/* A function for tl_work, which may block. It returns either a negative errno, which becomes
 * tl_result.error, or a count, which becomes tl_result.bytes. */
typedef int64_t tl_work_fn(void *arg);

/* Submits an operation that runs a blocking function on a worker thread.
 *
 * The loop's workers block every signal. The subscriber does not need an fd. Once `fn` has begun,
 * the operation ends only when `fn` returns, and tl_loop_free waits for it.
 *
 * If the loop has no worker and cannot start one, the operation ends with the error from starting
 * the thread. */
int tl_work(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_work_fn *fn, void *arg);

/* Returns whether the function of a tl_work has been asked to stop.
 *
 * Call it from that function, with the function's own `op`. It returns true after a cancel, after
 * the deadline, after a tl_delete of the subscriber, and once tl_loop_free has begun. If the
 * function then returns -ECANCELED, the operation ends with -ETIMEDOUT if the deadline was the
 * cause, and with -ECANCELED otherwise. */
bool tl_work_cancelled(const tl_op *op);

TL_END_DECLS_

#endif
