/* The TCP layer's part in a program: its actions, and what holds for all links together. */
#include "tests/model/net.h"

struct net net;

int leave_call(int result)
{
    net.in_call = false;
    return result;
}

void act_on_net(void)
{
    static const struct action actions[] = {
        {start_server, 2}, {stop_server, 1},   {connect_peer, 6}, {connect_client, 6},
        {adopt_socket, 6}, {send_on_conn, 24}, {post_send, 4},    {post_close, 1},
        {pause_conn, 6},   {resume_conn, 8},   {close_conn, 2},   {shut_down_conn, 3},
        {abort_conn, 1},   {peer_sends, 30},   {peer_reads, 14},  {peer_ends, 3},
        {peer_closes, 8},
    };
    take_action(actions, COUNT(actions));
}

void enter_net_callback(const tl_ctx *ctx, struct end *end)
{
    REQUIRE(ctx == world.ctx && !net.in_call);
    REQUIRE(world.stage != OUTSIDE || world.freeing);
    EXPECT(world.depth, 0);
    net.current = end;
    world.depth++;
    world.net_calls++;
}

/* The layer does not say in which part of a turn its callbacks come, and the models of tasks and
 * hooks would have to know. So these callbacks act on links alone. */
void leave_net_callback(void)
{
    for (; world.fuel > 0 && one_in(2); world.fuel--)
        act_on_net();
    world.depth--;
    net.current = NULL;
    net.in_high_water = false;
}

void check_net(void)
{
    foreach_end(end) if (is_conn(end))(void) observe(end);
    foreach (struct server, server, net.servers)
        check_server(server);
}

bool net_owed(void)
{
    foreach_end(end) if (is_conn(end) && conn_owed(end)) return true;
    foreach (struct server, server, net.servers)
        if (server_owed(server))
            return true;
    return false;
}

static bool is_pending(const struct end *end)
{
    return end->is_raw ? peer_pending(end) : is_conn(end) && conn_pending(end);
}

bool net_pending(void)
{
    foreach_end(end) if (is_pending(end)) return true;
    return false;
}

static void describe(const struct end *end)
{
    const struct conn *conn = &end->conn;
    note("  %s %d: state %d, sent %zu, received %zu, consumed %zu, ended %d, paused %d, closing %d",
         end->is_raw ? "raw end" : "end", name_of(end), (int)end->state, (size_t)end->sent,
         (size_t)end->received, (size_t)conn->consumed, end->ended, conn->paused, conn->closing);
}

void note_pending(void)
{
    foreach_end(end)
    {
        if (!is_pending(end) && !(is_conn(end) && conn_owed(end)))
            continue;
        note("end %d still waits: TCP %d", name_of(end), end->link->is_tcp);
        describe(end);
        describe(end->peer);
    }
}

void drain_peers(void)
{
    foreach_end(end) if (end->is_raw) drain_peer(end);
}

/* The loop has gone, but what its connections had handed to the kernel is still on its way. */
void close_net(void)
{
    foreach (struct server, server, net.servers)
        REQUIRE(!server->live);
    foreach_end(end)
    {
        REQUIRE(end->is_raw || end->state == CLOSED);
        release_sender(end);
        if (end->is_raw) {
            drain_peer(end);
            close_peer(end, true);
        }
    }
    net = (struct net){0};
}
