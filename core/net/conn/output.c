/* A connection's output. The queue and the operation that writes it exist only while there is
 * something to send, and then go to the next connection that has. */
#include <thinloop/socket.h>

#include "core/net/conn/conn.h"
#include "core/net/conn/queue.h"

/* One write takes about 1 MiB at most, so a long queue is seen to shrink. */
enum {
    PIECES = 18
};

typedef enum PACKED {
    WRITE_NONE,
    WRITE_AWAITED,
    WRITE_QUIET, /* the loop may sleep through its success */
} write_state;

struct tl__output {
    struct link place; /* in the net loop's unsent */
    tl__conn *conn;
    write_state write;
    bool high;    /* it has reached the high-water mark */
    bool watched; /* the user has asked how much is queued, and may be waiting for it to go */
    tl__queue queue;
    tl_op op;
    struct iovec pieces[PIECES];
};

static inline void recycle(tl__net_loop *net, tl__output *output)
{
    assert(!tl_op_in_flight(&output->op) && !list_linked(&output->place));
    output->conn->queued = NULL;
    queue_free(net, &output->queue);
    spares_give(&net->spares, TL__SPARE_OUTPUT, output);
}

void tl__output_free(tl__conn *conn)
{
    if (!conn->queued)
        return;
    list_leave(&conn->queued->place);
    recycle(conn->set->net, conn->queued);
}

static inline void schedule(tl__net_loop *net, tl__output *output)
{
    /* After on_data the hook runs before any sleep, with no need of a task to see to that. */
    if (unlikely(!net->delivering))
        net_loop_enlist(net, &net->unsent, &output->place);
    else if (!list_linked(&output->place))
        list_append(&net->unsent, &output->place);
}

void tl__output_schedule(tl__conn *conn)
{
    if (conn->queued && conn->queued->write == WRITE_NONE && is_established(conn))
        schedule(conn->set->net, conn->queued);
}

/* Whether a callback or a close waits for the queue to empty. */
static bool is_drain_awaited(const tl__conn *conn)
{
    return conn->set->opts.on_drained || conn->output != OUTPUT_OPEN;
}

static void on_drained(tl_ctx *ctx, tl__conn *conn)
{
    tl_conn_fn *callback = conn->set->opts.on_drained;
    if (callback && !is_closing(conn) && conn->life == CONN_OPEN && tl_get(ctx, conn->id.sub))
        callback(ctx, conn->payload, conn->id);
    if (conn->output != OUTPUT_OPEN)
        tl__conn_update(conn);
}

static NOINLINE void conclude_write(tl_ctx *ctx, tl__conn *conn, const tl_result *result)
{
    tl__output *output = conn->queued;
    output->write = WRITE_NONE;
    if (unlikely(result->error)) {
        tl__conn_break(conn, result->error);
        return;
    }
    if (!result->late)
        note_traffic(conn);
    if (unlikely(result->bytes < output->queue.size)) {
        tl__queue_pop(conn->set->net, &output->queue, result->bytes);
        tl__output_schedule(conn);
        return;
    }
    recycle(conn->set->net, output);
    if (is_drain_awaited(conn))
        on_drained(ctx, conn);
}

static void on_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    tl__conn *conn = self;
    tl__output *output = container_of(op, tl__output, op);
    assert(output == conn->queued && output->write != WRITE_NONE);
    /* Whatever adds to the queue of a quiet write ends its quiet. */
    if (likely(result->late && output->write == WRITE_QUIET && conn->output == OUTPUT_OPEN))
        recycle(conn->set->net, output);
    else
        conclude_write(ctx, conn, result);
}

static int write_pieces(tl_ctx *ctx, tl__output *output)
{
    tl_sub sub = output->conn->id.sub;
    struct iovec *pieces = output->pieces;
    size_t count = queue_gather(&output->queue, pieces, PIECES);
    bool is_all = count < PIECES;
    if (likely(is_all && !output->watched && !is_drain_awaited(output->conn))) {
        output->write = WRITE_QUIET;
        return tl_send_quietly(ctx, sub, &output->op, pieces, count);
    }
    output->write = WRITE_AWAITED;
    return count == 1 ? tl_send(ctx, sub, &output->op, pieces->iov_base, pieces->iov_len, 0)
                      : tl_sendv(ctx, sub, &output->op, pieces, count, 0);
}

