/* What a subscriber can own: operations, timers, hooks and deferred tasks.
 *
 * They share one list per box. Operations, which hold the box, come first. */
#ifndef THINLOOP_CORE_SUB_DEPENDANT_H
#define THINLOOP_CORE_SUB_DEPENDANT_H

#include "core/sub/box.h"

struct dependant {
    struct link link;
    struct box *owner; /* NULL if there is none */
    const struct dependant_kind *kind;
};

struct dependant_kind {
    /* Its owner has been deleted. Runs no callback, and leaves the list as it is. */
    void (*stop)(tl_ctx *ctx, struct dependant *dependant);
    /* Makes its final callback. NULL for an operation, which ends in its own time. */
    void (*finish)(tl_ctx *ctx, struct dependant *dependant);
};

/* The next in the owner's list, or NULL. */
static inline struct dependant *dependant_next(const struct dependant *dependant)
{
    struct dependant *next = container_of(dependant->link.next, struct dependant, link);
    return next == dependant->owner->dependants ? NULL : next;
}

/* Joins the list of `owner`, if there is one, ahead of `before`, or last for NULL. */
static inline void dependant_join(struct dependant *dependant, struct box *owner,
                                  struct dependant *before)
{
    dependant->owner = owner;
    if (!owner)
        return;
    if (owner->dependants)
        list_append(&(before ? before : owner->dependants)->link, &dependant->link);
    else
        list_init(&dependant->link);
    if (owner->dependants == before)
        owner->dependants = dependant;
}

static inline void dependant_leave(struct dependant *dependant)
{
    if (!dependant->owner)
        return;
    if (dependant->owner->dependants == dependant)
        dependant->owner->dependants = dependant_next(dependant);
    list_remove(&dependant->link);
    dependant->owner = NULL;
}

static inline bool box_has_ops(const struct box *box)
{
    return box->dependants && !box->dependants->kind->finish;
}

#endif
