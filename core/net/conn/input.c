/* A connection's input: on_data reads the pool's buffer in place, and only what it leaves, or what
 * comes during a pause, is copied. So a connection that does not consume never holds the pool. */
#include <thinloop/socket.h>
#include <thinloop/system.h>

#include "core/net/conn/filter.h"
#include "core/net/traffic.h"

enum {
    BULK_CREDIT = 16 /* how many small reads in a row end a spell of bulk */
};

/* This is the reason even if the socket has failed, whose own error would vouch for the input. */
static void lose_input(tl__conn *conn, int error)
{
    if (!is_dead(conn))
        conn->reason = error;
    tl__conn_fail(conn, error);
}

static void add_unconsumed(tl__conn *conn, const char *data, size_t size)
{
    int error = tl__unconsumed_append(&conn->set->net->spares, &conn->unconsumed, data, size);
    if (error)
        lose_input(conn, error);
}

/* A paused connection is spared, since on_data may have left whole frames. It is the stream's own
 * bound that limits what can be added to them. */
static void check_cap(tl__conn *conn, size_t left)
{
    if (left > conn->set->opts.max_input && !conn->pause && !is_closing(conn))
        lose_input(conn, -EMSGSIZE);
}

void tl__input_deliver(tl__conn *conn)
{
    (void)take_owed(conn, OWES_DATA);
    if (!conn->set->opts.on_data)
        input_free(conn);
    if (!conn->unconsumed)
        return;
    bool was_plain = !conn->filtering;
    /* Taken out for the call, in case the callback deletes the subscriber. */
    tl_buffer *unconsumed = conn->unconsumed;
    tl__net_loop *net = conn->set->net;
    tl_conn id = conn->id;
    conn->unconsumed = NULL;
    net->delivery = &(tl__delivery){conn, unconsumed};
    CALL(net->ctx, id.sub, conn->set->opts.on_data, conn->payload, id, unconsumed);
    net->delivery = NULL;
    if (!unconsumed->size || !tl_get(net->ctx, id.sub)) {
        tl__unconsumed_free(&net->spares, unconsumed);
        return;
    }
    conn->unconsumed = unconsumed;
    if (unlikely(conn->filtering) && was_plain) {
        /* on_data has started a filter, and then put bytes back that it had moved out. */
        tl__filter_keep(conn, unconsumed->data, unconsumed->size);
        input_free(conn);
        return;
    }
    tl__unconsumed_shrink(&net->spares, unconsumed);
    check_cap(conn, unconsumed->size);
}

static NOINLINE void deliver_copy(tl__conn *conn, const char *data, size_t size)
{
    add_unconsumed(conn, data, size);
    if (!conn->pause && !is_dead(conn))
        tl__input_deliver(conn);
}

/* Consuming leaves a view's end where it was. After any other change, on_data may have moved the
 * view to a place that we cannot know. */
static bool has_same_end(const tl_buffer *view, const tl_buf *buf)
{
    return (uintptr_t)view->data + view->size == (uintptr_t)buf->data + buf->size;
}

/* Sees to whatever on_data has left in a view, or has done with its buffer. */
static NOINLINE void keep_remainder(tl_ctx *ctx, tl__conn *conn, tl_buf *buf, tl_buffer *view)
{
    tl__net_loop *net = conn->set->net;
    if (!has_same_end(view, buf))
        net->given_away = buf;
    if (net->delivering_is_queued || net->given_away)
        (void)tl_buf_keep(ctx, buf);
    net->delivering_is_queued = false;
    check_cap(conn, view->size);
    if (view->size && !is_dead(conn))
        (conn->filtering ? tl__filter_keep : add_unconsumed)(conn, view->data, view->size);
    if (view->opaque.memory)
        tl_buffer_free(view);
}

static ALWAYS_INLINE void deliver_in_place(tl_ctx *ctx, tl__conn *conn, tl_buf *buf, bool timed)
{
    tl__net_loop *net = conn->set->net;
    tl_buffer view = {.data = (const char *)buf->data, .size = buf->size, .opaque.ctx = ctx};
    net->delivering = buf;
    net->delivery = &(tl__delivery){conn, &view};
    if (timed)
        CALL(ctx, conn->id.sub, conn->set->opts.on_data, conn->payload, conn->id, &view);
    else
        conn->set->opts.on_data(ctx, conn->payload, conn->id, &view);
    net->delivering = NULL;
    net->delivery = NULL;
    if (unlikely(view.size || !has_same_end(&view, buf) || net->delivering_is_queued))
        keep_remainder(ctx, conn, buf, &view);
}

