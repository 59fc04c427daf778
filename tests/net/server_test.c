/* Servers on one loop. */
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/net/probe.h"

static probe client;

static void round_trip_with_a_client(void)
{
    tl_address_text text, other;
    model.echo = true;
    start_server();
    probe_connect(&client, tl_client_make(tl_address_name(&server.address, &text), NULL));
    say(&client, "hello");
    RUN_UNTIL(client.got == 5);
    ck_assert_str_eq(client.text, "hello");

    tl_address address;
    MUST(tl_conn_peer(fx.ctx, client.conn, &address));
    ck_assert_str_eq(tl_address_name(&address, &other), text.text);
    MUST(tl_conn_local(fx.ctx, client.conn, &address));
    tl_address_name(&address, &text);
    MUST(tl_conn_peer(fx.ctx, served[0].conn, &address));
    ck_assert_str_eq(tl_address_name(&address, &other), text.text);
}

LOOP_TEST(a_server_and_a_client_meet_on_ipv4)
{
    plan_server("127.0.0.1:0");
    round_trip_with_a_client();
}

LOOP_TEST(a_server_and_a_client_meet_on_ipv6)
{
    plan_server("[::1]:0");
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    if (fd < 0 || bind(close_at_end(fd), &server.address.as.any, server.address.size))
        skip("this machine has no ::1");
    round_trip_with_a_client();
}

LOOP_TEST(a_server_and_a_client_meet_on_an_abstract_socket)
{
    char name[64];
    (void)snprintf(name, sizeof name, "@thinloop-%d-%lld", getpid(), (long long)monotonic_ns());
    plan_server(name);
    round_trip_with_a_client();
}

LOOP_TEST_EACH(a_socket_file_is_removed_unless_it_is_a_successors, 2)
{
    char folder[] = "/tmp/thinloop-XXXXXX", path[64];
    EXPECT(mkdtemp(folder) != NULL);
    (void)snprintf(path, sizeof path, "%s/socket", folder);
    plan_server(path);
    round_trip_with_a_client();
    ck_assert_int_eq(tl_server_start(fx.ctx, &server.opts, NULL), -EADDRINUSE);
    if (_i) {
        SYS(unlink(path));
        SYS(symlink("successor", path));
    }
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    RUN_UNTIL(server.drops);
    ck_assert_int_eq(unlink(path) == 0, _i);
    SYS(rmdir(folder));
}

LOOP_TEST(a_failed_start_calls_nothing)
{
    plan_server(name_of(make_listener()));
    ck_assert_int_eq(tl_server_start(fx.ctx, &server.opts, NULL), -EADDRINUSE);
    server.opts.flags = 0x100;
    ck_assert_int_eq(tl_server_start(fx.ctx, &server.opts, NULL), -EINVAL);
    plan_server("@never-bound");
    server.opts.flags = TL_SERVER_REUSEPORT;
    ck_assert_int_eq(tl_server_start(fx.ctx, &server.opts, NULL), -EINVAL);
    plan_server(NULL);
    server.opts.conn = NULL;
    ck_assert_int_eq(tl_server_start(fx.ctx, &server.opts, NULL), -EINVAL);
    ck_assert_uint_eq(tl_next(fx.ctx, tl_no_sub()).bits, 0);
    close_loop();
    EXPECT(!server.drops && !server.errors);
}

LOOP_TEST(connections_inherit_nodelay_and_keepalive)
{
    plan_server(NULL);
    server.conn.flags = TL_CONN_NODELAY;
    server.conn.keepalive_ns = 90 * TL_SEC;
    start_server();
    connect_to_server();
    RUN_UNTIL(served[0].opened);
    EXPECT(int_option(served[0].conn, IPPROTO_TCP, TCP_NODELAY));
    EXPECT(int_option(served[0].conn, SOL_SOCKET, SO_KEEPALIVE));
    ck_assert_int_eq(int_option(served[0].conn, IPPROTO_TCP, TCP_KEEPIDLE), 90);
}

LOOP_TEST(connections_past_the_limit_are_turned_away)
{
    plan_server(NULL);
    server.opts.max_conns = 2;
    start_server();
    int first = connect_to_server();
    connect_to_server();
    expect_to_be_turned_away();
    ck_assert_int_eq(server.error, -EUSERS);
    ck_assert_uint_eq(tl_server_conn_count(fx.ctx, server.id), 2);
    RUN_UNTIL(served_count == 2);
    reset_connection(first);
    RUN_UNTIL(tl_server_conn_count(fx.ctx, server.id) == 1);
    connect_to_server();
    RUN_UNTIL(served_count == 3);
    ck_assert_int_eq(server.errors, 1);
}

