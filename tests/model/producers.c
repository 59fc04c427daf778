/* Producers, used on the loop's own thread so that every result can be foreseen. What one accepts
 * counts as sent at once. The model posts tasks of its own on either side of the producer's, and so
 * learns when the bytes reach the queue. */
#include <errno.h>
#include <stdlib.h>

#include "tests/model/net.h"

void record_produced_queued(struct end *end)
{
    struct conn *conn = &end->conn;
    if (conn->produced && !conn->high &&
        tl_conn_queued(world.ctx, conn->id) >= conn->opts.high_water)
        conn->high = conn->high_water_due = true;
    conn->produced = 0;
}

/* For a send or a flush of the loop's own, which first takes what has been posted to a queue of
 * that size. Returns how much that was. */
size_t record_produced_taken(struct end *end, size_t queued)
{
    struct conn *conn = &end->conn;
    size_t taken = conn->produced;
    if (taken && !conn->high && queued + taken >= conn->opts.high_water)
        conn->high = conn->high_water_due = true;
    conn->produced = 0;
    return taken;
}

static struct end *end_marker(tl_task *task)
{
    struct end *end = task->arg;
    end->conn.messages--;
    free(task);
    return end;
}

static void before_task(tl_ctx *ctx, tl_task *task, int status)
{
    (void)ctx, (void)status;
    (void)observe(end_marker(task));
}

static void after_task(tl_ctx *ctx, tl_task *task, int status)
{
    struct end *end = end_marker(task);
    note("the producer of end %d has had its turn: %d", name_of(end), status);
    end->conn.producer_posted = false;
    if (status || !tl_conn_get(ctx, end->conn.id))
        return;
    record_produced_queued(end);
    if (end->conn.producer_closed)
        record_closing(end);
}

static void post_marker(struct end *end, tl_task_fn *run)
{
    if (end->conn.producer_posted || world.freeing)
        return;
    tl_task *task = malloc(sizeof *task);
    REQUIRE(task);
    *task = tl_task_make(run, end);
    EXPECT(tl_remote_post(world.remote, task), 0);
    end->conn.messages++;
    end->conn.producer_posted = run == after_task;
}

/* An end whose connection, live or not, has a producer; or NULL. */
static struct end *any_producer(void)
{
    struct end *end = any_conn();
    if (!end || (!end->conn.producer && (world.freeing || one_in(2))))
        return NULL;
    int expected = observe(end);
    if (!end->conn.producer)
        EXPECT(NET_CALL(tl_producer_acquire(world.ctx, end->conn.id, &end->conn.producer)),
               expected);
    return end->conn.producer ? end : NULL;
}

static bool must_refuse(const struct end *end)
{
    const struct conn *conn = &end->conn;
    return !is_conn(end) || conn->shutting || conn->closing || conn->producer_closed;
}

/* Whether the connection may have ended or failed without the producer having heard of it. */
static bool is_in_doubt(const struct end *end)
{
    return end->state != OPEN || may_be_broken(end) || world.freeing;
}

static int expected_result(const struct batch *batch)
{
    const struct end *end = batch->end;
    const tl_conn_opts *opts = &end->conn.opts;
    if (must_refuse(end) || tl_conn_send(world.ctx, end->conn.id, "", 0) == -EPIPE)
        return -EPIPE;
    if (batch->cost > opts->max_output)
        return -EMSGSIZE;
    if (output_cost(end) + batch->cost > opts->max_output)
        return -ENOBUFS;
    return end->sent - bytes_written(end) + batch->size >= opts->high_water ? TL_HIGH_WATER : 0;
}

static int post_batch(const struct batch *batch)
{
    tl_producer *producer = batch->end->conn.producer;
    if (batch->count == 1 && batch->pieces->kind == TL_PIECE_COPIED)
        return tl_producer_send(producer, batch->pieces->data, batch->size);
    return tl_producer_sendv(producer, batch->pieces, batch->count);
}

void produce(void)
{
    struct end *end = any_producer();
    if (!end || end->conn.posted)
        return;
    struct batch batch;
    make_batch(end, &batch);
    int expected = expected_result(&batch);
    post_marker(end, before_task);
    int result = NET_CALL(post_batch(&batch));
    note("produce %zu in %zu pieces on end %d: short file %d: %d", batch.size, batch.count,
         name_of(end), batch.has_short_file, result);
    if (must_refuse(end) || !is_in_doubt(end))
        EXPECT(result, expected);
    if (result >= 0 && batch.size) {
        record_send(end, batch.size);
        end->conn.produced += batch.size;
        post_marker(end, after_task);
    }
    end_batch(&batch, result >= 0);
}

void close_producer(void)
{
    struct end *end = any_producer();
    if (!end)
        return;
    post_marker(end, before_task);
    int result = NET_CALL(tl_producer_close(end->conn.producer));
    note("the producer of end %d closes: %d", name_of(end), result);
    if (!is_conn(end) || !is_in_doubt(end))
        EXPECT(result, is_conn(end) ? 0 : -EPIPE);
    if (result)
        return;
    end->conn.producer_closed = true;
    post_marker(end, after_task);
}

void ask_producer(void)
{
    struct end *end = any_producer();
    if (!end || is_in_doubt(end))
        return;
    tl_producer *producer = end->conn.producer;
    uint64_t unwritten = end->sent - bytes_written(end);
    note("ask the producer of end %d", name_of(end));
    EXPECT(tl_producer_queued(producer), (int64_t)unwritten);
    EXPECT(NET_CALL(tl_producer_wait(producer, 0)), unwritten ? -ETIMEDOUT : 0);
    EXPECT(NET_CALL(tl_producer_wait(producer, TL_FOREVER)), unwritten ? -EDEADLK : 0);
}

/* It has outlived its connection, and perhaps its loop. */
void release_producer(struct end *end)
{
    tl_producer *producer = end->conn.producer;
    if (!producer)
        return;
    EXPECT(tl_producer_send(producer, "?", 1), -EPIPE);
    EXPECT(tl_producer_close(producer), -EPIPE);
    EXPECT(tl_producer_queued(producer), 0);
    int waited = tl_producer_wait(producer, TL_FOREVER);
    REQUIRE(waited == 0 || waited == -EPIPE);
    tl_producer_release(producer);
    end->conn.producer = NULL;
}
