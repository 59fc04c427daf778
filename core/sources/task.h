/* The inside of a tl_task. */
#ifndef THINLOOP_CORE_SOURCES_TASK_H
#define THINLOOP_CORE_SOURCES_TASK_H

#include <errno.h>
#include <stdatomic.h>

#include <thinloop/task.h>

#include "core/sub/dependant.h"

struct __attribute__((may_alias)) task {
    _Atomic bool queued; /* any thread may offer it, and only one may win */
    bool times_itself;   /* it is the library's, and times the user's function that it calls */
    union {
        struct link link; /* deferred */
        struct {
            struct task *next; /* posted */
            int64_t posted_at; /* or 0 if the loop had no metrics then */
        };
    };
    struct dependant dependant;
};

_Static_assert(sizeof(struct task) <= sizeof((tl_task *)0)->opaque, "a task fits its opaque area");

static inline struct task *task_inside(tl_task *task)
{
    return (struct task *)&task->opaque;
}

/* 0 if the task can be accepted. */
static inline int check_task(tl_task *task)
{
    if (!task->on_run)
        return -EINVAL;
    return task_inside(task)->queued ? -EBUSY : 0;
}

static inline void set_queued(struct task *task, bool queued)
{
    atomic_store_explicit(&task->queued, queued, memory_order_release);
}

/* Makes a task's one call, on behalf of `owner`, which may be NULL. */
void tl__task_call(tl_ctx *ctx, struct task *task, const struct box *owner, int status);

/* Calls one snapshot of the deferred tasks with `status`. */
void tl__deferred_run(tl_ctx *ctx, int status);

#endif
