/* Making and dropping a connection, and the calls by which the user changes its state. */
#include "core/net/conn/filter.h"
#include "core/net/conn/loan.h"
#include "core/net/socket.h"

static void on_drop(tl_ctx *ctx, void *self)
{
    tl__conn *conn = self;
    tl__conn_die(conn, -ECANCELED);
    bool is_detached = conn->life == CONN_DETACHED;
    if (!is_detached)
        conn->reason = tl__linger_end(conn);
    list_leave(&conn->pending);
    tl__output_free(conn);
    input_free(conn);
    if (!conn->is_unknown)
        return_loans(conn->set->net);
    tell_observers(conn, EVENT_CLOSING);
    conn->set->net->closing = conn;
    if (conn->set->opts.on_close && !is_detached && !conn->is_unknown)
        CALL_LAST(ctx, conn->id.sub, conn->set->opts.on_close, conn->payload, conn->id,
                  conn->reason);
    tell_observers(conn, EVENT_CLOSED);
    if (conn->set->on_closed)
        conn->set->on_closed(conn);
    conn->set->net->closing = NULL;
    tl__filtering_free(conn->filtering);
    tl__conn_set_leave(conn);
}

static int subscribe(tl__conn_set *set, int fd, tl__conn **out)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, tl__trouble_on_event);
    opts.size = sizeof(tl__conn) + set->opts.size;
    opts.flags = TL_OWN_FD | TL_CONNECTED_FD;
    opts.on_drop = on_drop;
    tl_sub sub;
    void *self = NULL;
    int error = tl_add(set->net->ctx, &opts, &sub, &self);
    if (error)
        return error;
    tl__conn *conn = *out = self;
    conn->id.sub = sub;
    conn->fd = fd;
    tl__conn_set_join(set, conn);
    return 0;
}

int tl__conn_new(tl__conn_set *set, int fd, tl__conn **out)
{
    tl__observer *silence = NULL;
    int error = tl__idle_watch(set);
    if (error || (error = tl__silence_new(set, &silence)))
        return error;
    error = subscribe(set, fd, out);
    if (silence)
        tl__silence_settle(set, silence, error ? NULL : *out);
    return error;
}

int tl__conn_add_filter(tl__conn *conn, const char *name)
{
    tl_filter *filter = conn->set->opts.filter;
    return filter ? tl__filter_attach(conn, filter, name) : 0;
}

void tl__conn_expose(tl__conn *conn, tl_conn *id, void **self)
{
    if (id)
        *id = conn->id;
    if (self)
        *self = conn->payload;
}

int tl__conn_prepare_unfiltered(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl__conn **out)
{
    tl__conn_set *set = NULL;
    int error = tl__conn_set_get(ctx, opts, &set);
    if (error)
        return error;
    if (!(error = tl__socket_adopt(ctx, fd, &set->opts)))
        error = tl__conn_new(set, fd, out);
    tl__conn_set_release(set);
    return error;
}

int tl__conn_prepare(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl__conn **out)
{
    tl__conn *conn = NULL;
    int error = tl__conn_prepare_unfiltered(ctx, opts, fd, &conn);
    if (!error && (error = tl__conn_add_filter(conn, NULL)))
        tl__conn_discard(conn);
    if (!error)
        *out = conn;
    return error;
}

void tl__conn_launch(tl__conn *conn, tl_conn *id, void **self)
{
    tl__conn_establish(conn);
    tl__conn_update_soon(conn);
    tl__conn_expose(conn, id, self);
}

void tl__conn_discard(tl__conn *conn)
{
    assert(!is_established(conn) && !conn->queued);
    conn->is_unknown = true;
    (void)tl_disown_fd(conn_ctx(conn), conn->id.sub);
    (void)tl_delete(conn_ctx(conn), conn->id.sub);
}

int tl_conn_adopt(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl_conn *conn, void **self)
{
    tl__conn *made = NULL;
    int error = tl__conn_prepare(ctx, opts, fd, &made);
    if (!error)
        tl__conn_launch(made, conn, self);
    return error;
}

/* Finds a connection whose state is about to change. */
static int find_to_change(tl_ctx *ctx, tl_conn id, tl__conn **out)
{
    int error = find_conn(ctx, id, out);
    if (!error)
        tl__conn_update_soon(*out);
    return error;
}

int tl_conn_pause(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error)
        return error;
    const tl__conn *overfull = found->set->net->overfull;
    tl__conn_pause(found, overfull && overfull != found ? PAUSED_BY_RELAY : PAUSED_BY_USER);
    return 0;
}

int tl_conn_resume(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error || !found->pause || found->pause == PAUSED_TO_DETACH)
        return error;
    found->pause = NOT_PAUSED;
    found->owed |= OWES_DATA;
    tl__conn_update_soon(found);
    return 0;
}

int tl_conn_shutdown(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_to_change(ctx, conn, &found);
    if (!error)
        tl__conn_end_output(found);
    return error;
}

int tl_conn_close(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_to_change(ctx, conn, &found);
    if (!error)
        tl__conn_begin_close(found);
    return error;
}

int tl_conn_abort(tl_ctx *ctx, tl_conn conn, int reason)
{
    tl__conn *found = NULL;
    int error = reason < 0 ? find_conn(ctx, conn, &found) : -EINVAL;
    if (!error)
        tl__conn_abort(found, reason);
    return error;
}

void *tl_conn_get(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    return find_conn(ctx, conn, &found) ? NULL : found->payload;
}

/* The socket of an established connection, or an error. */
static int find_socket(tl_ctx *ctx, tl_conn id)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, id, &found);
    if (error)
        return error;
    return is_established(found) ? found->fd : -ENOTCONN;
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