LOOP_TEST(out_of_fds_it_reports_serves_quietly_and_resumes)
{
    model.echo = true;
    plan_server(NULL);
    start_server();
    struct rlimit limit;
    SYS(getrlimit(RLIMIT_NOFILE, &limit));
    /* io_uring reads the limit as an accept is submitted, so it is lowered before the first. */
    SYS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max}));
    int old = connect_to_server();
    RUN_UNTIL(served[0].opened);
    int waiting = connect_to_server(), hogs[64], count = 0;
    while ((hogs[count] = dup(old)) >= 0)
        count++;
    RUN_UNTIL(server.errors);
    ck_assert_int_eq(server.error, -EMFILE);

    uint64_t turns = loop_stats().turns;
    int64_t until = monotonic_ns() + 100 * TL_MSEC;
    while (monotonic_ns() < until)
        turn(TL_SEC);
    ck_assert_uint_lt(loop_stats().turns - turns, 50);
    put(old, "still served");
    expect_text(old, "still served");
    ck_assert_int_eq(server.errors, 1);

    while (count)
        close(hogs[--count]);
    put(waiting, "at last");
    expect_text(waiting, "at last");
    SYS(setrlimit(RLIMIT_NOFILE, &limit));
}

LOOP_TEST(a_stopped_server_frees_its_port_and_serves_until_the_last_close)
{
    model.echo = true;
    plan_server(NULL);
    start_server();
    int peer = connect_to_server();
    RUN_UNTIL(served[0].opened);
    ck_assert_int_eq(tl_server_stop(fx.ctx, server.id, -2), -EINVAL);
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    RUN_UNTIL(saw(&served[0], STOPPING));
    tl_address_text text;
    settle();
    probe_connect(&client, tl_client_make(tl_address_name(&server.address, &text), NULL));
    EXPECT_CLOSE(&client, -ECONNREFUSED);
    put(peer, "draining");
    expect_text(peer, "draining");
    ck_assert_int_eq(server.drops, 0);
    MUST(tl_conn_close(fx.ctx, served[0].conn));
    RUN_UNTIL(server.drops);
    EXPECT(served[0].closed && served[0].reason == 0);
    ck_assert_uint_eq(tl_server_conn_count(fx.ctx, server.id), 0);
}

LOOP_TEST(the_deadline_closes_what_is_left_and_can_only_come_forward)
{
    plan_server(NULL);
    start_server();
    connect_to_server();
    connect_to_server();
    RUN_UNTIL(served_count == 2);
    MUST(tl_server_stop(fx.ctx, server.id, 3600 * TL_SEC));
    RUN_UNTIL(saw(&served[1], STOPPING));
    int64_t start = monotonic_ns();
    MUST(tl_server_stop(fx.ctx, server.id, 20 * TL_MSEC));
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    RUN_UNTIL(server.drops);
    EXPECT(monotonic_ns() - start >= 20 * TL_MSEC);
    ck_assert_int_eq(server.closes_at_drop, 2);
    ck_assert_str_eq(served[0].log, "osc");
    ck_assert_int_eq(served[0].reason, -ECANCELED);
}

LOOP_TEST(a_stop_with_no_grace_closes_without_a_warning)
{
    plan_server(NULL);
    start_server();
    connect_to_server();
    RUN_UNTIL(served[0].opened);
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    EXPECT_CLOSE(&served[0], -ECANCELED);
    ck_assert_str_eq(served[0].log, "oc");
}

LOOP_TEST(a_server_stopped_before_any_turn_drops_later_and_once)
{
    plan_server(NULL);
    start_server();
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    ck_assert_int_eq(server.drops, 0);
    RUN_UNTIL(server.drops);
    EXPECT(can_bind(server.address.as.ipv4));
    close_loop();
    ck_assert_int_eq(server.drops, 1);
}

LOOP_TEST_EACH(freeing_the_loop_closes_the_connections_and_then_drops_the_server, 2)
{
    plan_server(NULL);
    start_server();
    connect_to_server();
    RUN_UNTIL(served[0].opened);
    if (_i) {
        MUST(tl_server_stop(fx.ctx, server.id, 3600 * TL_SEC));
        RUN_UNTIL(saw(&served[0], STOPPING));
    }
    close_loop();
    ck_assert_int_eq(served[0].reason, -ECANCELED);
    EXPECT(server.drops == 1 && server.closes_at_drop == 1);
}
