/* A connection's callbacks: each is allowed when it comes, and on_data has the right bytes. */
#include <errno.h>

#include "tests/model/net.h"

/* The most that the layer takes from a socket with one read. */
#define LARGEST_READ ((size_t)65 * 1024)

size_t most_read_ahead(const struct conn *conn)
{
    return conn->opts.max_input + 2 * LARGEST_READ;
}

struct end *enter_conn_callback(const tl_ctx *ctx, void *self, tl_conn id, const char *callback)
{
    struct end *end = *(struct end **)self;
    REQUIRE(end && is_conn(end));
    note("%s of end %d", callback, name_of(end));
    enter_net_callback(ctx, end);
    REQUIRE(self == end->conn.payload && id.sub.bits == end->conn.id.sub.bits);
    return end;
}

/* Between on_open and a close. */
static struct end *enter_open(const tl_ctx *ctx, void *self, tl_conn id, const char *callback)
{
    struct end *end = enter_conn_callback(ctx, self, id, callback);
    EXPECT(observe(end), 0);
    REQUIRE(end->conn.opened && !end->conn.closing && !end->conn.overflowed);
    REQUIRE(!end->conn.detaching);
    return end;
}

static void on_open(tl_ctx *ctx, void *self, tl_conn id, void *arg)
{
    struct server *server = arg;
    if (server) {
        struct end *accepted = find_accepted(server, socket_of(id));
        REQUIRE(accepted->admitted == server->has_on_accept);
        open_conn(accepted, &server->opts, id, self);
    }
    struct end *end = enter_conn_callback(ctx, self, id, "on_open");
    EXPECT(observe(end), 0);
    REQUIRE(!end->conn.opened && !end->conn.closing && !end->peer->refuses);
    end->conn.opened = true;
    end->conn.heard_at = world.turn_began;
    shrink_send_buffer(end->link, socket_of(id));
    leave_net_callback();
}

static void check_input(struct end *end, const tl_buffer *input)
{
    struct conn *conn = &end->conn;
    uint64_t received = conn->consumed + input->size;
    note("%zu bytes, from %zu", input->size, (size_t)conn->consumed);
    REQUIRE(!conn->paused && input->size > 0 && received <= end->peer->sent);
    REQUIRE(received >= end->received);
    REQUIRE(received > end->received ? !end->saw_end : conn->may_repeat);
    /* After a resume, bytes that are new to on_data may have come long ago. A filter gives up
     * those that it held only after the repeat. */
    if (!conn->may_repeat && received > conn->filter_held)
        conn->heard_at = world.turn_began;
    conn->may_repeat &= received > end->received;
    /* However long it was paused, it has read no further ahead than its cap allows. */
    REQUIRE(received - end->received <= conn->read_ahead + most_read_ahead(conn));
    conn->read_ahead = 0;
    check_bytes(end->link, conn->consumed, input->data, input->size);
    end->received = received;
    conn->resumed = false;
    conn->unread_since = 0;
}

/* Passing on its own input is how a connection comes to borrow the buffer that it was given. */
static void echo(struct end *end, const tl_buffer *input)
{
    uint64_t consumed = end->conn.consumed;
    if (!end->conn.posted && consumed <= end->sent && end->sent < end->received)
        send_bytes(end, input->data + (end->sent - consumed), end->received - end->sent);
}

/* It must have kept its bytes, whatever the layer has received since. */
void free_moved_input(struct end *end)
{
    tl_buffer *moved = &end->conn.moved;
    check_bytes(end->link, end->conn.moved_from, moved->data, moved->size);
    tl_buffer_free(moved);
}

/* Keeps the buffer, and leaves in its place one of its own that has the last `left` bytes. */
static void swap_input(struct end *end, tl_buffer *input, size_t left)
{
    tl_buffer other = tl_buffer_make(one_in(2) ? world.ctx : NULL);
    EXPECT(tl_buffer_append(&other, input->data + input->size - left, left), 0);
    free_moved_input(end);
    end->conn.moved = *input;
    end->conn.moved_from = end->conn.consumed;
    *input = other;
}

/* Mostly none; or some within the cap, just the cap, or all. */
static size_t any_leftover(const struct conn *conn, size_t size)
{
    size_t most = size < conn->opts.max_input ? size : conn->opts.max_input;
    return one_in(2) ? 0 : one_in(12) ? size : one_in(4) ? most : below(most + 1);
}

static void on_data(tl_ctx *ctx, void *self, tl_conn id, tl_buffer *input)
{
    struct end *end = enter_open(ctx, self, id, "on_data");
    struct conn *conn = &end->conn;
    check_input(end, input);
    if (conn->echoes)
        echo(end, input);
    size_t left = any_leftover(conn, input->size);
    bool swaps = world.moves_input && one_in(4);
    note("leave %zu: swap %d", left, swaps);
    if (swaps)
        swap_input(end, input, left);
    else
        tl_buffer_consume(input, input->size - left);
    conn->consumed = end->received - left;
    leave_net_callback();
    check_bytes(end->link, conn->consumed, input->data, input->size);
    conn->overflowed =
        left > conn->opts.max_input && !conn->paused && !conn->closing && !conn->detaching;
}

