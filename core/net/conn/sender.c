/* Sending from other threads. Messages come from malloc, since the loop's allocator is not theirs
 * to call. */
#include <thinloop/memory.h>

#include "core/net/conn/conn.h"

typedef struct {
    tl_task task;
    tl_conn conn;
    size_t size;
    char bytes[];
} message;

static void run_send(tl_ctx *ctx, tl_task *task, int status)
{
    message *sent = task->arg;
    int error = status ? 0 : tl_conn_send(ctx, sent->conn, sent->bytes, sent->size);
    /* Nobody is there to take the error, and going on would leave a hole in the stream. */
    if (error && error != -EPIPE)
        (void)tl_conn_abort(ctx, sent->conn, error);
    tl_free(sent);
}

static void run_close(tl_ctx *ctx, tl_task *task, int status)
{
    message *sent = task->arg;
    if (!status)
        (void)tl_conn_close(ctx, sent->conn);
    tl_free(sent);
}

static int post(const tl_sender *sender, tl_task_fn *run, const char *data, size_t size)
{
    if (!sender->remote)
        return -ENOENT;
    message *sent = size < PTRDIFF_MAX - sizeof *sent ? tl_malloc(sizeof *sent + size) : NULL;
    if (!sent)
        return -ENOMEM;
    *sent = (message){.task = tl_task_make(run, sent), .conn = sender->conn, .size = size};
    if (size)
        memcpy(sent->bytes, data, size);
    int error = tl_remote_post(sender->remote, &sent->task);
    if (error)
        tl_free(sent);
    return error;
}

int tl_sender_acquire(tl_ctx *ctx, tl_conn conn, tl_sender *out)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error || (error = tl_remote_acquire(ctx, &out->remote)))
        return error;
    out->conn = conn;
    found->has_sender = true;
    return 0;
}

void tl_sender_release(tl_sender *sender)
{
    tl_remote_release(sender->remote);
    *sender = (tl_sender){0};
}

int tl_sender_send(const tl_sender *sender, const void *data, size_t size)
{
    return post(sender, run_send, data, size);
}

int tl_sender_close(const tl_sender *sender)
{
    return post(sender, run_close, NULL, 0);
}
