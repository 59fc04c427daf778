/* A rewrite writes a new log beside the old one, and renames it over that.
 *
 * The new log is a record for each key, and then a copy of what the old one has gained since the
 * rewrite began. The table goes on changing while it is walked, but a record sets or deletes a key
 * whatever its value was, so the copy puts right each key that has changed. Commits wait for the
 * last of that copy, the rename and two syncs; and before that only if they would outrun it.
 *
 * Whichever file is at the log's path has every acknowledged write, and is locked. The steps below
 * come in the order that they are taken, from the bottom up. */
#include "tools/examples/kv/rewrite.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/examples/kv/record.h"

enum {
    /* What one turn of the loop may spend on the walk. */
    RECORDS_SIZE = 128 * 1024,
    WALK_STEPS = 16 * 1024,

    TAIL_SIZE = 1024 * 1024,
    /* On most file systems a commit can be held up by a sync of the new file, so each is small. */
    MOST_UNSYNCED = 4 * 1024 * 1024,
    NEW_MODE = 0600,
};

/* Has `next` follow an operation. One is refused only while the loop is being freed. */
static void then(rewriter *self, const char *action, int submitted, rewrite_step_fn *next)
{
    self->job.action = action;
    self->job.next = submitted == 0 ? next : NULL;
}

static const char *log_name(const rewriter *self)
{
    return self->log->file.real + self->name_offset;
}

static const char *temporary_name(const rewriter *self)
{
    return self->log->file.temporary + self->name_offset;
}

/* The end, whether it has succeeded or not. */

static void free_job(rewrite_job *job)
{
    tl_buffer_free(&job->records);
    tl_free(job->tail);
    *job = (rewrite_job){0};
}

/* After a failure it waits for the log to grow by a quarter, so that failures cost a bounded share.
 */
static void schedule(rewriter *self)
{
    int64_t size = self->log->file.size;
    self->due_at =
        MAX(size + (self->control.last_failed ? size / 4 : size), REWRITE_LEAST_SIZE + 1);
}

static void finish(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    tl_delete(ctx, self->job.directory);
    free_job(&self->job);
    self->control.running = false;
    schedule(self);
    log_have_disk(ctx, self->log);
}

/* This is what gives its space back, which can take a tenth of a second. */
static void close_loser(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    if (result->error && result->error != -ENOENT && result->error != -ECANCELED)
        warnx("cannot remove %s: %s", self->log->file.temporary, strerror(-result->error));
    self->job.has_name &= result->error == -ECANCELED;
    then(self, "close", tl_close(ctx, self->job.file, &self->op), finish);
}

static void abandon(tl_ctx *ctx, rewriter *self, const char *action, const char *why)
{
    warnx("gave up rewriting the log %s, which stays in use: cannot %s: %s", self->log->file.path,
          action, why);
    self->control.last_failed = self->job.is_ending = true;
    self->op.flags = 0; /* commits may be waiting */
    if (self->job.has_name)
        then(self, "remove",
             tl_unlink(ctx, self->sub, &self->op, self->job.directory_fd, temporary_name(self), 0),
             close_loser);
    else
        finish(ctx, self, NULL);
}

/* The log may have been moved, and its path given to another kv. */

static void examine_path(tl_ctx *ctx, rewriter *self, rewrite_step_fn *next)
{
    then(self, "find it at its path",
         tl_stat(ctx, self->sub, &self->op, self->job.directory_fd, log_name(self),
                 AT_SYMLINK_NOFOLLOW, &self->job.named),
         next);
}

static bool abandon_if_moved(tl_ctx *ctx, rewriter *self)
{
    bool has_moved = !is_same_file(&self->job.old, &self->job.named);
    if (has_moved)
        abandon(ctx, self, self->job.action, "another file is there");
    return has_moved;
}

/* Taking the old log's place, while commits wait. */

/* If the new name may not last, neither file can take another write. */
static void move_log(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    if (result->error == -ECANCELED)
        return;
    self->job.file = log_move(ctx, self->log, self->job.file, self->job.size);
    if (result->error)
        log_fail(ctx, self->log, "sync the directory of", result->error);
    self->control.last_failed = result->error != 0;
    self->control.completed += result->error == 0;
    self->op.flags = TL_OP_BACKGROUND;
    close_loser(ctx, self, &(tl_result){0});
}

static void sync_directory(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    self->job.has_name = false;
    self->job.is_ending = true;
    then(self, "sync its directory", tl_fsync(ctx, self->job.directory, &self->op), move_log);
}

