#include "tools/examples/kv/recover.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "tools/examples/common/blocking.h"

enum {
    CHUNK_SIZE = 1024 * 1024
};

typedef struct {
    blocker io;
    log_file *file;
    tl_sub sub;  /* the file's */
    char *chunk; /* of CHUNK_SIZE */
    replay_result replayed;
} recovery;

/* Says so if `result` is an error. */
static bool could(const recovery *self, const char *action, int64_t result)
{
    if (result < 0)
        warnx("cannot %s the log %s: %s", action, self->file->path, strerror((int)-result));
    return result >= 0;
}

static bool refuse(const recovery *self, const char *why)
{
    warnx("%s %s", self->file->path, why);
    return false;
}

static int64_t examine(recovery *self, const char *path, int flags, struct statx *out)
{
    return BLOCK_WITH(&self->io, tl_stat, self->io.sub, AT_FDCWD, path, flags, out);
}

/* Opening. */

/* A rewrite puts a new file at the path, locked, and then gives up the lock of the old one. */
static bool is_still_the_log(recovery *self, const struct statx *opened)
{
    struct statx named;
    return examine(self, self->file->path, 0, &named) == 0 && is_same_file(&named, opened);
}

/* A kv that was killed holds its lock until the kernel has finished its last write, which with
 * io_uring is a moment after the process has gone. The lock comes before the size, which its last
 * holder may still have changed. */
static bool open_and_lock(recovery *self)
{
    enum {
        TRIES = 200,
        PAUSE_MS = 5
    };
    blocker *io = &self->io;
    log_file *file = self->file;
    for (int tries = 0; tries < TRIES; tries++) {
        if (!could(self, "open",
                   BLOCK_WITH(io, tl_open, io->sub, AT_FDCWD, file->path, O_RDWR | O_CREAT, 0600,
                              NULL)))
            return false;
        self->sub = io->result.sub;
        tl_get_fd(io->ctx, self->sub, &file->fd);
        int64_t lock_error = BLOCK_WITH(io, tl_flock, self->sub, LOCK_EX | LOCK_NB);
        struct statx status;
        if ((lock_error != -EAGAIN && !could(self, "lock", lock_error)) ||
            !could(self, "read", BLOCK_WITH(io, tl_fstat, self->sub, &status)))
            return false;
        file->size = (int64_t)status.stx_size;
        if (!lock_error && is_still_the_log(self, &status))
            return S_ISREG(status.stx_mode) || refuse(self, "is not a regular file");
        tl_delete(io->ctx, self->sub);
        if (!could(self, "wait for", blocker_sleep(io, PAUSE_MS * TL_MSEC)))
            return false;
    }
    return refuse(self, "is locked: another kv is using it");
}

/* Replaying. */

static bool is_accepted(const recovery *self)
{
    const char *path = self->file->path;
    const replay_result *result = &self->replayed;
    if (result->status == REPLAY_NOT_A_LOG)
        warnx("%s is not a kv log", path);
    else if (result->status == REPLAY_UNKNOWN_VERSION)
        warnx("%s is a version %u log, which this kv cannot read", path, result->version);
    else if (result->status == REPLAY_DAMAGED)
        warnx("%s is damaged in the record at byte %zu: restore it, or truncate it to that size "
              "to give up the rest",
              path, result->intact);
    return result->status == REPLAY_OK;
}

/* Reads as much of what comes before `end` as `chunk` takes. It is empty on failure. */
static span read_chunk(recovery *self, int64_t offset, int64_t end)
{
    int64_t size = BLOCK_WITH(&self->io, tl_pread, self->sub, self->chunk,
                              (size_t)MIN(end - offset, CHUNK_SIZE), offset);
    bool has_read = could(self, "read", size) && (size || refuse(self, "has been cut short"));
    return (span){self->chunk, has_read ? (size_t)size : 0};
}

/* Where the file ends without its final zeros, which may be more than memory holds. No record ends
 * in one, but the header does. -1 on failure. */
static int64_t find_end(recovery *self)
{
    int64_t end = self->file->size, least = (int64_t)record_file_header().size + 1;
    while (end > least) {
        int64_t start = MAX(end - CHUNK_SIZE, least);
        span part = read_chunk(self, start, end);
        if (part.size == 0 || start + (int64_t)part.size < end)
            return part.size ? self->file->size : -1;
        while (end > start && part.data[end - start - 1] == 0)
            end--;
        if (end > start)
            break;
    }
    return end;
}

/* What could not be replayed yet is looked at again only once it has doubled. */
static bool replay(recovery *self, table *keys)
{
    tl_buffer rest = {0};
    int64_t offset = 0, end = find_end(self);
    for (size_t left_over = 0; offset < end && self->replayed.status == REPLAY_OK;) {
        span more = read_chunk(self, offset, end);
        if (more.size == 0)
            break;
        must_append(&rest, more);
        if ((offset += (int64_t)more.size) < end && rest.size < 2 * left_over)
            continue;
        size_t before = self->replayed.intact;
        record_replay_more(&self->replayed, span_in(&rest), keys);
        tl_buffer_consume(&rest, self->replayed.intact - before);
        left_over = rest.size;
    }
    tl_buffer_free(&rest);
    return is_accepted(self) && offset == end;
}

static bool cut_torn_tail(recovery *self)
{
    log_file *file = self->file;
    int64_t intact = (int64_t)self->replayed.intact;
    if (intact == file->size)
        return true;
    if (!could(self, "truncate", BLOCK_WITH(&self->io, tl_ftruncate, self->sub, intact)))
        return false;
    warnx("%s: dropped a torn tail of %jd bytes", file->path, (intmax_t)(file->size - intact));
    file->size = intact;
    return true;
}

