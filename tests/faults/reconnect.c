/* A scenario for a client that stays connected. It gets over any one failure by itself. */
#include "tests/faults/sweep.h"

enum {
    OPENINGS = 2,
    MOST_RETRIES = 4,
};

static struct {
    tl_client id;
    bool is_running;
    int opens, closes, retries;
    int error; /* of the latest retry */
} client;

static void hang_up(tl_ctx *ctx, void *self UNUSED, tl_conn conn, void *arg UNUSED)
{
    CHECK(client.is_running && client.opens++ == client.closes);
    CHECK(tl_conn_abort(ctx, conn, -ECONNABORTED) == 0);
}

static void on_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason UNUSED)
{
    CHECK(++client.closes == client.opens);
}

static void on_retry(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_retry *retry)
{
    CHECK(client.is_running && !ok(retry->error));
    CHECK(retry->failures == (uint64_t)++client.retries);
    client.error = retry->error;
}

static void on_drop(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    CHECK(client.is_running && client.closes == client.opens);
    client.is_running = false;
}

static const char *new_listener(tl_address_text *text)
{
    tl_address address = {.size = sizeof address.as.ipv4};
    SPARED(address.as.ipv4 = address_of(for_this_run(make_listener())));
    return tl_address_name(&address, text);
}

static bool connect_twice(void)
{
    tl_address_text text;
    tl_conn_opts conn = tl_conn_make(NULL, NULL);
    conn.on_open = hang_up;
    conn.on_close = on_close;
    tl_client_opts opts = tl_client_make(new_listener(&text), &conn);
    opts.backoff_ns = 10 * TL_USEC;
    opts.stable_ns = TL_FOREVER;
    opts.on_socket = set_an_option;
    opts.on_retry = on_retry;
    opts.on_drop = on_drop;
    client.opens = client.closes = client.retries = 0;
    client.is_running = ok(tl_client_start(fx.ctx, &opts, &client.id));
    if (!client.is_running)
        return false;
    TURN_UNTIL(client.opens >= OPENINGS || client.retries >= MOST_RETRIES);
    CHECK(client.opens >= OPENINGS || client.error == -ENOMEM);
    return client.opens >= OPENINGS;
}

static void stop_client(void)
{
    if (client.is_running)
        CHECK(tl_client_stop(fx.ctx, client.id) == 0);
    TURN_UNTIL(!client.is_running);
}

SWEEP(a_client_that_stays_connected, connect_twice, stop_client)
