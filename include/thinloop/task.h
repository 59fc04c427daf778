/* Provides tasks: calls that are queued to run at the end of a turn.
 *
 * The caller owns a task's memory. Queue a task with tl_defer on the loop's thread, or with
 * tl_remote_post from any thread. */
#ifndef THINLOOP_TASK_H
#define THINLOOP_TASK_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

typedef struct tl_task tl_task;

/* A task's callback. It is called exactly once, on the loop's thread, for each time that the task
 * is queued successfully. `status` is 0, or -ECANCELED if the task's owner was deleted or the loop
 * was freed first. The callback may free the task or queue it again. */
typedef void tl_task_fn(tl_ctx *ctx, tl_task *task, int status);

/* A task. You must not move or change it from when it is queued until its callback begins. */
struct tl_task {
    tl_task_fn *on_run;
    void *arg; /* for the caller's own use */
    union {
        uint64_t align;
        unsigned char bytes[64];
    } opaque;
};

/* Returns a task that is ready to be queued. */
static inline tl_task tl_task_make(tl_task_fn *on_run, void *arg)
{
    tl_task task = TL_ZERO_;
    task.on_run = on_run;
    task.arg = arg;
    return task;
}

/* Queues a task to run after the current turn's events and timers.
 *
 * A task that is deferred by another task waits for the next turn. `owner` is a subscriber, or the
 * zero id for no owner. Deleting the owner cancels the task: its callback runs with -ECANCELED just
 * before the owner's `on_drop`. The call never allocates memory.
 *
 * Fails with -EBUSY if the task is already queued. */
int tl_defer(tl_ctx *ctx, tl_sub owner, tl_task *task);

TL_END_DECLS_

#endif
