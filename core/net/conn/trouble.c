/* Hearing of a reset while no stream is receiving. */
#include "core/net/conn/conn.h"
#include "core/net/socket.h"
#include "core/net/traffic.h"

/* Errors pass any interest that is not empty, and urgent data is the condition least likely to
 * come. A connection that lingers asks for the error on its timer instead. */
int tl__trouble_watch(tl_ctx *ctx, tl__conn *conn)
{
    assert(conn->monitor != MONITOR_STREAM);
    if (conn->monitor == MONITOR_READINESS || conn->output == OUTPUT_LINGERING)
        return 0;
    conn->monitor = MONITOR_READINESS;
    return tl_modify(ctx, conn->id.sub, TL_PRIORITY);
}

int tl__trouble_unwatch(tl_ctx *ctx, tl__conn *conn)
{
    assert(conn->monitor != MONITOR_STREAM);
    int error = conn->monitor == MONITOR_READINESS ? tl_modify(ctx, conn->id.sub, 0) : 0;
    if (!error)
        conn->monitor = MONITOR_NONE;
    return error;
}

void tl__trouble_on_event(tl_ctx *ctx, void *self, const tl_event *event)
{
    tl__conn *conn = self;
    int error = event->ready & TL_ERROR ? tl__socket_error(ctx, event->fd) : 0;
    /* Anything but an error would be reported for ever, and reading will meet it in its place.
     * After urgent data there is still the peer's FIN to hang the watch on. */
    uint32_t next = event->ready == TL_PRIORITY ? TL_READ_CLOSED : 0;
    if (error || (error = tl_modify(ctx, event->sub, next)))
        tl__conn_break(conn, error);
    tl__conn_update_soon(conn);
}

ssize_t tl__trouble_peek(tl__conn *conn)
{
    ssize_t peeked = tl__socket_peek(conn_ctx(conn), conn->fd);
    if (peeked < 0 && peeked != -EAGAIN)
        tl__conn_break(conn, (int)peeked);
    return peeked;
}
