/* A connection's life: made, updated, closed. */
#include "core/net/conn/conn.h"

#include "core/net/socket.h"

static void on_drop(tl_ctx *ctx, void *self)
{
    tl__conn *conn = self;
    int reason = conn->dead || conn->broken ? conn->reason : -ECANCELED;
    if (conn->established)
        reason = tl__linger_end(conn, reason);
    else if (conn->fd >= 0 && (conn->aborted || conn->output))
        tl__socket_reset_on_close(ctx, conn->fd); /* the kernel may have connected meanwhile */
    list_leave(&conn->pending);
    tl__output_free(conn);
    tl__input_free(conn);
    tl__connector_free(conn);
    if (conn->set->opts.on_close)
        conn->set->opts.on_close(ctx, conn->payload, conn->id, reason);
    tl__conn_set_leave(conn);
}

int tl__conn_new(tl__conn_set *set, int fd, tl__conn **out)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, tl__input_on_trouble);
    opts.size = sizeof(tl__conn) + set->opts.size;
    opts.flags = TL_OWN_FD | TL_CONNECTED_FD;
    opts.on_drop = on_drop;
    tl_sub sub;
    void *self = NULL;
    int error = tl__idle_watch(set);
    if (error || (error = tl_add(set->net->ctx, &opts, &sub, &self)))
        return error;
    tl__conn *conn = *out = self;
    conn->id.sub = sub;
    conn->fd = fd;
    tl__conn_set_join(set, conn);
    return 0;
}

void tl__conn_expose(tl__conn *conn, tl_conn *id, void **self)
{
    if (id)
        *id = conn->id;
    if (self)
        *self = conn->payload;
}

void tl__conn_establish(tl__conn *conn)
{
    conn->established = conn->open_due = true;
    tl__conn_touch(conn);
}

int tl__conn_find(tl_ctx *ctx, tl_conn id, tl__conn **out)
{
    *out = tl_get_as(ctx, id.sub, tl__input_on_trouble);
    if (*out && !(*out)->dead)
        return 0;
    return tl_on_loop_thread(ctx) ? -ENOENT : -EPERM;
}

void tl__conn_update_soon(tl__conn *conn)
{
    tl__net_loop *net = conn->set->net;
    tl__net_loop_enlist(net, &net->pending, &conn->pending);
}

void tl__conn_fail(tl__conn *conn, int reason)
{
    if (conn->dead)
        return;
    conn->dead = true;
    if (conn->aborted)
        conn->reason = reason;
    else if (!conn->broken)
        conn->reason = reason == -ESHUTDOWN ? -ECANCELED : reason;
    tl__conn_update_soon(conn);
}

void tl__conn_break(tl__conn *conn, int error)
{
    /* These come from the end of the subscriber or of the loop. */
    if (error == -ECANCELED || error == -ESHUTDOWN)
        tl__conn_fail(conn, error);
    if (conn->dead || conn->broken)
        return;
    conn->broken = true;
    conn->reason = error;
    tl__conn_update_soon(conn);
}

/* Each of these makes its callback, if that is owed. */

static void tell_open(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    bool due = conn->open_due;
    conn->open_due = false;
    if (due && opts->on_open)
        opts->on_open(ctx, conn->payload, conn->id, opts->arg);
}

static void tell_data(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    (void)ctx, (void)opts;
    if (!conn->data_due || conn->paused)
        return;
    if (conn->unconsumed)
        tl__conn_touch(conn);
    tl__input_deliver(conn);
}

/* With our direction shut and no input to wait for, a pause does not hold the close back. */
static bool ends_while_paused(const tl__conn *conn)
{
    return conn->paused && conn->shutting && !conn->output && !conn->unconsumed;
}

static void tell_end(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    bool last_chance = ends_while_paused(conn);
    if (last_chance && conn->established && !conn->receiving && !conn->at_end &&
        tl__input_peek(conn) == 0)
        conn->at_end = conn->end_due = true;
    /* A relay cannot do without on_end, which is where it passes the FIN on. */
    bool held_back = conn->paused ? !(last_chance && conn->relayed) : conn->data_due;
    if (!conn->end_due || held_back || conn->broken)
        return;
    conn->end_due = false;
    if (opts->on_end)
        opts->on_end(ctx, conn->payload, conn->id);
    else
        conn->closing = true;
}

static void tell_high_water(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    bool due = conn->high_water_due && !conn->broken;
    conn->high_water_due = false;
    if (!due || !opts->on_high_water)
        return;
    tl__net_loop *net = conn->set->net;
    net->overfull = conn;
    opts->on_high_water(ctx, conn->payload, conn->id);
    net->overfull = NULL;
}

static void tell_stopping(tl_ctx *ctx, tl__conn *conn, const tl_conn_opts *opts)
{
    bool due = conn->stopping_due && !conn->broken;
    conn->stopping_due = false;
    if (due && opts->on_stopping)
        opts->on_stopping(ctx, conn->payload, conn->id);
}

