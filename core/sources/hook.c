/* Hooks. */
#include <thinloop/hook.h>

#include "core/loop/turn.h"
#include "core/sources/source.h"

enum {
    ALL_PHASES = TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL | TL_PHASE_BEFORE_SLEEP | TL_PHASE_END_OF_TURN
};

struct hook {
    struct source source;
    struct link link;
    tl_hook_fn *on_phase;
    uint32_t phases;
};

static void stop(tl_ctx *ctx, struct dependant *dependant)
{
    struct hook *hook = container_of(dependant, struct hook, source.dependant);
    if (hook->source.stopped)
        return;
    hook->source.stopped = true;
    list_remove(&hook->link);
    tl__ids_remove(&ctx->hooks, &hook->source.name);
}

static const struct dependant_kind hook_kind = {.stop = stop, .finish = tl__source_finish};

static bool call(tl_ctx *ctx, struct hook *hook, tl_phase phase)
{
    bool found;
    source_enter(&hook->source);
    TIMED(ctx, TL_CALLBACK_HOOK, box_sub(hook->source.dependant.owner), hook->on_phase,
          found = hook->on_phase(ctx, hook->source.arg, phase));
    source_leave(ctx, &hook->source);
    return found;
}

bool tl__hooks_run(tl_ctx *ctx, tl_phase phase)
{
    /* Each moves from one list to the other, so any may be deleted or added on the way. */
    struct link waiting;
    struct link visited;
    list_snapshot(&waiting, &ctx->hook_list);
    list_init(&visited);
    ctx->hook_phases = 0;
    bool found = false;
    for (struct link *link; (link = list_pop(&waiting));) {
        struct hook *hook = container_of(link, struct hook, link);
        list_append(&visited, link);
        ctx->hook_phases |= hook->phases;
        if (hook->phases & phase)
            found |= call(ctx, hook, phase);
    }
    list_splice(ctx->hook_list.next, &visited);
    return found;
}

void tl__hooks_close(tl_ctx *ctx)
{
    tl__sources_close(ctx, &ctx->hooks);
}

int tl_hook_add(tl_ctx *ctx, const tl_hook_opts *opts, tl_hook *hook)
{
    tl_hook_opts read;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&read, sizeof read, opts)))
        return error;
    if (!read.on_phase || !read.phases || read.phases & ~(uint64_t)ALL_PHASES)
        return -EINVAL;
    struct source_opts made = {.ids = &ctx->hooks,
                               .kind = &hook_kind,
                               .size = sizeof(struct hook),
                               .arg = read.arg,
                               .on_drop = read.on_drop,
                               .owner = read.owner};
    struct source *source;
    if ((error = tl__source_new(ctx, &made, &source)))
        return error;
    struct hook *added = container_of(source, struct hook, source);
    added->on_phase = read.on_phase;
    added->phases = (uint32_t)read.phases;
    list_append(&ctx->hook_list, &added->link);
    ctx->hook_phases |= added->phases;
    note_change(ctx);
    if (hook)
        hook->bits = source->name.id;
    return 0;
}

int tl_hook_delete(tl_ctx *ctx, tl_hook hook)
{
    struct source *source;
    int error = find_source(ctx, &ctx->hooks, hook.bits, &source);
    if (!error)
        tl__source_end(ctx, source);
    return error;
}
