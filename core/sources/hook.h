/* What the turn needs of hooks. */
#ifndef THINLOOP_CORE_SOURCES_HOOK_H
#define THINLOOP_CORE_SOURCES_HOOK_H

#include <thinloop/hook.h>

#include "core/base/ctx.h"

void tl__hooks_init(struct hooks *hooks);
bool tl__hooks_run(tl_ctx *ctx, tl_phase phase);

/* Whether any hook of `phase` found work. */
static inline bool run_hooks(tl_ctx *ctx, tl_phase phase)
{
    return unlikely(ctx->hooks.phases & phase) && tl__hooks_run(ctx, phase);
}

/* Deletes them all. */
void tl__hooks_close(tl_ctx *ctx);

#endif
