/* Scenarios for a server's hold on its listener, and for the callbacks that come before a
 * connection. */
#include <unistd.h>

#include "tests/faults/sweep.h"

static struct {
    tl_server id;
    bool is_running;
    int accepts, opens, troubles;
} server;

/* Refuses the first. */
static bool on_accept(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_accepted *accepted)
{
    CHECK(server.is_running && is_open(accepted->fd));
    return ++server.accepts > 1;
}

static void on_open(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, void *arg UNUSED)
{
    CHECK(server.accepts == 2);
    server.opens++;
}

static void on_error(tl_ctx *ctx UNUSED, void *arg UNUSED, int error)
{
    CHECK(server.is_running && !ok(error));
    server.troubles++;
}

static void on_drop(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    CHECK(server.is_running);
    server.is_running = false;
}

static tl_server_opts server_opts(const tl_address *address)
{
    static tl_conn_opts conn;
    conn = tl_conn_make(NULL, NULL);
    conn.on_open = on_open;
    tl_server_opts opts = tl_server_make(address, &conn);
    opts.on_socket = set_an_option;
    opts.on_accept = on_accept;
    opts.on_error = on_error;
    opts.on_drop = on_drop;
    server.accepts = server.opens = server.troubles = 0;
    return opts;
}

static void knock(void)
{
    tl_address address;
    MUST(tl_server_address(fx.ctx, server.id, &address));
    SPARED(for_this_run(connect_to(address.as.ipv4)));
}

static bool accept_after_a_pause(void)
{
    if (!ok(tl_server_pause(fx.ctx, server.id)))
        return false;
    knock();
    knock();
    ok(tl_loop_run_once(fx.loop, 0));
    CHECK(server.accepts == 0);
    if (!ok(tl_server_resume(fx.ctx, server.id)))
        return false;
    TURN_UNTIL(server.opens || server.troubles);
    return server.opens == 1;
}

static void stop_server(void)
{
    if (server.is_running)
        CHECK(tl_server_stop(fx.ctx, server.id, 0) == 0);
    TURN_UNTIL(!server.is_running);
}

static bool start_and_accept(void)
{
    tl_address address;
    MUST(tl_address_parse("127.0.0.1:0", &address, NULL));
    tl_server_opts opts = server_opts(&address);
    server.is_running = ok(tl_server_start(fx.ctx, &opts, &server.id));
    return server.is_running && accept_after_a_pause();
}

SWEEP(a_server_that_pauses_and_picks_its_connections, start_and_accept, stop_server)

/* It must still be listening once the server has gone. */
static void take_back(int listener)
{
    stop_server();
    int listens = 0;
    socklen_t size = sizeof listens;
    SPARED(CHECK(getsockopt(listener, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0));
    CHECK(listens && tl_find(fx.ctx, listener).bits == 0);
    CHECK(close(listener) == 0);
}

static bool adopt_and_give_back(void)
{
    int listener;
    SPARED(listener = make_listener());
    tl_server_opts opts = server_opts(NULL);
    server.is_running = ok(tl_server_adopt(fx.ctx, &opts, listener, &server.id));
    bool reached = server.is_running && accept_after_a_pause();
    if (server.is_running)
        CHECK(tl_server_take_listener(fx.ctx, server.id) == listener);
    take_back(listener);
    return reached;
}

SWEEP(a_listener_that_is_adopted_and_taken_back, adopt_and_give_back)