/* Returns false if the subscriber has been deleted. */
static bool deliver_decoded(tl_ctx *ctx, tl__conn *conn, tl_buffer *source)
{
    tl_sub sub = conn->id.sub;
    for (size_t total = 0; tl__filter_decode(conn, source, &total);) {
        if (is_closing(conn)) {
            input_free(conn);
        } else if (!conn->pause) {
            tl__input_deliver(conn);
            if (!tl_get(ctx, sub))
                return false;
            flush_after_callback(conn);
        }
    }
    return true;
}

void tl__input_deliver_filtered(tl__conn *conn)
{
    (void)deliver_decoded(conn_ctx(conn), conn, &conn->filtering->undecoded);
}

/* The filter reads the pool's buffer in place, unless earlier input is waiting. */
static void on_bytes_to_filter(tl_ctx *ctx, tl__conn *conn, tl_buf *buf)
{
    const tl__filtering *filtering = conn->filtering;
    if (has_peer_ended(conn) || (is_closing(conn) && filtering->stage == FILTER_FINISHED))
        return;
    tl_buffer view = {.data = (const char *)buf->data, .size = buf->size};
    if (!filtering->undecoded.size && wants_decoding(conn)) {
        tl__net_loop *net = conn->set->net;
        net->delivering = buf;
        bool is_alive = deliver_decoded(ctx, conn, &view);
        net->delivering = NULL;
        if (!is_alive || is_dead(conn))
            return;
        bool is_ready_for_more = !view.size && wants_decoding(conn);
        if (is_ready_for_more)
            return;
    }
    tl__filter_keep(conn, view.data, view.size);
    if (!filtering->has_backlog && tl_get(ctx, conn->id.sub))
        tl__conn_update(conn);
}

/* To change pools the stream is cancelled, and its final callback starts it again. */
static void choose_pool(tl_ctx *ctx, tl__conn *conn, size_t received)
{
    bool was_bulk = conn->bulk_credit > 0;
    if (received >= TL__SMALL_BUFFER_SIZE)
        conn->bulk_credit = BULK_CREDIT;
    else if (was_bulk)
        conn->bulk_credit--;
    if (was_bulk != (conn->bulk_credit > 0))
        (void)tl_op_cancel(ctx, &conn->op);
}

static inline bool can_deliver_in_place(const tl__conn *conn)
{
    return !conn->unconsumed && !conn->pause && !conn->set->net->given_away;
}

static void on_bytes_for_user(tl_ctx *ctx, tl__conn *conn, tl_buf *buf)
{
    if (is_detaching(conn))
        add_unconsumed(conn, (const char *)buf->data, buf->size);
    else if (!conn->set->opts.on_data)
        return;
    else if (can_deliver_in_place(conn))
        deliver_in_place(ctx, conn, buf, true);
    else
        deliver_copy(conn, (const char *)buf->data, buf->size);
    flush_after_callback(conn);
}

static NOINLINE void on_bytes(tl_ctx *ctx, tl__conn *conn, tl_buf *buf)
{
    tell_observers(conn, EVENT_RECEIVED);
    if (is_dead(conn))
        return;
    if (!is_closing(conn)) {
        note_traffic(conn);
        choose_pool(ctx, conn, buf->size);
    }
    if (conn->filtering)
        on_bytes_to_filter(ctx, conn, buf);
    else if (!is_closing(conn))
        on_bytes_for_user(ctx, conn, buf);
}

/* Whether on_bytes would have nothing to do but deliver them in place. */
static inline bool is_plain_request(const tl__conn *conn, const tl_buf *buf)
{
    return conn->life == CONN_OPEN && conn->input == INPUT_OPEN && !conn->bulk_credit &&
           buf->size < TL__SMALL_BUFFER_SIZE && conn->set->is_plain && !conn->filtering &&
           can_deliver_in_place(conn);
}

/* A worker that sends a file may have taken the socket's one error, and its result may be turns
 * away. Our FIN has yet to follow the file, so only a reset can have left the socket unconnected.
 */
static bool hides_reset(const tl__conn *conn)
{
    tl_address peer;
    return conn->queued && conn->queued->queue.files &&
           tl_socket_peer(conn_ctx(conn), conn->fd, &peer) == -ENOTCONN;
}

static NOINLINE void on_stream_end(tl__conn *conn, int error)
{
    conn->monitor = MONITOR_NONE;
    conn->is_recalling_input = false;
    if (!error && hides_reset(conn))
        error = -ECONNRESET;
    if (!error && conn->filtering)
        conn->filtering->has_fin = true;
    else if (!error)
        tl__conn_end_input(conn);
    else if (error != -ECANCELED)
        tl__conn_break(conn, error);
    /* A write that meets a reset takes the socket's one error, and leaves what looks like a FIN. So
     * its result, which comes in this turn, has to be heard first. */
    if (!error && conn->queued)
        tl__conn_update_soon(conn);
    else
        tl__conn_update(conn);
}

