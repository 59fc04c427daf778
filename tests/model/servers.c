/* Servers: whom they serve and turn away, and how they stop. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/model/net.h"

/* The server that has accepted an end or is to, or NULL. */
struct server *server_of(const struct end *end)
{
    return end == &end->link->ends[1] ? end->link->server : NULL;
}

static int number(const struct server *server)
{
    return (int)(server - net.servers);
}

static bool is_tcp(const struct server *server)
{
    return server->address.as.any.sa_family == AF_INET;
}

static size_t count_conns(const struct server *server)
{
    size_t count = 0;
    foreach (struct link, link, net.links)
        count += link->server == server && is_conn(&link->ends[1]);
    return count;
}

static bool may_accept(const struct server *server, const struct link *link)
{
    return (link->server == server || link->predecessor == server) &&
           link->ends[1].state == UNACCEPTED;
}

/* What it had accepted just as it was paused is opened once it has no listener. */
static bool is_holding_back(const struct server *server)
{
    return server->paused && !server->stopping && !server->gave_listener;
}

/* Of those from raw ends or else from a client, the one that has been in the backlog longest. */
static struct link *oldest_unaccepted(const struct server *server, bool from_raw)
{
    struct link *oldest = NULL;
    foreach (struct link, link, net.links)
        if (may_accept(server, link) && link->ends[0].is_raw == from_raw &&
            (!oldest || link->serial < oldest->serial))
            oldest = link;
    return oldest;
}

/* The backlog is a queue, and a server with a limit has only raw ends in it. */
static void on_error(tl_ctx *ctx, void *arg, int error)
{
    struct server *server = arg;
    struct link *link = oldest_unaccepted(server, true);
    note("server %d reports %d", number(server), error);
    enter_net_callback(ctx, NULL);
    EXPECT(error, -EUSERS);
    REQUIRE(!is_holding_back(server));
    REQUIRE(link && server->max_conns && count_conns(server) == server->max_conns);
    record_close(&link->ends[1], true);
    leave_net_callback();
}

static void leave_link(const struct server *server, struct link *link)
{
    if (link->server == server) {
        link->server = link->predecessor;
        if (!link->server && link->ends[1].state == UNACCEPTED)
            record_close(&link->ends[1], true);
    }
    if (link->predecessor == server || link->predecessor == link->server)
        link->predecessor = NULL;
}

static void on_drop(tl_ctx *ctx, void *arg)
{
    struct server *server = arg;
    note("drop server %d", number(server));
    enter_net_callback(ctx, NULL);
    REQUIRE(server->live && (server->stopping || world.freeing));
    EXPECT(count_conns(server), 0);
    EXPECT(tl_server_stop(ctx, server->id, 0), -ENOENT);
    foreach (struct link, link, net.links)
        leave_link(server, link);
    server->live = false;
    leave_net_callback();
}

/* Starts it on `listener`, or with -1 on a fresh address. Returns whether it has started. */
bool open_server(struct server *server, int listener, bool may_limit)
{
    tl_address address = listener < 0 ? fresh_address(one_in(2)) : (tl_address){0};
    tl_conn_opts conn = any_conn_opts(server);
    tl_server_opts opts = tl_server_make(listener < 0 ? &address : NULL, &conn);
    opts.on_error = on_error;
    opts.on_drop = on_drop;
    opts.on_accept = one_in(3) ? on_accept : NULL;
    opts.arg = server;
    opts.max_conns = may_limit && one_in(4) ? 1 + below(2) : 0;
    note("start server %d: at most %zu, on fd %d", number(server), opts.max_conns, listener);
    tl_server id;
    EXPECT(NET_CALL(listener < 0 ? tl_server_start(world.ctx, &opts, &id)
                                 : tl_server_adopt(world.ctx, &opts, listener, &id)),
           expected_error(NULL));
    if (expected_error(NULL))
        return false;
    EXPECT(tl_server_address(world.ctx, id, &address), 0);
    *server =
        (struct server){id, address, conn, opts.max_conns, INT64_MAX, INT64_MAX, .live = true};
    server->has_on_accept = opts.on_accept;
    return true;
}

void start_server(void)
{
    struct server *server = ANY(net.servers);
    if (!server->live)
        (void)open_server(server, -1, true);
}

