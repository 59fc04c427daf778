/* Blocking calls into a loop. */
#include <thinloop/memory.h>

#include "core/base/condition.h"
#include "core/base/stopwatch.h"
#include "core/sources/task.h"
#include "core/thread/mailbox.h"

/* On the heap, since a caller that times out leaves it in the mailbox. The last to go frees it. */
struct call {
    tl_task task;
    tl_call_fn *fn;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    enum {
        WAITING,
        BEGUN,
        ENDED,
        ABANDONED
    } stage;
    int status;
    int64_t result;
};

static void free_call(struct call *call)
{
    pthread_cond_destroy(&call->ended);
    pthread_mutex_destroy(&call->lock);
    tl_free(call);
}

static void serve_call(tl_ctx *ctx, tl_task *task, int status)
{
    struct call *call = container_of(task, struct call, task);
    pthread_mutex_lock(&call->lock);
    bool abandoned = call->stage == ABANDONED;
    call->stage = BEGUN;
    pthread_mutex_unlock(&call->lock);
    if (abandoned) {
        free_call(call);
        return;
    }
    call->status = status;
    if (status == 0)
        TIMED(ctx, TL_CALLBACK_TASK, tl_no_sub(), call->fn,
              call->result = call->fn(ctx, task->arg));
    pthread_mutex_lock(&call->lock);
    call->stage = ENDED;
    condition_wake(&call->ended);
    pthread_mutex_unlock(&call->lock);
}

/* Returns false if the call was abandoned, and so is no longer the caller's. */
static bool await(struct call *call, int64_t timeout_ns)
{
    pthread_mutex_lock(&call->lock);
    for (int64_t deadline = condition_deadline(timeout_ns); call->stage == WAITING;)
        if (!condition_wait(&call->ended, &call->lock, deadline) && call->stage == WAITING)
            call->stage = ABANDONED;
    while (call->stage == BEGUN)
        (void)condition_wait(&call->ended, &call->lock, INT64_MAX);
    bool ended = call->stage == ENDED;
    pthread_mutex_unlock(&call->lock);
    return ended;
}

int tl_remote_call(tl_remote *remote, tl_call_fn *fn, void *arg, int64_t timeout_ns,
                   int64_t *result)
{
    if (!fn || timeout_ns < TL_FOREVER)
        return -EINVAL;
    if (remote_is_home(remote))
        return remote_is_closed(remote) ? -EPIPE : -EDEADLK;
    struct call *call = tl_malloc(sizeof *call);
    if (!call)
        return -ENOMEM;
    *call = (struct call){
        .task = tl_task_make(serve_call, arg), .fn = fn, .lock = PTHREAD_MUTEX_INITIALIZER};
    task_inside(&call->task)->times_itself = true;
    condition_init(&call->ended);
    int error = tl_remote_post(remote, &call->task);
    if (!error) {
        if (!await(call, timeout_ns))
            return -ETIMEDOUT;
        error = call->status;
    }
    if (!error && result)
        *result = call->result;
    free_call(call);
    return error;
}
