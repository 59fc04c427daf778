/* Running a function on every loop of a pool. */
#include <stdatomic.h>
#include <stdlib.h>

#include "core/loop/thread.h"
#include "core/thread/mailbox.h"

typedef struct {
    tl_init_fn *fn;
    void *arg;
    size_t index;
    int result;
} visit;

static int64_t run_visit(tl_ctx *ctx, void *arg)
{
    visit *self = arg;
    self->result = self->fn(ctx, self->arg, self->index);
    return 0;
}

static void run_visit_here(tl_ctx *ctx, tl_task *task, int status)
{
    (void)status;
    (void)run_visit(ctx, task->arg);
}

static int visit_loop(tl_remote *remote, visit *self)
{
    tl_task task = tl_task_make(run_visit_here, self);
    int error = remote_is_home(remote) ? tl_remote_run(remote, &task)
                                       : tl_remote_call(remote, run_visit, self, TL_FOREVER, NULL);
    return error || self->result >= 0 ? error : self->result;
}

int tl_pool_call(tl_pool *pool, tl_init_fn *fn, void *arg)
{
    if (!fn)
        return -EINVAL;
    int error = tl__pool_owns_caller(pool) ? -EDEADLK : 0;
    for (size_t i = 0; i < tl_pool_size(pool) && !error; i++)
        error = visit_loop(tl_pool_by_hash(pool, i), &(visit){.fn = fn, .arg = arg, .index = i});
    return error;
}

/* Only the first loop is posted to by the caller, and it posts to the rest. So a call that fails
 * has started nothing, and one that succeeds ends on a loop. */
typedef struct broadcast broadcast;

typedef struct {
    tl_task task;
    tl_remote *remote; /* a reference */
} recipient;

struct broadcast {
    tl_init_fn *fn;
    tl_pool_done_fn *on_done;
    void *arg;
    atomic_size_t unfinished;
    atomic_int error;
    size_t count;
    recipient recipients[];
};

static void free_broadcast(broadcast *self)
{
    for (size_t i = 0; i < self->count; i++)
        tl_remote_release(self->recipients[i].remote);
    free(self);
}

static void finish_one(tl_ctx *ctx, broadcast *self, int result)
{
    if (result < 0)
        (void)atomic_compare_exchange_strong(&self->error, &(int){0}, result);
    if (atomic_fetch_sub(&self->unfinished, 1) > 1)
        return;
    if (self->on_done)
        self->on_done(ctx, self->arg, atomic_load(&self->error));
    free_broadcast(self);
}

static void receive(tl_ctx *ctx, tl_task *task, int status)
{
    broadcast *self = task->arg;
    size_t index = (size_t)(container_of(task, recipient, task) - self->recipients);
    for (size_t i = 1; index == 0 && i < self->count; i++) {
        int error = tl_remote_post(self->recipients[i].remote, &self->recipients[i].task);
        if (error)
            finish_one(ctx, self, error);
    }
    finish_one(ctx, self, status ? status : self->fn(ctx, self->arg, index));
}

int tl_pool_post(tl_pool *pool, tl_init_fn *fn, tl_pool_done_fn *on_done, void *arg)
{
    if (!fn)
        return -EINVAL;
    size_t count = tl_pool_size(pool);
    broadcast *self = malloc(sizeof *self + count * sizeof self->recipients[0]);
    if (!self)
        return -ENOMEM;
    *self =
        (broadcast){.fn = fn, .on_done = on_done, .arg = arg, .unfinished = count, .count = count};
    for (size_t i = 0; i < count; i++)
        self->recipients[i] =
            (recipient){tl_task_make(receive, self), tl_remote_retain(tl_pool_by_hash(pool, i))};
    int error = tl_remote_post(tl_pool_by_hash(pool, 0), &self->recipients[0].task);
    if (error)
        free_broadcast(self);
    return error;
}
