/* Calling tasks, and deferring them. */
#include "core/sources/task.h"

#include "core/sub/handling.h"
#include "core/sub/registry.h"

void tl__task_call(tl_ctx *ctx, struct task *task, const struct box *owner, int status)
{
    tl_task *outer = container_of(task, tl_task, opaque);
    tl_task_fn *run = outer->on_run;
    bool times_itself = task->times_itself;
    set_queued(task, false);
    ctx->callbacks++;
    if (times_itself)
        run(ctx, outer, status);
    else
        TIMED(ctx, TL_CALLBACK_TASK, box_sub(owner), run, run(ctx, outer, status));
}

static void stop(tl_ctx *ctx, struct dependant *dependant)
{
    (void)ctx;
    list_remove(&container_of(dependant, struct task, dependant)->link);
}

static void finish(tl_ctx *ctx, struct dependant *dependant)
{
    tl__task_call(ctx, container_of(dependant, struct task, dependant), NULL, -ECANCELED);
}

static const struct dependant_kind task_kind = {.stop = stop, .finish = finish};

int tl_defer(tl_ctx *ctx, tl_sub owner, tl_task *task)
{
    struct box *box;
    int error = check_open(ctx);
    if (error || (error = find_owner(ctx, owner, &box)) || (error = check_task(task)))
        return error;
    struct task *inside = task_inside(task);
    set_queued(inside, true);
    inside->dependant.kind = &task_kind;
    dependant_join(&inside->dependant, box, NULL);
    list_append(&ctx->deferred, &inside->link);
    note_change(ctx);
    return 0;
}

void tl__deferred_run(tl_ctx *ctx, int status)
{
    struct link deferred;
    list_snapshot(&deferred, &ctx->deferred);
    for (struct link *link; (link = list_pop(&deferred));) {
        struct task *task = container_of(link, struct task, link);
        struct box *owner = task->dependant.owner;
        dependant_leave(&task->dependant);
        hold_owner(owner);
        tl__task_call(ctx, task, owner, status);
        unhold_owner(ctx, owner);
    }
}
