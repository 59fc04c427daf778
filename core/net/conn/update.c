/* From a connection's states to its callbacks and its socket. */
#include "core/net/conn/filter.h"
#include "core/net/conn/loan.h"

/* Each of these makes its callback, if that is owed. */

static void tell_open(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    if (!take_owed(conn, OWES_OPEN))
        return;
    conn->is_unknown = false;
    tell_observers(conn, EVENT_OPENING);
    if (opts->on_open)
        CALL(ctx, conn->id.sub, opts->on_open, conn->payload, conn->id, opts->arg);
}

static void tell_started(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    (void)opts;
    if (take_owed(conn, OWES_STARTED) && conn->filtering->on_started)
        CALL(ctx, conn->id.sub, conn->filtering->on_started, conn->payload, conn->id);
}

static void tell_data(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    (void)ctx, (void)opts;
    if (!(conn->owed & OWES_DATA) || conn->pause)
        return;
    if (conn->unconsumed)
        note_traffic(conn);
    tl__input_deliver(conn);
}

static void tell_filtered(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    (void)ctx, (void)opts;
    if (conn->filtering)
        tl__input_deliver_filtered(conn);
}

static bool has_sent_all(const tl__conn *conn)
{
    return conn->output != OUTPUT_OPEN && !conn->queued &&
           (!conn->filtering || conn->filtering->stage == FILTER_FINISHED);
}

/* With our direction shut and no input to wait for, a pause does not hold the close back. */
static bool ends_while_paused(const tl__conn *conn)
{
    return conn->pause && has_sent_all(conn) && !conn->unconsumed;
}

static void tell_end(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    bool last_chance = ends_while_paused(conn);
    if (last_chance && is_established(conn) && conn->monitor != MONITOR_STREAM &&
        conn->input == INPUT_OPEN && !conn->filtering && tl__trouble_peek(conn) == 0)
        tl__conn_end_input(conn);
    /* A relay cannot do without on_end, which is where it passes the FIN on. */
    bool held_back =
        conn->pause ? !(last_chance && conn->pause == PAUSED_BY_RELAY) : conn->owed & OWES_DATA;
    if (conn->input != INPUT_ENDING || held_back || conn->life != CONN_OPEN)
        return;
    conn->input = INPUT_ENDED;
    if (opts->on_end)
        CALL(ctx, conn->id.sub, opts->on_end, conn->payload, conn->id);
    else
        tl__conn_begin_close(conn);
}

static void tell_high_water(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    if (!take_owed(conn, OWES_HIGH_WATER) || conn->life == CONN_BROKEN || !opts->on_high_water)
        return;
    tl__net_loop *net = conn->set->net;
    net->overfull = conn;
    CALL(ctx, conn->id.sub, opts->on_high_water, conn->payload, conn->id);
    net->overfull = NULL;
}

static void tell_released(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    (void)ctx, (void)opts;
    (void)take_owed(conn, OWES_RELEASES);
    return_loans(conn->set->net);
}

static void tell_drained(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    (void)opts;
    tl__output_tell_drained(ctx, conn);
}

static void tell_stopping(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    if (!conn->is_unknown && take_owed(conn, OWES_STOPPING) && conn->life != CONN_BROKEN &&
        opts->on_stopping)
        CALL(ctx, conn->id.sub, opts->on_stopping, conn->payload, conn->id);
}

/* Returns false if the subscriber has been deleted, in which case `conn` may have been freed. */
static bool tell_all(tl_ctx *ctx, tl__conn *conn)
{
    typedef void teller(tl_ctx *, tl__conn *, const tl_conn_opts *);
    static teller *const in_order[] = {tell_open,     tell_started, tell_data,
                                       tell_filtered, tell_end,     tell_high_water,
                                       tell_released, tell_drained, tell_stopping};
    tl_sub sub = conn->id.sub;
    for (size_t i = 0; tl_get(ctx, sub); i++) {
        if (i > 0)
            flush_after_callback(conn);
        if (i == sizeof in_order / sizeof in_order[0] || is_dead(conn) || is_closing(conn) ||
            (i > 0 && is_detaching(conn)))
            return true;
        in_order[i](ctx, conn, &conn->set->opts);
    }
    return false;
}

static bool has_finished(const tl__conn *conn)
{
    return has_sent_all(conn) &&
           (conn->input == INPUT_ENDING ? ends_while_paused(conn) : conn->input != INPUT_OPEN);
}

static int sync_io(tl__conn *conn)
{
    if (conn->output == OUTPUT_ENDING && has_sent_all(conn))
        tl__conn_send_fin(conn);
    tl__output_schedule(conn);
    return tl__input_sync_io(conn);
}

static void proceed_with_filter(tl__conn *conn)
{
    if (unlikely(conn->filtering) && !is_dead(conn))
        tl__filter_proceed(conn);
}

void tl__conn_update(tl__conn *conn)
{
    assert(is_dead(conn) || is_consistent(conn));
    tl_ctx *ctx = conn_ctx(conn);
    list_leave(&conn->pending);
    proceed_with_filter(conn);
    if (!tell_all(ctx, conn))
        return;
    if (unlikely(is_detaching(conn)) && !is_dead(conn)) {
        tl__detach_proceed(conn);
        return;
    }
    /* The callbacks may have closed it, or ended its input. A farewell is better said in this turn.
     */
    if (conn->input != INPUT_OPEN)
        proceed_with_filter(conn);
    if (conn->life == CONN_BROKEN) {
        tl__input_read_last(conn);
        return;
    }
    if (conn->life == CONN_CONNECTING && has_finished(conn))
        tl__conn_die(conn, 0);
    if (conn->life == CONN_OPEN && has_finished(conn))
        tl__linger(conn);
    int error = conn->life == CONN_OPEN ? sync_io(conn) : 0;
    if (error)
        tl__conn_die(conn, error);
    if (is_dead(conn))
        (void)tl_delete(ctx, conn->id.sub);
}
