/* Opening the log at start-up, before the loop runs and while blocking does no harm. */
#ifndef KV_RECOVER_H
#define KV_RECOVER_H

#include <limits.h>

#include "tools/examples/kv/table.h"

/* A rewrite's file has the log's name and this, until it takes the log's place. */
#define REWRITE_SUFFIX ".kv-rewrite"

/* A log that is locked, wholly synced, and ends with an intact record or its header. */
typedef struct {
    const char *path;    /* as it was given */
    char real[PATH_MAX]; /* with no symbolic links, so that a rewrite replaces the file itself */
    char temporary[PATH_MAX + sizeof REWRITE_SUFFIX]; /* the path of a rewrite's file */
    int fd;
    int64_t size;
} log_file;

/* Opens or creates the log, replays it into `keys`, cuts off a torn tail and removes an unfinished
 * rewrite. On failure it says why on stderr, and a file that it did not understand is as it was. */
bool recover_log(const char *path, table *keys, log_file *out);

#endif
