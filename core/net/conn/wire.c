/* A connection's output, on its way through a filter. */
#include <thinloop/file.h>
#include <thinloop/system.h>

#include "core/net/conn/filter.h"

enum {
    /* A slow reader costs this much beside its queue, and a larger batch would leave the cache. */
    BATCH_SIZE = 128 * 1024,
    BATCH_VECTORS = 256,
    LEAST_WIRE_CAP = 1 << 20,
};

int tl__wire_add(tl__conn *conn, const char *data, size_t size)
{
    tl__filtering *self = conn->filtering;
    tl__net_loop *net = conn->set->net;
    int error = conn->queued ? 0 : tl__output_new(conn);
    if (error)
        return error;
    if (!self->wire &&
        (self->wire = tl__spares_take(&net->spares, TL__SPARE_WIRE, sizeof *self->wire)))
        queue_init(self->wire);
    error = self->wire ? tl__queue_copy(net, self->wire, data, size) : -ENOMEM;
    /* Some of the bytes may be in the wire, so the filter has no way to go on. */
    if (error)
        tl__conn_fail(conn, error);
    return error;
}

static bool is_wire_full(const tl__conn *conn, size_t added)
{
    const tl__filtering *self = conn->filtering;
    size_t cap = conn->set->opts.max_output;
    size_t there = self->wire ? self->wire->size - self->batch_left : 0;
    return !load_fits((tl__load){.cost = there}, (tl__load){.cost = added},
                      cap > LEAST_WIRE_CAP ? cap : LEAST_WIRE_CAP);
}

int tl_wire_send(tl_wire *wire, const void *data, size_t size)
{
    const tl__wire_call *call = container_of(wire, tl__wire_call, wire);
    tl__conn *conn = call->conn;
    if (conn->filtering->stage == FILTER_FINISHED)
        return -EPIPE;
    if (!size || conn->life != CONN_OPEN)
        return 0;
    int error =
        !call->is_batch && is_wire_full(conn, size) ? -ENOBUFS : tl__wire_add(conn, data, size);
    if (error)
        return error;
    conn->filtering->trailing += size;
    if (!call->is_batch) {
        tl__output_hurry(conn);
        tl__output_schedule(conn);
    }
    return 0;
}

void tl__wire_free(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    if (!self->wire)
        return;
    queue_free(conn->set->net, self->wire);
    spares_give(&conn->set->net->spares, TL__SPARE_WIRE, self->wire);
    self->wire = NULL;
}

void tl__filter_fail(tl__conn *conn, int error, const char *why)
{
    if (is_dead(conn))
        return;
    tl__filtering *self = conn->filtering;
    if (self->wire && (conn->queued->write == WRITE_NONE || self->file_block)) {
        struct iovec vectors[VECTORS];
        size_t count = tl__queue_gather(self->wire, vectors, VECTORS).count;
        (void)tl_socket_sendv(conn_ctx(conn), conn->fd, vectors, count);
    }
    self->why = why;
    /* This is the reason even if the socket has failed, since the one often leads to the other. */
    conn->reason = error;
    tl__conn_fail(conn, error);
}

/* Sees to an error of `write` or `farewell`. */
static void on_refusal(const tl__wire_call *call, int error)
{
    tl__conn *conn = call->conn;
    if (error != -EAGAIN) {
        tl__filter_fail(conn, error, call->wire.why);
    } else if (has_peer_ended(conn)) {
        tl__filter_fail(conn, -ECONNABORTED, "The peer's input ended before we could send.");
    } else {
        conn->filtering->needs_input = true;
        tl__conn_update_soon(conn);
    }
}

static int add_unfiltered(tl__conn *conn, const struct iovec *vectors, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = tl__wire_add(conn, vectors[i].iov_base, vectors[i].iov_len);
    return error;
}

