/* The life and death of a box. */
#ifndef THINLOOP_CORE_SUB_HANDLING_H
#define THINLOOP_CORE_SUB_HANDLING_H

#include "core/base/stopwatch.h"
#include "core/sub/dependant.h"

/* tl_delete, for a live box. */
void tl__delete(tl_ctx *ctx, struct box *box);

/* The same for a paused box whose operations are to go on. One of them must call tl__unwatch. */
void tl__delete_sparing_ops(tl_ctx *ctx, struct box *box);

/* Removes a box from the backend. */
void tl__unwatch(tl_ctx *ctx, struct box *box);

/* Has the kernel let go of every fd that has been removed. */
void tl__release_fds(tl_ctx *ctx);

/* Moves a deleted box on, as far as its holds allow. */
void tl__settle(tl_ctx *ctx, struct box *box);

/* Brackets a callback that belongs to `box`. */
static inline void hold(struct box *box)
{
    assert(!box->held && box->state <= BOX_DYING);
    box->held = true;
}

static inline void unhold(tl_ctx *ctx, struct box *box)
{
    assert(box->held && box->state <= BOX_DYING);
    box->held = false;
    if (unlikely(box->state != BOX_LIVE))
        tl__settle(ctx, box);
}

/* The same for the owner of a timer, a hook or a task, which may be NULL. */
static inline void hold_owner(struct box *owner)
{
    if (owner)
        hold(owner);
}

static inline void unhold_owner(tl_ctx *ctx, struct box *owner)
{
    if (owner)
        unhold(ctx, owner);
}

/* Has a stopped timer or hook finished: now, or after the final callback that is running. */
void tl__finish(tl_ctx *ctx, struct dependant *dependant);

/* Calls an on_drop, if there is one. */
void tl__call_drop(tl_ctx *ctx, tl_drop_fn *on_drop, void *self, tl_sub sub);

/* Has the kernel let go of every removed fd, and frees the boxes that are unpinned. No batch may
 * be in use. */
void tl__sweep(tl_ctx *ctx);

#endif
