#include "core/sources/source.h"

#include <string.h>

#include "core/sub/registry.h"

int tl__routine_new(tl_ctx *ctx, const struct routine_opts *opts, struct routine **out)
{
    struct box *owner;
    int error = find_owner(ctx, opts->owner, &owner);
    if (error || (error = tl__ids_reserve(ctx, opts->ids)))
        return error;
    struct routine *routine = tl_alloc(ctx, opts->size);
    if (!routine)
        return -ENOMEM;
    memset(routine, 0, opts->size);
    routine->arg = opts->arg;
    routine->on_drop = opts->on_drop;
    routine->owner = opts->owner;
    routine->owned.kind = opts->kind;
    owned_join(&routine->owned, owner, NULL);
    tl__ids_add(opts->ids, &routine->name);
    *out = routine;
    return 0;
}

void tl__routine_finish(tl_ctx *ctx, struct owned *owned)
{
    struct routine *routine = container_of(owned, struct routine, owned);
    assert(routine->stopped && !routine->running);
    tl__call_drop(ctx, routine->on_drop, routine->arg, routine->owner);
    tl_dealloc(ctx, routine);
}

void tl__routine_end(tl_ctx *ctx, struct routine *routine)
{
    routine->owned.kind->stop(ctx, &routine->owned);
    if (!routine->running)
        tl__finish(ctx, &routine->owned);
}

void tl__routines_close(tl_ctx *ctx, struct ids *ids)
{
    for (struct name *newest; (newest = ids_newest(ids));)
        tl__routine_end(ctx, container_of(newest, struct routine, name));
}