static void add_batch(tl__conn *conn, const struct iovec *vectors, size_t count, size_t size)
{
    tl__filtering *self = conn->filtering;
    tl__wire_call call = {.conn = conn, .is_batch = true};
    int error = self->unfiltered
                    ? add_unfiltered(conn, vectors, count)
                    : self->filter->opts.write(self->state, &call.wire, vectors, count);
    if (error < 0) {
        on_refusal(&call, error);
        return;
    }
    if (!self->wire) {
        tl__filter_fail(conn, -EINVAL, "The filter has made nothing of the output.");
        return;
    }
    self->batch = size;
    self->batch_left = self->wire->size;
    self->trailing = 0;
}

/* How many bytes at the front of the queue the next batch may take. */
static size_t batch_limit(const tl__conn *conn)
{
    const tl__filtering *self = conn->filtering;
    if (self->batch || !conn->queued->queue.size)
        return 0;
    if (self->unfiltered)
        return self->unfiltered < BATCH_SIZE ? self->unfiltered : BATCH_SIZE;
    return self->stage == FILTER_OPEN && may_write(conn) ? BATCH_SIZE : 0;
}

tl__queue *tl__wire_fill(tl__conn *conn)
{
    struct iovec vectors[BATCH_VECTORS];
    size_t limit = batch_limit(conn), count = 0, size = 0;
    for (const tl__segment *at = conn->queued->queue.first;
         at && at->kind != SEGMENT_FILE && size < limit && count < BATCH_VECTORS; at = at->next) {
        size_t part = at->size < limit - size ? at->size : limit - size;
        vectors[count++] = (struct iovec){.iov_base = at->data, .iov_len = part};
        size += part;
    }
    if (count)
        add_batch(conn, vectors, count, size);
    return is_dead(conn) ? NULL : conn->filtering->wire;
}

static void free_file_block(tl__conn *conn)
{
    spares_give(&conn->set->net->spares, TL__SPARE_FILE_BLOCK, conn->filtering->file_block);
    conn->filtering->file_block = NULL;
}

bool tl__wire_needs_file(const tl__conn *conn)
{
    return batch_limit(conn) && conn->queued->queue.first->kind == SEGMENT_FILE;
}

int tl__wire_read_file(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    const tl__segment *file = conn->queued->queue.first;
    size_t limit = batch_limit(conn);
    self->file_block = tl__spares_take(&conn->set->net->spares, TL__SPARE_FILE_BLOCK, BATCH_SIZE);
    if (!self->file_block)
        return -ENOMEM;
    int error =
        tl_pread_fd(conn_ctx(conn), conn->id.sub, &conn->queued->op, file->fd, self->file_block,
                    file->size < limit ? file->size : limit, file->offset);
    if (error)
        free_file_block(conn);
    return error;
}

void tl__wire_end_read(tl__conn *conn, size_t size)
{
    if (size && conn->life == CONN_OPEN)
        add_batch(conn, &(struct iovec){conn->filtering->file_block, size}, 1, size);
    free_file_block(conn);
}

size_t tl__wire_pop(tl__conn *conn, size_t size)
{
    tl__filtering *self = conn->filtering;
    /* With no wire, the write was under way before the filter came. */
    size_t gone = size;
    if (self->wire) {
        tl__queue_pop(conn->set->net, self->wire, size);
        if (!self->wire->size)
            tl__wire_free(conn);
        self->batch_left -= size < self->batch_left ? size : self->batch_left;
        gone = self->batch_left ? 0 : self->batch;
        self->batch -= gone;
    }
    if (self->unfiltered && !(self->unfiltered -= gone))
        tl__conn_update_soon(conn);
    return gone;
}

void tl__wire_say_farewell(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    tl__wire_call call = {.conn = conn};
    tl_filter_step_fn *farewell = self->filter->opts.farewell;
    size_t before = self->trailing;
    int error = farewell ? farewell(self->state, &call.wire) : 0;
    if (error < 0) {
        on_refusal(&call, error);
        return;
    }
    self->stage = FILTER_FINISHED;
    self->has_farewell = self->trailing > before;
}
