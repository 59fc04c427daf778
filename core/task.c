/* Deferring tasks, and running those that were deferred or posted. */
#include "core/task.h"

#include "core/handling.h"
#include "core/registry.h"
#include "core/turn.h"

void tl__task_call(tl_ctx *ctx, struct task *task, const struct box *owner, int status)
{
    tl_task *outer = container_of(task, tl_task, opaque);
    task->queued = false;
    ctx->callbacks++;
    TIMED(ctx, TL_CALLBACK_TASK, box_sub(owner), outer->run, outer->run(ctx, outer, status));
}

static void stop(tl_ctx *ctx, struct owned *owned)
{
    (void)ctx;
    list_remove(&container_of(owned, struct task, owned)->link);
}

static void finish(tl_ctx *ctx, struct owned *owned)
{
    tl__task_call(ctx, container_of(owned, struct task, owned), NULL, -ECANCELED);
}

static const struct owned_kind task_kind = {.stop = stop, .finish = finish};

int tl_defer(tl_ctx *ctx, tl_sub owner, tl_task *task)
{
    struct box *box;
    int error = check_open(ctx);
    if (error || (error = find_owner(ctx, owner, &box)) || (error = check_task(task)))
        return error;
    struct task *inside = task_inside(task);
    inside->queued = true;
    inside->owned.kind = &task_kind;
    owned_join(&inside->owned, box, NULL);
    list_append(&ctx->deferred, &inside->link);
    note_change(ctx);
    return 0;
}

void tl__tasks_run(tl_ctx *ctx, int status)
{
    struct link deferred;
    list_snapshot(&deferred, &ctx->deferred);
    struct task *posted = ctx->remote ? tl__mailbox_take(ctx) : NULL;

    for (struct link *link; (link = list_pop(&deferred));) {
        struct task *task = container_of(link, struct task, link);
        struct box *owner = task->owned.owner;
        owned_leave(&task->owned);
        hold(owner);
        tl__task_call(ctx, task, owner, status);
        unhold(ctx, owner);
    }
    while (posted) {
        struct task *task = posted;
        posted = task->next;
        if (ctx->opts.max_posted)
            tl__mailbox_make_room(ctx);
        tl__task_call(ctx, task, NULL, status);
    }
}
