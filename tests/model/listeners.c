/* A server's listener: given to it, handed to a successor, paused, and asked about each socket. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tests/model/net.h"

static void check_peer(const struct link *link, const tl_address *peer)
{
    if (!peer->size)
        REQUIRE(link->ends[0].state != OPEN);
    else if (link->ends[0].is_raw)
        REQUIRE(peer->size == link->from.size &&
                memcmp(&peer->as.any, &link->from.as.any, peer->size) == 0);
}

bool on_accept(tl_ctx *ctx, void *arg, tl_accepted *accepted)
{
    struct end *end = find_accepted(arg, accepted->fd);
    bool admits = !one_in(3);
    note("on_accept of end %d: %d", name_of(end), admits);
    enter_net_callback(ctx, end);
    REQUIRE(!end->admitted);
    check_peer(end->link, &accepted->peer);
    accepted->loop = below(1000);
    end->admitted = admits;
    end->turned_away = !admits;
    if (!admits)
        record_close(end, true);
    leave_net_callback();
    return admits;
}

void adopt_listener(void)
{
    struct server *server = ANY(net.servers);
    if (server->live)
        return;
    tl_address address = fresh_address(one_in(2));
    int fd = socket(address.as.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    EXPECT(bind(fd, &address.as.any, address.size), 0);
    EXPECT(listen(fd, SOMAXCONN), 0);
    if (open_server(server, fd, true))
        REQUIRE(fcntl(fd, F_GETFL) & O_NONBLOCK);
    else
        EXPECT(close(fd), 0);
}

/* Each connection that is waiting must be opened by one of the two. */
static void record_handover(struct server *server, struct server *successor)
{
    server->gave_listener = successor->took_listener = true;
    foreach (struct link, link, net.links) {
        if (link->server == server && link->ends[1].state == UNACCEPTED) {
            link->server = successor;
            link->predecessor = server;
        }
    }
}

/* Neither has a limit, since on_error does not say whom it has turned away. */
void hand_listener_over(void)
{
    size_t which = below(2);
    struct server *server = &net.servers[which], *successor = &net.servers[1 - which];
    if (!server->id.bits || server->max_conns || world.freeing)
        return;
    int expected = !server->live ? -ENOENT : server->stopping || server->gave_listener ? -EBADF : 0;
    if (!expected && successor->live)
        return;
    note("take the listener of server %zu: %d", which, expected);
    int fd = NET_CALL(tl_server_take_listener(world.ctx, server->id));
    EXPECT(fd < 0 ? fd : 0, expected);
    if (expected)
        return;
    REQUIRE(open_server(successor, fd, false));
    record_handover(server, successor);
}

static void set_paused(bool paused)
{
    struct server *server = ANY(net.servers);
    if (!server->id.bits || world.freeing)
        return;
    note("server %d: paused %d", (int)(server - net.servers), paused);
    EXPECT(NET_CALL((paused ? tl_server_pause : tl_server_resume)(world.ctx, server->id)),
           server->live ? 0 : -ENOENT);
    server->paused = paused;
}

void pause_server(void)
{
    set_paused(true);
}

void resume_server(void)
{
    set_paused(false);
}