static void take_name(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    if (abandon_if_moved(ctx, self))
        return;
    int dir = self->job.directory_fd;
    then(self, "rename the new file",
         tl_rename(ctx, self->sub, &self->op, dir, temporary_name(self), dir, log_name(self), 0),
         sync_directory);
}

static void check_path_again(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    examine_path(ctx, self, take_name);
}

/* Filling the new file. */

static void append(tl_ctx *ctx, rewriter *self, span bytes, rewrite_step_fn *next)
{
    rewrite_job *job = &self->job;
    job->unsynced += (int64_t)bytes.size;
    bool syncs = job->unsynced >= MOST_UNSYNCED;
    then(self, "write the new file",
         (syncs ? tl_pwrite_sync : tl_pwrite)(ctx, job->file, &self->op, bytes.data, bytes.size,
                                              job->size),
         next);
    job->size += (int64_t)bytes.size;
    job->unsynced = syncs ? 0 : job->unsynced;
    if (!job->is_last_round)
        log_pause_at(ctx, self->log, self->log->pause_at + (int64_t)bytes.size / 2);
}

static rewrite_step_fn read_tail, begin_round;

static void write_tail(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    self->job.copied += (int64_t)result->bytes;
    if (result->bytes == 0)
        abandon(ctx, self, "read the old file", "it has been cut short");
    else
        append(ctx, self, (span){self->job.tail, result->bytes}, read_tail);
}

static void read_tail(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    rewrite_job *job = &self->job;
    size_t size = (size_t)MIN(job->goal - job->copied, TAIL_SIZE);
    if (size > 0) {
        then(self, "read the old file",
             tl_pread(ctx, self->log->file_sub, &self->op, job->tail, size, job->copied),
             write_tail);
        return;
    }
    job->unsynced = 0;
    then(self, "sync the new file", tl_fsync(ctx, job->file, &self->op),
         job->is_last_round ? check_path_again : begin_round);
}

/* The pause begins only once the old log has every change that the walk may have seen. Otherwise
 * the new one could have a part of a command that a crash then cuts off. */
static void begin_last_round(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    self->job.next = begin_last_round;
    if (!log_is_paused(self->log))
        return;
    self->op.flags = 0;
    self->job.goal = self->log->file.size;
    read_tail(ctx, self, result);
}

/* Each round copies what came during the last, until that is little. */
static void begin_round(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    rewrite_job *job = &self->job;
    if (job->unsynced > 0 || self->log->file.size - job->copied > TAIL_SIZE) {
        job->goal = self->log->file.size;
        read_tail(ctx, self, result);
    } else {
        job->is_last_round = true;
        log_pause_at(ctx, self->log, log_end(self->log));
        begin_last_round(ctx, self, result);
    }
}

static void write_keys(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    rewrite_job *job = &self->job;
    tl_buffer_consume(&job->records, job->records.size);
    if (job->size == 0)
        must_append(&job->records, record_file_header());
    bool goes_on = true;
    for (int i = 0; goes_on && i < WALK_STEPS && job->records.size < RECORDS_SIZE; i++)
        goes_on = table_step(self->keys, &job->walk, record_set, &job->records);
    /* No part of the new file can be torn once it has the log's name. */
    if (!goes_on)
        must_append(&job->records, span_of_mark(&self->log->file.mark));
    append(ctx, self, span_in(&job->records), goes_on ? write_keys : begin_round);
}

/* Making the new file. */

/* Only root may give a file away, or to a group that it is not in. If the file has to stay in
 * another group, that one gets no more than everybody had. */
static int64_t copy_access(void *arg)
{
    const rewrite_job *job = arg;
    mode_t mode = job->old.stx_mode & ALLPERMS;
    if (fchown(job->fd, job->old.stx_uid, job->old.stx_gid) < 0 &&
        fchown(job->fd, (uid_t)-1, job->old.stx_gid) < 0)
        mode &= (mode_t)~S_IRWXG | (mode & S_IRWXO) << 3;
    return fchmod(job->fd, mode) < 0 ? -errno : 0;
}

static void set_access(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    rewrite_job *job = &self->job;
    if ((job->old.stx_mode & ALLPERMS) == NEW_MODE && job->old.stx_uid == geteuid() &&
        job->old.stx_gid == getegid())
        write_keys(ctx, self, result);
    else
        then(self, "give the new file the old one's mode",
             tl_work(ctx, job->file, &self->op, copy_access, job), write_keys);
}

static void lock(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    then(self, "lock the new file", tl_flock(ctx, self->job.file, &self->op, LOCK_EX | LOCK_NB),
         set_access);
}

