/* Handing a connection's queue to the kernel. */
#include <limits.h>
#include <netinet/tcp.h>

#include <thinloop/socket.h>
#include <thinloop/system.h>

#include "core/net/conn/filter.h"
#include "core/net/conn/loan.h"
#include "core/net/socket.h"

enum {
    /* Each write of a file is a trip to a worker and back. */
    FILE_WRITE_SIZE = 4 * WRITE_SIZE,
    FLUSH_VECTORS = 128,
};

/* Whether a callback or a close waits for the queue to empty. */
static bool is_drain_awaited(const tl__conn *conn)
{
    return conn->set->opts.on_drained || conn->output != OUTPUT_OPEN;
}

/* A mark that a flush has passed again before the user heard of it is no news. */
static void note_drain(tl__conn *conn)
{
    bool told_high = conn->queued->high && !take_owed(conn, OWES_HIGH_WATER);
    if (has_wire(conn)) {
        tl__queue_pop(conn->set->net, &conn->queued->queue, conn->queued->queue.size);
        conn->queued->high = false;
    } else {
        tl__output_free(conn);
    }
    if (!conn->set->opts.on_drained)
        return;
    conn->still_high |= told_high;
    conn->owed |= OWES_DRAINED;
}

/* Accounts for bytes that the kernel has taken, of which a filter's may stand for none of ours. */
static void advance(tl__conn *conn, size_t written)
{
    size_t size = unlikely(conn->filtering) ? tl__wire_pop(conn, written) : written;
    if (size < conn->queued->queue.size)
        tl__queue_pop(conn->set->net, &conn->queued->queue, size);
    else if (size)
        note_drain(conn);
    else if (!has_wire(conn))
        tl__output_free(conn);
    tell_observers(conn, EVENT_QUEUE_CHANGED);
}

void tl__output_tell_drained(tl_ctx *ctx, tl__conn *conn)
{
    /* The flush has asked for an update, which makes both callbacks in order. */
    if (conn->owed & OWES_RELEASES)
        return;
    if (!take_owed(conn, OWES_DRAINED) || queued_load(conn).bytes || conn->life != CONN_OPEN ||
        is_closing(conn) || is_detaching(conn))
        return;
    conn->still_high = false;
    CALL(ctx, conn->id.sub, conn->set->opts.on_drained, conn->payload, conn->id);
}

static void end_write(tl__net_loop *net, tl__output *output)
{
    output->write = WRITE_NONE;
    if (unlikely(output->more_vectors))
        spares_give(&net->spares, TL__SPARE_VECTORS, output->more_vectors);
    output->more_vectors = NULL;
}

static NOINLINE void conclude_write(tl_ctx *ctx, tl__conn *conn, const tl_result *result)
{
    tl__net_loop *net = conn->set->net;
    bool recalled = conn->queued->write == WRITE_RECALLED;
    end_write(net, conn->queued);
    if (unlikely(recalled))
        tl__conn_update_soon(conn);
    if (unlikely(result->error) && !(recalled && result->error == -ECANCELED)) {
        tl__conn_break(conn, result->error);
        return;
    }
    if (!result->late)
        note_traffic(conn);
    advance(conn, result->bytes);
    tl__output_schedule(conn);
    return_loans(net);
    if (conn->owed & OWES_DRAINED && tl_get(ctx, conn->id.sub)) {
        tl__output_tell_drained(ctx, conn);
        flush_after_callback(conn);
    }
    if (conn->output != OUTPUT_OPEN && !queued_load(conn).bytes)
        tl__conn_update(conn);
}

static void on_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    tl__conn *conn = self;
    tl__output *output = container_of(op, tl__output, op);
    assert(output == conn->queued && output->write != WRITE_NONE);
    /* Whatever adds to the queue of a quiet write ends its quiet. */
    if (likely(result->late && output->write == WRITE_QUIET && conn->output == OUTPUT_OPEN))
        output_recycle(conn->set->net, output);
    else
        conclude_write(ctx, conn, result);
}

