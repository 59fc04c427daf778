/* The TCP layer's part in a program: its actions, and what holds for all links together. */
#include "tests/model/net.h"

struct net net;

int leave_call(int result)
{
    net.in_call = false;
    return result;
}

static void act_on_output(void)
{
    static const struct action actions[] = {
        {send_pieces, 24}, {release_loan, 6}, {flush_conn, 8},     {send_and_flush, 4},
        {produce, 12},     {ask_producer, 2}, {close_producer, 1},
    };
    take_action(actions, COUNT(actions));
}

static void act_on_lifetimes(void)
{
    static const struct action actions[] = {
        {detach_conn, 20},   {adopt_any_detached, 20}, {free_any_detached, 2},
        {adopt_listener, 2}, {hand_listener_over, 4},  {pause_server, 4},
        {resume_server, 8},  {start_client, 3},        {stop_client, 1},
        {ask_client, 2},     {spawn_child, 1},
    };
    take_action(actions, COUNT(actions));
}

static void act_on_streams(void)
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

void act_on_net(void)
{
    if (world.uses_udp && one_in(3))
        act_on_udp();
    else if (world.uses_filters && one_in(4))
        act_on_tunnel();
    else if (world.uses_pieces && one_in(4))
        act_on_output();
    else if (one_in(10))
        act_on_lifetimes();
    else
        act_on_streams();
}

void enter_net_callback(const tl_ctx *ctx, struct end *end)
{
    REQUIRE(ctx == world.ctx && !net.in_call && !world.dropped_last);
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
    return client_owed() || udp_owed() || child_owed();
}

static bool is_pending(const struct end *end)
{
    if (end->state == DETACHED)
        return true;
    return end->is_raw ? peer_pending(end) : is_conn(end) && conn_pending(end);
}

bool net_pending(void)
{
    foreach_end(end) if (is_pending(end)) return true;
    return loan_pending() || udp_pending() || tunnel_pending();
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
    note("waiting: a loan %d, a client %d, an endpoint %d, a child %d, the tunnel %d",
         loan_pending(), client_owed(), udp_owed() || udp_pending(), child_owed(),
         tunnel_pending());
}

/* Does all that the loop may be waiting for the program to do. */
void drain_peers(void)
{
    foreach_end(end) if (end->is_raw) drain_peer(end);
    foreach_end(end) adopt_detached(end);
    drain_partners();
    unblock_tunnel();
}

/* The loop has gone, but what its connections had handed to the kernel is still on its way. */
void close_net(void)
{
    foreach (struct server, server, net.servers)
        REQUIRE(!server->live);
    free_last_detached();
    close_loans();
    close_clients();
    close_endpoints();
    close_children();
    close_filter();
    foreach_end(end)
    {
        REQUIRE(end->is_raw || end->state == CLOSED);
        release_sender(end);
        release_producer(end);
        if (end->is_raw) {
            drain_peer(end);
            close_peer(end, true);
        }
    }
    net = (struct net){0};
}
