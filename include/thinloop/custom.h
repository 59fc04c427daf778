/* Operations of your own kinds: an SQE that you fill in, and a function for the other backends.
 *
 * All of <thinloop/op.h> applies to them. To fill in an SQE, include <liburing.h> beside this. */
#ifndef THINLOOP_CUSTOM_H
#define THINLOOP_CUSTOM_H

#include <thinloop/op.h>

TL_BEGIN_DECLS_

struct io_uring_sqe;

/* Where an operation stands among its subscriber's others. */
typedef enum {
    TL_LANE_NONE, /* it runs beside them, and -EAGAIN is a result */
    TL_LANE_IN,   /* in order with the reads; after -EAGAIN it is tried again when readable */
    TL_LANE_OUT,  /* in order with the writes; after -EAGAIN it is tried again when writable */
} tl_lane;

/* Kind flag: a result that is no error is an fd. It comes as tl_result.fd, or is closed if the
 * subscriber has been deleted. */
#define TL_CUSTOM_GIVES_FD 0x1u

/* Kind flag: every CQE with IORING_CQE_F_MORE is a callback with `more`. So is any other result
 * that is positive or an fd, after which the operation is started again. An error or 0 ends it. */
#define TL_CUSTOM_MULTISHOT 0x2u

/* Kind flag: the kernel keeps the buffer past the result, until a notification. A success is a
 * callback with `more`, after which the next in the lane starts. The final callback repeats that
 * result, and nothing can bring it sooner than the notification. It excludes the other two. */
#define TL_CUSTOM_NOTIFIES 0x4u

/* Kind flag: `run` never blocks, so the loop's thread calls it and not a worker. */
#define TL_CUSTOM_NONBLOCKING 0x8u

/* A kind of operation, which must stay in place and unchanged while any are in flight. Its two
 * functions get the subscriber's fd and the operation's argument, once for each try, and must make
 * no call on the loop. */
typedef struct {
    size_t struct_size;
    const char *name; /* in histograms and traces: up to TL_CUSTOM_NAME_LIMIT bytes */
    /* Optional. Fills in a zeroed SQE, whose user_data is the library's. One that is linked,
     * drains or skips its CQE gives the result -EINVAL. */
    void (*prepare)(struct io_uring_sqe *sqe, int fd, void *arg);
    /* Optional. Does the same where there is no ring, no `prepare`, no such opcode, or no room
     * for what was filled in of a 128-byte SQE. Returns a count, an fd or a negative errno; -EINTR
     * asks for another try at once. Without a `run`, the result there is -EOPNOTSUPP. */
    int64_t (*run)(int fd, void *arg);
    tl_lane lane;
    uint32_t flags; /* kind flags */
} tl_custom_kind;

#define TL_CUSTOM_NAME_LIMIT 31u

/* Submits an operation of that kind. Only one in a lane needs its subscriber to have an fd. It may
 * have TL_OP_POLLED, or TL_OP_BACKGROUND, with which `run` takes it on every built-in backend.
 *
 * A multishot operation's completions wait in the loop's memory if several come in one turn. If
 * there is none, it ends with -ENOMEM after the callbacks of those that came before.
 *
 * -EINVAL: the kind has no name, no function, or flags that do not go together. -ENAMETOOLONG. */
int tl_custom(tl_ctx *ctx, tl_sub sub, tl_op *op, const tl_custom_kind *kind, void *arg);

/* The kernel's part of a CQE. */
typedef struct {
    int32_t result;
    uint32_t flags;
    uint64_t extra[2]; /* with TL_IO_URING_CQE32 */
} tl_cqe;

/* In a callback of a custom operation, until that is submitted again: the CQE behind the callback,
 * or all zero if there was none. */
tl_cqe tl_custom_cqe(const tl_op *op);

TL_END_DECLS_

#endif
