/* Hooks. Each phase has a list of its own, so running one touches no hook of another. */
#include "core/sources/hook.h"

enum {
    ALL_PHASES = TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL | TL_PHASE_FLUSH | TL_PHASE_BEFORE_SLEEP |
                 TL_PHASE_END_OF_TURN
};

_Static_assert(ALL_PHASES < 1 << PHASE_COUNT, "a phase's bit gives its list");

void tl__hooks_init(struct hooks *hooks)
{
    for (unsigned i = 0; i < PHASE_COUNT; i++)
        list_init(&hooks->by_phase[i]);
}

static void stop(tl_ctx *ctx, struct dependant *dependant)
{
    struct hooks *hooks = &ctx->hooks;
    struct hook *hook = container_of(dependant, struct hook, source.dependant);
    if (hook->source.stopped)
        return;
    hook->source.stopped = true;
    for (unsigned i = 0; i < PHASE_COUNT; i++) {
        if (hooks->next_to_run == &hook->links[i])
            hooks->next_to_run = hook->links[i].next;
        list_leave(&hook->links[i]);
        if (list_empty(&hooks->by_phase[i]))
            hooks->phases &= ~(1U << i);
    }
    tl__ids_remove(&hooks->ids, &hook->source.name);
}

static const struct dependant_kind hook_kind = {.stop = stop, .finish = tl__source_finish};

bool tl__hook_call_timed(tl_ctx *ctx, struct hook *hook, tl_phase phase)
{
    struct stopwatch watch;
    tl__stopwatch_start(ctx, &watch, TL_CALLBACK_HOOK, box_sub(hook->source.dependant.owner),
                        (tl_any_fn *)hook->on_phase);
    bool found = hook->on_phase(ctx, hook->source.arg, phase);
    watch.is_untraced = phase == TL_PHASE_POLL && !found; /* or a spin would fill the trace */
    tl__stopwatch_stop(ctx, &watch);
    return found;
}

bool tl__hooks_run(tl_ctx *ctx, tl_phase phase)
{
    return run_each_hook(ctx, phase);
}

void tl__hooks_close(tl_ctx *ctx)
{
    tl__sources_close(ctx, &ctx->hooks.ids);
}

int tl_hook_add(tl_ctx *ctx, const tl_hook_opts *opts, tl_hook *hook)
{
    tl_hook_opts read;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&read, sizeof read, opts)))
        return error;
    if (!read.on_phase || !read.phases || read.phases & ~(uint64_t)ALL_PHASES)
        return -EINVAL;
    struct source_opts made = {.ids = &ctx->hooks.ids,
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
    added->serial = ctx->hooks.added++;
    for (unsigned i = 0; i < PHASE_COUNT; i++)
        if (read.phases & 1U << i)
            list_append(&ctx->hooks.by_phase[i], &added->links[i]);
    ctx->hooks.phases |= (uint32_t)read.phases;
    note_change(ctx);
    if (hook)
        hook->bits = source->name.id;
    return 0;
}

int tl_hook_delete(tl_ctx *ctx, tl_hook hook)
{
    struct source *source;
    int error = find_source(ctx, &ctx->hooks.ids, hook.bits, &source);
    if (!error)
        tl__source_end(ctx, source);
    return error;
}
