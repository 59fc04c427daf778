/* Opening the log at start-up, before the loop runs and while blocking does no harm. */
#ifndef KV_RECOVER_H
#define KV_RECOVER_H

#include "tools/examples/kv/table.h"

/* A log that is locked, wholly synced, and ends with an intact record or its header. */
typedef struct {
    const char *path;
    int fd;
    int64_t size;
} log_file;

/* Opens or creates the log, replays it into `keys` and cuts off a torn tail. On failure it says why
 * on stderr, and a file that it did not understand is as it was. */
bool recover_log(const char *path, table *keys, log_file *out);

#endif