static NOINLINE int write_awaited(tl__net_loop *net, tl__output *output)
{
    tl_sub sub = output->conn->id.sub;
    output->write = WRITE_AWAITED;
    const tl__segment *first = output->queue.first;
    /* On a Unix socket, only the end of a write puts the idle timeout off. */
    size_t most = output->conn->set->opts.idle_ns ? WRITE_SIZE : FILE_WRITE_SIZE;
    if (first->kind == SEGMENT_FILE)
        return tl_sendfile(net->ctx, sub, &output->op, first->fd, first->offset,
                           first->size < most ? first->size : most);
    struct iovec *vectors = output->vectors;
    tl__gathered front = tl__queue_gather(&output->queue, vectors, VECTORS);
    if (front.lacks_vectors && (output->more_vectors = tl__spares_take(
                                    &net->spares, TL__SPARE_VECTORS, IOV_MAX * sizeof *vectors)))
        front = tl__queue_gather(&output->queue, vectors = output->more_vectors, IOV_MAX);
    /* Loans need no completion, as long as the loop does not sleep before their release. */
    if (front.size == output->queue.size && !output->more_vectors && output->queue.lent_bytes &&
        !is_drain_awaited(output->conn) && !output->conn->observers) {
        net_loop_stay_awake(net);
        return tl_send_quietly(net->ctx, sub, &output->op, vectors, front.count);
    }
    /* Sent alone, a header would make Nagle's algorithm hold a small file back. */
    int flags = front.file_follows ? MSG_MORE : 0;
    return front.count == 1
               ? tl_send(net->ctx, sub, &output->op, vectors->iov_base, vectors->iov_len, flags)
               : tl_sendv(net->ctx, sub, &output->op, vectors, front.count, flags);
}

static int write_front(tl__net_loop *net, tl__output *output)
{
    if (unlikely(output->watched || is_drain_awaited(output->conn)))
        return write_awaited(net, output);
    size_t count = queue_gather_plain(&output->queue, output->vectors, VECTORS);
    if (unlikely(count == VECTORS))
        return write_awaited(net, output);
    output->write = WRITE_QUIET;
    return tl_send_quietly(net->ctx, output->conn->id.sub, &output->op, output->vectors, count);
}

/* Nagle's algorithm would hold back whatever follows a flush or a handshake, until a delayed ACK.
 * A Unix socket refuses the option. */
static void stop_delaying(tl__conn *conn)
{
    if (!conn->is_undelayed && !(conn->set->opts.flags & TL_CONN_NODELAY))
        (void)tl__socket_set(conn_ctx(conn), conn->fd, IPPROTO_TCP, TCP_NODELAY, 1);
    conn->is_undelayed = true;
}

static void on_wire_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    conclude_write(ctx, self, result);
}

static void on_file_read(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)ctx, (void)op;
    tl__conn *conn = self;
    bool recalled = conn->queued->write == WRITE_RECALLED;
    conn->queued->write = WRITE_NONE;
    if (recalled)
        tl__conn_update_soon(conn);
    tl__wire_end_read(conn, result->bytes);
    if (result->bytes)
        tl__output_schedule(conn);
    else if (!recalled || result->error != -ECANCELED)
        tl__conn_break(conn, result->error ? result->error : -ENODATA);
}

/* The read takes the place of a write, so whatever waits for one waits for it. */
static int read_file(tl__output *output)
{
    output->write = WRITE_AWAITED;
    output->op.on_done = on_file_read;
    return tl__wire_read_file(output->conn);
}

