/* A filter's life, and its handshake. */
#include "tests/net/filter_probe.h"

static probe a, b;

LOOP_TEST(on_open_and_output_wait_for_the_handshake)
{
    int peer = adopt(&a, filtered_opts());
    say(&a, "early");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 5);
    expect_text(peer, FRAMING_HELLO);
    for (const char *at = FRAMING_HELLO; *at; at++) {
        settle();
        EXPECT(!a.opened && !poll_now(peer, POLLIN) && tl_conn_queued(fx.ctx, a.conn) == 5);
        put(peer, (char[]){*at, '\0'});
    }
    expect_data(peer, "early");
    RUN_UNTIL(saw(&a, DRAINED));
    ck_assert_str_eq(a.log, "ow");
}

LOOP_TEST_EACH(input_behind_the_handshake_follows_on_open_and_a_pause_holds_only_that, 2)
{
    fd_pair pair = make_socket_pair();
    put(pair.far, FRAMING_HELLO);
    put_data(pair.far, "all at once");
    put_frame(pair.far, 'E', 0);
    adopt_pair(&a, filtered_opts(), pair);
    if (_i) {
        MUST(tl_conn_pause(fx.ctx, a.conn));
        RUN_UNTIL(a.opened);
        settle();
        expect_idle();
        ck_assert_str_eq(a.log, "o");
        MUST(tl_conn_resume(fx.ctx, a.conn));
    }
    RUN_UNTIL(saw(&a, END));
    ck_assert_str_eq(a.log, "ode");
    ck_assert_str_eq(a.text, "all at once");
}

static const struct {
    int reason;
    const char *why;
} failures[] = {
    {-EPROTO, FRAMING_WRONG_HELLO},
    {-ECONNABORTED, "The peer closed the connection during the handshake."},
    {-ECONNRESET, "The connection was lost during the handshake."},
    {-ETIMEDOUT, "The peer did not complete the handshake in time."},
};

static tl_conn_opts opts_to_fail(int how)
{
    tl_conn_opts opts = filtered_opts();
    opts.handshake_ns = failures[how].reason == -ETIMEDOUT ? 10 * TL_MSEC : TL_FOREVER;
    return opts;
}

static void spoil_handshake(int peer, int how)
{
    if (failures[how].reason == -ETIMEDOUT)
        return;
    expect_text(peer, FRAMING_HELLO);
    if (failures[how].reason == -EPROTO)
        put(peer, "GET /");
    else if (failures[how].reason == -ECONNABORTED)
        SYS(shutdown(peer, SHUT_WR));
    else
        reset_connection(peer);
}

LOOP_TEST_EACH(a_failed_handshake_is_a_close_with_no_open, COUNT_OF(failures))
{
    spoil_handshake(adopt(&a, opts_to_fail(_i)), _i);
    EXPECT_CLOSE(&a, failures[_i].reason);
    ck_assert_str_eq(a.log, "c");
    ck_assert_str_eq(last_why, failures[_i].why);
    EXPECT(!tl_conn_why(fx.ctx, NULL) && !framer.states);
}

static tl_address failed_peer;

static void on_server_error(tl_ctx *ctx, void *arg UNUSED, int error)
{
    note_why(ctx);
    (void)tl_conn_why(ctx, &failed_peer);
    server.error = error;
    server.errors++;
}

static void start_filtered_server(tl_conn_opts opts)
{
    plan_server(NULL);
    server.conn = opts;
    server.opts.on_error = on_server_error;
    start_server();
}

LOOP_TEST_EACH(a_server_tells_only_on_error_of_a_failed_handshake, COUNT_OF(failures))
{
    start_filtered_server(opts_to_fail(_i));
    int peer = connect_to_server();
    uint16_t port = ntohs(address_of(peer).sin_port);
    spoil_handshake(peer, _i);
    RUN_UNTIL(server.errors);
    ck_assert_int_eq(server.error, failures[_i].reason);
    ck_assert_str_eq(last_why, failures[_i].why);
    ck_assert_int_eq(tl_address_port(&failed_peer), port);
    EXPECT(!served_count && !tl_server_conn_count(fx.ctx, server.id) && server.errors == 1);
}

LOOP_TEST_EACH(a_stopping_server_lets_a_handshake_finish_until_its_deadline, 2)
{
    start_filtered_server(filtered_opts());
    int peer = connect_to_server();
    expect_text(peer, FRAMING_HELLO);
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    settle();
    if (_i) {
        put(peer, FRAMING_HELLO);
        RUN_UNTIL(saw(&served[0], STOPPING));
    }
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    RUN_UNTIL(server.drops);
    ck_assert_str_eq(served[0].log, _i ? "osc" : "");
    ck_assert_int_eq(server.errors, 0);
}

LOOP_TEST(the_timeout_ends_with_the_handshake)
{
    tl_conn_opts opts = filtered_opts();
    opts.handshake_ns = 300 * TL_MSEC;
    fd_pair pair = make_socket_pair();
    adopt_pair(&a, opts, pair);
    turn(0);
    put(pair.far, FRAMING_HELLO);
    adopt(&b, opts);
    EXPECT_CLOSE(&b, -ETIMEDOUT);
    settle();
    EXPECT(a.opened != a.closed); /* which a machine that has held the test up may have swapped */
}

