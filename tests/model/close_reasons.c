/* Why a connection may close, and what each reason promises about its bytes. */
#include <errno.h>

#include "tests/model/net.h"

/* A timeout is decided up to so many turns before the id is seen to be dead. */
#define TURNS_TO_TIME_OUT 3

static bool has_seen_all_input(const struct end *end)
{
    const struct end *peer = end->peer;
    return end->received == peer->sent || (!end->link->is_tcp && !peer->is_raw && peer->cut);
}

static bool closes_at_end(const struct end *end)
{
    return is_conn(end) && end->conn.opened && !end->conn.opts.on_end && has_seen_all_input(end);
}

/* Without on_end, the end of input is a close, at a moment that no callback shows. */
bool may_close_itself(const struct end *end)
{
    const struct end *peer = end->peer;
    return closes_at_end(end) &&
           (peer->ended || may_be_gone(peer) || (end->ended && closes_at_end(peer)));
}

/* A pause does not hold the close back, unless there is input that a resume would bring again. */
bool may_finish_paused(const struct end *end)
{
    const struct conn *conn = &end->conn;
    return conn->paused && conn->shutting && may_have_ended(end->peer) && has_seen_all_input(end) &&
           conn->consumed == end->received;
}

static bool may_finish(const struct end *end)
{
    const struct conn *conn = &end->conn;
    return conn->closing || may_close_itself(end) || (conn->shutting && end->saw_end) ||
           conn->may_have_finished || may_finish_paused(end);
}

static bool may_be_refused(const struct end *end)
{
    return end->conn.is_client && !end->conn.opened &&
           (end->peer->refuses || may_be_gone(end->peer));
}

static bool has_input_waited(const struct end *end)
{
    const struct conn *conn = &end->conn;
    uint64_t died = end->state == CONN_DYING ? conn->died : world.turn;
    return conn->unread_since && conn->unread_since + TURNS_TO_TIME_OUT <= died;
}

/* Input that waits is traffic, unless output may be stalled or the connection is closing. */
static bool may_be_idle(const struct end *end)
{
    const struct conn *conn = &end->conn;
    if (!conn->opts.idle_ns || tl_clock(world.ctx) < end->link->made_at + conn->opts.idle_ns)
        return false;
    return !has_input_waited(end) || end->sent > 0 || conn->closing;
}

/* A peer that has sent its FIN owes nothing more. A closing connection does not show its input, and
 * one that is paused may have stalled. */
static bool may_be_silent(const struct end *end)
{
    const struct conn *conn = &end->conn;
    if (!conn->opts.receive_ns || !(conn->opened || conn->closing) || end->saw_end ||
        tl_clock(world.ctx) < conn->heard_at + conn->opts.receive_ns)
        return false;
    return !has_input_waited(end) || conn->closing || (conn->paused && end->sent > 0);
}

/* A detach takes an error of the socket's along, unless something ends the connection first. */
static bool may_report_error(const struct end *end)
{
    bool may_linger = end->link->is_tcp && end->conn.shutting && may_finish(end);
    bool may_time_out = may_be_idle(end) || may_be_silent(end);
    return !end->conn.detaching || may_linger || may_time_out || may_be_cut_off(end) ||
           world.freeing;
}

static bool may_close_with(const struct end *end, int reason)
{
    if (end->conn.abort_reason)
        return reason == end->conn.abort_reason;
    switch (reason) {
    case 0:
        return may_finish(end) && !end->conn.overflowed && !end->sent_short_file;
    case -ECANCELED:
        return world.freeing || may_be_cut_off(end);
    case -EMSGSIZE:
        return end->conn.overflowed;
    case -ETIMEDOUT:
        return may_be_idle(end) || may_be_silent(end) ||
               (end->link->is_tcp && end->conn.opts.linger_ns && may_finish(end));
    case -ECONNREFUSED:
        return may_be_refused(end);
    case -ECONNRESET:
    case -EPIPE:
        return may_be_reset(end) && may_report_error(end);
    case -ENODATA:
        return end->sent_short_file && may_report_error(end);
    default:
        return false;
    }
}

bool may_die(const struct end *end)
{
    static const int reasons[] = {0,      -ECANCELED, -EMSGSIZE, -ETIMEDOUT, -ECONNREFUSED,
                                  -EPIPE, -ENODATA};
    foreach (const int, reason, reasons)
        if (may_close_with(end, *reason))
            return true;
    return end->conn.detaching;
}

static void check_output_arrived(struct end *end)
{
    struct end *peer = end->peer;
    REQUIRE(!end->sent_in_vain);
    record_arrival(end, end->sent);
    if (peer->is_raw && peer->state != CLOSED)
        EXPECT(peer->received + unread_by_peer(peer), (int64_t)end->sent);
}

/* Whatever could be read before a reset comes before on_close, unless something else ends the
 * connection first. */
static void check_input_delivered(const struct end *end)
{
    const struct conn *conn = &end->conn;
    bool interrupted = conn->overflowed || conn->detaching || may_be_cut_off(end) || world.freeing;
    if (!conn->closing && !conn->paused_when_broken && !interrupted)
        REQUIRE(end->received >= end->peer->arrived);
}

void check_reason(struct end *end, int reason)
{
    REQUIRE(may_close_with(end, reason));
    if (reason == 0)
        check_output_arrived(end);
    else if (reason == -ECONNRESET || reason == -EPIPE)
        check_input_delivered(end);
}
