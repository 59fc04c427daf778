/* The calls on a connection, and their results. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "tests/model/net.h"

void open_conn(struct end *end, const tl_conn_opts *opts, tl_conn id, void *payload)
{
    REQUIRE(!*(struct end **)payload);
    *(struct end **)payload = end;
    end->state = OPEN;
    end->conn.id = id;
    end->conn.opts = with_defaults(*opts);
    end->conn.payload = payload;
    end->conn.echoes = one_in(4);
}

int socket_of(tl_conn id)
{
    int fd = -1;
    EXPECT(tl_get_fd(world.ctx, id.sub, &fd), 0);
    return fd;
}

static void adopt(struct end *end, int fd)
{
    tl_conn_opts opts = any_conn_opts(NULL);
    tl_conn id;
    void *payload = NULL;
    note("adopt fd %d as end %d", fd, name_of(end));
    EXPECT(NET_CALL(tl_conn_adopt(world.ctx, &opts, fd, &id, &payload)), expected_error(NULL));
    if (expected_error(NULL)) {
        open_peer(end, fd);
        return;
    }
    REQUIRE(fcntl(fd, F_GETFL) & O_NONBLOCK);
    open_conn(end, &opts, id, payload);
}

void adopt_socket(void)
{
    struct link *link = new_link(one_in(2));
    if (!link)
        return;
    bool both = one_in(4);
    /* Nobody would hurry the acknowledgements of two connections along. */
    link->has_small_buffers &= !both || !link->is_tcp;
    int fds[2];
    connect_pair(link, fds);
    adopt(&link->ends[0], fds[0]);
    if (both)
        adopt(&link->ends[1], fds[1]);
    else
        open_peer(&link->ends[1], fds[1]);
}

/* A link whose second end is a raw socket that listens or, to refuse, is only bound. */
static struct link *link_to_raw_listener(tl_address *address)
{
    struct link *link = new_link(one_in(2));
    if (!link)
        return NULL;
    struct end *end = &link->ends[1];
    end->is_raw = true;
    end->state = UNACCEPTED;
    end->refuses = one_in(10);
    end->fd = open_stream_socket(link);
    *address = bind_afresh(link, end->fd);
    EXPECT(fcntl(end->fd, F_SETFL, O_NONBLOCK), 0);
    EXPECT(end->refuses ? 0 : listen(end->fd, 1), 0);
    return link;
}

void connect_client(void)
{
    struct server *server = ANY(net.servers);
    tl_address address = server->address;
    struct link *link = one_in(2) ? link_for_client(server) : link_to_raw_listener(&address);
    if (!link)
        return;
    tl_address_text text;
    tl_conn_opts conn = any_conn_opts(NULL);
    tl_client_opts opts = tl_client_make(tl_address_name(&address, &text), &conn);
    tl_conn id;
    void *payload = NULL;
    note("connect end %d to %s", name_of(link->ends), opts.to);
    EXPECT(NET_CALL(tl_client_connect(world.ctx, &opts, &id, &payload)), expected_error(NULL));
    if (expected_error(NULL))
        return;
    open_conn(link->ends, &conn, id, payload);
    link->ends[0].conn.is_client = true;
}

/* Learns whether the layer has killed the id, which it may do before on_close if it has a reason.
 * Gives the result of any call that only needs the id. */
int observe(struct end *end)
{
    void *payload = tl_conn_get(world.ctx, end->conn.id);
    if (end->state == OPEN)
        observe_posted_close(end);
    if (!payload && end->state == OPEN) {
        note("end %d is found dead", name_of(end));
        REQUIRE(may_die(end));
        record_dying(end);
    }
    REQUIRE(payload == (end->state == OPEN ? end->conn.payload : NULL));
    if (payload)
        observe_output(end);
    return payload ? 0 : -ENOENT;
}

/* A close takes the producer's bytes along, and calls a detach off. */
void record_closing(struct end *end)
{
    end->ended = end->conn.closing = true;
    end->conn.detaching = false;
    record_produced_queued(end);
}

void record_dying(struct end *end)
{
    end->state = CONN_DYING;
    end->conn.died = world.turn;
}

/* Only a connection that drops what it is sent accepts more than its cap. Like any send, this one
 * first takes what a producer has posted. */
static bool drops_sends(struct end *end)
{
    const struct conn *conn = &end->conn;
    int result = tl_conn_send(world.ctx, conn->id, sequence_at(0), conn->opts.max_output + 1);
    record_produced_queued(end);
    return result == 0;
}

