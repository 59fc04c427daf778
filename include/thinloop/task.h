/* Tasks: calls queued for the end of a turn, in memory that the caller owns. */
#ifndef THINLOOP_TASK_H
#define THINLOOP_TASK_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

typedef struct tl_task tl_task;

/* Called exactly once, on the loop's thread, each time that a task is accepted: with 0, or with
 * -ECANCELED if its owner or the loop goes first. It may free the task or queue it again. */
typedef void tl_task_fn(tl_ctx *ctx, tl_task *task, int status);

/* A task. From when it is accepted until its call begins it must not be moved or changed. */
struct tl_task {
    tl_task_fn *on_run;
    void *arg; /* the caller's */
    union {
        uint64_t align;
        unsigned char bytes[64];
    } opaque;
};

/* A task that is ready to be queued. */
static inline tl_task tl_task_make(tl_task_fn *on_run, void *arg)
{
    tl_task task = TL_ZERO_;
    task.on_run = on_run;
    task.arg = arg;
    return task;
}

/* Queues a task to run after this turn's events and timers; one deferred by another task waits for
 * the next turn. Deleting `owner`, unless that is the zero id, cancels the task just before the
 * owner's on_drop. Never allocates. -EBUSY: the task is already queued. */
int tl_defer(tl_ctx *ctx, tl_sub owner, tl_task *task);

TL_END_DECLS_

#endif
