/* Clients that stay connected. Each has a listener of the program's to itself, which refuses until
 * it begins to listen. Each connection is the first end of a link of its own. */
#include <errno.h>
#include <unistd.h>

#include "tests/model/net.h"

#define FIRST_BACKOFF (100 * TL_USEC)
#define LONGEST_BACKOFF (700 * TL_USEC)
#define MOST_RETRIES 8

/* What on_socket fails a try with when there is no room for a link. */
#define NO_ROOM (-EXFULL)

static struct client {
    enum {
        NO_CLIENT,
        WAITING_TO_TRY,
        TRYING,
        CONNECTED,
        LOST /* on_retry is next */
    } state;
    tl_client id;
    tl_conn_opts opts;
    struct link *link; /* of the try or the connection */
    int listener;
    int error; /* that on_retry is to give, or 0 for a try that must succeed */
    int retries;
    uint64_t failures;
    int64_t backoff_ns, next_try_at;
    bool is_tcp, listens, stopped;
    bool is_stable; /* every connection counts as such, or else none does */
} clients[2];

static int number(const struct client *client)
{
    return (int)(client - clients);
}

static void leave_link(struct client *client)
{
    if (client->link)
        client->link->is_reserved = false;
    client->link = NULL;
}

static int on_socket(tl_ctx *ctx, void *arg, int fd, const tl_address *address)
{
    (void)fd, (void)address;
    struct client *client = arg;
    note("client %d tries", number(client));
    REQUIRE(client->state == WAITING_TO_TRY && !client->stopped);
    REQUIRE(tl_clock(ctx) >= client->next_try_at);
    client->state = TRYING;
    if (!client->listens && (client->listens = one_in(2)))
        EXPECT(listen(client->listener, 1), 0);
    for (int tries = 0; tries < 4 && !client->link; tries++)
        client->link = new_link(client->is_tcp);
    if (!client->link)
        return client->error = NO_ROOM;
    client->link->is_reserved = true;
    client->link->has_small_buffers &= !client->is_tcp;
    client->error = client->listens ? 0 : -ECONNREFUSED;
    return 0;
}

static void on_open(tl_ctx *ctx, void *self, tl_conn id, void *arg)
{
    struct client *client = arg;
    REQUIRE(client->state == TRYING && !client->error && !client->stopped);
    client->state = CONNECTED;
    struct end *ends = client->link->ends;
    int fd = accept4(client->listener, NULL, NULL, SOCK_CLOEXEC);
    REQUIRE(fd >= 0);
    open_peer(&ends[1], fd);
    open_conn(&ends[0], &client->opts, id, self);
    ends[0].conn.client = client;
    EXPECT(tl_conn_queued(ctx, id), 0);
    client->opts.on_open(ctx, self, id, NULL);
}

/* The connection has had its final callback. */
void record_loss(struct end *end, int reason)
{
    struct client *client = end->conn.client;
    if (!client)
        return;
    REQUIRE(client->state == CONNECTED);
    client->state = LOST;
    client->error = reason;
    leave_link(client);
}

static void stop(struct client *client)
{
    note("stop client %d", number(client));
    bool is_open = client->state == CONNECTED && !observe(client->link->ends);
    EXPECT(NET_CALL(tl_client_stop(world.ctx, client->id)), client->state ? 0 : -ENOENT);
    client->stopped = true;
    if (is_open)
        record_closing(client->link->ends);
}

static void check_backoff(struct client *client, const tl_retry *retry)
{
    if (retry->was_open && client->is_stable) {
        client->failures = 0;
        client->backoff_ns = FIRST_BACKOFF;
    }
    EXPECT(retry->failures, (int64_t)++client->failures);
    REQUIRE(retry->delay_ns >= client->backoff_ns / 2 && retry->delay_ns <= client->backoff_ns);
    client->backoff_ns *= 2;
    if (client->backoff_ns > LONGEST_BACKOFF)
        client->backoff_ns = LONGEST_BACKOFF;
    client->next_try_at = world.turn_began + retry->delay_ns;
}

