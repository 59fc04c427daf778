/* The changes of state that several of a connection's files make. */
#include "core/net/conn/filter.h"

void tl__conn_establish(tl__conn *conn)
{
    assert(conn->life == CONN_CONNECTING && conn->fd >= 0);
    conn->life = CONN_OPEN;
    conn->owed |= is_filter_starting(conn) ? 0 : OWES_OPEN;
    tell_observers(conn, EVENT_ESTABLISHED);
}

void tl__conn_end_input(tl__conn *conn)
{
    assert(conn->life != CONN_CONNECTING && !has_peer_ended(conn));
    conn->input = is_closing(conn) ? INPUT_DISCARDED : INPUT_ENDING;
}

void tl__conn_pause(tl__conn *conn, conn_pause cause)
{
    if (conn->pause < cause)
        conn->pause = cause;
    /* Not left to the update, which may be a turn away, and a pool's worth of input with it. */
    if (conn->monitor == MONITOR_STREAM)
        (void)tl_op_cancel(conn_ctx(conn), &conn->op);
    tl__conn_update_soon(conn);
}

void tl__conn_end_output(tl__conn *conn)
{
    if (conn->output != OUTPUT_OPEN)
        return;
    tell_observers(conn, EVENT_OUTPUT_ENDING);
    conn->output = OUTPUT_ENDING;
}

void tl__conn_begin_close(tl__conn *conn)
{
    conn->input = has_peer_ended(conn) ? INPUT_DISCARDED : INPUT_DISCARDING;
    tl__conn_end_output(conn);
}

void tl__conn_die(tl__conn *conn, int reason)
{
    if (is_dead(conn))
        return;
    if (conn->life == CONN_BROKEN) {
        conn->life = CONN_FAILED;
    } else {
        conn->life = conn->life == CONN_OPEN ? CONN_CLOSED : CONN_ABANDONED;
        conn->reason = reason == -ESHUTDOWN ? -ECANCELED : reason;
    }
    tell_observers(conn, EVENT_DEAD);
}

void tl__conn_fail(tl__conn *conn, int reason)
{
    if (is_dead(conn))
        return;
    tl__conn_die(conn, reason);
    tl__conn_update_soon(conn);
}

void tl__conn_abort(tl__conn *conn, int reason)
{
    assert(!is_dead(conn) && reason < 0);
    conn->life = CONN_ABORTED;
    conn->reason = reason;
    tell_observers(conn, EVENT_DEAD);
    tl__conn_update_soon(conn);
}

/* A peer that has closed its socket answers a filter's farewell with a reset, where a FIN would
 * have drawn none. So reading goes on, and the peer's own farewell shows whether the input is
 * whole. At the end it is an error only if the peer has not acknowledged the user's output. */
static bool defer_reset(tl__conn *conn, int error)
{
    tl__filtering *self = conn->filtering;
    if (!self || !self->has_farewell || (error != -EPIPE && error != -ECONNRESET))
        return false;
    if (!self->reset)
        self->reset = error;
    return true;
}

void tl__conn_break(tl__conn *conn, int error)
{
    assert(conn->life != CONN_CONNECTING && error < 0);
    /* These come from the end of the subscriber or of the loop. */
    if (error == -ECANCELED || error == -ESHUTDOWN)
        tl__conn_fail(conn, error);
    if (conn->life != CONN_OPEN)
        return;
    if (!defer_reset(conn, error)) {
        conn->life = CONN_BROKEN;
        conn->reason = error;
    }
    tl__conn_update_soon(conn);
}

void tl__conn_update_soon(tl__conn *conn)
{
    tl__net_loop *net = conn->set->net;
    net_loop_enlist(net, &net->pending, &conn->pending);
}
