#include "tools/examples/kv/recover.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/examples/kv/record.h"

static bool failed_to(const log_file *file, const char *action)
{
    warn("cannot %s the log %s", action, file->path);
    return false;
}

static bool refuse(const log_file *file, const char *why)
{
    warnx("%s %s", file->path, why);
    return false;
}

/* A rewrite puts a new file at the path, locked, and then gives up the lock of the old one. */
static bool is_still_the_log(const log_file *file, const struct stat *opened)
{
    struct stat named;
    return stat(file->path, &named) == 0 && named.st_dev == opened->st_dev &&
           named.st_ino == opened->st_ino;
}

/* A kv that was killed holds its lock until the kernel has finished its last write, which with
 * io_uring is a moment after the process has gone. The lock comes before the size, which its last
 * holder may still have changed. */
static bool open_and_lock(log_file *file)
{
    enum {
        TRIES = 200,
        PAUSE_US = 5000
    };
    for (int tries = 0; tries < TRIES; tries++) {
        if ((file->fd = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
            return failed_to(file, "open");
        bool locked = flock(file->fd, LOCK_EX | LOCK_NB) == 0;
        if (!locked && errno != EWOULDBLOCK)
            return failed_to(file, "lock");
        struct stat status;
        if (fstat(file->fd, &status) < 0)
            return failed_to(file, "read");
        file->size = status.st_size;
        if (locked && is_still_the_log(file, &status))
            return S_ISREG(status.st_mode) || refuse(file, "is not a regular file");
        close(file->fd);
        usleep(PAUSE_US);
    }
    file->fd = -1;
    return refuse(file, "is locked: another kv is using it");
}

static bool accept_replay(const log_file *file, replay_result result)
{
    if (result.status == REPLAY_NOT_A_LOG)
        warnx("%s is not a kv log", file->path);
    else if (result.status == REPLAY_UNKNOWN_VERSION)
        warnx("%s is a version %u log, which this kv cannot read", file->path, result.version);
    else if (result.status == REPLAY_DAMAGED)
        warnx("%s is damaged in the record at byte %zu: restore it, or truncate it to that size "
              "to give up the rest",
              file->path, result.intact);
    return result.status == REPLAY_OK;
}

static bool replay(const log_file *file, table *keys, int64_t *intact)
{
    size_t size = (size_t)file->size;
    if (size == 0)
        return true;
    char *contents = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->fd, 0);
    if (contents == MAP_FAILED)
        return failed_to(file, "read");
    replay_result result = record_replay((span){contents, size}, keys);
    munmap(contents, size);
    *intact = (int64_t)result.intact;
    return accept_replay(file, result);
}

static bool cut_torn_tail(log_file *file, int64_t intact)
{
    if (intact == file->size)
        return true;
    if (ftruncate(file->fd, intact) < 0)
        return failed_to(file, "truncate");
    warnx("%s: dropped a torn tail of %jd bytes", file->path, (intmax_t)(file->size - intact));
    file->size = intact;
    return true;
}

/* realpath fails for a relative path if a directory above the working one cannot be searched. */
static void find_paths(log_file *file)
{
    if (!realpath(file->path, file->real))
        (void)snprintf(file->real, sizeof file->real, "%s%s", *file->path == '/' ? "" : "./",
                       file->path);
    stpcpy(stpcpy(file->temporary, file->real), REWRITE_SUFFIX);
}

static void remove_unfinished_rewrite(const log_file *file)
{
    if (lstat(file->temporary, &(struct stat){0}) < 0)
        return;
    if (unlink(file->temporary) == 0)
        warnx("%s: removed an unfinished rewrite", file->path);
    else
        warn("cannot remove %s", file->temporary);
}

/* Syncing a file does not make its name durable, and the last kv may have been killed just after a
 * rewrite's rename. There has been none in a directory that cannot be read, or that cannot be
 * synced at all. */
static bool sync_directory(const log_file *file)
{
    char real[sizeof file->real];
    int fd = open(dirname(memcpy(real, file->real, sizeof real)), O_RDONLY | O_CLOEXEC);
    bool synced = (fd >= 0 && fsync(fd) == 0) ||
                  (file->size > 0 && (errno == EACCES || errno == EINVAL || errno == EROFS)) ||
                  failed_to(file, "sync the directory of");
    if (fd >= 0)
        close(fd);
    return synced;
}

static bool write_header(log_file *file)
{
    span rest = record_file_header();
    while (rest.size > 0) {
        ssize_t written = pwrite(file->fd, rest.data, rest.size, file->size);
        if (written < 0)
            return failed_to(file, "write");
        rest = span_from(rest, (size_t)written);
        file->size += written;
    }
    return true;
}

static bool recover(log_file *file, table *keys)
{
    int64_t intact = 0;
    if (!open_and_lock(file) || !replay(file, keys, &intact) || !cut_torn_tail(file, intact))
        return false;
    find_paths(file);
    remove_unfinished_rewrite(file);
    /* In this order, so that a log with a header has a durable name whenever a crash came. */
    if (!sync_directory(file) || (file->size == 0 && !write_header(file)))
        return false;
    /* A killed kv leaves records that were written but never synced, and they are about to show. */
    return fdatasync(file->fd) == 0 || failed_to(file, "sync");
}

bool recover_log(const char *path, table *keys, log_file *out)
{
    *out = (log_file){.path = path};
    if (recover(out, keys))
        return true;
    if (out->fd >= 0)
        close(out->fd);
    return false;
}
