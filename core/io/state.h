/* What a loop holds for its operations. */
#ifndef THINLOOP_CORE_IO_STATE_H
#define THINLOOP_CORE_IO_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include <thinloop/loop.h>

#include "core/base/copy_budget.h"
#include "core/base/heap.h"
#include "core/base/list.h"
#include "core/sub/dependant.h"

enum worker_class {
    WORKERS_GENERAL,
    WORKERS_SENDING_FILES, /* apart, because a tl_work may wait for a connection to drain */
    WORKERS_BACKGROUND_WORK,
    WORKERS_BACKGROUND_IO, /* apart from that, because a commit may wait for a background sync */
    WORKER_CLASSES,
};

/* The threads of one class, and their queue. */
struct worker_pool {
    tl_ctx *ctx;
    pthread_cond_t has_work;
    struct link waiting;
    size_t waiting_count;
    uint32_t idle;
    bool in_background;
    /* The rest is the loop's alone. */
    uint32_t count;
    size_t steps; /* that it has been given, and that the loop has not had back */
    pthread_t threads[TL_WORKERS_LIMIT];
};

/* See emulate/workers.c. */
struct workers {
    _Atomic bool has_results; /* `done` is not empty */
    pthread_mutex_t lock;     /* over all that follows */
    struct link done;
    bool closing;
    struct worker_pool pools[WORKER_CLASSES];
};

struct ops {
    size_t in_flight;
    uint16_t marks;             /* the op_flags that every operation starts with */
    struct dependant_kind kind; /* of this loop's operations, which find their loop by it */
    struct link starting;       /* have a step to hand over before the next wait */
    struct link due;            /* have something to report */
    struct link quiet;          /* quiet sends that the backend has yet to confirm: see quiet.c */
    struct link sent;           /* and those that it has */
    bool quiet_awaited;         /* the loop must not sleep through the first of those */
    size_t need_buffers;        /* streams that wait for one */
    struct heap deadlines;
    struct link pools;
    bool has_region;
    uint32_t launched;         /* operations on files: see admission.c */
    struct link backlog;       /* wait for that number to fall */
    struct link closes;        /* in flight, whose subscribers have no id: see close.h */
    struct copy_budget cached; /* see emulate/cached.c */
    struct resolver *resolver; /* NULL until a name is looked up */
    struct cuts *cuts;         /* NULL unless a wrapper sees steps: see wrapped.c */
    struct workers workers;
};

#endif
