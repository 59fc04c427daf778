/* The inside of a tl_op.
 *
 * An operation is a series of steps, each a tl_request that is one system call's worth of work.
 * Whoever takes the steps (the backend, the emulation or a worker) knows nothing of order, short
 * writes, deadlines or callbacks, which is why those are the same on every backend. */
#ifndef THINLOOP_CORE_IO_OP_H
#define THINLOOP_CORE_IO_OP_H

#include <sys/socket.h>

#include <thinloop/address.h>
#include <thinloop/op.h>

#include "core/io/io.h"
#include "core/io/kinds.h"
#include "core/sub/dependant.h"

enum op_stage {
    OP_IDLE,
    OP_BEHIND,       /* another is ahead of it in its lane */
    OP_QUEUED,       /* on its file's `queued` */
    OP_STARTING,     /* on ops.starting, or on ops.backlog */
    OP_ACTIVE,       /* a step is under way; on ops.due too if there is something to do meanwhile */
    OP_QUIET,        /* on ops.quiet or ops.sent, with its size as the result */
    OP_NEEDS_BUFFER, /* on its pool's list */
    OP_BACKING_OFF,  /* until its `expiry`: see deadline.c */
    OP_DRAINING,     /* a close that waits for its subscriber's other operations */
    OP_UNSYNCED,     /* on its file's `unsynced` */
    OP_UNCONFIRMED,  /* on its file's `exposed`: it has succeeded, unless another there fails */
    OP_STEPPED,      /* on ops.due, with the step's result */
    OP_ENDED,        /* on ops.due, with its final error or 0 as the result */
};

enum op_flag {
    OP_STREAM = 0x1,
    OP_VECTORED = 0x2,      /* `unsent` or `file.iov` is in use */
    OP_THEN_SYNC = 0x4,     /* an fdatasync follows the last byte */
    OP_ANY_FD = 0x8,        /* a send that becomes a write if the fd is no socket */
    OP_HAS_DEADLINE = 0x10, /* `expiry` is in the heap */
    OP_OWES_CANCEL = 0x20,  /* the backend had no room for the cancel */
    OP_BACKLOGGED = 0x40,   /* see tl_request_backlogged */
    OP_RESUMED = 0x80,      /* resumed after waiting for a buffer, and has received nothing since */
    OP_SYNCS_ITSELF = 0x100, /* its own step can be told of a failed write-back: see sync.c */
    OP_NOWAIT = 0x200,       /* -EAGAIN is a result */
    OP_BACKGROUND = 0x400,
    OP_DECLINED = 0x800, /* the core takes its steps, whatever kinds the backend has declared */
    OP_TIMED = 0x1000,   /* see timing.c */
    OP_WRAPPED = 0x2000, /* wrappers see its steps: see wrapped.c */
    OP_SHOWN = 0x4000,   /* they have seen this one start, and have yet to see it end */
};

/* How far a step that was queued for a thread has come. */
enum thread_stage {
    THREAD_WAITING,
    THREAD_TAKEN,
    THREAD_DONE,    /* only the resolver tells this from the last */
    THREAD_OVERDUE, /* its deadline had passed when a thread came to it */
};

/* What the steps of a send with MSG_OOB are sending. See urgent.c. */
enum urgent_stage {
    URGENT_NONE,    /* nothing is being held back */
    URGENT_VECTORS, /* those before the last */
    URGENT_TAIL,
};

/* What a subscriber's file operations share. A box has no room for it and submitting may not
 * allocate, so it lives in the head of the file lane, which hands it on when it ends. */
struct file {
    struct fifo queued;   /* wait to be admitted: see admission.c */
    struct fifo exposed;  /* durable writes that have begun, and the sync: see sync.c */
    struct fifo unsynced; /* wait for a sync */
    uint16_t admitted;
    uint8_t syncs_begun; /* it may wrap */
    bool syncing;        /* an operation has the turn to sync */
    bool shares_syncing; /* one has begun that syncs without the turn */
};

struct file_op {
    struct link link;        /* on one of its file's queues, or on none */
    const struct iovec *iov; /* the vectors that no step has begun */
    int failure;             /* 0, or the error of a write-back that may have lost its bytes */
    uint16_t iov_count;
    uint8_t syncs_missed; /* its file's syncs_begun when it came to need a sync */
    bool admitted : 1;    /* it counts in its file's `admitted` */
    bool launched : 1;    /* and in ops.launched */
    struct file shared;   /* in the head of the lane only */
};

struct path_op {
    tl_paths args;
    /* Of the subscriber that an open gives. */
    tl_event_fn *on_event;
    tl_drop_fn *on_drop;
    size_t size, align;
};

/* See custom.c. */
struct custom_op {
    const tl_custom_kind *kind;
    tl_cqe current;    /* that of the callback that is due or running */
    struct fifo later; /* those that have come since */
    tl_cqe last;       /* of the step */
};

struct op;

/* An operation whose one step is made of other operations. Both functions return at once, and the
 * step is ended later, or by `start` if it cannot begin. */