static void on_received(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    tl__conn *conn = self;
    assert(conn->monitor == MONITOR_STREAM && (!has_peer_ended(conn) || conn->filtering));
    if (unlikely(!result->more))
        on_stream_end(conn, result->error);
    else if (likely(is_plain_request(conn, result->buf) && !result->timed))
        deliver_in_place(ctx, conn, result->buf, false);
    else
        on_bytes(ctx, conn, result->buf);
}

/* The first call for a pool makes it. */
static int get_pool(tl__net_loop *net, bool bulk, tl_bufpool **out)
{
    tl_bufpool **pool = bulk ? &net->bulk_pool : &net->small_pool;
    size_t count = bulk ? TL__BULK_BUFFERS : TL__SMALL_BUFFERS;
    size_t size = bulk ? TL__BULK_BUFFER_SIZE : TL__SMALL_BUFFER_SIZE;
    int error = *pool ? 0 : tl_bufpool_new(net->ctx, count, size, pool);
    *out = *pool;
    return error;
}

static int start_receiving(tl_ctx *ctx, tl__conn *conn)
{
    tl_bufpool *pool = NULL;
    int error = get_pool(conn->set->net, conn->bulk_credit > 0, &pool);
    if (error || (error = tl__trouble_unwatch(ctx, conn)))
        return error;
    conn->op.on_done = on_received;
    conn->op.deadline = 0;
    conn->op.flags = TL_OP_LAYER;
    error = tl_recv_stream_bounded(ctx, conn->id.sub, &conn->op, pool, conn->set->opts.max_input);
    if (!error)
        conn->monitor = MONITOR_STREAM;
    return error;
}

int tl__input_sync_io(tl__conn *conn)
{
    tl_ctx *ctx = conn_ctx(conn);
    if (is_closing(conn))
        input_free(conn);
    /* A closing connection reads on, lest a peer that writes before it reads never gets to. */
    bool wanted = conn->filtering ? filter_wants_input(conn) && !conn->filtering->has_backlog
                                  : !has_peer_ended(conn) && (!conn->pause || is_closing(conn));
    if (conn->monitor != MONITOR_STREAM)
        return wanted ? start_receiving(ctx, conn) : tl__trouble_watch(ctx, conn);
    return wanted ? 0 : tl_op_cancel(ctx, &conn->op);
}

static bool is_listening(const tl__conn *conn)
{
    return conn->set->opts.on_data && !conn->pause && !is_closing(conn) && !is_dead(conn);
}

/* A pause and a resume ask for the unconsumed input again, and no later turn will do it, so it
 * comes for as long as on_data consumes any. Returns false if the subscriber has been deleted. */
static bool deliver_again(tl_ctx *ctx, tl_sub sub, tl__conn *conn)
{
    for (size_t before = SIZE_MAX; tl_get(ctx, sub); tl__input_deliver(conn)) {
        if (!is_listening(conn) || !(conn->owed & OWES_DATA) || !conn->unconsumed ||
            conn->unconsumed->size >= before)
            return true;
        before = conn->unconsumed->size;
    }
    return false;
}

/* Returns false if the subscriber has been deleted. on_data may start a filter on the way. */
static bool deliver_last(tl_ctx *ctx, tl_sub sub, tl__conn *conn)
{
    char bytes[TL__LAST_READ_SIZE];
    for (size_t taken = 0, bound = SIZE_MAX; deliver_again(ctx, sub, conn);) {
        if (taken >= bound || !is_listening(conn) || conn->filtering)
            return true;
        ssize_t size = tl_socket_recv(ctx, conn->fd, bytes, sizeof bytes, 0);
        if (size == -ENOMEM || size == -ENOBUFS)
            lose_input(conn, (int)size);
        if (size <= 0)
            return true;
        if (!taken)
            bound = (size_t)size + tl__socket_input_bound(ctx, conn->fd);
        taken += (size_t)size;
        deliver_copy(conn, bytes, (size_t)size);
    }
    return false;
}

void tl__input_read_last(tl__conn *conn)
{
    tl_ctx *ctx = conn_ctx(conn);
    tl_sub sub = conn->id.sub;
    /* What the stream has taken comes first, and its final callback leads back here. */
    if (conn->monitor == MONITOR_STREAM &&
        (is_listening(conn) || (conn->filtering && filter_wants_input(conn)))) {
        (void)tl_op_cancel(ctx, &conn->op);
        return;
    }
    if (!deliver_last(ctx, sub, conn))
        return;
    /* A detach takes the rest of the input along, and has asked for an update. */
    if (is_detaching(conn) && !is_dead(conn))
        return;
    if (conn->filtering && !is_dead(conn) && tl__filter_read_last(conn)) {
        tl__conn_update_soon(conn);
        return;
    }
    tl__conn_die(conn, conn->reason);
    (void)tl_delete(ctx, sub);
}
