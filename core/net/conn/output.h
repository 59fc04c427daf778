/* A connection's output. The queue and the operation that writes it exist only while there is
 * something to send, and then go to the next connection that has. send.c adds to the queue, and
 * write.c hands it to the kernel. */
#ifndef THINLOOP_CORE_NET_CONN_OUTPUT_H
#define THINLOOP_CORE_NET_CONN_OUTPUT_H

#include "core/net/conn/conn.h"
#include "core/net/conn/queue.h"

/* Enough for one write's worth of copied bytes. */
enum {
    VECTORS = 18
};

typedef enum PACKED {
    WRITE_NONE,
    WRITE_AWAITED,  /* or, for a filter, a file is being read in its place */
    WRITE_QUIET,    /* the loop may sleep through its success */
    WRITE_RECALLED, /* it has been cancelled, and the connection lives on */
} write_state;

struct tl__output {
    struct link place; /* in the net loop's unsent */
    tl__conn *conn;
    write_state write;
    bool high; /* it has reached the high-water mark */
    /* Somebody may be waiting for it to go: a user who has asked how much is queued, the owner of a
     * loan, or a producer. */
    bool watched;
    tl__queue queue;
    tl_op op;
    struct iovec
        *more_vectors; /* IOV_MAX of them, during a write of many small segments; or NULL */
    struct iovec vectors[VECTORS];
};

static inline tl__load queued_load(const tl__conn *conn)
{
    return conn->queued ? queue_load(&conn->queued->queue) : (tl__load){0};
}

/* Gives a connection an output whose queue has yet to be started. */
static inline void output_attach(tl__conn *conn, tl__output *output)
{
    output->place.next = NULL;
    output->conn = conn;
    output->write = WRITE_NONE;
    output->high = output->watched = false;
    conn->queued = output;
}

static inline void output_schedule(tl__net_loop *net, tl__output *output)
{
    /* After on_data the hook runs before any sleep, with no need of a task to see to that. */
    if (unlikely(!net->delivering))
        net_loop_enlist(net, &net->unsent, &output->place);
    else if (!list_linked(&output->place))
        list_append(&net->unsent, &output->place);
}

/* For a connection with no filter. */
static inline void output_recycle(tl__net_loop *net, tl__output *output)
{
    assert(!tl_op_in_flight(&output->op) && !list_linked(&output->place) && !output->more_vectors);
    output->conn->queued = NULL;
    queue_free(net, &output->queue);
    spares_give(&net->spares, TL__SPARE_OUTPUT, output);
}

/* output.c */

/* Gives a connection an output with an empty queue; and discards the one that it has, if any. */
int tl__output_new(tl__conn *conn);
void tl__output_free(tl__conn *conn);

/* Has anything queued written when the loop next waits. */
void tl__output_schedule(tl__conn *conn);

/* For whoever comes to wait for a write that was started quietly. */
void tl__output_hurry(tl__conn *conn);

/* Cancels the write that is under way, if any, and returns whether there is one. The connection is
 * updated when it has ended. */
bool tl__output_recall(tl__conn *conn);

/* write.c */

/* The hook that starts the writes that have been scheduled. Its `arg` is the net loop. */
bool tl__output_start_writes(tl_ctx *ctx, void *arg, tl_phase phase);

/* Writes what the socket takes at once, and makes no callback. */
void tl__output_flush(tl__conn *conn);

static inline void flush_after_callback(tl__conn *conn)
{
    if (unlikely(conn->set->opts.flags & TL_CONN_FLUSH))
        tl__output_flush(conn);
}

/* Calls on_drained, if that is owed. */
void tl__output_tell_drained(tl_ctx *ctx, tl__conn *conn);

/* send.c */

/* What a producer has accepted comes first. Taking it may abort the connection. */
static inline void take_posted(tl__conn *conn)
{
    if (unlikely(conn->has_producer))
        tl__observers_tell(conn, EVENT_QUEUE_WANTED);
}

/* Queues pieces that have been checked and are not all empty, whatever the cap. -ENOMEM. */
int tl__output_add(tl__conn *conn, const tl_piece *pieces, size_t count);

/* producer.c */

/* For a connection that has a producer: counts a send of the loop's own, unless with what has been
 * posted it would pass the cap. */
bool tl__producer_make_room(tl__conn *conn, tl__load added);

#endif
