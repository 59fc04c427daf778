/* The inside of a tl_op.
 *
 * An operation is a series of steps, each a tl_request that is one system call's worth of work.
 * Whoever takes the steps (the backend, the emulation or a worker) knows nothing of order, short
 * writes, deadlines or callbacks, which is why those are the same on every backend. */
#ifndef THINLOOP_CORE_IO_OP_H
#define THINLOOP_CORE_IO_OP_H

#include <sys/socket.h>

#include <thinloop/op.h>

#include "core/io/io.h"
#include "core/owned.h"

/* A kind of request that no backend sees. */
enum {
    REQ_WORK = UINT8_MAX
};

enum op_stage {
    OP_IDLE,
    OP_BEHIND,   /* another is ahead of it in its lane */
    OP_STARTING, /* on ops.starting */
    OP_ACTIVE,   /* a step is under way; on ops.due too if there is something to do meanwhile */
    OP_STARVED,  /* on its pool's list */
    OP_STEPPED,  /* on ops.due, with the step's result */
};

/* A subscriber runs one operation of each lane at a time. The values are what each waits for. */
enum lane {
    LANE_NONE = 0,
    LANE_IN = TL_READ,
    LANE_OUT = TL_WRITE,
};

enum op_flag {
    OP_STREAM = 0x1,
    OP_VECTORED = 0x2,      /* `rest` is in use */
    OP_THEN_SYNC = 0x4,     /* an fdatasync follows the last byte */
    OP_ANY_FD = 0x8,        /* a send that becomes a write if the fd is no socket */
    OP_HAS_DEADLINE = 0x10, /* `expiry` is in the heap */
    OP_OWES_CANCEL = 0x20,  /* the backend had no room for the cancel */
    OP_BACKLOGGED = 0x40,   /* see tl_request_backlogged */
    OP_HUNGRY = 0x80,       /* resumed after starving, and has received nothing since */
};

struct __attribute__((may_alias)) op {
    uint8_t stage;
    uint8_t lane;
    uint8_t flags;
    bool taken; /* by a worker; under the workers' lock */
    int stop;   /* 0, or the error that it has been asked to end with */
    const tl_ctx *ctx;
    tl_request request;
    int64_t result; /* of the last step */
    size_t bytes;
    struct owned owned; /* unless OP_BEHIND */
    struct link queue;  /* as the stage says */
    struct link peers;  /* the ring of its lane; with no lane, one of the workers' lists */
    struct heap_node expiry;
    union {
        struct msghdr rest; /* the vectors that no step has begun */
        struct {
            struct buffer *first, *last;
        } received;
        tl_work_fn *work;
    };
};

_Static_assert(sizeof(struct op) <= sizeof((tl_op *)0)->opaque,
               "an operation fits its opaque area");

static inline struct op *op_inside(tl_op *op)
{
    return (struct op *)&op->opaque;
}

static inline struct op *op_of_request(tl_request *request)
{
    return container_of(request, struct op, request);
}

static inline struct box *op_box(const struct op *op)
{
    return box_of_watch(op->request.watch);
}

/* Requests and struct msghdr have one pointer for both directions. Nothing writes through this. */
static inline void *writable(const void *source)
{
    union {
        const void *source;
        void *data;
    } pointer = {source};
    return pointer.data;
}

/* What the public calls fill in. */
struct op_plan {
    tl_request request; /* the first step, but for its watch */
    enum lane lane;
    uint8_t flags;
    const struct msghdr *vectors; /* makes it OP_VECTORED */
    tl_work_fn *work;
};

/* submit.c */

int tl__op_submit(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct op_plan *plan);

/* The operation at the head of a box's lane, or NULL. */
struct op *tl__lane_head(const struct box *box, enum lane lane);

/* Queues its next step. */
void tl__op_restart(tl_ctx *ctx, struct op *op);

/* Takes a stopped operation out from behind others, so that it need not wait for them to end. */
void tl__op_leave_lane(tl_ctx *ctx, struct op *op);

/* Takes it off the books, just before its final callback. */
void tl__op_retire(tl_ctx *ctx, struct op *op);

/* cancel.c */

extern const struct owned_kind tl__op_kind;

/* Asks it to end with `reason`. */
void tl__op_stop(tl_ctx *ctx, struct op *op, int reason);

/* Asks whoever has its active step to end that. */
void tl__op_recall(tl_ctx *ctx, struct op *op);

/* report.c */

/* Puts it on ops.due, unless it is there. */
void tl__op_mark_due(tl_ctx *ctx, struct op *op);

/* Ends its step. */
void tl__op_stepped(tl_ctx *ctx, struct op *op, int64_t result);

/* Takes it off ops.due and makes its callbacks. It may be gone afterwards. */
void tl__op_report(tl_ctx *ctx, struct op *op);

/* step.c */

enum {
    OP_GOES_ON = 1
};

/* Accounts for a step's result. Returns the final error or 0; or OP_GOES_ON, with the next step
 * in the request. */
int tl__op_advance(struct op *op);

/* emulate.c */

/* Makes the request's system call. */
int64_t tl__request_run(const tl_request *request);
void tl__emulate_start(tl_ctx *ctx, struct op *op);

/* Whether its steps run on a worker. */
static inline bool op_needs_worker(const tl_ctx *ctx, const struct op *op)
{
    return op->request.kind == REQ_WORK || (op->lane == LANE_NONE && !ctx->backend.submit);
}

#endif
