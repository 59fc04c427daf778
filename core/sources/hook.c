/* Hooks. */
#include <thinloop/hook.h>

#include "core/loop/turn.h"
#include "core/sources/source.h"

enum {
    ALL_PHASES = TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL | TL_PHASE_BEFORE_SLEEP | TL_PHASE_END_OF_TURN
};

struct hook {
    struct routine routine;
    struct link link;
    tl_hook_fn *on_phase;
    uint32_t phases;
};

static void stop(tl_ctx *ctx, struct owned *owned)
{
    struct hook *hook = container_of(owned, struct hook, routine.owned);
    if (hook->routine.stopped)
        return;
    hook->routine.stopped = true;
    list_remove(&hook->link);
    tl__ids_remove(&ctx->hooks, &hook->routine.name);
}

static const struct owned_kind hook_kind = {.stop = stop, .finish = tl__routine_finish};

static bool call(tl_ctx *ctx, struct hook *hook, tl_phase phase)
{
    bool found;
    routine_enter(&hook->routine);
    TIMED(ctx, TL_CALLBACK_HOOK, box_sub(hook->routine.owned.owner), hook->on_phase,
          found = hook->on_phase(ctx, hook->routine.arg, phase));
    routine_leave(ctx, &hook->routine);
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
    tl__routines_close(ctx, &ctx->hooks);
}

int tl_hook_add(tl_ctx *ctx, const tl_hook_opts *opts, tl_hook *hook)
{
    tl_hook_opts read;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&read, sizeof read, opts)))
        return error;
    if (!read.on_phase || !read.phases || read.phases & ~(uint64_t)ALL_PHASES)
        return -EINVAL;
    struct routine_opts made = {.ids = &ctx->hooks,
                                .kind = &hook_kind,
                                .size = sizeof(struct hook),
                                .arg = read.arg,
                                .on_drop = read.on_drop,
                                .owner = read.owner};
    struct routine *routine;
    if ((error = tl__routine_new(ctx, &made, &routine)))
        return error;
    struct hook *added = container_of(routine, struct hook, routine);
    added->on_phase = read.on_phase;
    added->phases = (uint32_t)read.phases;
    list_append(&ctx->hook_list, &added->link);
    ctx->hook_phases |= added->phases;
    note_change(ctx);
    if (hook)
        hook->bits = routine->name.id;
    return 0;
}

int tl_hook_delete(tl_ctx *ctx, tl_hook hook)
{
    struct routine *routine;
    int error = find_routine(ctx, &ctx->hooks, hook.bits, &routine);
    if (!error)
        tl__routine_end(ctx, routine);
    return error;
}
