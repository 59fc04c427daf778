#include "core/sub/dispatch.h"

#include <string.h>

#include "core/sub/registry.h"

void tl__dispatch_slowly(tl_ctx *ctx, struct box *box, uint32_t ready)
{
    if (box == &ctx->mailbox.waker) {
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
    for (const tl_ready *record = ctx->dispatch.batch, *end = record + count; record < end;
         record++)
        dispatch_record(ctx, record);
}

static uint32_t take_again(struct box *box)
{
    uint32_t ready = box->again;
    box->again = 0;
    return ready;
}

uint32_t tl__dispatch_merge_again(tl_ctx *ctx, size_t count)
{
    uint32_t asked = ctx->dispatch.again_count;
    for (size_t i = 0; i < count; i++)
        ctx->dispatch.batch[i].ready |= take_again(box_of_watch(ctx->dispatch.batch[i].watch));
    struct box *box;
    for (uint32_t i = 0; i < asked; i++)
        if (!find_box(ctx, ctx->dispatch.again[i].sub, &box))
            ctx->dispatch.again[i].ready = take_again(box);
    return asked;
}

void tl__dispatch_with_care(tl_ctx *ctx, size_t count, uint32_t asked)
{
    struct box *box;
    for (size_t i = 0; i < count; i++)
        tl__dispatch_slowly(ctx, box_of_watch(ctx->dispatch.batch[i].watch),
                            ctx->dispatch.batch[i].ready);
    for (uint32_t i = 0; i < asked; i++)
        if (ctx->dispatch.again[i].ready && !find_box(ctx, ctx->dispatch.again[i].sub, &box))
            tl__dispatch_slowly(ctx, box, ctx->dispatch.again[i].ready);

    ctx->dispatch.again_count -= asked;
    if (ctx->dispatch.again_count)
        memmove(ctx->dispatch.again, ctx->dispatch.again + asked,
                ctx->dispatch.again_count * sizeof *ctx->dispatch.again);
}

static int queue_again(tl_ctx *ctx, tl_sub sub)
{
    if (ctx->dispatch.again_count == ctx->dispatch.again_capacity) {
        struct again *calls = tl__grow(ctx, ctx->dispatch.again, &ctx->dispatch.again_capacity,
                                       ctx->dispatch.again_count, sizeof *calls);
        if (!calls)
            return -ENOMEM;
        ctx->dispatch.again = calls;
    }
    ctx->dispatch.again[ctx->dispatch.again_count++] = (struct again){.sub = sub};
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
