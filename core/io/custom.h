/* What reporting needs of custom operations. */
#ifndef THINLOOP_CORE_IO_CUSTOM_H
#define THINLOOP_CORE_IO_CUSTOM_H

#include "core/io/op.h"

enum custom_state {
    CUSTOM_HAS_CQE = 0x1,   /* `current` is owed its callback, or is in it */
    CUSTOM_ANNOUNCED = 0x2, /* its success has been told, and only the notification is to come */
    CUSTOM_LOST_CQE = 0x4,  /* for lack of memory, so no later one may be told either */
    CUSTOM_WAS_READY = 0x8, /* its fd was, just before this try */
};

static inline bool custom_has_cqe(const struct op *op)
{
    return op->custom_state & CUSTOM_HAS_CQE;
}

/* What a callback is told of a count, an fd or a negative errno. */
static inline tl_result custom_result(const struct op *op, int64_t value, bool more)
{
    tl_result result = {.fd = -1, .more = more};
    if (value < 0)
        result.error = (int)value;
    else if (op->custom.kind->flags & TL_CUSTOM_GIVES_FD)
        result.fd = (int)value;
    else
        result.bytes = (size_t)value;
    return result;
}

/* After the callback of the current CQE: makes the next current, or returns false. */
bool tl__custom_next_cqe(tl_ctx *ctx, struct op *op);

/* Once a step has ended: whether its result is owed a callback with `more`. */
bool tl__custom_take_result(tl_ctx *ctx, struct op *op);

/* After that: arranges the next step, or returns false with the final result in op->result. */
bool tl__custom_go_on(tl_ctx *ctx, struct op *op);

#endif
