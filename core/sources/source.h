/* What timers and hooks have in common: an id, an argument, an owner and a final callback. */
#ifndef THINLOOP_CORE_SOURCES_SOURCE_H
#define THINLOOP_CORE_SOURCES_SOURCE_H

#include "core/sub/handling.h"

/* The first member of one allocation from tl__routine_new. */
struct routine {
    struct owned owned;
    void *arg;
    tl_drop_fn *on_drop;
    tl_sub owner; /* for tl_report_slow, once it has left the ring */
    bool running;
    bool stopped; /* its id is dead */
    struct name name;
};

/* What a kind of routine is made from. */
struct routine_opts {
    struct ids *ids;
    const struct owned_kind *kind; /* .finish is tl__routine_finish */
    size_t size;
    void *arg;
    tl_drop_fn *on_drop;
    tl_sub owner;
};

/* Gives a zeroed allocation that starts with a named routine. */
int tl__routine_new(tl_ctx *ctx, const struct routine_opts *opts, struct routine **out);
void tl__routine_finish(tl_ctx *ctx, struct owned *owned);

/* Stops a routine that has not been, and finishes it unless it is running. */
void tl__routine_end(tl_ctx *ctx, struct routine *routine);

/* Ends every routine in a table. */
void tl__routines_close(tl_ctx *ctx, struct ids *ids);

static inline int find_routine(const tl_ctx *ctx, const struct ids *ids, uint64_t id,
                               struct routine **routine)
{
    if (!on_thread(ctx))
        return -EPERM;
    struct name *name = ids_find(ids, id);
    if (!name)
        return -ENOENT;
    *routine = container_of(name, struct routine, name);
    return 0;
}

/* Brackets its callback. Afterwards it may have been freed. */
static inline void routine_enter(struct routine *routine)
{
    routine->running = true;
    hold(routine->owned.owner);
}

static inline void routine_leave(tl_ctx *ctx, struct routine *routine)
{
    struct box *owner = routine->owned.owner;
    routine->running = false;
    if (routine->stopped)
        tl__finish(ctx, &routine->owned);
    unhold(ctx, owner);
}

#endif
