/* A copy of a trace, which nothing changes while it is being written. */
#ifndef THINLOOP_CORE_LOOP_OBSERVE_SNAPSHOT_H
#define THINLOOP_CORE_LOOP_OBSERVE_SNAPSHOT_H

#include "core/base/track.h"

/* A list with one for each track, from malloc. */
struct snapshot {
    struct snapshot *next;
    char name[TL_TRACE_NAME_LIMIT + 1];
    size_t count;
    struct record records[];
};

/* trace.c. Any thread. */

int tl__snapshot_take(tl_trace *trace, struct snapshot **out);
void tl__snapshot_free(struct snapshot *snapshot);

/* json.c. Any thread. */

int tl__snapshot_write(const struct snapshot *snapshot, FILE *file);

#endif