static void on_end(tl_ctx *ctx, void *self, tl_conn id)
{
    struct end *end = enter_open(ctx, self, id, "on_end");
    REQUIRE(!end->saw_end);
    REQUIRE(!end->conn.paused || (end->conn.relayed && may_finish_paused(end)));
    check_end_of_input(end);
    end->saw_end = true;
    leave_net_callback();
}

static void on_high_water(tl_ctx *ctx, void *self, tl_conn id)
{
    struct end *end = enter_conn_callback(ctx, self, id, "on_high_water");
    EXPECT(observe(end), 0);
    /* A client's output can pile up while it connects. */
    REQUIRE(end->conn.high_water_due && !end->conn.closing && !end->conn.detaching &&
            (end->conn.opened || end->conn.is_client));
    end->conn.high_water_due = false;
    net.in_high_water = true;
    leave_net_callback();
}

static void on_drained(tl_ctx *ctx, void *self, tl_conn id)
{
    struct end *end = enter_open(ctx, self, id, "on_drained");
    uint64_t written = end->sent - end->conn.produced;
    REQUIRE(end->conn.drained < written);
    EXPECT(tl_conn_queued(ctx, id), 0);
    REQUIRE(!end->conn.high_water_due);
    end->conn.drained = written;
    end->conn.high = false;
    if (!end->link->is_tcp)
        record_arrival(end, written);
    end_holdings(end, written);
    check_loans_returned();
    leave_net_callback();
}

static void on_stopping(tl_ctx *ctx, void *self, tl_conn id)
{
    struct end *end = enter_open(ctx, self, id, "on_stopping");
    REQUIRE(server_of(end) && server_of(end)->graceful && !end->conn.told_to_stop);
    end->conn.told_to_stop = true;
    leave_net_callback();
}

static void on_close(tl_ctx *ctx, void *self, tl_conn id, int reason)
{
    struct end *end = enter_conn_callback(ctx, self, id, "on_close");
    note("reason %d", reason);
    EXPECT(observe(end), -ENOENT);
    check_reason(end, reason);
    bool lingered = reason == -ETIMEDOUT && !end->conn.opts.idle_ns && !end->conn.opts.receive_ns;
    record_close(end, reason != 0 && !lingered);
    record_loss(end, reason);
    end_holdings(end, UINT64_MAX);
    check_loans_returned();
    free_moved_input(end);
    end->conn.closed = world.turn;
    leave_net_callback();
}

tl_conn_opts any_conn_opts(struct server *server)
{
    static const size_t caps[] = {0, 0, 0, 1, 64, 2048, 5000, 100000};
    tl_conn_opts opts = tl_conn_make(on_data, server);
    opts.on_open = on_open;
    opts.on_end = one_in(3) ? NULL : on_end;
    opts.on_high_water = on_high_water;
    opts.on_drained = one_in(3) ? NULL : on_drained; /* without it, writes are quiet */
    opts.on_stopping = on_stopping;
    opts.on_close = on_close;
    opts.size = sizeof(struct end *);
    opts.max_input = *ANY(caps);
    opts.max_output = one_in(2) ? 0 : *ANY(caps);
    opts.high_water = opts.on_drained ? *ANY(caps) : SIZE_MAX;
    opts.idle_ns = world.real_time && one_in(6) ? 2 * TL_MSEC : 0;
    opts.linger_ns = world.real_time && one_in(3) ? 3 * TL_MSEC : 0;
    opts.receive_ns = world.real_time && one_in(8) ? 2 * TL_MSEC : 0;
    opts.flags = TL_CONN_NODELAY | (one_in(4) ? TL_CONN_FLUSH : 0);
    opts.filter = any_filter();
    note("caps: input %zu, output %zu, high water %zu; on_end %d, idle %d, linger %d",
         opts.max_input, opts.max_output, opts.high_water, opts.on_end != NULL, opts.idle_ns != 0,
         opts.linger_ns != 0);
    note("on_drained %d, receive timeout %d, flushes %d, filter %d", opts.on_drained != NULL,
         opts.receive_ns != 0, (opts.flags & TL_CONN_FLUSH) != 0, opts.filter != NULL);
    return opts;
}

tl_conn_opts with_defaults(tl_conn_opts opts)
{
    opts.max_input = opts.max_input ? opts.max_input : (size_t)1 << 20;
    opts.max_output = opts.max_output ? opts.max_output : (size_t)64 << 20;
    opts.high_water = opts.high_water ? opts.high_water : (size_t)256 << 10;
    return opts;
}
