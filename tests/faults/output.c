/* Scenarios for the ways to send on a connection. Each closes it after a send that fails too, since
 * the connection goes on, and must deliver all that it had accepted. */
#include "tests/faults/stream.h"

static bool flush(void)
{
    int64_t left = tl_conn_flush(fx.ctx, stream.conn);
    CHECK(left >= 0 && (size_t)left <= stream.accepted);
    return true;
}

/* The first flush empties the queue, and the second fills the socket. */
static bool lend_and_flush(void)
{
    if (!open_stream(stream_opts()))
        return false;
    bool reached = send_copied(100) && flush() && send_lent(20000) && flush() && send_lent(1000);
    return close_stream() && reached;
}

SWEEP(lending_and_flushing, lend_and_flush)

static bool has_greeted;

static void greet(tl_ctx *ctx, void *self UNUSED, tl_conn conn, void *arg UNUSED)
{
    has_greeted = send_copied(100) && send_lent(20000);
    CHECK(tl_conn_close(ctx, conn) == 0);
}

static bool flush_after_a_callback(void)
{
    tl_conn_opts opts = stream_opts();
    opts.on_open = greet;
    opts.flags = TL_CONN_FLUSH;
    has_greeted = false;
    return open_stream(opts) && read_to_the_end() && has_greeted;
}

SWEEP(a_connection_that_flushes_by_itself, flush_after_a_callback)

enum {
    PIECE_SIZE = 5000,
    PIECES = 4,
    GATHERED_SIZE = PIECES * PIECE_SIZE,
};

typedef struct {
    tl_piece pieces[PIECES];
    tl_loan *loan;
} gathering;

/* Pieces of every kind. The first could go into the room that an earlier send has left. */
static gathering gather(void)
{
    const char *next = unsent();
    const size_t size = PIECE_SIZE;
    tl_loan *loan = new_loan();
    return (gathering){
        {tl_piece_copied(next, size), tl_piece_lent(next + size, size, loan),
         tl_piece_of_file(file_of_the_message(), next + 2 * size - stream.message, size, loan),
         tl_piece_copied(next + 3 * size, size)},
        loan};
}

static bool send_gathered(void)
{
    gathering all = gather();
    size_t before = tl_conn_queued(fx.ctx, stream.conn);
    int result = tl_conn_sendv(fx.ctx, stream.conn, all.pieces, PIECES);
    CHECK(tl_conn_queued(fx.ctx, stream.conn) == before + (result ? 0 : GATHERED_SIZE));
    return sent_on_loan(result, GATHERED_SIZE, all.loan);
}

/* Each send is made even if the last has failed, and must then follow on from the one before. */
static bool gather_twice(void)
{
    if (!open_stream(stream_opts()))
        return false;
    bool reached = send_gathered();
    reached &= send_gathered();
    reached &= send_copied(100);
    return close_stream() && reached;
}

SWEEP(gathering_sends, gather_twice)

static bool send_a_file(void)
{
    if (!open_stream(stream_opts()))
        return false;
    bool reached = send_copied(100) && send_from_a_file(20000) && send_copied(100);
    return close_stream() && reached;
}

SWEEP(a_file_between_other_output, send_a_file)

static bool produce(tl_producer *producer)
{
    bool reached = sent(tl_producer_send(producer, unsent(), 100), 100);
    gathering all = gather();
    int result = tl_producer_sendv(producer, all.pieces, PIECES);
    reached &= sent_on_loan(result, GATHERED_SIZE, all.loan);
    CHECK(tl_producer_queued(producer) == stream.accepted);
    return reached && ok(tl_producer_close(producer));
}

static bool send_through_a_producer(void)
{
    if (!open_stream(stream_opts()))
        return false;
    tl_producer *producer = NULL;
    bool reached = ok(tl_producer_acquire(fx.ctx, stream.conn, &producer)) && produce(producer);
    reached &= reached ? read_to_the_end() : close_stream();
    CHECK(!producer || tl_producer_queued(producer) == 0);
    tl_producer_release(producer);
    return reached;
}

SWEEP(a_producer, send_through_a_producer)

static bool hear_nothing(void)
{
    tl_conn_opts opts = stream_opts();
    opts.receive_ns = TL_MSEC;
    return open_stream(opts) && !read_to_the_end() && stream.reason == -ETIMEDOUT;
}

SWEEP(a_receive_timeout, hear_nothing)
