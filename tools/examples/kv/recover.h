/* Opening the log at start-up, before the loop runs and while blocking does no harm. */
#ifndef KV_RECOVER_H
#define KV_RECOVER_H

#include <limits.h>
#include <sys/stat.h>

#include <thinloop/loop.h>

#include "tools/examples/kv/record.h"

/* A rewrite's file has the log's name and this, until it takes the log's place. */
#define REWRITE_SUFFIX ".kv-rewrite"

/* A log that is locked, wholly synced, and ends with an intact record. */
typedef struct {
    const char *path;    /* as it was given */
    char real[PATH_MAX]; /* with no symbolic links, so that a rewrite replaces the file itself */
    char temporary[PATH_MAX + sizeof REWRITE_SUFFIX]; /* the path of a rewrite's file */
    int fd;
    int64_t size; /* without the seal, which is where the next batch begins */
    log_mark mark;
    bool is_sealed; /* a mark follows the last batch */
} log_file;

static inline bool is_same_file(const struct statx *a, const struct statx *b)
{
    return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
           a->stx_dev_minor == b->stx_dev_minor;
}

/* Opens or creates the log, replays it into `keys`, cuts off a torn tail and removes an unfinished
 * rewrite. On failure it says why on stderr, and a file that it did not understand is as it was. */
bool recover_log_on(const tl_backend *backend, const char *path, table *keys, log_file *out);

/* The same on epoll. */
bool recover_log(const char *path, table *keys, log_file *out);

#endif