/* Returns false if the subscriber has been deleted, in which case `conn` may have been freed. */
static bool tell_all(tl_ctx *ctx, tl__conn *conn)
{
    typedef void teller(tl_ctx *, tl__conn *, const tl_conn_opts *);
    static teller *const in_order[] = {tell_open, tell_data, tell_end, tell_high_water,
                                       tell_stopping};
    tl_sub sub = conn->id.sub;
    for (size_t i = 0; tl_get(ctx, sub); i++) {
        if (i == sizeof in_order / sizeof in_order[0] || conn->dead || conn->closing)
            return true;
        in_order[i](ctx, conn, &conn->set->opts);
    }
    return false;
}

static bool finished(const tl__conn *conn)
{
    bool input_is_over = conn->at_end && (!conn->end_due || ends_while_paused(conn));
    return !conn->output && (conn->closing || (conn->shutting && input_is_over));
}

static int sync_io(tl__conn *conn)
{
    if (conn->shutting && !conn->output)
        tl__conn_send_fin(conn);
    tl__output_schedule(conn);
    return tl__input_sync_io(conn);
}

void tl__conn_update(tl__conn *conn)
{
    tl_ctx *ctx = conn_ctx(conn);
    list_leave(&conn->pending);
    if (!tell_all(ctx, conn))
        return;
    if (conn->broken) {
        tl__input_read_last(conn);
        return;
    }
    if (!conn->dead && finished(conn)) {
        if (conn->established)
            tl__linger(conn);
        else
            conn->dead = true;
    }
    int error = conn->established && !conn->dead ? sync_io(conn) : 0;
    if (error)
        tl__conn_fail(conn, error);
    if (conn->dead)
        (void)tl_delete(ctx, conn->id.sub);
}

int tl_conn_adopt(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl_conn *conn, void **self)
{
    tl__conn_set *set = NULL;
    tl__conn *made = NULL;
    int error = tl__conn_set_get(ctx, opts, &set);
    if (error)
        return error;
    if (!(error = tl__socket_adopt(ctx, fd, &set->opts)) &&
        !(error = tl__conn_new(set, fd, &made))) {
        tl__conn_establish(made);
        tl__conn_update_soon(made);
        tl__conn_expose(made, conn, self);
    }
    tl__conn_set_release(set);
    return error;
}

/* Finds a connection whose wishes are about to change. */
static int find_to_change(tl_ctx *ctx, tl_conn id, tl__conn **out)
{
    int error = tl__conn_find(ctx, id, out);
    if (!error)
        tl__conn_update_soon(*out);
    return error;
}

int tl_conn_pause(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_to_change(ctx, conn, &found);
    if (error)
        return error;
    const tl__conn *overfull = found->set->net->overfull;
    found->paused = true;
    found->relayed |= overfull && overfull != found;
    /* Not left to the pending, which may be a turn away, and a pool's worth of input with it. */
    if (found->receiving)
        (void)tl_op_cancel(ctx, &found->op);
    return 0;
}

int tl_conn_resume(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = tl__conn_find(ctx, conn, &found);
    if (error || !found->paused)
        return error;
    found->paused = found->relayed = false;
    found->data_due = true;
    tl__conn_update_soon(found);
    return 0;
}

int tl_conn_shutdown(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_to_change(ctx, conn, &found);
    if (!error)
        found->shutting = true;
    return error;
}

int tl_conn_close(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_to_change(ctx, conn, &found);
    if (!error)
        found->closing = true;
    return error;
}

int tl_conn_abort(tl_ctx *ctx, tl_conn conn, int reason)
{
    tl__conn *found = NULL;
    int error = reason < 0 ? tl__conn_find(ctx, conn, &found) : -EINVAL;
    if (error)
        return error;
    found->aborted = true;
    tl__conn_fail(found, reason);
    return 0;
}

void *tl_conn_get(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    return tl__conn_find(ctx, conn, &found) ? NULL : found->payload;
}

/* The socket of an established connection, or an error. */
static int find_socket(tl_ctx *ctx, tl_conn id)
{
    tl__conn *found = NULL;
    int error = tl__conn_find(ctx, id, &found);
    if (error)
        return error;
    return found->established ? found->fd : -ENOTCONN;
}

int tl_conn_local(tl_ctx *ctx, tl_conn conn, tl_address *out)
{
    int fd = find_socket(ctx, conn);
    return fd < 0 ? fd : tl_socket_local(ctx, fd, out);
}

int tl_conn_peer(tl_ctx *ctx, tl_conn conn, tl_address *out)
{
    int fd = find_socket(ctx, conn);
    return fd < 0 ? fd : tl_socket_peer(ctx, fd, out);
}
