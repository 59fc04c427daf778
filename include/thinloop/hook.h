/* Provides hooks: callbacks that run at fixed points of every turn. */
#ifndef THINLOOP_HOOK_H
#define THINLOOP_HOOK_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* The id of a hook. */
typedef struct {
    uint64_t bits;
} tl_hook;

/* The points of a turn at which hooks run, in order. One hook may run at several of them. */
typedef enum {
    /* The hook runs first in the turn. Operations that it submits start in this turn's wait. */
    TL_PHASE_BEFORE_WAIT = 0x1,
    /* The hook runs once per turn, and again in each round of a spin. */
    TL_PHASE_POLL = 0x2,
    /* The hook runs once per turn, after the before-wait and poll hooks and just before the queued
     * operations start. This is the place to call tl_send_quietly, which may start its send during
     * the call. Connections write their output in this phase. */
    TL_PHASE_FLUSH = 0x20,
    /* The hook runs as the last check before the thread sleeps. A hook that polls a device or a
     * queue should enable its notifications here, and then check for work once more. */
    TL_PHASE_BEFORE_SLEEP = 0x4,
    /* The hook runs at the end of the turn, after the tasks. */
    TL_PHASE_END_OF_TURN = 0x8,
} tl_phase;

/* A hook's callback. It returns true if it found work or has work left. The loop then ends any spin
 * and takes a turn without sleeping. */
typedef bool tl_hook_fn(tl_ctx *ctx, void *arg, tl_phase phase);

/* The options for tl_hook_add. */
typedef struct {
    size_t struct_size;
    tl_hook_fn *on_phase;
    void *arg;
    tl_drop_fn *on_drop; /* optional: the final callback, which receives `arg` */
    /* An optional subscriber that owns the hook. Deleting the owner deletes the hook, whose
     * `on_drop` runs before the owner's. */
    tl_sub owner;
    uint64_t phases; /* tl_phase values, ORed together */
} tl_hook_opts;

/* Returns options for a hook that has no owner. */
static inline tl_hook_opts tl_hook_make(uint32_t phases, tl_hook_fn *on_phase, void *arg)
{
    tl_hook_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.phases = phases;
    opts.on_phase = on_phase;
    opts.arg = arg;
    return opts;
}

/* Adds a hook, which runs at fixed points of every turn.
 *
 * The hook's id is stored in `hook`, which may be NULL. The hooks of a phase run oldest first. If a
 * hook adds another hook, the new hook does not run in the phase that is under way.
 *
 * Fails with -EINVAL if `on_phase` is NULL, or if `phases` is 0 or has an unknown bit. */
int tl_hook_add(tl_ctx *ctx, const tl_hook_opts *opts, tl_hook *hook);

/* Deletes a hook.
 *
 * The hook's `on_drop` runs before this call returns. However, if the hook's own callback or
 * another `on_drop` is running, it runs after that callback has returned. */
int tl_hook_delete(tl_ctx *ctx, tl_hook hook);

TL_END_DECLS_

#endif
