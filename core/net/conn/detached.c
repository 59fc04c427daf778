/* The two ends of a detached connection: a loop adopts it, or it is freed. */
#include "core/net/conn/detached.h"

#include "core/net/conn/filter.h"
#include "core/net/socket.h"

int tl_detached_free(tl_ctx *ctx, tl_detached *detached)
{
    if (!tl_on_loop_thread(ctx))
        return -EPERM;
    if (!detached)
        return 0;
    tl__socket_reset_on_close(ctx, detached->fd);
    (void)tl_fd_close(ctx, detached->fd);
    tl__detached_free(detached);
    return 0;
}

static int unpack(tl__conn *conn, const tl_detached *detached)
{
    const tl_buffer *input = &detached->input;
    if (input->size && conn->set->opts.on_data) {
        int error = tl__unconsumed_append(&conn->set->net->spares, &conn->unconsumed, input->data,
                                          input->size);
        if (error)
            return error;
        conn->owed |= OWES_DATA;
    }
    int error = detached->unsent
                    ? tl__output_add(conn, detached->unsent->pieces, detached->unsent->count)
                    : 0;
    conn->filtering = detached->filtering;
    if (!error && detached->wire.size)
        error = tl__wire_add(conn, detached->wire.data, detached->wire.size);
    return error;
}

/* Leaves the filter as it was, with the detached connection. */
static void give_up(tl__conn *conn)
{
    if (conn->filtering)
        tl__wire_free(conn);
    conn->filtering = NULL;
    tl__output_free(conn);
    tl__conn_discard(conn);
}

int tl_conn_adopt_detached(tl_ctx *ctx, const tl_conn_opts *opts, tl_detached *detached,
                           tl_conn *conn, void **self)
{
    tl__conn *made = NULL;
    int error = detached ? tl__conn_prepare_unfiltered(ctx, opts, detached->fd, &made) : -EINVAL;
    if (error)
        return error;
    error = made->set->opts.filter && !detached->filtering ? -EINVAL : unpack(made, detached);
    if (error) {
        give_up(made);
        return error;
    }
    detached->filtering = NULL;
    made->output = detached->output;
    made->fin_counted = detached->fin_counted;
    tl__conn_launch(made, conn, self);
    if (detached->error)
        tl__conn_break(made, detached->error);
    tl__detached_free(detached);
    return 0;
}
