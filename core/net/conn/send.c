/* The calls that add to a connection's output, and that ask about it. */
#include <fcntl.h>
#include <sys/stat.h>

#include <thinloop/system.h>

#include "core/net/conn/filter.h"

static void check_high_water(tl__conn *conn)
{
    if (conn->queued->high || conn->still_high ||
        conn->queued->queue.size < conn->set->opts.high_water)
        return;
    conn->queued->high = true;
    conn->owed |= OWES_HIGH_WATER;
    tl__conn_update_soon(conn);
}

int tl__output_add(tl__conn *conn, const tl_piece *pieces, size_t count)
{
    int error = conn->queued ? 0 : tl__output_new(conn);
    if (error)
        return error;
    tl__queue *queue = &conn->queued->queue;
    if ((error = tl__queue_push(conn->set->net, queue, pieces, count))) {
        if (!queue->size && !has_wire(conn))
            tl__output_free(conn);
        return error;
    }
    conn->queued->watched |= queue->lent_bytes || queue->files || conn->has_producer;
    tl__output_hurry(conn);
    tl__output_schedule(conn);
    check_high_water(conn);
    return 0;
}

static int send_pieces(tl__conn *conn, const tl_piece *pieces, size_t count, tl__load load)
{
    if (conn->output != OUTPUT_OPEN)
        return -EPIPE;
    if (load.bytes)
        take_posted(conn);
    /* They are as lost as those sent a moment earlier, and an error here would make on_data give up
     * on the last of its input. */
    if (conn->life > CONN_OPEN || !load.bytes)
        return 0;
    if (!(conn->has_producer ? tl__producer_make_room(conn, load)
                             : load_fits(queued_load(conn), load, conn->set->opts.max_output)))
        return -ENOBUFS;
    int error = tl__output_add(conn, pieces, count);
    if (error && conn->has_producer)
        tl__observers_tell(conn, EVENT_QUEUE_CHANGED);
    return error;
}

static NOINLINE int send_with_care(tl__conn *conn, const char *data, size_t size)
{
    tl_piece piece = tl_piece_copied(data, size);
    return send_pieces(conn, &piece, 1, (tl__load){size, size});
}

/* Whether bytes would start a queue, in its short segment, and meet no limit. */
static bool is_short_reply(const tl__conn *conn, size_t size)
{
    return conn->life == CONN_OPEN && conn->output == OUTPUT_OPEN && !conn->queued &&
           !conn->has_producer && size - 1 < conn->set->short_reply_limit;
}

int tl_conn_send(tl_ctx *ctx, tl_conn conn, const void *data, size_t size)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error)
        return error;
    tl__net_loop *net = found->set->net;
    tl__output *output =
        likely(is_short_reply(found, size)) ? spares_reuse(&net->spares, TL__SPARE_OUTPUT) : NULL;
    if (unlikely(!output))
        return send_with_care(found, data, size);
    output_attach(found, output);
    queue_init_short(&output->queue, data, size);
    output_schedule(net, output);
    return 0;
}

/* Found later, this mistake would cost the connection. */
static int check_files(tl_ctx *ctx, const tl_piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int flags = pieces[i].kind == TL_PIECE_FILE ? tl_fd_flags(ctx, pieces[i].fd) : O_RDONLY;
        if (flags < 0 || flags & (O_WRONLY | O_PATH))
            return -EBADF;
        if (flags & O_DIRECT)
            return -EINVAL;
    }
    return 0;
}

int tl_conn_sendv(tl_ctx *ctx, tl_conn conn, const tl_piece *pieces, size_t count)
{
    tl__conn *found = NULL;
    tl__load load;
    int error = find_conn(ctx, conn, &found);
    if (error || (error = tl__load_of_pieces(pieces, count, &load)) ||
        (error = check_files(ctx, pieces, count)))
        return error;
    return send_pieces(found, pieces, count, load);
}

int tl_conn_lend(tl_ctx *ctx, tl_conn conn, const void *data, size_t size, tl_loan *loan)
{
    tl_piece piece = tl_piece_lent(data, size, loan);
    return tl_conn_sendv(ctx, conn, &piece, 1);
}

/* How much of a file follows `offset`, or an error. */
static int64_t rest_of_file(tl_ctx *ctx, int fd, int64_t offset)
{
    struct stat status;
    int error = tl_fd_status(ctx, fd, &status);
    if (error || S_ISDIR(status.st_mode))
        return error ? error : -EISDIR;
    return S_ISREG(status.st_mode) && offset >= 0 && offset <= status.st_size
               ? status.st_size - offset
               : -EINVAL;
}

int tl_conn_send_file(tl_ctx *ctx, tl_conn conn, int fd, int64_t offset, size_t size, tl_loan *loan)
{
    int64_t rest = size == TL_TO_END ? rest_of_file(ctx, fd, offset) : 0;
    if (rest < 0)
        return (int)rest;
    tl_piece piece = tl_piece_of_file(fd, offset, size == TL_TO_END ? (size_t)rest : size, loan);
    return tl_conn_sendv(ctx, conn, &piece, 1);
}

static size_t report_queued(tl__conn *conn)
{
    if (!conn->queued)
        return 0;
    /* on_data runs again only with new input, so it cannot be waiting for the number to fall. */
    if (!conn->set->net->delivering) {
        conn->queued->watched = true;
        tl__output_hurry(conn);
    }
    return conn->queued->queue.size;
}

size_t tl_conn_queued(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    return find_conn(ctx, conn, &found) ? 0 : report_queued(found);
}

int64_t tl_conn_flush(tl_ctx *ctx, tl_conn conn)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error)
        return error;
    take_posted(found);
    tl__output_flush(found);
    return (int64_t)report_queued(found);
}
