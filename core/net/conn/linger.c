/* The end of a connection whose output the kernel has taken.
 *
 * Closing a TCP socket with input unread, or getting more afterwards, makes the kernel reset the
 * peer and drop the output that it still holds. So the socket stays open, discarding input, until
 * the peer has acknowledged everything. No event tells of that: it is checked when the peer's FIN
 * comes, and on a timer. */
#include "core/net/conn/conn.h"
#include "core/net/socket.h"
#include "core/net/traffic.h"

/* The time between checks doubles, so that a short wait ends soon and a long one costs little. */
#define FIRST_INTERVAL (2 * TL_MSEC)
#define LONGEST_INTERVAL (250 * TL_MSEC)

/* Belongs to its timer. */
typedef struct {
    tl__conn *conn;
    size_t unacknowledged; /* at the last check */
    int64_t deadline;      /* for the next progress */
    int64_t interval;
} linger;

void tl__conn_send_fin(tl__conn *conn)
{
    if (conn->shut)
        return;
    conn->shut = true;
    /* It fails only after a reset, which is reported elsewhere with its proper error. */
    conn->fin_sent = tl_socket_shutdown(conn_ctx(conn), conn->fd, SHUT_WR) == 0;
}

/* Bytes, without the FIN. */
static size_t unacknowledged(const tl__conn *conn)
{
    size_t left = tl__socket_unacknowledged(conn_ctx(conn), conn->fd);
    return left ? left - conn->fin_sent : 0;
}

static void note_progress(linger *self, size_t left, int64_t now)
{
    int64_t span = self->conn->set->opts.linger_ns;
    self->unacknowledged = left;
    self->deadline = span == TL_FOREVER ? INT64_MAX : time_add(now, span);
}

static int64_t next_check(const linger *self, int64_t now)
{
    return self->interval < self->deadline - now ? now + self->interval : self->deadline;
}

static void check(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    linger *self = arg;
    int64_t now = tl_clock(ctx);
    size_t left = unacknowledged(self->conn);
    if (left < self->unacknowledged)
        note_progress(self, left, now);
    /* While there is a stream, that brings the news of a reset. */
    int error =
        left && !self->conn->receiving ? tl__socket_error(conn_ctx(self->conn), self->conn->fd) : 0;
    if (!error && now >= self->deadline)
        error = -ETIMEDOUT;
    if (error || !left) {
        tl__conn_fail(self->conn, left ? error : 0);
        return;
    }
    self->interval = self->interval < LONGEST_INTERVAL / 2 ? 2 * self->interval : LONGEST_INTERVAL;
    (void)tl_timer_rearm_at(ctx, tick->timer, next_check(self, now));
}

static int start_checking(tl_ctx *ctx, tl__conn *conn, size_t left)
{
    linger *self = tl_alloc(ctx, sizeof *self);
    if (!self)
        return -ENOMEM;
    int64_t now = tl_clock(ctx);
    *self = (linger){.conn = conn, .interval = FIRST_INTERVAL};
    note_progress(self, left, now);
    tl_timer_opts timer = tl_timer_make(check, self);
    timer.owner = conn->id.sub;
    timer.on_drop = tl_dealloc;
    int error = tl_timer_at(ctx, &timer, next_check(self, now), NULL);
    if (error)
        tl_dealloc(ctx, self);
    return error;
}

void tl__linger(tl__conn *conn)
{
    size_t left = unacknowledged(conn);
    /* With nothing to wait for and no more input to fear, the close itself may send the FIN. What
     * a Unix socket has sent is in its peer's hands already. */
    if (!conn->lingering && (left || !conn->at_end) &&
        tl__socket_is_tcp(conn_ctx(conn), conn->fd)) {
        tl__conn_send_fin(conn);
        conn->lingering = true;
        int error = left ? start_checking(conn_ctx(conn), conn, left) : 0;
        if (error)
            tl__conn_fail(conn, error);
    }
    if (!left || !conn->lingering)
        conn->dead = true;
}

int tl__linger_end(tl__conn *conn, int reason)
{
    bool outstanding = reason && unacknowledged(conn);
    /* A FIN after lost output would pass a cut stream off as a whole one. */
    if (conn->aborted || conn->output || conn->broken)
        tl__socket_reset_on_close(conn_ctx(conn), conn->fd);
    else if (!conn->at_end &&
             (conn->closing || (outstanding && tl__socket_is_tcp(conn_ctx(conn), conn->fd))))
        tl__socket_discard_input(conn_ctx(conn), conn->fd);
    return conn->lingering && !outstanding && !conn->aborted ? 0 : reason;
}
