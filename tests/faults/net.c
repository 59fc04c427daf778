/* Scenarios for the TCP layer. A fault on one side shows on the other as a reset or an early end,
 * so both run to their close, and the fault's own error must have been told to one of them. */
#include <string.h>
#include <unistd.h>

#include "tests/faults/sweep.h"

static char message[40000];
static size_t echoed;
static bool client_closed, server_dropped;
static tl_server server;
static tl_conn client;
static tl_pool *pool;

static void send_or_abort(tl_ctx *ctx, tl_conn conn, const void *data, size_t size)
{
    int sent = tl_conn_send(ctx, conn, data, size);
    if (!ok(sent))
        (void)tl_conn_abort(ctx, conn, sent);
}

static void echo(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    send_or_abort(ctx, conn, input->data, input->size);
    tl_buffer_consume(input, input->size);
}

static void note_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason)
{
    ok(reason);
}

static void note_trouble(tl_ctx *ctx UNUSED, void *arg UNUSED, int error)
{
    CHECK(!ok(error));
}

/* Consumes nothing, so that the input has to be kept and to grow. */
static void compare_echo(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    CHECK(input->size <= sizeof message && memcmp(input->data, message, input->size) == 0);
    echoed = input->size;
    if (echoed == sizeof message)
        ok(tl_conn_shutdown(ctx, conn));
}

static void on_client_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason)
{
    ok(reason);
    client_closed = true;
    finished();
}

static tl_conn_opts conn_opts(bool of_client)
{
    tl_conn_opts opts = tl_conn_make(of_client ? compare_echo : echo, NULL);
    opts.on_close = of_client ? on_client_close : note_close;
    opts.idle_ns = opts.keepalive_ns = 3600 * TL_SEC;
    opts.flags = TL_CONN_NODELAY;
    return opts;
}

static void begin(void)
{
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = (char)(i % 101);
    echoed = 0;
    client_closed = false;
    server_dropped = true;
}

static bool await_echo(void)
{
    TURN_UNTIL(client_closed);
    return echoed == sizeof message;
}

static void on_server_drop(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    CHECK(!server_dropped);
    server_dropped = true;
}

static bool start_server(const char *text, uint32_t flags, tl_address *address)
{
    tl_conn_opts conn = conn_opts(false);
    MUST(tl_address_parse(text, address, NULL));
    tl_server_opts opts = tl_server_make(address, &conn);
    opts.on_error = note_trouble;
    opts.on_drop = on_server_drop;
    opts.pool = pool;
    opts.flags = flags;
    if (!ok(tl_server_start(fx.ctx, &opts, &server)))
        return false;
    server_dropped = false;
    MUST(tl_server_address(fx.ctx, server, address));
    return true;
}

static bool echo_through(const char *listen_on, uint32_t flags)
{
    tl_address address;
    tl_address_text text;
    if (!start_server(listen_on, flags, &address))
        return false;
    tl_conn_opts conn = conn_opts(true);
    tl_client_opts opts = tl_client_make(tl_address_name(&address, &text), &conn);
    opts.timeout_ns = patience_ns();
    if (!started(tl_client_connect(fx.ctx, &opts, &client, NULL)))
        return false;
    send_or_abort(fx.ctx, client, message, 100);
    send_or_abort(fx.ctx, client, message + 100, sizeof message - 100);
    return await_echo();
}

static void stop_server(void)
{
    if (!server_dropped)
        CHECK(tl_server_stop(fx.ctx, server, TL_MSEC) == 0);
    TURN_UNTIL(server_dropped);
    ok(tl_pool_stop(pool));
    pool = NULL;
}

static bool echo_over_tcp(void)
{
    begin();
    return echo_through("127.0.0.1:0", 0);
}

SWEEP(a_server_and_a_client, echo_over_tcp, stop_server)

static bool echo_on_a_pool(void)
{
    begin();
    return ok(tl_pool_start(fx.ctx, 1, NULL, &pool)) && echo_through("127.0.0.1:0", 0);
}

SWEEP(a_server_that_hands_over_to_a_pool, echo_on_a_pool, stop_server)

static bool listen_on_every_loop(void)
{
    tl_address address;
    begin();
    return ok(tl_pool_start(fx.ctx, 2, NULL, &pool)) &&
           start_server("127.0.0.1:0", TL_SERVER_REUSEPORT, &address);
}

SWEEP(a_server_that_listens_on_every_loop, listen_on_every_loop, stop_server)

/* After a failure the fd is still the caller's. */
static bool adopt(int fd, bool as_client, tl_conn *conn)
{
    tl_conn_opts opts = conn_opts(as_client);
    int adopted = tl_conn_adopt(fx.ctx, &opts, fd, conn, NULL);
    if (adopted < 0)
        CHECK(close(fd) == 0);
    return as_client ? started(adopted) : ok(adopted);
}

static bool send_through_a_sender(void)
{
    tl_sender sender;
    if (!ok(tl_sender_acquire(fx.ctx, client, &sender)))
        return false;
    bool sent = ok(tl_sender_send(&sender, message, sizeof message));
    tl_sender_release(&sender);
    return sent;
}

static tl_conn served;

static bool echo_between_adopted_sockets(void)
{
    int ends[2];
    begin();
    SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    bool adopted = adopt(ends[0], false, &served);
    return adopt(ends[1], true, &client) && adopted && ok(tl_conn_pause(fx.ctx, served)) &&
           send_through_a_sender() && ok(tl_conn_resume(fx.ctx, served)) && await_echo();
}

static void abort_both(void)
{
    (void)tl_conn_abort(fx.ctx, client, -ECANCELED);
    (void)tl_conn_abort(fx.ctx, served, -ECANCELED);
    ok(tl_loop_run_once(fx.loop, 0));
}

SWEEP(adopted_sockets_and_a_sender, echo_between_adopted_sockets, abort_both)

static bool frame_in_a_buffer(void)
{
    tl_buffer buffer = tl_buffer_make(fx.ctx);
    size_t size = 0;
    begin();
    bool grown = true;
    for (size_t step = 100; grown && step <= sizeof message / 2; step *= 5) {
        grown = ok((step == 2500 ? tl_buffer_prepend : tl_buffer_append)(&buffer, message, step));
        size += grown ? step : 0;
    }
    CHECK(buffer.size == size && (!size || memcmp(buffer.data, message, 100) == 0));
    tl_buffer_free(&buffer);
    return grown;
}

SWEEP(buffers, frame_in_a_buffer)
