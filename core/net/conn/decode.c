/* A connection's input, on its way through a filter. */
#include <thinloop/system.h>

#include "core/net/buffer.h"
#include "core/net/conn/filter.h"
#include "core/net/traffic.h"

enum {
    /* The filter is given room for its input and for a record of TLS that it has begun already. */
    LEAST_ROOM = 16 * 1024,
    MOST_AT_ONCE = 2 * TL__BULK_BUFFER_SIZE,
};

void tl__filter_keep(tl__conn *conn, const char *data, size_t size)
{
    int error = tl_buffer_append(&conn->filtering->undecoded, data, size);
    if (error)
        tl__filter_fail(conn, error, NULL);
}

/* Whether the socket's input is over, and the connection has yet to judge how. One that is broken
 * has its reason, and one that is closing does not care. */
static bool has_wire_ended(const tl__conn *conn)
{
    return conn->filtering->has_fin && conn->life == CONN_OPEN && !is_closing(conn);
}

/* After a reset, the socket's end of input does not say that the peer had sent a FIN. */
static bool ends_in_fin(const tl__conn *conn)
{
    return has_wire_ended(conn) && conn->filtering->reset != -ECONNRESET;
}

static tl__wire_call begin_call(tl__conn *conn, const tl_buffer *source)
{
    return (tl__wire_call){.wire = {.input = {.data = source->data, .size = source->size},
                                    .has_ended = ends_in_fin(conn)},
                           .conn = conn};
}

/* Consumes what the filter has, and fails the connection unless it can go on. */
static void end_call(const tl__wire_call *call, tl_buffer *source, int64_t result)
{
    tl__conn *conn = call->conn;
    tl_buffer_consume(source, source->size - call->wire.input.size);
    if (!source->size && source->opaque.memory)
        tl_buffer_free(source);
    if (result < 0 && result != -EAGAIN)
        tl__filter_fail(conn, (int)result, call->wire.why);
    else if (result < 0 && source->size > TL_FILTER_INPUT_LIMIT)
        tl__filter_fail(conn, -EMSGSIZE, "The peer sent more than its filter could hold.");
}

int tl__filter_shake_hands(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    tl_filter_step_fn *handshake = self->filter->opts.handshake;
    tl__wire_call call = begin_call(conn, &self->undecoded);
    int error = handshake ? handshake(self->state, &call.wire) : 0;
    if (error == -EAGAIN && self->has_fin && conn->life == CONN_OPEN) {
        error = -ECONNABORTED;
        call.wire.why = "The peer closed the connection during the handshake.";
    }
    end_call(&call, &self->undecoded, error);
    return error < 0 ? error : 0;
}

/* A `write` that has refused is tried again after any `read` that can have changed its mind. */
static void note_progress(tl__conn *conn, bool has_consumed, int64_t result)
{
    tl__filtering *self = conn->filtering;
    bool was_in_vain = self->is_starved && !has_consumed && result == -EAGAIN;
    self->is_starved = result == -EAGAIN;
    if (self->needs_input && !was_in_vain) {
        self->needs_input = false;
        tl__conn_update_soon(conn);
    }
}

static int64_t call_read(tl__conn *conn, tl_buffer *source, char *data, size_t room)
{
    tl__filtering *self = conn->filtering;
    tl__wire_call call = begin_call(conn, source);
    int64_t size = self->filter->opts.read(self->state, &call.wire, data, room);
    assert(size <= (int64_t)room);
    note_progress(conn, call.wire.input.size < source->size, size);
    if (size == -EAGAIN && has_wire_ended(conn)) {
        size = ends_in_fin(conn) ? -ECONNABORTED : -ECONNRESET;
        call.wire.why = "The stream was cut short.";
    }
    end_call(&call, source, size);
    return size;
}

bool tl__filter_decode(tl__conn *conn, tl_buffer *source, size_t *total)
{
    conn->filtering->has_backlog = false;
    if (!wants_decoding(conn))
        return false;
    if (*total >= MOST_AT_ONCE) {
        conn->filtering->has_backlog = true;
        tl__conn_update_soon(conn);
        return false;
    }
    tl__spares *spares = &conn->set->net->spares;
    size_t room =
        LEAST_ROOM + (source->size < TL__BULK_BUFFER_SIZE ? source->size : TL__BULK_BUFFER_SIZE);
    int error = tl__unconsumed_reserve(spares, &conn->unconsumed, room);
    if (error) {
        tl__filter_fail(conn, error, NULL);
        return false;
    }
    tl_buffer *input = conn->unconsumed;
    int64_t size = call_read(conn, source, tl__buffer_end(input), room);
    if (size > 0) {
        input->size += (size_t)size;
        *total += (size_t)size;
    }
    if (!input->size)
        input_free(conn);
    else if (size <= 0 || conn->pause)
        tl__unconsumed_shrink(spares, input);
    if (!size) {
        tl__conn_end_input(conn);
        tl__conn_update_soon(conn);
    }
    return size > 0 && !is_dead(conn);
}

bool tl__filter_read_last(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    if (self->stage == FILTER_WAITING || (self->has_backlog && !is_closing(conn)))
        return true;
    if (self->has_read_last || !filter_wants_input(conn))
        return false;
    self->has_read_last = true;
    tl_ctx *ctx = conn_ctx(conn);
    char bytes[TL__LAST_READ_SIZE];
    size_t taken = 0;
    for (size_t bound = tl__socket_input_bound(ctx, conn->fd); taken <= bound && !is_dead(conn);) {
        ssize_t size = tl_socket_recv(ctx, conn->fd, bytes, sizeof bytes, 0);
        if (size == -ENOMEM || size == -ENOBUFS)
            tl__filter_fail(conn, (int)size, NULL);
        if (size <= 0)
            break;
        taken += (size_t)size;
        tl__filter_keep(conn, bytes, (size_t)size);
    }
    return taken > 0;
}
