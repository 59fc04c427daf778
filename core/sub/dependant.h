/* What a subscriber can own: operations, timers, hooks and deferred tasks.
 *
 * They share one ring per box. Operations, which hold the box, come first. */
#ifndef THINLOOP_CORE_SUB_DEPENDANT_H
#define THINLOOP_CORE_SUB_DEPENDANT_H

#include "core/sub/box.h"

struct owned {
    struct link link;
    struct box *owner; /* NULL if there is none */
    const struct owned_kind *kind;
};

struct owned_kind {
    /* Its owner has been deleted. Runs no callback, and leaves the ring as it is. */
    void (*stop)(tl_ctx *ctx, struct owned *owned);
    /* Makes its final callback. NULL for an operation, which ends in its own time. */
    void (*finish)(tl_ctx *ctx, struct owned *owned);
};

/* The next in the owner's ring, or NULL. */
static inline struct owned *owned_next(const struct owned *owned)
{
    struct owned *next = container_of(owned->link.next, struct owned, link);
    return next == owned->owner->owned ? NULL : next;
}

/* Joins the ring of `owner`, if there is one, ahead of `before`, or last for NULL. */
static inline void owned_join(struct owned *owned, struct box *owner, struct owned *before)
{
    owned->owner = owner;
    if (!owner)
        return;
    if (owner->owned)
        list_append(&(before ? before : owner->owned)->link, &owned->link);
    else
        list_init(&owned->link);
    if (owner->owned == before)
        owner->owned = owned;
}

static inline void owned_leave(struct owned *owned)
{
    if (!owned->owner)
        return;
    if (owned->owner->owned == owned)
        owned->owner->owned = owned_next(owned);
    list_remove(&owned->link);
    owned->owner = NULL;
}

static inline bool box_has_ops(const struct box *box)
{
    return box->owned && !box->owned->kind->finish;
}

#endif
