/* A loop's threads for steps that block. */
#ifndef THINLOOP_CORE_IO_EMULATE_WORKERS_H
#define THINLOOP_CORE_IO_EMULATE_WORKERS_H

#include <pthread.h>
#include <stdatomic.h>

#include <thinloop/loop.h>

#include "core/base/list.h"

struct op;

struct workers {
    _Atomic bool has_results; /* `done` is not empty */
    uint32_t count;           /* the loop's alone */
    pthread_mutex_t lock;     /* over all that follows */
    pthread_cond_t has_work;
    struct link waiting;
    struct link done;
    size_t waiting_count;
    uint32_t idle;
    bool closing;
    pthread_t threads[TL_WORKERS_LIMIT];
};

static inline bool workers_have_results(const struct workers *workers)
{
    return atomic_load(&workers->has_results);
}

/* For a struct that is zeroed. */
void tl__workers_init(struct workers *workers);

/* Has a worker take the operation's step; or ends the step, if there can be no worker. */
void tl__workers_queue(tl_ctx *ctx, struct op *op);

/* Takes it back, unless a worker has begun it. */
bool tl__workers_withdraw(tl_ctx *ctx, struct op *op);

/* Whether a step that was queued has left the queue. */
bool tl__workers_have_taken(tl_ctx *ctx, const struct op *op);

/* For a thread that is no worker: has a step that it has finished collected with theirs. */
void tl__workers_hand_back(tl_ctx *ctx, struct op *op);

/* Ends the steps that workers have finished. */
void tl__workers_collect(tl_ctx *ctx);

/* Joins the workers, which must have nothing left to do. */
void tl__workers_close(tl_ctx *ctx);

#endif
