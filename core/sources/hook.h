/* What the turn needs of hooks. */
#ifndef THINLOOP_CORE_SOURCES_HOOK_H
#define THINLOOP_CORE_SOURCES_HOOK_H

#include <thinloop/hook.h>

#include "core/sources/source.h"

struct hook {
    struct source source;
    tl_hook_fn *on_phase;
    uint64_t serial; /* how many were added before it */
    struct link links[PHASE_COUNT];
};

void tl__hooks_init(struct hooks *hooks);

bool tl__hook_call_timed(tl_ctx *ctx, struct hook *hook, tl_phase phase);

static ALWAYS_INLINE bool call_hook(tl_ctx *ctx, struct hook *hook, tl_phase phase)
{
    source_enter(&hook->source);
    bool found = unlikely(ctx->times_callbacks) ? tl__hook_call_timed(ctx, hook, phase)
                                                : hook->on_phase(ctx, hook->source.arg, phase);
    source_leave(ctx, &hook->source);
    return found;
}

/* Whether any hook of `phase` found work. Inline, for the phases that every server has hooks in. */
static ALWAYS_INLINE bool run_each_hook(tl_ctx *ctx, tl_phase phase)
{
    struct hooks *hooks = &ctx->hooks;
    int index = __builtin_ctz(phase);
    const struct link *head = &hooks->by_phase[index];
    uint64_t added = hooks->added;
    bool found = false;
    /* A hook may delete any other, so the place in the list is kept where a delete can move it on.
     */
    for (struct link *link = head->next; link != head; link = hooks->next_to_run) {
        struct hook *hook = container_of(link - index, struct hook, links);
        if (unlikely(hook->serial >= added))
            break;
        hooks->next_to_run = link->next;
        found |= call_hook(ctx, hook, phase);
    }
    return found;
}

bool tl__hooks_run(tl_ctx *ctx, tl_phase phase);

/* The same for the phases that seldom have any. */
static inline bool run_hooks(tl_ctx *ctx, tl_phase phase)
{
    return unlikely(ctx->hooks.phases & phase) && tl__hooks_run(ctx, phase);
}

/* Deletes them all. */
void tl__hooks_close(tl_ctx *ctx);

#endif