static void check_address_free(const struct server *server)
{
    const tl_address *address = &server->address;
    int fd = socket(address->as.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    EXPECT(bind(fd, &address->as.any, address->size) ? errno : 0, 0);
    EXPECT(close(fd), 0);
}

static void bring_forward(int64_t *deadline, int64_t grace_ns)
{
    if (grace_ns != TL_FOREVER && tl_clock(world.ctx) + grace_ns < *deadline)
        *deadline = tl_clock(world.ctx) + grace_ns;
}

void stop_server(void)
{
    static const int64_t graces[] = {0, TL_FOREVER, 3600 * TL_SEC, 300 * TL_USEC};
    struct server *server = ANY(net.servers);
    int64_t grace_ns = graces[below(COUNT(graces) - !world.real_time)];
    if (!server->id.bits || world.freeing)
        return;
    note("stop server %d: %lld ns", number(server), (long long)grace_ns);
    bring_forward(&server->earliest_deadline, grace_ns);
    EXPECT(NET_CALL(tl_server_stop(world.ctx, server->id, grace_ns)), server->live ? 0 : -ENOENT);
    bring_forward(&server->latest_deadline, grace_ns);
    if (server->live && !server->stopping && !server->gave_listener)
        check_address_free(server);
    server->stopping = true;
    server->graceful |= grace_ns != 0;
    foreach (struct link, link, net.links)
        if (link->server == server && link->ends[1].state == UNACCEPTED)
            link->ends[0].conn.paused_when_broken |= link->ends[0].conn.paused;
}

static struct link *link_to(struct server *server)
{
    bool listens = server->live && !server->stopping && !server->gave_listener;
    struct link *link = listens && !world.freeing ? new_link(is_tcp(server)) : NULL;
    if (!link)
        return NULL;
    note("for server %d", number(server));
    link->server = server;
    link->ends[1].state = UNACCEPTED;
    return link;
}

void connect_peer(void)
{
    struct link *link = link_to(ANY(net.servers));
    if (!link)
        return;
    int fd = open_stream_socket(link);
    if (!link->is_tcp)
        (void)bind_afresh(link, fd);
    connect_socket(fd, &link->server->address);
    link->from = local_address(fd);
    open_peer(link->ends, fd);
}

/* The model does not know a client's address, so only one at a time may be in a backlog. */
struct link *link_for_client(struct server *server)
{
    if (server->max_conns || oldest_unaccepted(server, false))
        return NULL;
    struct link *link = link_to(server);
    if (link)
        link->has_small_buffers &= !link->is_tcp;
    return link;
}

/* Unlike getpeername, SO_PEERNAME still answers after a reset. It refuses room to spare. */
static bool comes_from(int fd, const tl_address *from)
{
    tl_address peer = {.size = from->size};
    return getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &peer.as, &peer.size) == 0 &&
           memcmp(&peer.as.any, &from->as.any, from->size) == 0;
}

static struct link *find_raw_link(const struct server *server, int fd)
{
    foreach (struct link, link, net.links)
        if (may_accept(server, link) && link->ends[0].is_raw && comes_from(fd, &link->from))
            return link;
    return NULL;
}

/* The backlog is a queue, but after a handover two servers may have taken from it. */
struct end *find_accepted(struct server *server, int fd)
{
    REQUIRE(server->live && (!server->max_conns || count_conns(server) < server->max_conns));
    struct link *link = find_raw_link(server, fd);
    REQUIRE(!link || link == oldest_unaccepted(server, true) || server->took_listener ||
            server->gave_listener);
    if (!link)
        link = oldest_unaccepted(server, false);
    REQUIRE(link && (!is_holding_back(server) || link->ends[1].admitted));
    link->server = server;
    link->predecessor = NULL;
    return &link->ends[1];
}

bool may_be_cut_off(const struct end *end)
{
    return server_of(end) && server_of(end)->earliest_deadline <= tl_clock(world.ctx);
}

/* A deadline that is near is owed, as a timer is. */
bool must_be_cut_off(const struct end *end)
{
    return server_of(end) && server_of(end)->latest_deadline <= tl_clock(world.ctx) + TL_SEC;
}

void check_server(const struct server *server)
{
    EXPECT(tl_server_conn_count(world.ctx, server->id), (int64_t)count_conns(server));
}

/* A client that has closed may never have connected. */
bool server_owed(const struct server *server)
{
    if (!server->live || server->stopping)
        return server->live && count_conns(server) == 0;
    if (server->paused || server->gave_listener)
        return false;
    const struct link *client = oldest_unaccepted(server, false);
    return oldest_unaccepted(server, true) || (client && client->ends[0].conn.opened);
}
