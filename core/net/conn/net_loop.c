#include "core/net/conn/net_loop.h"

#include <thinloop/hook.h>

#include "core/net/conn/conn.h"

/* A loop never leaves its thread, which nearly always has just the one. */
static _Thread_local tl__hub *thread_hubs;

int tl__hub_pool(tl__hub *hub, bool bulk, tl_bufpool **out)
{
    tl_bufpool **pool = bulk ? &hub->bulk_pool : &hub->small_pool;
    size_t count = bulk ? TL__BULK_BUFFERS : TL__SMALL_BUFFERS;
    size_t size = bulk ? TL__BULK_BUFFER_SIZE : TL__SMALL_BUFFER_SIZE;
    int error = *pool ? 0 : tl_bufpool_new(hub->ctx, count, size, pool);
    *out = *pool;
    return error;
}

void tl__hub_enlist(tl__hub *hub, tl__ring *list, tl__ring *place)
{
    if (!tl__ring_alone(place))
        return;
    tl__ring_join(list, place);
    /* This fails only in a loop that is being freed, which closes every connection anyway. */
    if (!hub->task_queued)
        hub->task_queued = tl_defer(hub->ctx, tl_no_sub(), &hub->task) == 0;
}

/* Errands that callbacks add wait for the next turn, so that they cannot starve I/O. */
static void run_errands(tl_ctx *ctx, tl_task *task, int status)
{
    (void)ctx;
    tl__hub *hub = task->arg;
    hub->task_queued = false;
    if (status || tl__ring_alone(&hub->errands))
        return;
    tl__ring due;
    tl__ring_join(&hub->errands, &due);
    tl__ring_leave(&hub->errands);
    while (!tl__ring_alone(&due))
        tl__conn_tend(TL__HOLDER(due.next, tl__conn, errand));
}

static bool start_writes(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)ctx, (void)phase;
    tl__output_flush(arg);
    return false;
}

static void on_hook_drop(tl_ctx *ctx, void *arg)
{
    (void)ctx;
    tl__hub_release(arg);
}

static int make_hub(tl_ctx *ctx, tl__hub **out)
{
    tl__hub *hub = tl_alloc(ctx, sizeof *hub);
    if (!hub)
        return -ENOMEM;
    *hub = (tl__hub){.ctx = ctx, .refs = 1, .next_on_thread = thread_hubs};
    hub->task = tl_task_make(run_errands, hub);
    tl__spares_init(ctx, &hub->spares);
    tl__ring_init(&hub->unsent);
    tl__ring_init(&hub->errands);
    tl__ring_init(&hub->groups);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_WAIT, start_writes, hub);
    hook.on_drop = on_hook_drop;
    int error = tl_hook_add(ctx, &hook, NULL);
    if (error)
        tl_dealloc(ctx, hub);
    else
        *out = thread_hubs = hub;
    return error;
}

static tl__hub **find_hub(const tl_ctx *ctx)
{
    tl__hub **at = &thread_hubs;
    while (*at && (*at)->ctx != ctx)
        at = &(*at)->next_on_thread;
    return at;
}

int tl__hub_get(tl_ctx *ctx, tl__hub **out)
{
    if (!tl_on_loop_thread(ctx))
        return -EPERM;
    *out = *find_hub(ctx);
    int error = *out ? 0 : make_hub(ctx, out);
    if (!error)
        (*out)->refs++;
    return error;
}

/* The last reference goes inside tl_loop_free, which then frees the pools. */
void tl__hub_release(tl__hub *hub)
{
    if (--hub->refs)
        return;
    *find_hub(hub->ctx) = hub->next_on_thread;
    tl__spares_free(&hub->spares);
    tl_dealloc(hub->ctx, hub);
}