static void on_retry(tl_ctx *ctx, void *arg, const tl_retry *retry)
{
    struct client *client = arg;
    note("on_retry of client %d: %d", number(client), retry->error);
    enter_net_callback(ctx, NULL);
    REQUIRE(retry->client.bits == client->id.bits && !client->stopped);
    REQUIRE(retry->was_open ? client->state == LOST : client->state == TRYING && client->error);
    EXPECT(retry->error, client->error);
    check_backoff(client, retry);
    client->state = WAITING_TO_TRY;
    leave_link(client);
    if (++client->retries == MOST_RETRIES)
        stop(client);
    leave_net_callback();
}

static void forget(struct client *client)
{
    client->state = NO_CLIENT;
    leave_link(client);
    EXPECT(close(client->listener), 0);
}

static void on_drop(tl_ctx *ctx, void *arg)
{
    struct client *client = arg;
    note("drop client %d", number(client));
    enter_net_callback(ctx, NULL);
    REQUIRE(client->state != NO_CLIENT && client->state != CONNECTED);
    REQUIRE(client->stopped || world.freeing);
    EXPECT(tl_client_stop(ctx, client->id), -ENOENT);
    forget(client);
    leave_net_callback();
}

static tl_client_opts client_opts(struct client *client, const char *to, const tl_conn_opts *conn)
{
    tl_client_opts opts = tl_client_make(to, conn);
    opts.backoff_ns = FIRST_BACKOFF;
    opts.max_backoff_ns = LONGEST_BACKOFF;
    opts.stable_ns = client->is_stable ? 1 : TL_FOREVER;
    opts.on_socket = on_socket;
    opts.on_retry = on_retry;
    opts.on_drop = on_drop;
    opts.arg = client;
    return opts;
}

void start_client(void)
{
    struct client *client = ANY(clients);
    if (client->state != NO_CLIENT)
        return;
    *client = (struct client){.state = WAITING_TO_TRY, .backoff_ns = FIRST_BACKOFF};
    client->opts = any_conn_opts(NULL);
    client->is_tcp = one_in(3);
    client->is_stable = one_in(2) && !world.simulated; /* where it may last no time at all */
    const struct link kind = {.is_tcp = client->is_tcp};
    client->listener = open_stream_socket(&kind);
    tl_address address = bind_afresh(&kind, client->listener);
    tl_address_text text;
    tl_conn_opts conn = client->opts;
    conn.on_open = on_open;
    conn.arg = client;
    tl_client_opts opts = client_opts(client, tl_address_name(&address, &text), &conn);
    note("start client %d to %s", number(client), opts.to);
    EXPECT(NET_CALL(tl_client_start(world.ctx, &opts, &client->id)), expected_error(NULL));
    if (expected_error(NULL))
        forget(client);
}

/* Once it has been stopped or the loop is being freed, its id may die before on_drop. */
static struct client *any_client(void)
{
    struct client *client = ANY(clients);
    bool may_be_dying = client->state && client->state != CONNECTED && client->stopped;
    return client->id.bits && !may_be_dying && !world.freeing ? client : NULL;
}

void stop_client(void)
{
    struct client *client = any_client();
    if (client)
        stop(client);
}

void ask_client(void)
{
    struct client *client = any_client();
    if (!client)
        return;
    bool is_open = client->state == CONNECTED && !observe(client->link->ends);
    int expected = is_open ? 0 : client->state ? -ENOTCONN : -ENOENT;
    tl_conn id;
    EXPECT(NET_CALL(tl_client_conn(world.ctx, client->id, &id)), expected);
    REQUIRE(!is_open || id.sub.bits == client->link->ends[0].conn.id.sub.bits);
}

/* Until it is connected or dropped, another callback is always near. */
bool client_owed(void)
{
    foreach (struct client, client, clients)
        if (client->state != NO_CLIENT && client->state != CONNECTED)
            return true;
    return false;
}

void close_clients(void)
{
    foreach (struct client, client, clients) {
        EXPECT(client->state, NO_CLIENT);
        *client = (struct client){0};
    }
}
