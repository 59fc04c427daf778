/* Running a function on every loop of a pool. */
#include <pthread.h>

#include <thinloop/memory.h>

#include "core/loop/thread.h"
#include "core/thread/mailbox.h"

typedef struct {
    tl_pool_fn *fn;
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

int tl_pool_call(tl_pool *pool, tl_pool_fn *fn, void *arg)
{
    if (!fn)
        return -EINVAL;
    int error = tl__pool_owns_caller(pool) ? -EDEADLK : 0;
    for (size_t i = 0; i < tl_pool_size(pool) && !error; i++)
        error = visit_loop(tl_pool_by_hash(pool, i), &(visit){.fn = fn, .arg = arg, .index = i});
    return error;
}

/* The caller holds the lock while it posts, so no loop can finish before then. A broadcast that has
 * reached any loop therefore ends on one, even if the posts to the others fail. */
typedef struct {
    tl_pool_fn *fn;
    tl_pool_done_fn *on_done;
    void *arg;
    pthread_mutex_t lock; /* over the next two */
    size_t unfinished;
    int error;
    tl_task tasks[];
} broadcast;

static void free_broadcast(broadcast *self)
{
    pthread_mutex_destroy(&self->lock);
    tl_free(self);
}

static void note_result(broadcast *self, int result)
{
    if (result < 0 && !self->error)
        self->error = result;
}

static void receive(tl_ctx *ctx, tl_task *task, int status)
{
    broadcast *self = task->arg;
    int result = status ? status : self->fn(ctx, self->arg, (size_t)(task - self->tasks));
    pthread_mutex_lock(&self->lock);
    note_result(self, result);
    bool is_last = --self->unfinished == 0;
    pthread_mutex_unlock(&self->lock);
    if (!is_last)
        return;
    if (self->on_done)
        self->on_done(ctx, self->arg, self->error);
    free_broadcast(self);
}

int tl_pool_post(tl_pool *pool, tl_pool_fn *fn, tl_pool_done_fn *on_done, void *arg)
{
    if (!fn)
        return -EINVAL;
    size_t count = tl_pool_size(pool);
    broadcast *self = tl_malloc(sizeof *self + count * sizeof self->tasks[0]);
    if (!self)
        return -ENOMEM;
    *self =
        (broadcast){.fn = fn, .on_done = on_done, .arg = arg, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < count; i++) {
        self->tasks[i] = tl_task_make(receive, self);
        int result = tl_remote_post(tl_pool_by_hash(pool, i), &self->tasks[i]);
        note_result(self, result);
        self->unfinished += result == 0;
    }
    int error = self->unfinished ? 0 : self->error;
    pthread_mutex_unlock(&self->lock);
    if (error)
        free_broadcast(self);
    return error;
}
