/* Scenarios for the TCP layer. A fault on one side shows on the other as a reset or an early end,
 * so both run to their close, and the fault's own error must have been told to one of them. */
#include <poll.h>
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
    SPARED(SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)));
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

static int close_reason;

static void keep_reason(tl_ctx *ctx, void *self, tl_conn conn, int reason)
{
    close_reason = reason;
    on_client_close(ctx, self, conn, reason);
}

static bool adopt_and_send(fd_pair pair, tl_conn_data_fn *on_data)
{
    tl_conn_opts opts = tl_conn_make(on_data, NULL);
    opts.on_close = keep_reason;
    if (!started(tl_conn_adopt(fx.ctx, &opts, pair.near, &client, NULL))) {
        CHECK(close(pair.near) == 0);
        return false;
    }
    send_or_abort(fx.ctx, client, message, sizeof message);
    return true;
}

/* The peer's kernel takes a few KiB, and ours all the rest. */
static fd_pair narrow_tcp_pair(void)
{
    int listener = make_listener();
    SYS(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){4096}, sizeof(int)));
    fd_pair pair = {.near = connect_to(address_of(listener))};
    SYS(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &(int){4 * sizeof message}, sizeof(int)));
    await_fd(listener, POLLIN);
    pair.far = for_this_run(accept4(listener, NULL, NULL, SOCK_NONBLOCK));
    close(listener);
    return pair;
}

static bool close_and_linger(void)
{
    fd_pair pair;
    begin();
    SPARED(pair = narrow_tcp_pair());
    if (!adopt_and_send(pair, NULL))
        return false;
    (void)tl_conn_close(fx.ctx, client);
    TURN_UNTIL(!tl_conn_queued(fx.ctx, client));
    for (int64_t since = monotonic_ns(); !client_closed;) {
        SPARED((void)!recv(pair.far, (char[4096]){0}, 4096, 0));
        turn_patiently(fx.loop, since, "client_closed");
    }
    /* The way to make a shutdown fail is to reset the connection. */
    if (close_reason == -ECONNRESET)
        ok(-ENOTCONN);
    return close_reason == 0;
}

SWEEP(a_lingering_close, close_and_linger)

static void count_echo(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, tl_buffer *input)
{
    CHECK(input->size <= sizeof message && memcmp(input->data, message, input->size) == 0);
    echoed = input->size;
}

/* Whatever else fails, the connection closes with the error of its send or with the fault's. */
static bool take_the_last_input(void)
{
    int ends[2];
    begin();
    SPARED(SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)));
    SPARED(SYS(send(ends[1], message, sizeof message, 0)));
    CHECK(close(ends[1]) == 0);
    if (!adopt_and_send((fd_pair){.near = ends[0]}, count_echo))
        return false;
    TURN_UNTIL(client_closed);
    return close_reason == -EPIPE && echoed == sizeof message;
}

SWEEP(input_after_a_failed_send, take_the_last_input)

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
