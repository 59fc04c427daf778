/* From the backend's records to the handlers. */
#include <string.h>

#include "core/io/io.h"
#include "core/loop/turn.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"

static inline void call_handler(tl_ctx *ctx, struct box *box, uint32_t ready)
{
    tl_event event = {box_sub(box), box->watch.fd, ready, box->watch.interest};
    ctx->stats.events++;
    box->on_event(ctx, box_payload(box), &event);
}

/* Everything that the plain path leaves out: dead, paused and one-shot boxes, emulated operations,
 * the waker, and timing. */
static NOINLINE void dispatch_one(tl_ctx *ctx, struct box *box, uint32_t ready)
{
    if (box == &ctx->waker) {
        tl__waker_drain(ctx);
        return;
    }
    if (box->op_wants)
        tl__emulate_ready(ctx, box, ready);
    ready &= box_mask(box);
    if (!ready)
        return;
    if (box->watch.interest & TL_ONESHOT)
        box->flags |= BOX_SPENT;
    hold(box);
    if (box->flags & BOX_ADAPTER)
        call_handler(ctx, box, ready);
    else
        TIMED(ctx, TL_CALLBACK_EVENT, box_sub(box), box->on_event, call_handler(ctx, box, ready));
    unhold(ctx, box);
}

void tl__dispatch(tl_ctx *ctx, size_t count)
{
    for (const tl_ready *record = ctx->batch, *end = record + count; record < end; record++) {
        struct box *box = box_of_watch(record->watch);
        uint32_t ready = record->ready & box->watch.deliver;
        if (likely(ready)) {
            hold(box);
            call_handler(ctx, box, ready);
            unhold(ctx, box);
        } else {
            dispatch_one(ctx, box, record->ready);
        }
    }
}

static uint32_t take_again(struct box *box)
{
    uint32_t ready = box->again;
    box->again = 0;
    return ready;
}

void tl__dispatch_with_care(tl_ctx *ctx, size_t count)
{
    /* Settle first who is called with what, so that what the handlers ask for waits a turn. */
    uint32_t asked = ctx->again.count;
    for (size_t i = 0; i < count; i++)
        ctx->batch[i].ready |= take_again(box_of_watch(ctx->batch[i].watch));
    struct box *box;
    for (uint32_t i = 0; i < asked; i++)
        if (!find_box(ctx, ctx->again.calls[i].sub, &box))
            ctx->again.calls[i].ready = take_again(box);

    for (size_t i = 0; i < count; i++)
        dispatch_one(ctx, box_of_watch(ctx->batch[i].watch), ctx->batch[i].ready);
    for (uint32_t i = 0; i < asked; i++)
        if (ctx->again.calls[i].ready && !find_box(ctx, ctx->again.calls[i].sub, &box))
            dispatch_one(ctx, box, ctx->again.calls[i].ready);

    ctx->again.count -= asked;
    if (ctx->again.count)
        memmove(ctx->again.calls, ctx->again.calls + asked,
                ctx->again.count * sizeof *ctx->again.calls);
}

static int queue_again(tl_ctx *ctx, tl_sub sub)
{
    if (ctx->again.count == ctx->again.capacity) {
        struct again *calls =
            tl__grow(ctx, ctx->again.calls, &ctx->again.capacity, ctx->again.count, sizeof *calls);
        if (!calls)
            return -ENOMEM;
        ctx->again.calls = calls;
    }
    ctx->again.calls[ctx->again.count++] = (struct again){.sub = sub};
    note_change(ctx);
    return 0;
}

int tl_call_again(tl_ctx *ctx, tl_sub sub, uint32_t ready)
{
    struct box *box;
    int error = check_open(ctx);
    if (error || (error = find_box(ctx, sub, &box)))
        return error;
    if (!ready || ready & ~(TL_CONDITIONS | TL_ERROR | TL_HANGUP))
        return -EINVAL;
    if (!box->again && (error = queue_again(ctx, sub)))
        return error;
    box->again |= (uint16_t)ready;
    return 0;
}
