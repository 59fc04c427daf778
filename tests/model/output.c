/* How far a connection's output has got, and the flushes that move it on. */
#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "tests/model/net.h"

/* How many bytes the layer says that the kernel has taken. Those that it has dropped count too. */
uint64_t bytes_written(const struct end *end)
{
    return end->sent - end->conn.produced - tl_conn_queued(world.ctx, end->conn.id);
}

/* What is posted and queued, as max_output counts it. */
size_t output_cost(const struct end *end)
{
    uint64_t written = bytes_written(end);
    return (size_t)((int64_t)(end->sent - written) + file_surcharge(end, written));
}

/* A mark that the queue has passed again before on_high_water came is not reported. */
static void record_flush(struct end *end)
{
    struct conn *conn = &end->conn;
    if (conn->high_water_due && !tl_conn_queued(world.ctx, conn->id))
        conn->high = conn->high_water_due = false;
}

/* Whether a flush would have to write some of the bytes that are sent next. A filter's batch counts
 * as written only once all of it is. */
static bool is_clear_to_write(const struct end *end)
{
    const struct conn *conn = &end->conn;
    return conn->opened && !conn->detaching && !conn->opts.filter &&
           bytes_written(end) == end->sent && socket_queue(socket_of(conn->id), SIOCOUTQ) == 0;
}

/* Just before the layer queues copied bytes. */
void expect_flush(struct end *end)
{
    struct conn *conn = &end->conn;
    if (conn->opts.flags & TL_CONN_FLUSH && net.current == end && is_clear_to_write(end)) {
        conn->flush_from = end->sent;
        conn->flush_after = world.net_calls;
    }
}

static void check_flushed(struct end *end)
{
    struct conn *conn = &end->conn;
    if (!conn->flush_after || (net.current == end && conn->flush_after == world.net_calls))
        return;
    REQUIRE(bytes_written(end) > conn->flush_from || may_be_broken(end));
    conn->flush_after = 0;
}

/* Catches up with what the layer does to a live connection's queue with no callback. */
void observe_output(struct end *end)
{
    struct conn *conn = &end->conn;
    if (conn->produced && may_close_itself(end) &&
        tl_conn_send(world.ctx, conn->id, "", 0) == -EPIPE)
        record_produced_queued(end);
    if (conn->opts.flags & TL_CONN_FLUSH)
        record_flush(end);
    check_flushed(end);
}

/* What a Unix socket has taken is in its peer's hands, so there the count can be checked. */
static void check_written(struct end *end)
{
    struct end *peer = end->peer;
    if (end->link->is_tcp || may_be_broken(end))
        return;
    record_arrival(end, bytes_written(end));
    if (peer->is_raw && peer->state != CLOSED)
        REQUIRE(peer->received + unread_by_peer(peer) >= bytes_written(end));
}

static void flush(struct end *end)
{
    int expected = observe(end);
    int64_t before = (int64_t)tl_conn_queued(world.ctx, end->conn.id);
    int left = NET_CALL((int)tl_conn_flush(world.ctx, end->conn.id));
    int64_t posted = expected ? 0 : (int64_t)record_produced_taken(end, (size_t)before);
    before += posted;
    note("flush end %d: %d of %d left", name_of(end), left, (int)before);
    if (expected) {
        EXPECT(left, expected);
        return;
    }
    /* A detach stops all writing, but a broken connection drops what was posted to it. */
    REQUIRE(left <= before);
    REQUIRE(!end->conn.detaching || left == before ||
            (left == before - posted && may_be_broken(end)));
    EXPECT(tl_conn_queued(world.ctx, end->conn.id), left);
    record_flush(end);
    check_written(end);
    end->sent_in_vain &= left || !may_still_acknowledge(end->peer);
}

void flush_conn(void)
{
    struct end *end = any_conn();
    if (end)
        flush(end);
}

void send_and_flush(void)
{
    struct end *end = any_conn();
    if (!end || end->conn.posted || observe(end))
        return;
    uint64_t from = end->sent;
    bool is_clear = is_clear_to_write(end);
    send_bytes(end, bytes_at(end->link, from), any_size(end->link));
    flush(end);
    if (is_clear && end->sent > from && !may_be_broken(end))
        REQUIRE(bytes_written(end) > from);
}
