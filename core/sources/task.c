/* Deferring tasks, and running those that were deferred or posted. */
#include "core/sources/task.h"

#include "core/loop/turn.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"

/* The most posted tasks that a turn runs, so that no producer can make it last. */
enum {
    POSTED_PER_TURN = 4096
};

void tl__task_call(tl_ctx *ctx, struct task *task, const struct box *owner, int status)
{
    tl_task *outer = container_of(task, tl_task, opaque);
    tl_task_fn *run = outer->on_run;
    set_queued(task, false);
    ctx->callbacks++;
    if (run == tl__serve_call)
        run(ctx, outer, status); /* it times the caller's function */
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

static void run_posted(tl_ctx *ctx, int status)
{
    for (int left = POSTED_PER_TURN; ctx->mail.tasks && left; left--) {
        struct task *task = ctx->mail.tasks;
        ctx->mail.tasks = task->next;
        if (ctx->opts.max_posted)
            tl__mailbox_make_room(ctx);
        tl__task_call(ctx, task, NULL, status);
    }
    if (ctx->mail.quit && !ctx->mail.tasks) {
        ctx->mail.quit = false;
        ctx->quit = true;
    }
}

void tl__tasks_run(tl_ctx *ctx, int status)
{
    struct link deferred;
    list_snapshot(&deferred, &ctx->deferred);
    if (ctx->remote && !ctx->mail.tasks)
        ctx->mail = tl__mailbox_take(ctx);

    for (struct link *link; (link = list_pop(&deferred));) {
        struct task *task = container_of(link, struct task, link);
        struct box *owner = task->dependant.owner;
        dependant_leave(&task->dependant);
        hold(owner);
        tl__task_call(ctx, task, owner, status);
        unhold(ctx, owner);
    }
    run_posted(ctx, status);
}

void tl__tasks_close(tl_ctx *ctx)
{
    struct task **end = &ctx->mail.tasks;
    while (*end)
        end = &(*end)->next;
    *end = ctx->remote ? tl__mailbox_take(ctx).tasks : NULL;
    do
        tl__tasks_run(ctx, -ECANCELED);
    while (ctx->mail.tasks);
}
