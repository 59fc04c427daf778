/* Making success mean durable.
 *
 * When a write-back fails, Linux drops the pages and tells only the next sync of that open file,
 * whoever's pages they were. Every other sync succeeds. Hence three rules:
 *
 *  - A file's syncs take turns. One operation makes the call, and its success serves all those that
 *    were waiting when it began.
 *  - A failure goes to all that wait for a sync, and to every durable write that has begun.
 *  - With O_SYNC, O_DSYNC or RWF_DSYNC a write is a sync too, and may be the one that is told, as
 *    may a sync_file_range that waits. Those overlap, so once one has begun, a success is confirmed
 *    only when all that were under way beside it have ended. */
#include "core/io/file.h"

static void take_turn(tl_ctx *ctx, struct file *file, struct op *op)
{
    file->syncing = true;
    fifo_append(&file->exposed, &op->file.link);
    tl__file_admit(ctx, file, op);
}

void tl__sync_request(tl_ctx *ctx, struct file *file, struct op *op)
{
    if (!file->syncing) {
        take_turn(ctx, file, op);
        return;
    }
    op->stage = OP_UNSYNCED;
    op->file.syncs_missed = file->syncs_begun;
    fifo_append(&file->unsynced, &op->file.link);
}

void tl__sync_note_start(struct op *op)
{
    struct file *file = file_of(op);
    file->shares_syncing |= syncs_itself(op);
    if (is_sync(op))
        file->syncs_begun++;
    else if (!is_exposed(op))
        fifo_append(&file->exposed, &op->file.link);
}

/* Whether a write's error says that the call was refused, and so nothing of any write-back. */
static bool is_refusal(int error)
{
    switch (-error) {
    case EAGAIN:
    case EBADF:
    case ECANCELED:
    case EFAULT:
    case EFBIG:
    case EINTR:
    case EINVAL:
    case EOPNOTSUPP:
    case EPERM:
    case ESPIPE:
        return true;
    default:
        return false;
    }
}

/* The error, or 0, that the step which has just ended may have been told on behalf of others. Only
 * a sync that was cancelled on request is known not to have run. */
static int failure_of(const struct op *op)
{
    int error = op->result < 0 ? (int)op->result : 0;
    if (!is_sync(op))
        return syncs_itself(op) && !is_refusal(error) ? error : 0;
    if (error == -ECANCELED)
        return op->stop ? 0 : SHORTAGE;
    return error;
}

/* A write that still waits for a worker has nothing to lose. */
static bool is_at_risk(tl_ctx *ctx, const struct op *op)
{
    return is_sync(op) || op->bytes || op->stage != OP_ACTIVE ||
           runner_of(ctx, op) != RUN_ON_WORKER || tl__workers_have_taken(ctx, op);
}

static void spread_failure(tl_ctx *ctx, struct file *file, int error)
{
    while (file->unsynced.first)
        op_end(ctx, op_of_file_link(fifo_pop(&file->unsynced)), error);
    for (struct link *link = file->exposed.first, *next; link; link = next) {
        struct op *op = op_of_file_link(link);
        next = fifo_next(&file->exposed, link);
        if (op->stage == OP_UNCONFIRMED) {
            fifo_remove(&file->exposed, link);
            op_end(ctx, op, error);
        } else if (!op->file.failure && is_at_risk(ctx, op)) {
            op->file.failure = error;
        }
    }
}

/* `exposed` is in order of time, so those at its front have outlived all that overlapped them. */
static void confirm_successes(tl_ctx *ctx, struct file *file)
{
    while (file->exposed.first && op_of_file_link(file->exposed.first)->stage == OP_UNCONFIRMED)
        op_end(ctx, op_of_file_link(fifo_pop(&file->exposed)), 0);
}

/* Holds a success back if another may yet be told that it was none. Direct writes leave no pages
 * behind, so each hears of its own failure. */
static bool await_confirmation(tl_ctx *ctx, struct file *file, struct op *op)
{
    if (!file->exposed.first || !file->shares_syncing || tl__file_is_direct(ctx, op_box(op)))
        return false;
    op->stage = OP_UNCONFIRMED;
    fifo_append(&file->exposed, &op->file.link);
    return true;
}

static bool serves(const struct file *file, const struct op *sync, const struct op *waiter)
{
    return sync->result >= 0 && waiter->file.syncs_missed != file->syncs_begun &&
           (sync->request.kind == TL_REQ_FSYNC || waiter->request.kind == TL_REQ_FDATASYNC);
}

/* The first waiter that `sync` does not serve has the next turn. */
static void pass_turn(tl_ctx *ctx, struct file *file, const struct op *sync)
{
    file->syncing = false;
    while (!file->syncing && file->unsynced.first) {
        struct op *op = op_of_file_link(fifo_pop(&file->unsynced));
        if (!serves(file, sync, op))
            take_turn(ctx, file, op);
        else if (!await_confirmation(ctx, file, op))
            op_end(ctx, op, 0);
    }
}

static int sync_after_write(tl_ctx *ctx, struct file *file, struct op *op)
{
    if (op->stop)
        return op->stop;
    op->request.kind = TL_REQ_FDATASYNC;
    op->request.flags = 0;
    op->request.polled = false;
    op->flags &= (uint16_t)~OP_NOWAIT;
    tl__sync_request(ctx, file, op);
    return OP_WAITS;
}

int tl__sync_conclude(tl_ctx *ctx, struct op *op, int error)
{
    struct file *file = file_of(op);
    fifo_remove(&file->exposed, &op->file.link);
    tl__file_release(ctx, op);
    int failure = failure_of(op);
    if (failure)
        spread_failure(ctx, file, failure);
    confirm_successes(ctx, file);

    if (op->file.failure && (!error || error == op->stop))
        error = op->file.failure;
    bool synced = is_sync(op);
    if (!error && !synced && op->flags & OP_THEN_SYNC)
        return sync_after_write(ctx, file, op);
    bool waits = !error && await_confirmation(ctx, file, op);
    if (synced)
        pass_turn(ctx, file, op);
    return waits ? OP_WAITS : error;
}
