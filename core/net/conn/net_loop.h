/* What a loop's connections share: the receive pools, spare memory, and the two moments of a turn
 * at which they are seen to. A loop has one net loop, from its first connection or server until it
 * is freed.
 *
 * The API's calls only note what is wanted. Callbacks and closes follow from a task, so none runs
 * inside a call; writes start from a flush hook, so that a turn's sends leave together. */
#ifndef THINLOOP_CORE_NET_CONN_NET_LOOP_H
#define THINLOOP_CORE_NET_CONN_NET_LOOP_H

#include <errno.h>
#include <string.h>

#include <thinloop/buffer.h>
#include <thinloop/bufpool.h>
#include <thinloop/layer.h>
#include <thinloop/loop.h>
#include <thinloop/task.h>

#include "core/base/deadline.h"
#include "core/base/list.h"
#include "core/net/call.h"
#include "core/net/conn/spares.h"

/* Two receive pools: many small buffers for requests, and a few large ones for the connections that
 * overflow those. Under load io_uring goes through all of a pool's buffers in rotation, so each is
 * kept small in total. */
enum {
    TL__SMALL_BUFFERS = 512,
    TL__SMALL_BUFFER_SIZE = 2 * 1024,
    TL__BULK_BUFFERS = 32,
    /* Peers write in blocks of 64 KiB, and a read that fills its buffer has to be followed by
     * another. */
    TL__BULK_BUFFER_SIZE = 65 * 1024,
};

/* A call of on_data. */
typedef struct {
    const struct tl__conn *conn;
    tl_buffer *input;
} tl__delivery;

typedef struct tl__net_loop {
    tl_ctx *ctx;
    const tl__delivery *delivery; /* that is running, or NULL */
    tl_buf *delivering;           /* the buffer that on_data or a filter is reading in place */
    bool delivering_is_queued;    /* for output */
    /* A buffer that on_data may have moved a tl_buffer of. It never goes back to its pool, and so
     * that it stays the only one, on_data is given copies from then on. */
    tl_buf *given_away;
    size_t queued_buffers; /* pool buffers that wait in output queues */
    struct link unsent;    /* outputs to start writing */
    struct link pending;   /* connections to update */
    struct link released;  /* loans whose on_release is due */
    size_t released_count;
    bool task_queued;
    const struct tl__conn *overfull; /* whose on_high_water is running */
    const struct tl__conn *closing;  /* whose last callbacks are running */
    tl_task task;
    tl_bufpool *small_pool, *bulk_pool; /* NULL until needed */
    struct link sets;         /* those that adopted and client connections share, newest last */
    size_t refs;              /* the hook, each set and each UDP endpoint */
    struct tl__udp_loop *udp; /* NULL until the first endpoint */
    tl_layer layer;
    tl__spares spares;
} tl__net_loop;

/* Why an id has found nothing. */
static inline int not_found(const tl_ctx *ctx)
{
    return tl_on_loop_thread(ctx) ? -ENOENT : -EPERM;
}

/* The net loop of a loop of this thread's, or NULL. */
tl__net_loop *tl__net_loop_find(tl_ctx *ctx);

/* Gives a new reference to the loop's net loop; gives one up. */
int tl__net_loop_get(tl_ctx *ctx, tl__net_loop **out);
void tl__net_loop_release(tl__net_loop *net);

/* Keeps the loop from sleeping in its next wait. This fails only in a loop that is being freed,
 * which closes every connection anyway. */
static inline void net_loop_stay_awake(tl__net_loop *net)
{
    if (!net->task_queued)
        net->task_queued = tl_defer(net->ctx, tl_no_sub(), &net->task) == 0;
}

/* Puts `place` in one of the lists, unless it is there, and has that seen to before the loop
 * sleeps. */
static inline void net_loop_enlist(tl__net_loop *net, struct link *list, struct link *place)
{
    if (list_linked(place))
        return;
    list_append(list, place);
    net_loop_stay_awake(net);
}

#endif
