/* The end of a connection whose output the kernel has taken.
 *
 * Closing a TCP socket with input unread, or getting more afterwards, makes the kernel reset the
 * peer and drop the output that it still holds. So the socket stays open, discarding input, until
 * the peer has acknowledged everything. No event tells of that: it is checked when the peer's FIN
 * comes, and on a timer. */
#include "core/net/conn/filter.h"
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
    assert(conn->output == OUTPUT_ENDING && !conn->queued);
    conn->output = OUTPUT_ENDED;
    /* It fails only after a reset, which is reported elsewhere with its proper error. */
    conn->fin_counted = tl_socket_shutdown(conn_ctx(conn), conn->fd, SHUT_WR) == 0;
}

static int deferred_reset(const tl__conn *conn)
{
    return conn->filtering ? conn->filtering->reset : 0;
}

/* A filter's farewell is waited for only while more input could make the kernel drop it. */
static size_t unacknowledged(const tl__conn *conn)
{
    bool has_input_stopped = has_peer_ended(conn) || deferred_reset(conn);
    return tl__socket_unacknowledged(conn_ctx(conn), conn->fd,
                                     has_input_stopped ? trailer_size(conn) : conn->fin_counted);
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
    int error = left && self->conn->monitor != MONITOR_STREAM
                    ? tl__socket_error(conn_ctx(self->conn), self->conn->fd)
                    : 0;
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
    assert(conn->life == CONN_OPEN && conn->output != OUTPUT_OPEN && !conn->queued);
    tl_ctx *ctx = conn_ctx(conn);
    size_t left = unacknowledged(conn);
    int error = left ? deferred_reset(conn) : 0;
    /* With nothing to wait for and no more input to fear, the close itself may send the FIN. What
     * a Unix socket has sent is in its peer's hands already. */
    if (!error && conn->output != OUTPUT_LINGERING && (left || !has_peer_ended(conn)) &&
        tl__socket_is_tcp(ctx, conn->fd)) {
        if (conn->output == OUTPUT_ENDING)
            tl__conn_send_fin(conn);
        conn->output = OUTPUT_LINGERING;
        error = left ? start_checking(ctx, conn, left) : 0;
    }
    if (error || !left || conn->output != OUTPUT_LINGERING)
        tl__conn_die(conn, error);
}

int tl__linger_end(tl__conn *conn)
{
    assert(is_dead(conn));
    tl_ctx *ctx = conn_ctx(conn);
    /* A FIN after lost output would pass a cut stream off as a whole one. That goes for a client
     * that gives up too, since the kernel may have connected it meanwhile. */
    bool resets =
        conn->life == CONN_ABORTED || conn->life == CONN_FAILED || queued_load(conn).bytes;
    if (resets && conn->fd >= 0)
        tl__socket_reset_on_close(ctx, conn->fd);
    if (conn->life == CONN_ABORTED || conn->life == CONN_ABANDONED)
        return conn->reason;
    bool outstanding = conn->reason && unacknowledged(conn);
    if (!resets && !has_peer_ended(conn) &&
        (is_closing(conn) || (outstanding && tl__socket_is_tcp(ctx, conn->fd))))
        tl__socket_discard_input(ctx, conn->fd);
    return conn->output == OUTPUT_LINGERING && !outstanding ? 0 : conn->reason;
}