/* The directory. */

static bool has_symbolic_link(recovery *self, const char *path)
{
    char prefix[PATH_MAX];
    struct statx named;
    for (size_t length = strlen(path); length > 0; length--) {
        if (path[length] && path[length] != '/')
            continue;
        (void)snprintf(prefix, sizeof prefix, "%.*s", (int)length, path);
        if (examine(self, prefix, AT_SYMLINK_NOFOLLOW, &named) == 0 && S_ISLNK(named.stx_mode))
            return true;
    }
    return false;
}

/* realpath fails for a relative path if a directory above the working one cannot be searched. */
static void find_paths(recovery *self)
{
    log_file *file = self->file;
    if (!has_symbolic_link(self, file->path) || !realpath(file->path, file->real))
        (void)snprintf(file->real, sizeof file->real, "%s%s", *file->path == '/' ? "" : "./",
                       file->path);
    stpcpy(stpcpy(file->temporary, file->real), REWRITE_SUFFIX);
}

static void remove_unfinished_rewrite(recovery *self)
{
    const log_file *file = self->file;
    if (examine(self, file->temporary, AT_SYMLINK_NOFOLLOW, &(struct statx){0}) < 0)
        return;
    int error = tl_path_unlink(self->io.ctx, file->temporary);
    if (error)
        warnx("cannot remove %s: %s", file->temporary, strerror(-error));
    else
        warnx("%s: removed an unfinished rewrite", file->path);
}

/* Syncing a file does not make its name durable, and the last kv may have been killed just after a
 * rewrite's rename. There has been none in a directory that cannot be read, or that cannot be
 * synced at all. */
static bool sync_directory(recovery *self)
{
    blocker *io = &self->io;
    char real[sizeof self->file->real];
    const char *folder = dirname(memcpy(real, self->file->real, sizeof real));
    int64_t error = BLOCK_WITH(io, tl_open, io->sub, AT_FDCWD, folder, O_RDONLY, 0, NULL);
    if (!error)
        error = BLOCK(io, tl_fsync, io->result.sub);
    return (self->file->size > 0 && (error == -EACCES || error == -EINVAL || error == -EROFS)) ||
           could(self, "sync the directory of", error);
}

/* Making it durable. */

static bool write_at(recovery *self, span bytes, int64_t offset)
{
    return could(self, "write",
                 BLOCK_WITH(&self->io, tl_pwrite, self->sub, bytes.data, bytes.size, offset));
}

static bool sync_file(recovery *self)
{
    return could(self, "sync", BLOCK(&self->io, tl_fdatasync, self->sub));
}

/* The last kv may have ended between a sync that failed and cutting off its bytes. They then read
 * back well, but no sync will write them unless they are written again. */
static bool repeat_last_write(recovery *self)
{
    int64_t offset = (int64_t)self->replayed.last_mark, end = self->file->size;
    for (span part; offset < end; offset += (int64_t)part.size)
        if ((part = read_chunk(self, offset, end)).size == 0 || !write_at(self, part, offset))
            return false;
    return true;
}

/* For a log that is new, or of version 1. Its first mark is synced alone, because until there is
 * one, a gap counts as damage. The version changes only once that mark has its room. */
static bool begin_marking(recovery *self, const table *keys)
{
    log_file *file = self->file;
    span header = record_file_header();
    bool upgrades = self->replayed.version == 1;
    file->mark = record_make_mark(siphash(keys->seed, header));
    file->size = MAX(file->size, (int64_t)header.size);
    file->is_sealed = true;
    if ((upgrades && !write_at(self, span_of_mark(&(log_mark){0}), file->size)) ||
        !write_at(self, header, 0) || !sync_file(self) ||
        !write_at(self, span_of_mark(&file->mark), file->size) || !sync_file(self))
        return false;
    if (upgrades)
        warnx("%s: upgraded the log from version 1 to %d", file->path, LOG_VERSION);
    return true;
}

/* A killed kv leaves records that were written but never synced, and they are about to show. */
static bool make_durable(recovery *self, const table *keys)
{
    log_file *file = self->file;
    const replay_result *replayed = &self->replayed;
    if (!replayed->last_mark)
        return begin_marking(self, keys);
    if (!repeat_last_write(self))
        return false;
    file->mark = replayed->mark;
    file->is_sealed = replayed->last_mark + sizeof file->mark == replayed->intact;
    file->size = file->is_sealed ? (int64_t)replayed->last_mark : file->size;
    return sync_file(self);
}

static bool recover(recovery *self, table *keys)
{
    if (!open_and_lock(self) || !replay(self, keys) || !cut_torn_tail(self))
        return false;
    find_paths(self);
    remove_unfinished_rewrite(self);
    /* In this order, so that a log with a header has a durable name whenever a crash came. */
    return sync_directory(self) && make_durable(self, keys);
}

bool recover_log_on(const tl_backend *backend, const char *path, table *keys, log_file *out)
{
    *out = (log_file){.path = path};
    recovery self = {.file = out, .chunk = must_realloc(NULL, CHUNK_SIZE)};
    bool is_recovered = could(&self, "open", blocker_open(&self.io, backend)) &&
                        recover(&self, keys) && tl_disown_fd(self.io.ctx, self.sub) == 0;
    blocker_close(&self.io);
    tl_free(self.chunk);
    return is_recovered;
}

bool recover_log(const char *path, table *keys, log_file *out)
{
    return recover_log_on(tl_backend_find("epoll"), path, keys, out);
}
