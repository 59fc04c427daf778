/* An endpoint on every loop of a pool. None receives until all are bound, so that a failure has
 * made no callback. */
#include <thinloop/memory.h>

#include "core/net/udp/endpoint.h"

typedef struct {
    tl_udp id;
    tl_task task;
} member;

typedef struct {
    tl__opening opening; /* each new endpoint, each task and the caller has a reference */
    tl_udp_opts opts;    /* its address is the next member */
    tl_address address;
    member members[];
} plan;

/* The later ones get the port that the first was given. */
static int prepare(tl_ctx *ctx, void *arg, size_t index)
{
    plan *self = arg;
    tl__endpoint *endpoint = NULL;
    int error = tl__endpoint_prepare(ctx, &self->opts, &endpoint);
    if (!error) {
        self->members[index].id = endpoint->id;
        self->address = endpoint->bound;
        endpoint->opening = &self->opening;
        self->opening.references++;
    }
    return error;
}

/* A loop that is being freed cancels this, and its endpoint leaves when it is dropped. */
static void launch_or_undo(tl_ctx *ctx, tl_task *task, int status)
{
    tl__opening *opening = task->arg;
    tl_udp id = container_of(task, member, task)->id;
    tl__endpoint *endpoint = NULL;
    if (!status && !find_endpoint(ctx, id, &endpoint)) {
        if (opening_leave(&endpoint->opening))
            tl__endpoint_launch(endpoint, NULL);
        else
            (void)tl_delete(ctx, id.sub);
    }
    opening_release(opening);
}

static int64_t do_nothing(tl_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

/* This half must not fail, so it needs no memory, and waits out a loop that has no room for a post.
 * If the call that waits for the task cannot be made, the task still runs. */
static void conclude(plan *self, tl_remote *remote, tl_task *task)
{
    *task = tl_task_make(launch_or_undo, &self->opening);
    self->opening.references++;
    int error;
    do
        error = tl_remote_run(remote, task);
    while (error == -EAGAIN);
    if (error)
        self->opening.references--;
    else
        (void)tl_remote_call(remote, do_nothing, NULL, TL_FOREVER, NULL);
}

int tl_udp_open_on_pool(tl_pool *pool, const tl_udp_opts *opts, tl_udp *each, tl_address *bound)
{
    tl_udp_opts full;
    int error = tl__udp_read_opts(opts, &full);
    if (error || !full.address || full.peer)
        return error ? error : -EINVAL;
    size_t count = tl_pool_size(pool);
    plan *self = tl_calloc(1, sizeof *self + count * sizeof self->members[0]);
    if (!self)
        return -ENOMEM;
    self->address = *full.address;
    self->opts = full;
    self->opts.address = &self->address;
    self->opts.flags |= TL_UDP_REUSEPORT;
    self->opening.references = 1;
    error = tl_pool_call(pool, prepare, self);
    if (!opening_decide(&self->opening, !error) && !error)
        error = -ECANCELED;
    for (size_t i = 0; i < count && self->members[i].id.sub.bits; i++)
        conclude(self, tl_pool_by_hash(pool, i), &self->members[i].task);
    for (size_t i = 0; !error && each && i < count; i++)
        each[i] = self->members[i].id;
    if (!error && bound)
        *bound = self->address;
    opening_release(&self->opening);
    return error;
}
