/* Making and freeing a connection's output, and asking for it to be written. */
#include "core/net/conn/filter.h"

int tl__output_new(tl__conn *conn)
{
    tl__output *output = tl__spares_take(&conn->set->net->spares, TL__SPARE_OUTPUT, sizeof *output);
    if (!output)
        return -ENOMEM;
    queue_init(&output->queue);
    output->op = (tl_op){.flags = TL_OP_LAYER};
    output->more_vectors = NULL;
    output_attach(conn, output);
    return 0;
}

void tl__output_free(tl__conn *conn)
{
    if (!conn->queued)
        return;
    if (conn->filtering) {
        tl__wire_free(conn);
        conn->filtering->batch = conn->filtering->batch_left = 0;
    }
    list_leave(&conn->queued->place);
    output_recycle(conn->set->net, conn->queued);
}

void tl__output_schedule(tl__conn *conn)
{
    if (conn->queued && conn->queued->write == WRITE_NONE && is_established(conn))
        output_schedule(conn->set->net, conn->queued);
}

/* The task ends the loop's sleep. */
void tl__output_hurry(tl__conn *conn)
{
    if (conn->queued->write != WRITE_QUIET)
        return;
    conn->queued->write = WRITE_AWAITED;
    tl__conn_update_soon(conn);
}

bool tl__output_recall(tl__conn *conn)
{
    if (!conn->queued || conn->queued->write == WRITE_NONE)
        return false;
    conn->queued->write = WRITE_RECALLED;
    (void)tl_op_cancel(conn_ctx(conn), &conn->queued->op);
    return true;
}
