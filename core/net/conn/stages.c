/* A filter's stages: its handshake and its farewell, each with a timeout. */
#include "core/net/conn/filter.h"

static int start_timer(tl__conn *conn, tl_timer_fn *on_tick, int64_t span)
{
    if (conn->filtering->timer.bits || span == TL_FOREVER)
        return 0;
    tl_timer_opts timer = tl_timer_make(on_tick, conn);
    timer.owner = conn->id.sub;
    return tl_timer_after(conn_ctx(conn), &timer, span, &conn->filtering->timer);
}

/* Waiting for earlier output to leave counts too, or a peer that does not read could stay. */
static void give_up_handshake(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)ctx, (void)tick;
    tl__filter_fail(arg, -ETIMEDOUT, NULL);
}

static void end_handshake(tl__conn *conn, filter_stage next)
{
    (void)tl_timer_cancel(conn_ctx(conn), conn->filtering->timer);
    conn->filtering->timer = (tl_timer){0};
    conn->filtering->stage = next;
}

static void shake_hands(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    if (!self->unfiltered || conn->life == CONN_BROKEN)
        self->stage = FILTER_HANDSHAKING;
    int error = self->stage == FILTER_HANDSHAKING ? tl__filter_shake_hands(conn) : -EAGAIN;
    if (!error) {
        end_handshake(conn, FILTER_OPEN);
        conn->owed |= self->is_late ? OWES_STARTED : OWES_OPEN;
    } else if (error == -EAGAIN &&
               (error = start_timer(conn, give_up_handshake, conn->set->opts.handshake_ns))) {
        tl__conn_fail(conn, error);
    }
}

/* on_data is over, but the filter may need the peer's bytes to send the rest. */
static void discard_input(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    for (size_t total = 0; tl__filter_decode(conn, &self->undecoded, &total);)
        input_free(conn);
    if (self->has_fin && !self->has_backlog && is_established(conn) && !has_peer_ended(conn))
        tl__conn_end_input(conn);
}

static bool is_farewell_pending(const tl__conn *conn)
{
    return conn->output == OUTPUT_ENDING && !queued_load(conn).bytes &&
           (conn->filtering->stage == FILTER_OPEN || conn->filtering->wire);
}

static size_t undelivered(const tl__conn *conn)
{
    return tl__socket_unacknowledged(conn_ctx(conn), conn->fd, 0) +
           (has_wire(conn) ? conn->filtering->wire->size : 0);
}

/* Bytes count twice until we hear that a ring has sent them, so after the farewell any change is
 * progress. As the idle timeout does, it looks twice, with a turn between. */
static void check_farewell(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    tl__conn *conn = arg;
    if (conn->life != CONN_OPEN || !is_farewell_pending(conn))
        return;
    tl__filtering *self = conn->filtering;
    size_t left = undelivered(conn);
    bool is_stuck =
        self->stage == FILTER_FINISHED ? left == self->undelivered : left >= self->undelivered;
    if (is_stuck && self->seemed_stuck)
        tl__filter_fail(conn, -ETIMEDOUT, "The peer kept us from ending the stream in time.");
    else
        (void)tl_timer_rearm_after(ctx, tick->timer, is_stuck ? 0 : conn->set->opts.linger_ns);
    self->undelivered = left;
    self->seemed_stuck = is_stuck;
}

/* But for its farewell, the connection would be lingering by now, so linger_ns applies. */
static void watch_farewell(tl__conn *conn)
{
    if (conn->input == INPUT_OPEN || !is_farewell_pending(conn) || conn->filtering->timer.bits)
        return;
    conn->filtering->undelivered = undelivered(conn);
    int error = start_timer(conn, check_farewell, conn->set->opts.linger_ns);
    if (error)
        tl__conn_fail(conn, error);
}

/* Writing the farewell at once saves the close a turn. After a reset, what is left of it is
 * dropped. */
static void finish_output(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    if (self->stage == FILTER_OPEN && is_farewell_pending(conn) && may_write(conn)) {
        tl__wire_say_farewell(conn);
        tl__output_flush(conn);
    }
    if (self->reset && self->wire && conn->queued->write == WRITE_NONE) {
        self->trailing -= self->wire->size;
        tl__output_free(conn);
    }
    if (conn->life == CONN_OPEN)
        watch_farewell(conn);
}

void tl__filter_proceed(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    /* With nothing to send through the filter, a close does not wait for the peer. */
    if (is_filter_starting(conn) && is_closing(conn) && queued_load(conn).bytes == self->unfiltered)
        end_handshake(conn, FILTER_FINISHED);
    if (is_filter_starting(conn) && is_established(conn))
        shake_hands(conn);
    if (!is_filter_starting(conn) && is_closing(conn))
        discard_input(conn);
    if (conn->life == CONN_OPEN && !is_detaching(conn))
        finish_output(conn);
}