LOOP_TEST_EACH(a_close_waits_for_the_handshake_only_to_send_something, 2)
{
    int peer = adopt(&a, filtered_opts());
    expect_text(peer, FRAMING_HELLO);
    if (_i)
        say(&a, "parting");
    MUST(tl_conn_close(fx.ctx, a.conn));
    if (_i) {
        settle();
        put(peer, FRAMING_HELLO);
        expect_data(peer, "parting");
        expect_frame(peer, 'E', 0);
    }
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.log, "c");
    ck_assert_uint_eq(drain(peer), 0);
}

LOOP_TEST(a_shutdown_waits_for_the_handshake)
{
    int peer = adopt(&a, filtered_opts());
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    greet(peer);
    expect_frame(peer, 'E', 0);
    ck_assert_int_eq(await_end(peer), 0);
    put_data(peer, "reply");
    put_frame(peer, 'E', 0);
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.log, "odec");
}

LOOP_TEST(a_client_gives_its_host_to_the_filter)
{
    const char *cases[][2] = {{" localhost:1\n", "localhost"},
                              {"127.0.0.1:1", "127.0.0.1"},
                              {"[::1%lo]:1", "::1"},
                              {":1", ""},
                              {"/run/thinloop.sock", ""}};
    tl_conn_opts conn = filtered_opts();
    framer.open_error = -EACCES; /* so nothing is connected to */
    for (int i = 0; i < COUNT_OF(cases); i++) {
        framer.name[0] = '\0';
        tl_client_opts opts = tl_client_make(cases[i][0], &conn);
        ck_assert_int_eq(tl_client_connect(fx.ctx, &opts, NULL, NULL), -EACCES);
        ck_assert_int_eq(tl_client_start(fx.ctx, &opts, NULL), -EACCES);
        ck_assert_str_eq(framer.name, cases[i][1]);
    }
    ck_assert_uint_eq(tl_next(fx.ctx, tl_no_sub()).bits, 0);
}

LOOP_TEST(an_error_of_open_leaves_an_adopted_socket_alone_and_reaches_a_server)
{
    tl_conn_opts opts = filtered_opts();
    framer.open_error = -EACCES;
    int fd = make_socket_pair().near;
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, fd, NULL, NULL), -EACCES);
    EXPECT(is_open(fd));
    start_filtered_server(opts);
    ck_assert_int_eq(await_end(connect_to_server()), 0);
    EXPECT(server.error == -EACCES && !served_count && !tl_server_conn_count(fx.ctx, server.id));
}

static tl_retry last_retry;

static void stop_at_retry(tl_ctx *ctx, void *arg UNUSED, const tl_retry *retry)
{
    last_retry = *retry;
    note_why(ctx);
    MUST(tl_client_stop(ctx, retry->client));
}

LOOP_TEST(a_failed_handshake_is_a_failed_try_of_a_client_that_stays_connected)
{
    int listener = make_listener();
    tl_conn_opts conn = filtered_opts();
    tl_client_opts opts = tl_client_make(name_of(listener), &conn);
    opts.on_retry = stop_at_retry;
    tl_client client;
    MUST(tl_client_start(fx.ctx, &opts, &client));
    RUN_UNTIL(poll_now(listener, POLLIN));
    int peer = close_at_end(SYS(accept4(listener, NULL, NULL, SOCK_NONBLOCK)));
    expect_text(peer, FRAMING_HELLO);
    ck_assert_int_eq(tl_client_conn(fx.ctx, client, &a.conn), -ENOTCONN);
    put(peer, "GET /");
    RUN_UNTIL(last_retry.error);
    EXPECT(last_retry.error == -EPROTO && !last_retry.was_open && !served_count);
    ck_assert_str_eq(last_why, FRAMING_WRONG_HELLO);
}

LOOP_TEST(a_filter_lasts_until_its_last_user_has_gone)
{
    start_filtered_server(filtered_opts());
    tl_address_text text;
    tl_client_opts opts = tl_client_make(tl_address_name(&server.address, &text), &server.conn);
    tl_client client;
    MUST(tl_client_start(fx.ctx, &opts, &client));
    tl_filter_release(framing_filter());
    RUN_UNTIL(served_count == 2);
    ck_assert_ptr_eq(*(framing **)tl_conn_filter_state(fx.ctx, served[0].conn, framing_read),
                     &framer);
    ck_assert_ptr_null(tl_conn_filter_state(fx.ctx, served[0].conn, NULL));
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    RUN_UNTIL(served[0].closed && served[1].closed && server.drops);
    ck_assert_int_eq(framer.drops, 0);
    MUST(tl_client_stop(fx.ctx, client));
    RUN_UNTIL(framer.drops);
    EXPECT(framer.drops == 1 && !framer.states);
}

LOOP_TEST(bad_filter_options_are_refused)
{
    tl_filter_opts bad[] = {framing_opts(&framer), framing_opts(&framer), framing_opts(&framer),
                            framing_opts(&framer)};
    bad[0].struct_size = 0;
    bad[1].read = NULL;
    bad[2].write = NULL;
    bad[3].size = SIZE_MAX;
    tl_filter *filter = NULL;
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_int_eq(tl_filter_new(&bad[i], &filter), -EINVAL);
    EXPECT(!filter && !framer.drops);
    tl_conn_opts opts = filtered_opts();
    opts.handshake_ns = -2;
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, make_socket_pair().near, NULL, NULL), -EINVAL);
}
