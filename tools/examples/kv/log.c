#include "tools/examples/kv/log.h"

#include <assert.h>
#include <err.h>
#include <errno.h>
#include <string.h>

#define SEAL_DELAY_NS (100 * TL_MSEC)

/* The payload of log->sub. */
typedef struct {
    commit_log *log;
} log_handle;

static void wake_waiters(tl_ctx *ctx, commit_log *log)
{
    for (log_waiter *first; (first = TAILQ_FIRST(&log->waiters));) {
        bool durable = first->position <= log->synced;
        if (!durable && (!log->error || tl_op_in_flight(&log->cut)))
            return;
        log_cancel(log, first);
        first->on_synced(ctx, first, durable ? 0 : log->error);
    }
}

static int commit_soon(tl_ctx *ctx, commit_log *log)
{
    return tl_defer(ctx, log->sub, &log->commit); /* -EBUSY if it is queued, which will do */
}

/* Failing. */

static void on_cut(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self;
    commit_log *log = op->arg;
    if (result->error)
        warnx("cannot truncate the log %s: %s", log->file.path, strerror(-result->error));
    log->on_failure();
    commit_soon(ctx, log);
}

/* The batch is cut off again: after a failed sync it may read back well and yet not be on disk. Its
 * mark stays, as the seal. */
void log_fail(tl_ctx *ctx, commit_log *log, const char *action, int error)
{
    log->error = error;
    warnx("cannot %s the log %s: %s", action, log->file.path, strerror(-error));
    int64_t kept = log->file.size + (log->writing.size ? (int64_t)sizeof log->file.mark : 0);
    int refusal = tl_ftruncate(ctx, log->file_sub, &log->cut, kept);
    if (refusal)
        on_cut(ctx, NULL, &log->cut, &(tl_result){.error = refusal});
}

/* Sealing. */

/* A seal that is lost or torn does no harm, so it is not synced and its failure is ignored. */
static void on_sealed(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self, (void)result;
    commit_log *log = op->arg;
    if (log->quits_once_sealed)
        tl_quit(ctx);
    commit_soon(ctx, log);
}

static void seal(tl_ctx *ctx, commit_log *log)
{
    if (log->file.is_sealed || log->error || !log_is_synced(log) || tl_op_in_flight(&log->write))
        return;
    span mark = span_of_mark(&log->file.mark);
    log->write = (tl_op){.on_done = on_sealed, .arg = log};
    log->file.is_sealed =
        tl_pwrite(ctx, log->file_sub, &log->write, mark.data, mark.size, log->file.size) == 0;
}

static void on_idle(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    seal(ctx, arg);
}

static void seal_when_idle(tl_ctx *ctx, commit_log *log)
{
    log->file.is_sealed = false;
    tl_timer_opts timer = tl_timer_make(on_idle, log);
    timer.owner = log->sub;
    if (tl_timer_rearm_after(ctx, log->idle, SEAL_DELAY_NS) < 0)
        tl_timer_after(ctx, &timer, SEAL_DELAY_NS, &log->idle);
}

void log_seal_and_quit(tl_ctx *ctx, commit_log *log)
{
    seal(ctx, log);
    log->quits_once_sealed = tl_op_in_flight(&log->write) && log->write.on_done == on_sealed;
    if (!log->quits_once_sealed)
        tl_quit(ctx);
}

/* Committing. */

static tl_op_fn on_written;

/* All before the batch is durable, so a sync of its own bytes will do. */
static void write_batch(tl_ctx *ctx, commit_log *log)
{
    log->batch_shared_disk = log->shares_disk;
    log->batch[0] = (struct iovec){log->file.mark.bytes, sizeof log->file.mark.bytes};
    log->batch[1] = (struct iovec){(char *)log->writing.data, log->writing.size};
    log->write = (tl_op){.on_done = on_written, .arg = log, .flags = TL_OP_DSYNC};
    int error = tl_pwritev(ctx, log->file_sub, &log->write, log->batch, 2, log->file.size);
    if (error < 0)
        log_fail(ctx, log, "write", error);
}

