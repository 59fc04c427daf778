#include "core/net/conn/net_loop.h"

#include <thinloop/hook.h>

#include "core/net/conn/loan.h"
#include "core/net/conn/output.h"

static const char layer_key;

/* Updates that callbacks add wait for the next turn, so that they cannot starve I/O. */
static void update_pending(tl_ctx *ctx, tl_task *task, int status)
{
    (void)ctx;
    tl__net_loop *net = task->arg;
    net->task_queued = false;
    return_loans(net);
    if (status || list_empty(&net->pending))
        return;
    struct link due;
    list_snapshot(&due, &net->pending);
    while (!list_empty(&due))
        tl__conn_update(container_of(due.next, tl__conn, pending));
}

static void on_hook_drop(tl_ctx *ctx, void *arg)
{
    (void)ctx;
    tl__net_loop_release(arg);
}

static int make_net_loop(tl_ctx *ctx, tl__net_loop **out)
{
    tl__net_loop *net = tl_alloc(ctx, sizeof *net);
    if (!net)
        return -ENOMEM;
    *net = (tl__net_loop){.ctx = ctx, .refs = 1, .layer.key = &layer_key};
    net->task = tl_task_make(update_pending, net);
    tl__spares_init(ctx, &net->spares);
    list_init(&net->unsent);
    list_init(&net->pending);
    list_init(&net->released);
    list_init(&net->sets);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_FLUSH, tl__output_start_writes, net);
    hook.on_drop = on_hook_drop;
    int error = tl_hook_add(ctx, &hook, NULL);
    if (error) {
        tl_dealloc(ctx, net);
        return error;
    }
    *out = net;
    return tl_layer_add(ctx, &net->layer);
}

tl__net_loop *tl__net_loop_find(tl_ctx *ctx)
{
    tl_layer *layer = tl_layer_find(ctx, &layer_key);
    return layer ? container_of(layer, tl__net_loop, layer) : NULL;
}

int tl__net_loop_get(tl_ctx *ctx, tl__net_loop **out)
{
    if (!tl_on_loop_thread(ctx))
        return -EPERM;
    *out = tl__net_loop_find(ctx);
    int error = *out ? 0 : make_net_loop(ctx, out);
    if (!error)
        (*out)->refs++;
    return error;
}

/* The last reference goes inside tl_loop_free, which then frees the pools. */
void tl__net_loop_release(tl__net_loop *net)
{
    if (--net->refs)
        return;
    (void)tl_layer_remove(net->ctx, &net->layer);
    tl__spares_free(&net->spares);
    tl_dealloc(net->ctx, net->udp);
    tl_dealloc(net->ctx, net);
}
