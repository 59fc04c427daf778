/* A filter's stages: its handshake, with a timeout, and its farewell. */
#include "core/net/conn/filter.h"

static void on_timeout(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)ctx, (void)tick;
    tl__filter_fail(arg, -ETIMEDOUT, "The peer did not complete the handshake in time.");
}

/* Waiting for earlier output to leave counts too, or a peer that does not read could stay. */
static int start_timer(tl__conn *conn)
{
    int64_t span = conn->set->opts.handshake_ns;
    if (conn->filtering->timer.bits || span == TL_FOREVER)
        return 0;
    tl_timer_opts timer = tl_timer_make(on_timeout, conn);
    timer.owner = conn->id.sub;
    return tl_timer_after(conn_ctx(conn), &timer, span, &conn->filtering->timer);
}

static void end_handshake(tl__conn *conn, filter_stage next)
{
    (void)tl_timer_cancel(conn_ctx(conn), conn->filtering->timer);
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
    } else if (error == -EAGAIN && (error = start_timer(conn))) {
        tl__conn_fail(conn, error);
    }
}

/* on_data is over, but the filter may need the peer's bytes to send the rest. */
static void discard_input(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    while (tl__filter_decode(conn, &self->undecoded))
        input_free(conn);
    if (self->has_fin && is_established(conn) && !has_peer_ended(conn))
        tl__conn_end_input(conn);
}

/* Writing the farewell at once saves the close a turn. After a reset, what is left of it is
 * dropped. */
static void finish_output(tl__conn *conn)
{
    tl__filtering *self = conn->filtering;
    if (self->stage == FILTER_OPEN && conn->output == OUTPUT_ENDING && !conn->queued) {
        tl__wire_say_farewell(conn);
        tl__output_flush(conn);
    }
    if (self->reset && self->wire && conn->queued->write == WRITE_NONE) {
        self->trailing -= self->wire->size;
        tl__output_free(conn);
    }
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
