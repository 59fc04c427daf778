/* Closing a file off the loop.
 *
 * A close deletes its subscriber at once, but spares the operations, and waits until it is the last
 * of them. Then it takes the fd from the box: the kernel may give that number out again before the
 * loop hears that it has been closed. If the step never runs, the box gets the fd back, and
 * Handling closes it as after any delete. */
#ifndef THINLOOP_CORE_IO_CLOSE_H
#define THINLOOP_CORE_IO_CLOSE_H

#include "core/io/op.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"

/* For a box that has been deleted: starts its close, if it has one and no other operation. */
static inline void close_if_drained(tl_ctx *ctx, struct box *box)
{
    struct dependant *first = first_dependant(box);
    if (!is_operation(first) || is_operation(dependant_next(first)))
        return;
    struct op *op = container_of(first, struct op, dependant);
    if (op->stage != OP_DRAINING)
        return;
    tl__unwatch(ctx, box);
    box->flags &= (uint8_t)~BOX_OWNS_FD;
    tl__registry_vacate(ctx, box);
    op_restart(ctx, op);
}

/* As a close is taken off the books. */
static inline void close_release(struct op *op)
{
    list_remove(&op->close);
    if (op->result == -ECANCELED)
        op_box(op)->flags |= BOX_OWNS_FD;
}

#endif
