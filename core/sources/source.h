/* What timers and hooks have in common: an id, an argument, an owner and a final callback. */
#ifndef THINLOOP_CORE_SOURCES_SOURCE_H
#define THINLOOP_CORE_SOURCES_SOURCE_H

#include "core/sub/handling.h"

/* The first member of one allocation from tl__source_new. */
struct source {
    struct dependant dependant;
    void *arg;
    tl_drop_fn *on_drop;
    tl_sub owner; /* for tl_report_slow, once it has left the list */
    bool running;
    bool stopped; /* its id is dead */
    struct name name;
};

/* What a kind of source is made from. */
struct source_opts {
    struct ids *ids;
    const struct dependant_kind *kind; /* .finish is tl__source_finish */
    size_t size;
    void *arg;
    tl_drop_fn *on_drop;
    tl_sub owner;
};

/* Gives a zeroed allocation that starts with a named source. */
int tl__source_new(tl_ctx *ctx, const struct source_opts *opts, struct source **out);
void tl__source_finish(tl_ctx *ctx, struct dependant *dependant);

/* Stops a source that has not been, and finishes it unless it is running. */
void tl__source_end(tl_ctx *ctx, struct source *source);

/* Ends every source in a table. */
void tl__sources_close(tl_ctx *ctx, struct ids *ids);

static inline int find_source(const tl_ctx *ctx, const struct ids *ids, uint64_t id,
                              struct source **source)
{
    if (!on_thread(ctx))
        return -EPERM;
    struct name *name = ids_find(ids, id);
    if (!name)
        return -ENOENT;
    *source = container_of(name, struct source, name);
    return 0;
}

/* Brackets its callback. Afterwards it may have been freed. */
static inline void source_enter(struct source *source)
{
    source->running = true;
    hold_owner(source->dependant.owner);
}

static inline void source_leave(tl_ctx *ctx, struct source *source)
{
    struct box *owner = source->dependant.owner;
    source->running = false;
    if (unlikely(source->stopped))
        tl__finish(ctx, &source->dependant);
    unhold_owner(ctx, owner);
}

#endif
