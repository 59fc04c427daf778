/* The user's calls on a connection's filter. */
#include <thinloop/system.h>

#include "core/net/conn/filter.h"

static int check_state(const tl__conn *conn)
{
    if (conn->filtering)
        return -EALREADY;
    if (conn->life == CONN_CONNECTING)
        return -ENOTCONN;
    if (conn->input != INPUT_OPEN || conn->output != OUTPUT_OPEN)
        return -EPIPE;
    return is_detaching(conn) ? -EBUSY : 0;
}

/* An on_data that is running must lose its input at once. Were it to go on to the next line, it
 * would obey a command that anybody could have put there (CVE-2011-0411). */
static tl_buffer *unconsumed_input(const tl__conn *conn)
{
    const tl__delivery *delivery = conn->set->net->delivery;
    return delivery && delivery->conn == conn ? delivery->input : conn->unconsumed;
}

int tl_conn_start_filter(tl_ctx *ctx, tl_conn conn, tl_filter *filter, const char *name,
                         tl_conn_fn *on_started)
{
    tl__conn *found = NULL;
    int error = filter ? find_conn(ctx, conn, &found) : -EINVAL;
    if (error || (error = check_state(found)))
        return error;
    tl_buffer *input = unconsumed_input(found), copy = tl_buffer_make(NULL);
    if ((input && (error = tl_buffer_append(&copy, input->data, input->size))) ||
        (error = tl__filter_attach(found, filter, name))) {
        tl_buffer_free(&copy);
        return error;
    }
    if (input)
        tl_buffer_consume(input, input->size);
    input_free(found);
    take_posted(found);
    tl__filtering *self = found->filtering;
    self->is_late = true;
    self->on_started = on_started;
    self->undecoded = copy;
    self->unfiltered = queued_load(found).bytes;
    if (found->queued)
        tl__output_hurry(found);
    tl__conn_update_soon(found);
    return 0;
}

void *tl_conn_filter_state(tl_ctx *ctx, tl_conn conn, tl_filter_read_fn *read)
{
    tl__conn *found = NULL;
    if (find_conn(ctx, conn, &found) || !found->filtering)
        return NULL;
    return found->filtering->filter->opts.read == read ? found->filtering->state : NULL;
}

/* After a reset getpeername fails, but SO_PEERNAME still answers. It refuses more room than the
 * address takes, and our own address has the same size. */
static int find_peer(tl_ctx *ctx, int fd, tl_address *out)
{
    int error = tl_socket_peer(ctx, fd, out);
    if (error != -ENOTCONN || (error = tl_socket_local(ctx, fd, out)))
        return error;
    return tl_socket_get_option(ctx, fd, SOL_SOCKET, SO_PEERNAME, &out->as, &out->size);
}

/* For a filter that has given no sentence. It is NULL if the user has ended the connection, or the
 * socket was never connected. */
static const char *why_handshake_ended(const tl__conn *conn)
{
    if (conn->life == CONN_FAILED)
        return "The connection was lost during the handshake.";
    if (conn->life != CONN_CLOSED || conn->reason == -ECANCELED)
        return NULL;
    return conn->reason == -ETIMEDOUT ? "The peer did not complete the handshake in time."
                                      : "The handshake has failed.";
}

const char *tl_conn_why(tl_ctx *ctx, tl_address *peer)
{
    const tl__net_loop *net = tl__net_loop_find(ctx);
    const tl__conn *conn = net ? net->closing : NULL;
    if (peer && (!conn || conn->fd < 0 || find_peer(ctx, conn->fd, peer)))
        *peer = (tl_address){0};
    if (!conn || !conn->filtering)
        return NULL;
    return conn->filtering->why || !is_filter_starting(conn) ? conn->filtering->why
                                                             : why_handshake_ended(conn);
}
