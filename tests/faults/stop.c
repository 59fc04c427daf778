/* Scenarios for stopping a server. A stop cannot fail, so its address is free whatever else does.
 */
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/faults/sweep.h"

static tl_address address;
static tl_server server;
static tl_pool *pool;
static atomic_bool opened, troubled;

static void on_open(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, void *arg UNUSED)
{
    opened = true;
}

static void on_error(tl_ctx *ctx UNUSED, void *arg UNUSED, int error)
{
    CHECK(!ok(error));
    troubled = true;
}

static bool start_server(void)
{
    tl_conn_opts conn = tl_conn_make(NULL, NULL);
    conn.on_open = on_open;
    tl_server_opts opts = tl_server_make(&address, &conn);
    opts.on_error = on_error;
    opts.on_drop = finished_on_drop;
    opts.pool = pool;
    if (!started(tl_server_start(fx.ctx, &opts, &server)))
        return false;
    MUST(tl_server_address(fx.ctx, server, &address));
    return true;
}

/* Returns a socket that is connected to the address, or -1. */
static int try_connect(void)
{
    int fd, failed;
    SPARED(fd = for_this_run(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    SPARED(failed = connect(fd, &address.as.any, address.size));
    return failed ? -1 : fd;
}

static bool is_closed(int peer)
{
    int events;
    SPARED(events = poll_now(peer, POLLIN));
    return events != 0;
}

static bool serve_one_and_stop(void)
{
    opened = troubled = false;
    if (!start_server())
        return false;
    int peer = try_connect();
    CHECK(peer >= 0);
    /* A pool's loop whose wait fails closes what it was given, and tl_pool_stop says why. */
    TURN_UNTIL(opened || troubled || is_closed(peer));
    CHECK(tl_server_stop(fx.ctx, server, TL_MSEC) == 0);
    CHECK(try_connect() < 0);
    return opened;
}

static bool replace_a_server(void)
{
    int placeholder;
    SPARED(placeholder = make_private_listener());
    address = (tl_address){.size = sizeof address.as.ipv4};
    SPARED(address.as.ipv4 = address_of(placeholder));
    SYS(close(placeholder));
    for (int i = 0; i < 2; i++)
        if (!serve_one_and_stop())
            return false;
    return true;
}

SWEEP(a_server_that_takes_the_place_of_a_stopped_one, replace_a_server)

static bool replace_a_server_on_a_pool(void)
{
    return ok(tl_pool_start(fx.ctx, 1, NULL, &pool)) && replace_a_server();
}

static void stop_pool(void)
{
    ok(tl_pool_stop(pool));
    pool = NULL;
}

SWEEP(a_server_that_takes_over_the_pool_of_a_stopped_one, replace_a_server_on_a_pool, stop_pool)