/* The result that a send must have. An empty one shows whether the layer has stopped sending. */
int expected_send_error(struct end *end, size_t cost)
{
    const struct conn *conn = &end->conn;
    if (observe(end))
        return -ENOENT;
    if (conn->shutting || conn->closing)
        return -EPIPE;
    if (tl_conn_send(world.ctx, conn->id, "", 0) == -EPIPE) {
        REQUIRE(may_close_itself(end));
        return -EPIPE;
    }
    REQUIRE(tl_conn_queued(world.ctx, conn->id) <= end->sent - conn->drained);
    size_t cap = conn->opts.max_output, used = output_cost(end);
    REQUIRE(used <= cap || end->sent == conn->adopted_with || may_be_broken(end));
    if (!cost || used + cost <= cap)
        return 0;
    return may_be_broken(end) && drops_sends(end) ? 0 : -ENOBUFS;
}

/* Just before the layer queues these bytes. */
void record_queued(struct end *end, size_t size)
{
    struct conn *conn = &end->conn;
    record_send(end, size);
    if (!conn->high &&
        tl_conn_queued(world.ctx, conn->id) + conn->produced + size >= conn->opts.high_water)
        conn->high = conn->high_water_due = true;
}

void send_bytes(struct end *end, const char *bytes, size_t size)
{
    int expected = expected_send_error(end, size);
    size_t queued = tl_conn_queued(world.ctx, end->conn.id);
    note("send %zu on end %d, behind %zu: %d", size, name_of(end), queued, expected);
    if (!expected) {
        expect_flush(end);
        record_queued(end, size);
    }
    EXPECT(NET_CALL(tl_conn_send(world.ctx, end->conn.id, bytes, size)), expected);
    if (size && (!expected || expected == -ENOBUFS))
        queued += record_produced_taken(end, queued);
    /* Asking keeps a write from being quiet. */
    if (!may_be_broken(end) && (end->conn.opts.on_drained || one_in(4)))
        EXPECT(tl_conn_queued(world.ctx, end->conn.id), (int64_t)(queued + (expected ? 0 : size)));
}

/* A connection, live or not, or NULL. */
struct end *any_conn(void)
{
    struct end *end = any_end(false);
    return end->conn.payload ? end : NULL;
}

/* The bytes of a sender that is under way were chosen to come next. */
void send_on_conn(void)
{
    struct end *end = any_conn();
    if (end && !end->conn.posted && (!end->conn.echoes || one_in(20)))
        send_bytes(end, bytes_at(end->link, end->sent), any_size(end->link));
}

/* Makes a call on any connection, and gives that if it was live. */
static struct end *call_on_any(const char *name, int (*call)(tl_ctx *ctx, tl_conn conn))
{
    struct end *end = any_conn();
    if (!end)
        return NULL;
    int expected = observe(end);
    note("%s end %d: %d", name, name_of(end), expected);
    EXPECT(NET_CALL(call(world.ctx, end->conn.id)), expected);
    return expected ? NULL : end;
}

void pause_conn(void)
{
    struct end *end = call_on_any("pause", tl_conn_pause);
    if (!end)
        return;
    end->conn.paused = true;
    end->conn.relayed |= net.in_high_water && end != net.current;
    end->conn.paused_when_broken |= may_be_gone(end->peer);
}

void resume_conn(void)
{
    struct end *end = call_on_any("resume", tl_conn_resume);
    if (!end)
        return;
    end->conn.resumed |= end->conn.paused;
    end->conn.may_repeat |= end->conn.paused;
    if (end->conn.paused && has_filter(end))
        end->conn.filter_held = end->peer->sent;
    end->conn.may_have_finished |= may_finish_paused(end);
    end->conn.paused = end->conn.relayed = false;
}

void shut_down_conn(void)
{
    struct end *end = call_on_any("shut down", tl_conn_shutdown);
    if (!end)
        return;
    end->ended = end->conn.shutting = true;
    record_produced_queued(end);
}

void close_conn(void)
{
    struct end *end = call_on_any("close", tl_conn_close);
    if (end)
        record_closing(end);
}

static int abort_with_reason(tl_ctx *ctx, tl_conn conn)
{
    return tl_conn_abort(ctx, conn, -EPROTO);
}

void abort_conn(void)
{
    struct end *end = call_on_any("abort", abort_with_reason);
    if (!end)
        return;
    end->conn.abort_reason = -EPROTO;
    record_dying(end);
}