static int write_wire(tl__net_loop *net, tl__output *output, const tl__queue *wire)
{
    tl__conn *conn = output->conn;
    stop_delaying(conn);
    output->op.on_done = on_wire_written;
    tl__gathered front = tl__queue_gather(wire, output->vectors, VECTORS);
    bool is_all = front.size == wire->size && conn->filtering->batch == output->queue.size;
    bool is_awaited = output->watched || is_drain_awaited(conn) || conn->filtering->unfiltered;
    output->write = is_all && !is_awaited ? WRITE_QUIET : WRITE_AWAITED;
    return output->write == WRITE_QUIET
               ? tl_send_quietly(net->ctx, conn->id.sub, &output->op, output->vectors, front.count)
               : tl_sendv(net->ctx, conn->id.sub, &output->op, output->vectors, front.count, 0);
}

static void fail_to_start(tl__net_loop *net, tl__output *output, int error)
{
    end_write(net, output);
    if (error != -ENOENT) /* or else the subscriber is already on its way out */
        tl__conn_fail(output->conn, error);
}

static void start_write(tl__net_loop *net, tl__output *output)
{
    assert(output->write == WRITE_NONE && output->queue.size > 0);
    output->op.on_done = on_written;
    int result = write_front(net, output);
    note_traffic(output->conn);
    if (result == TL_SENT)
        output_recycle(net, output);
    else if (unlikely(result))
        fail_to_start(net, output, result);
}

/* What is queued may have to wait for the filter, and then an update schedules it again. */
static NOINLINE void start_filtered_write(tl__net_loop *net, tl__conn *conn)
{
    const tl__queue *wire = tl__wire_fill(conn);
    if (is_dead(conn) || (!wire && !tl__wire_needs_file(conn)))
        return;
    int result = wire ? write_wire(net, conn->queued, wire) : read_file(conn->queued);
    note_traffic(conn);
    if (result == TL_SENT)
        tl__output_free(conn);
    else if (result)
        fail_to_start(net, conn->queued, result);
}

/* on_drained must not overtake on_open or on_high_water. Updating schedules the write again. */
static bool held_back(const tl__conn *conn)
{
    return conn->life != CONN_OPEN ||
           (conn->owed & (OWES_OPEN | OWES_HIGH_WATER | OWES_DETACHED) && !is_closing(conn));
}

bool tl__output_start_writes(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)ctx, (void)phase;
    tl__net_loop *net = arg;
    for (struct link *link; (link = list_pop(&net->unsent));) {
        tl__output *output = container_of(link, tl__output, place);
        if (unlikely(held_back(output->conn)))
            continue;
        if (unlikely(output->conn->filtering))
            start_filtered_write(net, output->conn);
        else
            start_write(net, output);
    }
    return false;
}

/* Returns whether the socket took all that it was offered. */
static bool write_now(tl__conn *conn)
{
    struct iovec vectors[FLUSH_VECTORS];
    const tl__queue *queue = conn->filtering ? tl__wire_fill(conn) : &conn->queued->queue;
    if (!queue)
        return false;
    tl__gathered front = tl__queue_gather(queue, vectors, FLUSH_VECTORS);
    int64_t sent =
        front.count ? tl_socket_sendv(conn_ctx(conn), conn->fd, vectors, front.count) : 0;
    if (sent < 0 && sent != -EAGAIN && sent != -EINTR && sent != -ENOSYS)
        tl__conn_break(conn, (int)sent);
    if (sent <= 0)
        return false;
    note_traffic(conn);
    advance(conn, (size_t)sent);
    return (size_t)sent == front.size;
}

void tl__output_flush(tl__conn *conn)
{
    if (!conn->queued || conn->queued->write != WRITE_NONE || conn->life != CONN_OPEN ||
        is_detaching(conn) || !tl_get(conn_ctx(conn), conn->id.sub))
        return;
    stop_delaying(conn);
    size_t before = conn->queued->queue.size;
    while (write_now(conn) && conn->queued)
        continue;
    tl__output_schedule(conn);
    /* A filter's own bytes may be left behind the user's last. */
    bool has_drained = !conn->queued || (before && !conn->queued->queue.size);
    if (has_drained && is_drain_awaited(conn)) {
        conn->owed |= conn->set->net->released_count ? OWES_RELEASES : 0;
        tl__conn_update_soon(conn);
    }
}
