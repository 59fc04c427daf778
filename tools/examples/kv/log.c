#include "tools/examples/kv/log.h"

#include <assert.h>
#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The file's payload. */
typedef struct {
    commit_log *log;
} log_handle;

static void wake_waiters(tl_ctx *ctx, commit_log *log)
{
    for (log_waiter *first; (first = TAILQ_FIRST(&log->waiters));) {
        bool durable = first->position <= log->file.size;
        if (!durable && !log->error)
            return;
        log_cancel(log, first);
        first->on_synced(ctx, first, durable ? 0 : log->error);
    }
}

/* The batch is cut off again: after a failed sync it may read back well and yet not be on disk. */
static void fail(commit_log *log, int error)
{
    log->error = error;
    warnx("cannot write the log %s: %s", log->file.path, strerror(-error));
    if (ftruncate(log->file.fd, log->file.size) < 0)
        warn("cannot truncate the log %s", log->file.path);
    log->on_failure();
}

/* As a task, this runs after all of a turn's requests, which thus make one batch. */
static void commit(tl_ctx *ctx, tl_task *task, int status)
{
    commit_log *log = task->arg;
    if (status < 0 || tl_op_in_flight(&log->write))
        return;
    if (!log->error && log->gathering.size > 0) {
        assert(log->writing.size == 0);
        tl_buffer spare = log->writing;
        log->writing = log->gathering;
        log->gathering = spare;
        int error = tl_pwrite_sync(ctx, log->sub, &log->write, log->writing.data, log->writing.size,
                                   log->file.size);
        if (error < 0)
            fail(log, error);
        else if (log->on_room)
            tl_defer(ctx, log->sub, log->on_room);
    }
    if (log->error)
        wake_waiters(ctx, log);
}

static int commit_soon(tl_ctx *ctx, commit_log *log)
{
    return tl_defer(ctx, log->sub,
                    &log->commit); /* -EBUSY if it is queued already, which will do */
}

static void on_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    commit_log *log = ((log_handle *)self)->log;
    /* Any other cancel is a failure, or the next batch would take this one's place. */
    if (commit_soon(ctx, log) == -ESHUTDOWN && result->error == -ECANCELED)
        return;
    if (result->error < 0) {
        fail(log, result->error);
    } else {
        log->file.size += (int64_t)log->writing.size;
        clear_buffer(&log->writing);
    }
    wake_waiters(ctx, log);
}

static void on_drop(tl_ctx *ctx, void *self)
{
    (void)ctx;
    commit_log *log = ((log_handle *)self)->log;
    tl_buffer_free(&log->gathering);
    tl_buffer_free(&log->writing);
}

int log_start(tl_ctx *ctx, commit_log *log, log_file file, log_failure_fn *on_failure)
{
    *log = (commit_log){.on_failure = on_failure,
                        .file = file,
                        .write = tl_op_make(on_written),
                        .commit = tl_task_make(commit, log)};
    TAILQ_INIT(&log->waiters);

    tl_sub_opts opts = tl_sub_make(file.fd, 0, NULL);
    opts.size = sizeof(log_handle);
    opts.flags = TL_OWN_FD;
    opts.on_drop = on_drop;
    void *payload = NULL;
    int error = tl_add(ctx, &opts, &log->sub, &payload);
    if (error < 0)
        close(file.fd);
    else
        *(log_handle *)payload = (log_handle){log};
    return error;
}

bool log_is_synced(const commit_log *log)
{
    return log->writing.size == 0 && log->gathering.size == 0;
}

bool log_is_idle(const commit_log *log)
{
    return log_is_synced(log) && TAILQ_EMPTY(&log->waiters);
}

void log_wait(tl_ctx *ctx, commit_log *log, log_waiter *waiter)
{
    waiter->position = log->file.size + (int64_t)(log->writing.size + log->gathering.size);
    TAILQ_INSERT_TAIL(&log->waiters, waiter, link);
    commit_soon(ctx, log);
}

void log_cancel(commit_log *log, log_waiter *waiter)
{
    if (waiter->position > 0)
        TAILQ_REMOVE(&log->waiters, waiter, link);
    waiter->position = 0;
}
