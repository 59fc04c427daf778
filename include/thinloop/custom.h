/* Operations of kinds that you define yourself.
 *
 * A kind has a function that fills in an io_uring submission queue entry (SQE), and a function that
 * does the same work on the other backends. All the rules in <thinloop/op.h> apply. To fill in an
 * SQE, include <liburing.h> as well as this header. */
#ifndef THINLOOP_CUSTOM_H
#define THINLOOP_CUSTOM_H

#include <thinloop/op.h>

TL_BEGIN_DECLS_

struct io_uring_sqe;

/* How a custom operation is ordered among its subscriber's other operations. A lane is a queue of
 * operations that run one at a time. */
typedef enum {
    TL_LANE_NONE, /* runs concurrently with the others; -EAGAIN is an ordinary result */
    TL_LANE_IN,   /* runs in order with the reads; retried after -EAGAIN once the fd is readable */
    TL_LANE_OUT,  /* runs in order with the writes; retried after -EAGAIN once the fd is writable */
} tl_lane;

/* A kind flag which says that a successful result is an fd. The fd is delivered as tl_result.fd, or
 * is closed if the subscriber has been deleted. */
#define TL_CUSTOM_GIVES_FD 0x1u

/* A kind flag for an operation that gives many results. Every completion queue entry (CQE) that has
 * IORING_CQE_F_MORE causes a callback with `more` set. Any other result that is positive or is an
 * fd also causes such a callback, and the operation is then started again. Otherwise an error or 0
 * ends the operation. */
#define TL_CUSTOM_MULTISHOT 0x2u

/* A kind flag which says that the kernel keeps the buffer after the result, until it sends a
 * notification. A success causes a callback with `more` set, and the next operation in the lane
 * then starts. The final callback repeats that result, and nothing can make it come before the
 * notification. The flag cannot be combined with TL_CUSTOM_GIVES_FD or TL_CUSTOM_MULTISHOT. */
#define TL_CUSTOM_NOTIFIES 0x4u

/* A kind flag which says that `run` never blocks, so it is called on the loop's thread instead of
 * on a worker. */
#define TL_CUSTOM_NONBLOCKING 0x8u

/* A kind of custom operation. It must stay in place and unchanged while any operation of the kind
 * is in flight.
 *
 * For each attempt, `prepare` or `run` is called with the subscriber's fd and the operation's
 * argument. Neither function may make any call on the loop. */
typedef struct {
    size_t struct_size;
    const char *name; /* shown in histograms and traces; up to TL_CUSTOM_NAME_LIMIT bytes */
    /* This optional function fills in a zeroed SQE. The SQE's user_data belongs to the library. If
     * the SQE is linked, drains the ring or skips its CQE, the operation ends with -EINVAL. */
    void (*prepare)(struct io_uring_sqe *sqe, int fd, void *arg);
    /* This optional function does the work when the ring cannot: the loop has no ring, the kind has
     * no `prepare`, the kernel lacks the opcode, or `prepare` used more of a 128-byte SQE than the
     * ring's entries hold. It returns a count, an fd or a negative errno, and -EINTR asks for an
     * immediate retry. If `run` is needed but is NULL, the operation ends with -EOPNOTSUPP. */
    int64_t (*run)(int fd, void *arg);
    tl_lane lane;   /* the lane that the operation joins; default: TL_LANE_NONE */
    uint32_t flags; /* TL_CUSTOM_ flags */
} tl_custom_kind;

/* The maximum length of a kind's name, in bytes. */
#define TL_CUSTOM_NAME_LIMIT 31u

/* Submits an operation of a kind that you have defined.
 *
 * The subscriber needs an fd only if the kind is in a lane. The operation may have TL_OP_POLLED or
 * TL_OP_BACKGROUND. With TL_OP_BACKGROUND, every built-in backend uses the kind's `run`.
 *
 * If several completions of a multishot operation arrive in one turn, the loop allocates memory to
 * hold them. If that allocation fails, the operation ends with -ENOMEM, after the callbacks for the
 * earlier completions.
 *
 * Errors:
 *
 *     -EINVAL          The kind has no name, has neither `prepare` nor `run`, or has flags that
 *                      cannot be combined.
 *     -ENAMETOOLONG    The kind's name is longer than TL_CUSTOM_NAME_LIMIT. */
int tl_custom(tl_ctx *ctx, tl_sub sub, tl_op *op, const tl_custom_kind *kind, void *arg);

/* The fields of a completion queue entry (CQE) that the kernel fills in. */
typedef struct {
    int32_t result;
    uint32_t flags;
    uint64_t extra[2]; /* filled in only with TL_IO_URING_CQE32 */
} tl_cqe;

/* Returns the CQE that caused a custom operation's current callback.
 *
 * Call it from that callback, before you submit the operation again. Every field is zero if no CQE
 * caused the callback. */
tl_cqe tl_custom_cqe(const tl_op *op);

TL_END_DECLS_

#endif
