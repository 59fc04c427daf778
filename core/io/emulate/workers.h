/* A loop's threads for steps that block. */
#ifndef THINLOOP_CORE_IO_EMULATE_WORKERS_H
#define THINLOOP_CORE_IO_EMULATE_WORKERS_H

#include "core/io/state.h"

struct op;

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

/* How many steps wait for a worker to become free. */
size_t tl__workers_backlog(struct workers *workers);

/* Joins the workers, which must have nothing left to do. */
void tl__workers_close(tl_ctx *ctx);

#endif
