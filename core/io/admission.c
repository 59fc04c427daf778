/* How many file operations are under way at once.
 *
 * To cancel a request of any kind, io_uring searches all that wait for its kernel workers. So a
 * backend is given a bounded number, and the rest wait here, where a cancel takes constant time.
 *
 * An operation is first admitted by its file, and then launched by the loop. A file's allowance
 * shrinks as the loop fills, so that files which are stalled leave room for the others. */
#include "core/io/file.h"

enum {
    /* The files share this many requests. Each may have up to 1 / SHARE_DIVISOR of the number that
     * is still free, so a file on its own gets 256. */
    SHARED_REQUESTS = 1024,
    SHARE_DIVISOR = 3,
    /* Whatever the others have, a file is admitted one. This bounds those. */
    REQUEST_LIMIT = 2048,
};

static bool has_room(const tl_ctx *ctx, const struct file *file)
{
    return !file->admitted ||
           file->admitted * (uint32_t)SHARE_DIVISOR + ctx->ops.launched < SHARED_REQUESTS;
}

/* A lock, or what goes to the background workers, can wait for long. It must keep nothing else from
 * starting. */
static bool is_exempt(const tl_ctx *ctx, const struct op *op)
{
    return kind_of(&op->request)->repeat == REPEAT_LATER ||
           (op->flags & OP_BACKGROUND && runner_of(ctx, op) != RUN_BY_BACKEND);
}

static void launch(tl_ctx *ctx, struct op *op)
{
    assert(ctx->ops.launched < REQUEST_LIMIT);
    ctx->ops.launched++;
    op->file.launched = true;
    op_restart(ctx, op);
}

void tl__file_admit(tl_ctx *ctx, struct file *file, struct op *op)
{
    assert(!op->file.admitted && !op->stop);
    if (is_exempt(ctx, op)) {
        op_restart(ctx, op);
        return;
    }
    file->admitted++;
    op->file.admitted = true;
    if (likely(ctx->ops.launched < REQUEST_LIMIT)) {
        launch(ctx, op);
    } else {
        op->stage = OP_STARTING;
        list_append(&ctx->ops.backlog, &op->queue);
    }
}

void tl__file_enqueue(tl_ctx *ctx, struct file *file, struct op *op)
{
    if (is_sync(op)) {
        tl__sync_request(ctx, file, op);
    } else if (is_exempt(ctx, op) || (!file->queued.first && has_room(ctx, file))) {
        tl__file_admit(ctx, file, op);
    } else {
        op->stage = OP_QUEUED;
        fifo_append(&file->queued, &op->file.link);
    }
}

void tl__file_release(tl_ctx *ctx, struct op *op)
{
    if (!op->file.admitted)
        return;
    if (op->file.launched) {
        ctx->ops.launched--;
        struct link *next = list_pop(&ctx->ops.backlog);
        if (next)
            launch(ctx, container_of(next, struct op, queue));
    }
    op->file.admitted = op->file.launched = false;
    struct file *file = file_of(op);
    file->admitted--;
    while (file->queued.first && has_room(ctx, file))
        tl__file_admit(ctx, file, op_of_file_link(fifo_pop(&file->queued)));
}
