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

static inline struct dependant *dependant_of_link(struct link *link)
{
    return link ? container_of(link, struct dependant, link) : NULL;
}

/* These two give NULL past the last. */

static inline struct dependant *first_dependant(const struct box *box)
{
    return dependant_of_link(box->dependants.first);
}

static inline struct dependant *dependant_next(const struct dependant *dependant)
{
    return dependant_of_link(fifo_next(&dependant->owner->dependants, &dependant->link));
}

/* Joins the list of `owner`, if there is one, ahead of `before`, or last for NULL. */
static inline void dependant_join(struct dependant *dependant, struct box *owner,
                                  struct dependant *before)
{
    dependant->owner = owner;
    if (owner)
        fifo_insert(&owner->dependants, &dependant->link, before ? &before->link : NULL);
}

static inline void dependant_join_first(struct dependant *dependant, struct box *owner)
{
    dependant->owner = owner;
    fifo_insert(&owner->dependants, &dependant->link, owner->dependants.first);
}

static inline void dependant_leave(struct dependant *dependant)
{
    if (!dependant->owner)
        return;
    fifo_remove(&dependant->owner->dependants, &dependant->link);
    dependant->owner = NULL;
}

/* `dependant` may be NULL. */
static inline bool is_operation(const struct dependant *dependant)
{
    return dependant && !dependant->kind->finish;
}

static inline bool box_has_ops(const struct box *box)
{
    return is_operation(first_dependant(box));
}

#endif
