/* A connection's input: on_data reads the pool's buffer in place, and only what it leaves, or what
 * comes during a pause, is copied. So a connection that does not consume never holds the pool. */
#include <thinloop/socket.h>

#include "core/net/conn.h"
#include "core/net/socket.h"

/* How many small reads in a row end a spell of bulk. */
enum {
    BULK_CREDIT = 16
};

void tl__input_free(tl__conn *conn)
{
    if (conn->rest)
        tl__hub_give_input(conn->group->hub, conn->rest);
    conn->rest = NULL;
}

static void add_to_rest(tl__conn *conn, const tl_buffer *bytes)
{
    if (!conn->rest)
        conn->rest = tl__hub_take_input(conn->group->hub);
    if (!conn->rest || tl_buffer_append(conn->rest, bytes->data, bytes->size))
        tl__conn_fail(conn, -ENOMEM);
}

/* The cap spares a paused connection: a stream may have taken any amount before its cancel, and
 * takes no more after it. */
static void check_cap(tl__conn *conn, size_t left)
{
    if (left > conn->group->opts.max_input && !conn->paused && !conn->closing)
        tl__conn_fail(conn, -EMSGSIZE);
}

void tl__input_deliver(tl__conn *conn)
{
    conn->data_due = false;
    if (!conn->rest)
        return;
    /* Taken out for the call, in case the callback deletes the subscriber. */
    tl_buffer *rest = conn->rest;
    tl__hub *hub = conn->group->hub;
    tl_conn id = conn->id;
    conn->rest = NULL;
    conn->group->opts.on_data(hub->ctx, conn->payload, id, rest);
    if (!rest->size || !tl_get(hub->ctx, id.sub)) {
        tl__hub_give_input(hub, rest);
        return;
    }
    conn->rest = rest;
    check_cap(conn, rest->size);
}

static void deliver_in_place(tl__conn *conn, tl_buf *buf, tl_buffer *view)
{
    tl__hub *hub = conn->group->hub;
    hub->delivering = buf;
    conn->group->opts.on_data(hub->ctx, conn->payload, conn->id, view);
    hub->delivering = NULL;
    check_cap(conn, view->size);
    if (view->size && !conn->doomed)
        add_to_rest(conn, view);
    if (view->opaque.memory)
        tl_buffer_free(view);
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

static void on_bytes(tl_ctx *ctx, tl__conn *conn, tl_buf *buf)
{
    tl_buffer view = {.data = (const char *)buf->data, .size = buf->size, .opaque.ctx = ctx};
    tl__group_touch(conn);
    choose_pool(ctx, conn, buf->size);
    if (!conn->group->opts.on_data)
        return;
    if (!conn->rest && !conn->paused) {
        deliver_in_place(conn, buf, &view);
        return;
    }
    add_to_rest(conn, &view);
    if (!conn->paused && !conn->doomed)
        tl__input_deliver(conn);
}

static void on_received(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    tl__conn *conn = self;
    if (result->more) {
        if (!conn->doomed && !conn->closing && tl_get(ctx, conn->id.sub))
            on_bytes(ctx, conn, result->buf);
        return;
    }
    conn->receiving = false;
    if (!result->error)
        conn->at_end = conn->end_due = true;
    else if (result->error != -ECANCELED)
        tl__conn_fail(conn, result->error);
    tl__conn_tend(conn);
}

static int start_receiving(tl_ctx *ctx, tl__conn *conn)
{
    tl_bufpool *pool = NULL;
    int error = tl__hub_pool(conn->group->hub, conn->bulk_credit > 0, &pool);
    if (error || (conn->watching && (error = tl_modify(ctx, conn->id.sub, 0))))
        return error;
    conn->watching = false;
    conn->op.on_done = on_received;
    conn->op.deadline = 0;
    error = tl_recv_stream(ctx, conn->id.sub, &conn->op, pool);
    conn->receiving = !error;
    return error;
}

/* With no stream to bring news of a reset, readiness has to. Errors pass any interest that is not
 * empty, and urgent data is the condition least likely to come. */
static int watch_for_reset(tl_ctx *ctx, tl__conn *conn)
{
    if (conn->watching)
        return 0;
    conn->watching = true;
    return tl_modify(ctx, conn->id.sub, TL_PRIORITY);
}

void tl__input_on_trouble(tl_ctx *ctx, void *self, const tl_event *event)
{
    tl__conn *conn = self;
    int error = event->ready & TL_ERROR ? tl__socket_error(event->fd) : 0;
    /* Anything but an error would be reported for ever, and reading will meet it in its place.
     * After urgent data there is still the peer's FIN to hang the watch on. */
    uint32_t next = event->ready == TL_PRIORITY ? TL_READ_CLOSED : 0;
    if (error || (error = tl_modify(ctx, event->sub, next)))
        tl__conn_fail(conn, error);
}

int tl__input_steer(tl__conn *conn)
{
    tl_ctx *ctx = conn->group->hub->ctx;
    /* A closing connection reads on, lest a peer that writes before it reads never gets to. */
    bool wanted = !conn->at_end && (!conn->paused || conn->closing);
    if (!conn->receiving)
        return wanted ? start_receiving(ctx, conn) : watch_for_reset(ctx, conn);
    return wanted ? 0 : tl_op_cancel(ctx, &conn->op);
}