struct sequence {
    tl_paths args;
    void (*start)(tl_ctx *ctx, struct op *op);
    void (*recall)(tl_ctx *ctx, struct op *op);
    struct sequence_state *state;
};

struct __attribute__((may_alias)) op {
    uint8_t stage;
    uint8_t lane;
    uint16_t flags;
    union {
        uint8_t urgent_stage;
        uint8_t custom_state;
    };
    union {
        uint8_t last_flags;   /* a send's MSG_OOB and MSG_EOR, which are for its last step alone */
        uint8_t thread_stage; /* under the lock of the workers, or of the resolver */
    };
    int16_t stop; /* 0, or the error that it has been asked to end with; see tl_work_cancelled */
    uint64_t submitted; /* with OP_TIMED: when, and as what kind */
    tl_request request;
    int64_t result; /* of the last step; during a pause, its real deadline */
    size_t bytes;
    struct dependant dependant; /* in a lane, only the head has an owner */
    struct link queue; /* as the stage says; while a thread has the step, on a list of theirs */
    struct link peers; /* the others in its lane */
    struct heap_node expiry;
    union {
        struct msghdr unsent; /* a send's vectors that no step has begun */
        struct {
            /* A send ignores msg_flags, and there is no other room. */
            char in_use[offsetof(struct msghdr, msg_flags)];
            struct iovec tail; /* the last buffer, without its last byte */
        } urgent;
        struct {
            struct buffer *first, *last;
        } received;
        struct file_op file;
        struct {
            int fd;
            int64_t offset;
            size_t size;
        } source; /* of a tl_sendfile, as it was given */
        struct path_op path;
        struct sequence sequence;
        struct custom_op custom;
        struct link close; /* on ops.closes */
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

static inline tl_ctx *op_ctx(const struct op *op)
{
    return container_of(writable(op->dependant.kind), tl_ctx, ops.kind);
}

static inline bool is_custom(const struct op *op)
{
    return has_traits(&op->request, KIND_CUSTOM);
}

static inline struct box *op_box(const struct op *op)
{
    return box_of_watch(op->request.watch);
}

/* It is a step's, and so may differ from one step of an operation to the next. */
static inline enum runner runner_of(const tl_ctx *ctx, const struct op *op)
{
    uint64_t kinds = declared_kinds(ctx, op->flags & OP_BACKGROUND);
    if (kinds & TL_KIND(op->request.kind) && !(op->flags & OP_DECLINED))
        return RUN_BY_BACKEND;
    if (op->request.kind == TL_REQ_CUSTOM &&
        (!op->custom.kind->run || op->custom.kind->flags & TL_CUSTOM_NONBLOCKING))
        return RUN_AT_ONCE;
    return kind_of(&op->request)->fallback;
}

/* Whether it is in a lane that runs one operation at a time. */
static inline bool is_in_order(const struct op *op)
{
    return op->lane & (LANE_IN | LANE_OUT);
}

/* The operation at the head of a box's lane, or NULL. The heads are the first three, at most, of
 * its dependants. */
static inline struct op *lane_head(const struct box *box, enum lane lane)
{
    struct link *first = box->dependants.first, *link = first;
    if (!first)
        return NULL;
    do {
        if (!is_operation(container_of(link, struct dependant, link)))
            return NULL;
        struct op *op = container_of(link, struct op, dependant.link);
        if (op->lane == lane)
            return op;
        if (op->lane == LANE_NONE)
            return NULL;
    } while ((link = link->next) != first);
    return NULL;
}

/* From one stage to the next. */

/* Puts it on ops.due, unless it is there. */
static inline void op_mark_due(tl_ctx *ctx, struct op *op)
{
    if (!list_linked(&op->queue))
        list_append(&ctx->ops.due, &op->queue);
}

/* Ends its step. */
static inline void op_stepped(tl_ctx *ctx, struct op *op, int64_t result)
{
    op->stage = OP_STEPPED;
    op->result = result;
    op_mark_due(ctx, op);
}

/* Ends a step that never began, and its operation with `reason` unless that has been stopped. */
static inline void op_refuse(tl_ctx *ctx, struct op *op, int reason)
{
    if (!op->stop)
        op->stop = (int16_t)reason;
    op_stepped(ctx, op, -ECANCELED);
}

/* Ends an operation that has no step under way. */
static inline void op_end(tl_ctx *ctx, struct op *op, int error)
{
    op->stage = OP_ENDED;
    op->result = error;
    op_mark_due(ctx, op);
}

/* Queues its next step. */
static inline void op_restart(tl_ctx *ctx, struct op *op)
{
    if (op->stop) {
        op_stepped(ctx, op, -ECANCELED);
        return;
    }
    op->stage = OP_STARTING;
    list_append(&ctx->ops.starting, &op->queue);
}

/* Whether a thread that is about to take its step must not. Any thread. */
static inline bool op_is_overdue(const struct op *op)
{
    /* A backend's own clock can be read only on the loop's thread, which takes the step back. */
    return op->expiry.deadline != TL_DEADLINE_NEVER && !op_ctx(op)->backend.clock &&
           op->expiry.deadline <= tl__monotonic_ns();
}

/* lane.c */

/* Puts it on the books as the head of a lane that is empty. */
static inline void lane_open(tl_ctx *ctx, struct op *op)
{
    struct box *box = op_box(op);
    assert(op->stage == OP_IDLE && box->state == BOX_LIVE);
    assert(op->lane != LANE_NONE && !lane_head(box, op->lane) && !op->dependant.owner);
    ctx->ops.in_flight++;
    list_init(&op->peers);
    dependant_join_first(&op->dependant, box);
}

/* Puts it on the books, whatever its lane holds. Returns the head of its lane, which may be itself.
 */
struct op *tl__lane_join(tl_ctx *ctx, struct op *op);

/* Takes a stopped operation out from behind others, so that it need not wait for them to end. */
void tl__op_leave_lane(tl_ctx *ctx, struct op *op);

/* Lets the next in its lane start, while it stays in flight. */
void tl__op_yield_lane(tl_ctx *ctx, struct op *op);

/* The part of op_retire that most operations have no need of. */
void tl__op_release(tl_ctx *ctx, struct op *op, const tl_result *result);

/* Takes it off the books, just before its final callback. */
static inline void op_retire(tl_ctx *ctx, struct op *op, const tl_result *result)
{
    assert(!list_linked(&op->queue) && ctx->ops.in_flight > 0);
    assert(op->stage == OP_STEPPED || op->stage == OP_ENDED || op->stage == OP_QUIET);
    if (unlikely(op->flags & (OP_HAS_DEADLINE | OP_STREAM | OP_TIMED) || !is_in_order(op) ||
                 !list_empty(&op->peers))) {
        tl__op_release(ctx, op, result);
    } else {
        fifo_remove(&op_box(op)->dependants, &op->dependant.link);
        op->dependant.owner = NULL;
    }
    op->stage = OP_IDLE;
    ctx->ops.in_flight--;
}

/* cancel.c */

/* Asks it to end with `reason`. */
void tl__op_stop(tl_ctx *ctx, struct op *op, int reason);

/* The `stop` of ops.kind. */
void tl__op_stop_with_lane(tl_ctx *ctx, struct dependant *dependant);

/* Asks whoever has its active step to end that. */
void tl__op_recall(tl_ctx *ctx, struct op *op);

/* deadline.c */

/* Gives it this deadline, which may be TL_DEADLINE_NEVER, in place of any that it had. */
void tl__op_set_deadline(tl_ctx *ctx, struct op *op, int64_t deadline);

/* Has its step start only after `pause_ns`. */
void tl__op_pause(tl_ctx *ctx, struct op *op, int64_t pause_ns);

/* The same with a pause that grows each time, for a step that has no use for its size. */
void tl__op_back_off(tl_ctx *ctx, struct op *op);

/* Sees to the operations whose time has come. */
void tl__ops_expire(tl_ctx *ctx);

/* report.c */

/* Takes it off ops.due and makes its callbacks. It may be gone afterwards. */
void tl__op_report(tl_ctx *ctx, struct op *op);

/* step.c */

enum {
    OP_GOES_ON = 1, /* with the step that is in its request */
    OP_WAITS,       /* for other operations on its file */
};

/* What a -ECANCELED that nobody asked for is reported as. io_uring ends a request that way when it
 * cannot start a thread for it, and this is what pthread_create says to the workers then. */
#define SHORTAGE (-EAGAIN)

/* Accounts for a step's result. Returns the final error or 0, or OP_GOES_ON. */
int tl__op_advance(struct op *op);

/* Aims a tl_sendfile's request at the bytes that it has yet to send. */
void tl__op_aim_at_source(struct op *op);

/* timing.c */

/* As it is submitted to a loop that has any: gives it ops.marks. */
void tl__op_mark(tl_ctx *ctx, struct op *op);

/* For one that has OP_TIMED, just before its final callback. */
void tl__op_time_end(tl_ctx *ctx, const struct op *op, const tl_result *result);

/* Puts a quiet send that ended during its call in the trace. */
void tl__op_time_sent(tl_ctx *ctx, const tl_request *request, size_t size);

/* wrapped.c */

/* For one that has OP_WRAPPED: shows the wrappers its step. False if that is not to start now. */
bool tl__wrapped_start(tl_ctx *ctx, struct op *op);

/* For one that has OP_SHOWN. */
void tl__wrapped_progress(const tl_ctx *ctx, const struct op *op, int64_t result);
void tl__wrapped_end(tl_ctx *ctx, struct op *op);

/* urgent.c */

/* Takes the last byte out of the first step of a send with MSG_OOB. */
void tl__urgent_hold_back(tl_ctx *ctx, struct op *op);

/* Aims the request at what comes next of that which was held back. */
void tl__urgent_advance(struct op *op);

/* emulate/cached.c */

/* Ends the step of a positioned read from the page cache. False if it is for a worker. */
bool tl__read_cached(tl_ctx *ctx, struct op *op);

/* emulate/readiness.c */

void tl__emulate_start(tl_ctx *ctx, struct op *op);

#endif