/* As a task, this runs after all of a turn's requests, which thus make one batch. */
static void commit(tl_ctx *ctx, tl_task *task, int status)
{
    commit_log *log = task->arg;
    if (status < 0 || tl_op_in_flight(&log->write))
        return;
    if (log->error) {
        wake_waiters(ctx, log);
    } else if (log->writing.size > 0) {
        if (!log->needs_room)
            write_batch(ctx, log);
    } else if (log->has_just_replied) {
        /* Sending those replies takes long enough for the first of their clients to ask again. One
         * more turn, which waits for nothing, lets them into this batch. */
        log->has_just_replied = false;
        if (log->gathering.size > 0)
            commit_soon(ctx, log);
    } else if (log->gathering.size > 0 && !log_is_paused(log)) {
        tl_buffer spare = log->writing;
        log->writing = log->gathering;
        log->gathering = spare;
        write_batch(ctx, log);
        if (log->on_room)
            tl_defer(ctx, log->sub, log->on_room);
    }
}

static void on_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self;
    commit_log *log = op->arg;
    /* Any other cancel is a failure, or the next batch would take this one's place. */
    if (commit_soon(ctx, log) == -ESHUTDOWN && result->error == -ECANCELED)
        return;
    if (log->batch_shared_disk && (result->error == -ENOSPC || result->error == -EDQUOT)) {
        log->needs_room = true; /* and then every byte is written again, which is no retried sync */
    } else if (result->error < 0) {
        log_fail(ctx, log, "write", result->error);
    } else {
        log->file.size += (int64_t)(sizeof log->file.mark + log->writing.size);
        log->synced += (int64_t)log->writing.size;
        clear_buffer(&log->writing);
        log->has_just_replied = true;
        seal_when_idle(ctx, log);
    }
    if (log->watcher)
        log->watcher->on_batch(ctx, log->watcher);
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
                        .synced = file.size,
                        .cut = {.on_done = on_cut, .arg = log},
                        .commit = tl_task_make(commit, log),
                        .pause_at = INT64_MAX};
    TAILQ_INIT(&log->waiters);

    tl_sub_opts opts = tl_sub_make(file.fd, 0, NULL);
    opts.flags = TL_OWN_FD;
    int error = tl_add(ctx, &opts, &log->file_sub, NULL);
    if (error < 0) {
        tl_fd_close(ctx, file.fd);
        return error;
    }
    opts = tl_sub_make(-1, 0, NULL);
    opts.size = sizeof(log_handle);
    opts.on_drop = on_drop;
    void *payload = NULL;
    if ((error = tl_add(ctx, &opts, &log->sub, &payload)) < 0)
        return error;
    *(log_handle *)payload = (log_handle){log};
    if (!file.is_sealed)
        seal_when_idle(ctx, log);
    return 0;
}

int64_t log_end(const commit_log *log)
{
    return log->synced + (int64_t)(log->writing.size + log->gathering.size);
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
    waiter->position = log_end(log);
    TAILQ_INSERT_TAIL(&log->waiters, waiter, link);
    commit_soon(ctx, log);
}

void log_cancel(commit_log *log, log_waiter *waiter)
{
    if (waiter->position > 0)
        TAILQ_REMOVE(&log->waiters, waiter, link);
    waiter->position = 0;
}

void log_share_disk(commit_log *log)
{
    log->shares_disk = log->batch_shared_disk = true;
}

void log_pause_at(tl_ctx *ctx, commit_log *log, int64_t position)
{
    log->pause_at = position;
    commit_soon(ctx, log);
}

void log_have_disk(tl_ctx *ctx, commit_log *log)
{
    log->shares_disk = log->needs_room = false;
    log_pause_at(ctx, log, INT64_MAX);
}

bool log_is_paused(const commit_log *log)
{
    return log->synced >= log->pause_at;
}

tl_sub log_move(tl_ctx *ctx, commit_log *log, tl_sub file, int64_t size)
{
    assert(log_is_paused(log) && log->writing.size == 0);
    tl_sub old = log->file_sub;
    log->file_sub = file;
    log->file.size = size;
    tl_get_fd(ctx, file, &log->file.fd);
    seal_when_idle(ctx, log);
    log_pause_at(ctx, log, INT64_MAX);
    return old;
}