static void create(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    if (abandon_if_moved(ctx, self))
        return;
    then(self, "create the new file",
         tl_open(ctx, self->sub, &self->op, self->job.directory_fd, temporary_name(self),
                 O_RDWR | O_CREAT | O_EXCL, NEW_MODE, NULL),
         lock);
}

static void check_path(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    examine_path(ctx, self, create);
}

static void examine_old(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    then(self, "examine it", tl_fstat(ctx, self->log->file_sub, &self->op, &self->job.old),
         check_path);
}

/* After the rename it would be too late to find that this cannot be done. */
static void try_directory(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    (void)result;
    then(self, "sync its directory", tl_fsync(ctx, self->job.directory, &self->op), examine_old);
}

static void start(rewrite_control *control)
{
    rewriter *self = CONTAINER_OF(control, rewriter, control);
    control->running = true;
    self->job =
        (rewrite_job){.tail = must_realloc(NULL, TAIL_SIZE), .copied = self->log->file.size};
    log_share_disk(self->log);
    log_pause_at(self->ctx, self->log, log_end(self->log) + REWRITE_HEAD_START);
    self->op.flags = TL_OP_BACKGROUND;
    then(self, "open its directory",
         tl_open(self->ctx, self->sub, &self->op, AT_FDCWD, self->folder, O_RDONLY | O_DIRECTORY, 0,
                 NULL),
         try_directory);
}

/* From one step to the next. */

/* What an open gives is noted first, so that giving up finds it. */
static void keep_opened(tl_ctx *ctx, rewrite_job *job, const tl_result *result)
{
    if (job->next == try_directory) {
        job->directory = result->sub;
        tl_get_fd(ctx, result->sub, &job->directory_fd);
    } else if (job->next == lock) {
        job->file = result->sub;
        tl_get_fd(ctx, result->sub, &job->fd);
        job->has_name = !result->error || result->error == -ECANCELED;
    }
}

/* Only tl_loop_free cancels a step, and then on_drop cleans up. */
static void go_on(tl_ctx *ctx, rewriter *self, const tl_result *result)
{
    const commit_log *log = self->log;
    /* A step that commits are waiting for is urgent. */
    if (!self->job.is_ending)
        self->op.flags = log_is_paused(log) ? 0 : TL_OP_BACKGROUND;
    if (self->job.is_ending || !(result->error || log->error || log->needs_room))
        self->job.next(ctx, self, result);
    else if (!result->error)
        abandon(ctx, self, "write the old file", strerror(log->error ? -log->error : ENOSPC));
    else if (result->error != -ECANCELED)
        abandon(ctx, self, self->job.action, strerror(-result->error));
}

static void on_done(tl_ctx *ctx, void *payload, tl_op *op, const tl_result *result)
{
    (void)payload;
    rewriter *self = CONTAINER_OF(op, rewriter, op);
    keep_opened(ctx, &self->job, result);
    go_on(ctx, self, result);
}

static void on_batch(tl_ctx *ctx, log_watcher *watcher)
{
    rewriter *self = CONTAINER_OF(watcher, rewriter, watcher);
    commit_log *log = self->log;
    if (self->control.running) {
        if (self->job.next == begin_last_round)
            go_on(ctx, self, &(tl_result){0});
    } else if (log->needs_room) {
        log_have_disk(ctx, log);
    } else if (log->file.size >= self->due_at && !log->error) {
        start(&self->control);
    }
}

/* The log's subscriber is older, so it still has the lock. */
static void on_drop(tl_ctx *ctx, void *payload)
{
    rewriter *self = *(rewriter **)payload;
    if (self->job.has_name)
        tl_path_unlink(ctx, self->log->file.temporary);
    free_job(&self->job);
}

int rewriter_init(tl_ctx *ctx, rewriter *self, commit_log *log, const table *keys)
{
    *self = (rewriter){.control.start = start,
                       .watcher.on_batch = on_batch,
                       .ctx = ctx,
                       .log = log,
                       .keys = keys,
                       .name_offset = (size_t)(strrchr(log->file.real, '/') + 1 - log->file.real),
                       .op = tl_op_make(on_done)};
    memcpy(self->folder, log->file.real, self->name_offset);
    schedule(self);
    log->watcher = &self->watcher;

    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.size = sizeof(rewriter *);
    opts.on_drop = on_drop;
    void *payload = NULL;
    int error = tl_add(ctx, &opts, &self->sub, &payload);
    if (error == 0)
        *(rewriter **)payload = self;
    return error;
}
