/* A connection's output. The queue and the operation that writes it exist only while there is
 * something to send, and then go to the next connection that has. */
#include <thinloop/socket.h>

#include "core/net/conn/conn.h"
#include "core/net/conn/queue.h"

/* One write takes about 1 MiB at most, so a long queue is seen to shrink. */
enum {
    PIECES = 18
};

struct tl__output {
    struct link place; /* in the net loop's unsent */
    tl__conn *conn;
    tl__queue queue;
    bool writing;
    bool high; /* it has reached the high-water mark */
    tl_op op;
    struct iovec pieces[PIECES];
};

void tl__output_free(tl__conn *conn)
{
    tl__output *output = conn->queued;
    if (!output)
        return;
    tl__net_loop *net = conn->set->net;
    list_leave(&output->place);
    tl__queue_pop(net, &output->queue, output->queue.size);
    tl__spares_give(&net->spares, TL__SPARE_OUTPUT, output);
    conn->queued = NULL;
}

void tl__output_schedule(tl__conn *conn)
{
    tl__net_loop *net = conn->set->net;
    if (!conn->queued || conn->queued->writing || !is_established(conn))
        return;
    struct link *place = &conn->queued->place;
    /* After on_data the hook runs before any sleep, with no need of a task to see to that. */
    if (!net->delivering)
        net_loop_enlist(net, &net->unsent, place);
    else if (!list_linked(place))
        list_append(&net->unsent, place);
}

static void on_drained(tl_ctx *ctx, tl__conn *conn)
{
    tl_conn_fn *callback = conn->set->opts.on_drained;
    tl__output_free(conn);
    if (callback && !is_closing(conn) && conn->life == CONN_OPEN && tl_conn_get(ctx, conn->id))
        callback(ctx, conn->payload, conn->id);
    if (conn->output != OUTPUT_OPEN)
        tl__conn_update(conn);
}

static void on_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    tl__conn *conn = self;
    tl__output *output = conn->queued;
    output->writing = false;
    if (result->error) {
        tl__conn_break(conn, result->error);
        return;
    }
    note_traffic(conn);
    tl__queue_pop(conn->set->net, &output->queue, result->bytes);
    if (output->queue.size)
        tl__output_schedule(conn);
    else
        on_drained(ctx, conn);
}

static void start_write(tl_ctx *ctx, tl__output *output)
{
    tl_sub sub = output->conn->id.sub;
    struct iovec *pieces = output->pieces;
    size_t count = tl__queue_gather(&output->queue, pieces, PIECES);
    int error = count == 1 ? tl_send(ctx, sub, &output->op, pieces->iov_base, pieces->iov_len, 0)
                           : tl_sendv(ctx, sub, &output->op, pieces, count, 0);
    output->writing = !error;
    note_traffic(output->conn);
    /* -ENOENT: the subscriber is already on its way out. */
    if (error && error != -ENOENT)
        tl__conn_fail(output->conn, error);
}

/* on_drained must not overtake on_open or on_high_water. Updating schedules the write again. */
static bool held_back(const tl__conn *conn)
{
    return conn->life != CONN_OPEN ||
           (conn->owed & (OWES_OPEN | OWES_HIGH_WATER) && !is_closing(conn));
}

void tl__output_flush(tl__net_loop *net)
{
    while (!list_empty(&net->unsent)) {
        tl__output *output = container_of(net->unsent.next, tl__output, place);
        list_leave(&output->place);
        if (!held_back(output->conn))
            start_write(net->ctx, output);
    }
}

static tl__output *new_output(tl__conn *conn)
{
    tl__output *output = tl__spares_take(&conn->set->net->spares, TL__SPARE_OUTPUT, sizeof *output);
    if (!output)
        return NULL;
    memset(output, 0, offsetof(tl__output, pieces));
    output->conn = conn;
    output->op.on_done = on_written;
    return output;
}

static size_t queued(const tl__conn *conn)
{
    return conn->queued ? conn->queued->queue.size : 0;
}

static int enqueue(tl__conn *conn, const char *data, size_t size)
{
    if (!conn->queued && !(conn->queued = new_output(conn)))
        return -ENOMEM;
    tl__output *output = conn->queued;
    int error = tl__queue_push(conn->set->net, &output->queue, data, size);
    if (error) {
        if (!output->queue.size)
            tl__output_free(conn);
        return error;
    }
    tl__output_schedule(conn);
    if (!output->high && output->queue.size >= conn->set->opts.high_water) {
        output->high = true;
        conn->owed |= OWES_HIGH_WATER;
        tl__conn_update_soon(conn);
    }
    return 0;
}

int tl_conn_send(tl_ctx *ctx, tl_conn conn, const void *data, size_t size)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error)
        return error;
    if (found->output != OUTPUT_OPEN)
        return -EPIPE;
    /* They are as lost as those sent a moment earlier, and an error here would make on_data give up
     * on the last of its input. */
    if (found->life == CONN_BROKEN)
        return 0;
    if (size > found->set->opts.max_output - queued(found))
        return -ENOBUFS;
    return size ? enqueue(found, data, size) : 0;
}

size_t tl_conn_queued(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    return find_conn(ctx, conn, &found) ? 0 : queued(found);
}
