/* A subscriber is live, then dying, then dropped, then freed.
 *
 * A hold postpones the drop: one of its callbacks is running, or it has operations. A pin postpones
 * the free: the backend may still give its address back. The batch pins every box at once, in that
 * nothing is freed until the turn ends.
 *
 * All final callbacks run from one loop, drain(), so that however they cascade none is ever on the
 * stack above another. */
#include "core/sub/handling.h"

#include "core/sub/registry.h"

static void bury(tl_ctx *ctx, struct box *box)
{
    assert(box->state == BOX_DROPPED && !box->watch.pins);
    box->state = BOX_BURIED;
    box->next = ctx->handling.buried;
    ctx->handling.buried = box;
}

void tl_watch_unpin(tl_host *host, tl_watch *watch)
{
    assert(watch->pins > 0);
    watch->pins--;
    if (unlikely(box_of_watch(watch)->state == BOX_DROPPED) && !watch->pins)
        bury(ctx_of_host(host), box_of_watch(watch));
}

void tl__release_fds(tl_ctx *ctx)
{
    if (!ctx->handling.owes_release)
        return;
    ctx->handling.owes_release = false;
    ctx->backend.release(ctx->driver);
    if (ctx->parked) {
        /* Releasing may have taken in the very events that made our fd readable. */
        if (ctx->backend.park)
            ctx->backend.park(ctx->driver);
        ctx->outer_woken = false;
        tl__wake_outer_loop(ctx);
    }
}

void tl__sweep(tl_ctx *ctx)
{
    tl__release_fds(ctx);
    while (ctx->handling.buried) {
        struct box *box = ctx->handling.buried;
        assert(box->state == BOX_BURIED && !ctx->dispatch.batch_used);
        ctx->handling.buried = box->next;
        if (box->watch.pins)
            box->state = BOX_DROPPED; /* the backend has pinned it again */
        else
            tl__box_free(ctx, box);
    }
}

void tl__call_drop(tl_ctx *ctx, tl_drop_fn *on_drop, void *self, tl_sub sub)
{
    if (on_drop)
        TIMED(ctx, TL_CALLBACK_DROP, sub, on_drop, on_drop(ctx, self));
}

static void drop(tl_ctx *ctx, struct box *box)
{
    assert(box->state == BOX_DROP_DUE && ctx->handling.dropping);
    assert(!box->held && !first_dependant(box) && !box->watch.wanted);
    if (box->flags & BOX_HAD_OPS)
        tl__release_fds(ctx);
    if (box->flags & BOX_ADAPTER)
        box->on_drop(ctx, box_payload(box));
    else
        tl__call_drop(ctx, box->on_drop, box_payload(box), box_sub(box));
    if (box_owns_fd(box))
        (void)SYSTEM(ctx, fd_close, box->watch.fd);
    tl__registry_vacate(ctx, box);
    tl__box_poison(box);
    box->state = BOX_DROPPED;
    if (!box->watch.pins)
        bury(ctx, box);
}

/* Makes the next final callback that is due, if any. What a box owns ends before the box. */
static bool finish_one(tl_ctx *ctx)
{
    struct link *link = list_pop(&ctx->handling.finals);
    struct box *box = ctx->handling.first_to_drop;
    if (link || (box && first_dependant(box))) {
        struct dependant *dependant =
            link ? container_of(link, struct dependant, link) : first_dependant(box);
        dependant_leave(dependant);
        dependant->kind->finish(ctx, dependant);
    } else if (box) {
        ctx->handling.first_to_drop = box->next;
        drop(ctx, box);
    }
    return link || box;
}

static void drain(tl_ctx *ctx)
{
    if (ctx->handling.dropping)
        return;
    ctx->handling.dropping = true;
    while (finish_one(ctx))
        continue;
    ctx->handling.dropping = false;
    if (!ctx->in_turn)
        tl__sweep(ctx);
}

void tl__finish(tl_ctx *ctx, struct dependant *dependant)
{
    dependant_leave(dependant);
    list_append(&ctx->handling.finals, &dependant->link);
    drain(ctx);
}

void tl__settle(tl_ctx *ctx, struct box *box)
{
    assert(box->state == BOX_DYING);
    if (box_has_ops(box))
        return;
    if (!(box->flags & BOX_OWNS_FD))
        tl__registry_vacate(ctx, box);
    if (box->held)
        return;
    box->state = BOX_DROP_DUE;
    box->next = NULL;
    *(ctx->handling.first_to_drop ? &ctx->handling.last_to_drop->next
                                  : &ctx->handling.first_to_drop) = box;
    ctx->handling.last_to_drop = box;
    drain(ctx);
}

void tl__unwatch(tl_ctx *ctx, struct box *box)
{
    uint32_t before = box->watch.wanted;
    box->watch.wanted = box->watch.deliver = box->op_wants = 0;
    if (box->watch.fd < 0)
        return;
    BACKEND(ctx, remove, &box->watch, before);
    ctx->handling.owes_release = ctx->backend.release != NULL;
    if (!ctx->in_turn)
        tl__release_fds(ctx);
}

void tl__delete(tl_ctx *ctx, struct box *box)
{
    assert(box->state == BOX_LIVE);
    box->state = BOX_DYING;
    tl__registry_leave(ctx, box);
    tl__unwatch(ctx, box);
    for (struct dependant *dependant = first_dependant(box); dependant;
         dependant = dependant_next(dependant))
        dependant->kind->stop(ctx, dependant);
    if (box_has_ops(box))
        box->flags |= BOX_HAD_OPS;
    tl__settle(ctx, box);
}

void tl__delete_sparing_ops(tl_ctx *ctx, struct box *box)
{
    assert(box->state == BOX_LIVE && box_has_ops(box) && !box->watch.wanted);
    box->state = BOX_DYING;
    box->flags |= BOX_HAD_OPS;
    tl__registry_leave(ctx, box);
    for (struct dependant *dependant = first_dependant(box); dependant;
         dependant = dependant_next(dependant))
        if (!is_operation(dependant))
            dependant->kind->stop(ctx, dependant);
}

int tl_delete(tl_ctx *ctx, tl_sub sub)
{
    struct box *box;
    int error = find_box(ctx, sub, &box);
    if (!error)
        tl__delete(ctx, box);
    return error;
}
