/* From the backend's records to the handlers. */
#ifndef THINLOOP_CORE_SUB_DISPATCH_H
#define THINLOOP_CORE_SUB_DISPATCH_H

#include "core/sub/handling.h"

static inline void call_handler(tl_ctx *ctx, struct box *box, uint32_t ready)
{
    tl_event event = {box_sub(box), box->watch.fd, ready, box->watch.interest};
    ctx->stats.events++;
    box->on_event(ctx, box_payload(box), &event);
}

/* Everything that the plain path leaves out: dead, paused and one-shot boxes, emulated operations,
 * the waker, and timing. */
void tl__dispatch_slowly(tl_ctx *ctx, struct box *box, uint32_t ready);

static ALWAYS_INLINE void dispatch_record(tl_ctx *ctx, const tl_ready *record)
{
    struct box *box = box_of_watch(record->watch);
    uint32_t ready = record->ready & box->watch.deliver;
    if (likely(ready)) {
        hold(box);
        call_handler(ctx, box, ready);
        unhold(ctx, box);
    } else if (box->op_wants && !box->watch.interest) {
        tl__emulate_ready(ctx, box, record->ready);
    } else {
        tl__dispatch_slowly(ctx, box, record->ready);
    }
}

/* Calls the handlers of the first `count` records of the batch. */
void tl__dispatch(tl_ctx *ctx, size_t count);

/* Settles which of tl_call_again's calls this turn makes, so that any that callbacks ask for from
 * now on wait for the next. Returns how many. */
uint32_t tl__dispatch_merge_again(tl_ctx *ctx, size_t count);

/* tl__dispatch with those calls, and with callbacks timed. */
void tl__dispatch_with_care(tl_ctx *ctx, size_t count, uint32_t asked);

#endif
