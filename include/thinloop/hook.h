/* Hooks: calls at fixed points of every turn. */
#ifndef THINLOOP_HOOK_H
#define THINLOOP_HOOK_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* The id of a hook. */
typedef struct {
    uint64_t bits;
} tl_hook;

/* The points of a turn, in order. A hook may take several. */
typedef enum {
    TL_PHASE_BEFORE_WAIT = 0x1, /* first in the turn; operations submitted here start in its wait */
    TL_PHASE_POLL = 0x2,        /* once a turn, and again in each round of a spin */
    /* Once a turn, after those two and just before queued operations start: the place for quiet
     * sends, which may start in their call. Connections write their output here. */
    TL_PHASE_FLUSH = 0x20,
    /* The last check before the thread sleeps: enable doorbells, and look again. */
    TL_PHASE_BEFORE_SLEEP = 0x4,
    TL_PHASE_END_OF_TURN = 0x8, /* after the tasks */
} tl_phase;

/* A hook returns true if it found work, or has some left: the spin ends and the loop takes a turn
 * without sleeping. */
typedef bool tl_hook_fn(tl_ctx *ctx, void *arg, tl_phase phase);

/* How to add a hook. */
typedef struct {
    size_t struct_size;
    tl_hook_fn *on_phase;
    void *arg;
    tl_drop_fn *on_drop; /* optional: gets `arg` */
    tl_sub owner;        /* optional: deleting it deletes the hook, before its own on_drop */
    uint64_t phases;     /* tl_phase values, ORed */
} tl_hook_opts;

/* Options for a hook with no owner. */
static inline tl_hook_opts tl_hook_make(uint32_t phases, tl_hook_fn *on_phase, void *arg)
{
    tl_hook_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.phases = phases;
    opts.on_phase = on_phase;
    opts.arg = arg;
    return opts;
}

/* Adds a hook; `hook` may be NULL. Hooks run oldest first, and one added by a hook misses the
 * phase that is under way. */
int tl_hook_add(tl_ctx *ctx, const tl_hook_opts *opts, tl_hook *hook);

/* Deletes a hook. Its on_drop runs before this returns; or, if the hook itself or another on_drop
 * is running, once that has returned. */
int tl_hook_delete(tl_ctx *ctx, tl_hook hook);

TL_END_DECLS_

#endif