static void start_write(tl__net_loop *net, tl__output *output)
{
    assert(output->write == WRITE_NONE && output->queue.size > 0);
    int result = write_pieces(net->ctx, output);
    note_traffic(output->conn);
    if (result == TL_SENT) {
        recycle(net, output);
    } else if (unlikely(result)) {
        output->write = WRITE_NONE;
        if (result != -ENOENT) /* or else the subscriber is already on its way out */
            tl__conn_fail(output->conn, result);
    }
}

/* on_drained must not overtake on_open or on_high_water. Updating schedules the write again. */
static bool held_back(const tl__conn *conn)
{
    return conn->life != CONN_OPEN ||
           (conn->owed & (OWES_OPEN | OWES_HIGH_WATER) && !is_closing(conn));
}

bool tl__output_flush(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)ctx, (void)phase;
    tl__net_loop *net = arg;
    for (struct link *link; (link = list_pop(&net->unsent));) {
        tl__output *output = container_of(link, tl__output, place);
        if (likely(!held_back(output->conn)))
            start_write(net, output);
    }
    return false;
}

/* For whoever comes to wait for a write that was started quietly. The task ends the loop's sleep.
 */
static void hurry(tl__conn *conn)
{
    if (conn->queued->write != WRITE_QUIET)
        return;
    conn->queued->write = WRITE_AWAITED;
    tl__conn_update_soon(conn);
}

/* Gives a connection an output whose queue has yet to be started. */
static void attach(tl__conn *conn, tl__output *output)
{
    output->place.next = NULL;
    output->conn = conn;
    output->write = WRITE_NONE;
    output->high = output->watched = false;
    conn->queued = output;
}

static int new_output(tl__conn *conn)
{
    tl__output *output = tl__spares_take(&conn->set->net->spares, TL__SPARE_OUTPUT, sizeof *output);
    if (!output)
        return -ENOMEM;
    output->op = tl_op_make(on_written);
    attach(conn, output);
    return 0;
}

static size_t queued(const tl__conn *conn)
{
    return conn->queued ? conn->queued->queue.size : 0;
}

static int enqueue(tl__conn *conn, const char *data, size_t size)
{
    tl__net_loop *net = conn->set->net;
    if (conn->queued)
        return tl__queue_push(net, &conn->queued->queue, data, size);
    int error = new_output(conn);
    if (error)
        return error;
    tl__queue *queue = &conn->queued->queue;
    if (size <= SHORT_SEGMENT_SIZE) {
        queue_init_short(queue, data, size);
        return 0;
    }
    queue_init(queue);
    if ((error = tl__queue_push(net, queue, data, size)))
        recycle(net, conn->queued);
    return error;
}

static NOINLINE int send_with_care(tl__conn *conn, const char *data, size_t size)
{
    if (conn->output != OUTPUT_OPEN)
        return -EPIPE;
    /* They are as lost as those sent a moment earlier, and an error here would make on_data give up
     * on the last of its input. */
    if (conn->life == CONN_BROKEN || !size)
        return 0;
    if (size > conn->set->opts.max_output - queued(conn))
        return -ENOBUFS;
    int error = enqueue(conn, data, size);
    if (error)
        return error;
    hurry(conn);
    tl__output_schedule(conn);
    if (!conn->queued->high && queued(conn) >= conn->set->opts.high_water) {
        conn->queued->high = true;
        conn->owed |= OWES_HIGH_WATER;
        tl__conn_update_soon(conn);
    }
    return 0;
}

/* Whether bytes would start a queue, in its short segment, and meet no limit. */
static bool is_short_reply(const tl__conn *conn, size_t size)
{
    return conn->life == CONN_OPEN && conn->output == OUTPUT_OPEN && !conn->queued && size &&
           size <= SHORT_SEGMENT_SIZE && size < conn->set->opts.high_water &&
           size <= conn->set->opts.max_output;
}

int tl_conn_send(tl_ctx *ctx, tl_conn conn, const void *data, size_t size)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error)
        return error;
    tl__net_loop *net = found->set->net;
    tl__output *output =
        likely(is_short_reply(found, size)) ? spares_reuse(&net->spares, TL__SPARE_OUTPUT) : NULL;
    if (unlikely(!output))
        return send_with_care(found, data, size);
    attach(found, output);
    queue_init_short(&output->queue, data, size);
    schedule(net, output);
    return 0;
}

size_t tl_conn_queued(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    if (find_conn(ctx, conn, &found) || !found->queued)
        return 0;
    /* on_data runs again only with new input, so it cannot be waiting for the number to fall. */
    if (!found->set->net->delivering) {
        found->queued->watched = true;
        hurry(found);
    }
    return queued(found);
}
