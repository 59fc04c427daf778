#include "core/sources/source.h"

#include <string.h>

#include "core/sub/registry.h"

int tl__source_new(tl_ctx *ctx, const struct source_opts *opts, struct source **out)
{
    struct box *owner;
    int error = find_owner(ctx, opts->owner, &owner);
    if (error || (error = tl__ids_reserve(ctx, opts->ids)))
        return error;
    struct source *source = tl_alloc(ctx, opts->size);
    if (!source)
        return -ENOMEM;
    memset(source, 0, opts->size);
    source->arg = opts->arg;
    source->on_drop = opts->on_drop;
    source->owner = opts->owner;
    source->dependant.kind = opts->kind;
    dependant_join(&source->dependant, owner, NULL);
    tl__ids_add(opts->ids, &source->name);
    *out = source;
    return 0;
}

void tl__source_finish(tl_ctx *ctx, struct dependant *dependant)
{
    struct source *source = container_of(dependant, struct source, dependant);
    assert(source->stopped && !source->running);
    tl__call_drop(ctx, source->on_drop, source->arg, source->owner);
    tl_dealloc(ctx, source);
}

void tl__source_end(tl_ctx *ctx, struct source *source)
{
    source->dependant.kind->stop(ctx, &source->dependant);
    if (!source->running)
        tl__finish(ctx, &source->dependant);
}

void tl__sources_close(tl_ctx *ctx, struct ids *ids)
{
    for (struct name *newest; (newest = ids_newest(ids));)
        tl__source_end(ctx, container_of(newest, struct source, name));
}
