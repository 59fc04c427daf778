/* Looking again, less and less often, at an fd that claims a readiness that it lacks. No event says
 * when the claim comes true, and to go on watching would be to spin. */
#ifndef THINLOOP_CORE_SOURCES_BACKOFF_H
#define THINLOOP_CORE_SOURCES_BACKOFF_H

#include <thinloop/timer.h>

#include "core/base/ctx.h"

#define SHORTEST_BACK_OFF (125 * TL_USEC)

/* The delay doubles so many times, to 32 ms. */
enum {
    BACK_OFF_DOUBLINGS = 8
};

/* Has `look` called after a delay, and counts one more in `rounds`, which starts at 0. */
static inline int back_off(tl_ctx *ctx, struct box *box, tl_timer_fn *look, uint16_t *rounds,
                           tl_timer *timer)
{
    tl_timer_opts opts = tl_timer_make(look, box);
    opts.owner = box_sub(box);
    int64_t delay = SHORTEST_BACK_OFF << *rounds;
    if (*rounds < BACK_OFF_DOUBLINGS)
        ++*rounds;
    return tl_timer_after(ctx, &opts, delay, timer);
}

/* What `look` begins with. Its timer is not one of the callbacks that a turn says it has run. */
static inline struct box *end_back_off(tl_ctx *ctx, void *arg)
{
    ctx->callbacks--;
    return arg;
}

#endif
