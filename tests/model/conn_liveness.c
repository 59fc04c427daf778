/* The callbacks that a connection has yet to get. */
#include "tests/model/net.h"

static bool is_reading(const struct conn *conn)
{
    return conn->opened && !conn->paused && !conn->closing;
}

/* Whether a callback must come with no further help from the program, or from TCP's timers. */
bool conn_owed(const struct end *end)
{
    const struct conn *conn = &end->conn;
    const struct server *server = server_of(end);
    if (end->state == CONN_DYING || conn->overflowed || conn->messages || conn->detaching ||
        must_be_cut_off(end))
        return true;
    if (conn->closing || may_close_itself(end))
        return false;
    if (!conn->opened || conn->high_water_due ||
        (server && server->stopping && !conn->told_to_stop))
        return true;
    return is_reading(conn) && (end->received < end->peer->arrived ||
                                (conn->resumed && conn->consumed < end->received));
}

/* Whether all of its output will be taken, or refused, if the raw ends keep reading. */
static bool can_flow(const struct end *end)
{
    const struct end *peer = end->peer;
    if (peer->state == UNACCEPTED && server_of(peer) && server_of(peer)->paused)
        return false;
    return !is_conn(peer) || !peer->conn.paused || peer->conn.closing ||
           peer->received == end->sent;
}

static bool has_ended(const struct end *end)
{
    return end->ended || (end->state == CLOSED && !end->vanished);
}

static bool close_pending(const struct end *end)
{
    const struct conn *conn = &end->conn;
    const struct end *peer = end->peer;
    if (peer->has_reset || (conn->opts.receive_ns && is_reading(conn) && !may_have_ended(peer)))
        return true;
    bool input_over = end->saw_end || (has_ended(peer) && end->received == peer->sent &&
                                       (!conn->paused || conn->consumed == end->received));
    bool closes_itself = input_over && !conn->opts.on_end && !conn->paused;
    return can_flow(end) && (conn->closing || closes_itself || end->sent_short_file ||
                             (conn->shutting && input_over));
}

/* Whether one must come if the raw ends keep reading. */
bool conn_pending(const struct end *end)
{
    const struct conn *conn = &end->conn;
    const struct end *peer = end->peer;
    bool has_output =
        conn->opts.on_drained ? conn->drained < end->sent : tl_conn_queued(world.ctx, conn->id) > 0;
    if (close_pending(end) || (has_output && can_flow(end)))
        return true;
    if (!is_reading(conn) || end->saw_end || may_close_itself(end) || conn->may_have_finished)
        return false;
    return end->received < peer->sent || has_ended(peer);
}
