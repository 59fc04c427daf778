/* Detaching. An end keeps its counts of bytes from one connection to the next, so the checks on
 * both directions go on as if nothing had happened. */
#include <errno.h>

#include "tests/model/net.h"

static void on_detached(tl_ctx *ctx, void *self, tl_conn id, tl_detached *detached, void *arg)
{
    struct end *end = enter_conn_callback(ctx, self, id, "on_detached");
    EXPECT(observe(end), -ENOENT);
    REQUIRE(end == arg && detached && end->conn.detaching && !end->conn.abort_reason);
    REQUIRE(end->conn.opened && !end->conn.detach_awaits);
    end->state = DETACHED;
    end->detached = detached;
    if (server_of(end))
        end->link->server = NULL;
    record_loss(end, 0);
    free_moved_input(end);
    if (one_in(2))
        adopt_detached(end);
    leave_net_callback();
}

static bool may_detach_with(struct end *end, int result)
{
    const struct conn *conn = &end->conn;
    if (end->state != OPEN)
        return result == -ENOENT;
    if (conn->opts.filter && !conn->opened && result == -ENOTCONN)
        return true;
    /* A client that is closed while it connects is established with no on_open. */
    if (conn->is_client && !conn->opened)
        return result == -ENOTCONN || (result == -EPIPE && conn->closing);
    if (conn->closing)
        return result == -EPIPE;
    if (conn->detaching)
        return result == -EALREADY;
    return result == 0 || (result == -EPIPE && may_close_itself(end));
}

/* A detach that is about to end takes a producer's close ahead of its task, and is called off. */
void observe_posted_close(struct end *end)
{
    if (end->conn.detaching && end->conn.producer_closed &&
        tl_conn_detach(world.ctx, end->conn.id, on_detached, end) != -EALREADY)
        record_closing(end);
}

void detach_conn(void)
{
    struct end *end = any_conn();
    if (!end)
        return;
    (void)observe(end);
    int result = NET_CALL(tl_conn_detach(world.ctx, end->conn.id, on_detached, end));
    note("detach end %d: %d", name_of(end), result);
    REQUIRE(may_detach_with(end, result));
    if (result)
        return;
    end->conn.detaching = true;
    end->conn.detach_awaits = end->conn.sender_messages;
    end->conn.flush_after = 0;
}

/* What the next connection has of the last one. Its input comes again, as after a resume. */
static struct conn inheritance(const struct end *end)
{
    const struct conn *last = &end->conn;
    return (struct conn){
        .consumed = last->consumed,
        .adopted_with = end->sent,
        .read_ahead = last->read_ahead + most_read_ahead(last),
        .unread_since = last->unread_since,
        .shutting = last->shutting,
        .resumed = true,
        .may_repeat = true,
    };
}

static void record_adoption(struct end *end, const tl_conn_opts *opts, tl_conn id, void *payload)
{
    struct conn *conn = &end->conn;
    REQUIRE(id.sub.bits != conn->id.sub.bits);
    release_sender(end);
    release_producer(end);
    *conn = inheritance(end);
    end->detached = NULL;
    end->saw_end = false;
    open_conn(end, opts, id, payload);
    REQUIRE(has_filter(end) == (opts->filter != NULL));
    conn->drained = bytes_written(end);
    conn->high = conn->high_water_due = end->sent - conn->drained >= conn->opts.high_water;
}

/* It waits for the last connection's messages, whose markers would find the new one. */
void adopt_detached(struct end *end)
{
    if (end->state != DETACHED || end->conn.messages)
        return;
    tl_conn_opts opts = any_conn_opts(NULL);
    opts.filter = end->conn.opts.filter;
    tl_conn id;
    void *payload = NULL;
    note("adopt detached end %d", name_of(end));
    EXPECT(NET_CALL(tl_conn_adopt_detached(world.ctx, &opts, end->detached, &id, &payload)),
           expected_error(NULL));
    if (!expected_error(NULL))
        record_adoption(end, &opts, id, payload);
}

static void free_detached(tl_ctx *ctx, struct end *end)
{
    if (end->state != DETACHED)
        return;
    note("free detached end %d", name_of(end));
    net.in_release = true;
    EXPECT(NET_CALL(tl_detached_free(ctx, end->detached)), 0);
    net.in_release = false;
    end->detached = NULL;
    end_holdings(end, UINT64_MAX);
    record_close(end, true);
}

void adopt_any_detached(void)
{
    adopt_detached(any_end(false));
}

void free_any_detached(void)
{
    free_detached(world.ctx, any_end(false));
}

/* Those that have outlived their loop need another. */
void free_last_detached(void)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = world.simulated ? NULL : tl_backend_find("poll");
    tl_loop *loop = NULL;
    EXPECT(tl_loop_new(&opts, &loop), 0);
    foreach_end(end) free_detached(tl_loop_ctx(loop), end);
    close_tunnel(tl_loop_ctx(loop));
    EXPECT(tl_loop_free(loop), 0);
}
