/* Listeners that are given and given up, pausing, and the callbacks that see a socket first. */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/net/probe.h"

static void adopt_listener(int fd)
{
    server.opts.address = NULL;
    MUST(tl_server_adopt(fx.ctx, &server.opts, fd, &server.id));
    MUST(tl_server_address(fx.ctx, server.id, &server.address));
}

static void stop_server(void)
{
    int drops = server.drops;
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    RUN_UNTIL(server.drops > drops);
}

LOOP_TEST(a_given_listener_serves_its_backlog_and_goes_on_for_others)
{
    only_in_plain_text("the early peer does not know of TLS");
    int listener = make_private_listener();
    int early = connect_to(address_of(listener));
    int given = SYS(dup(listener));
    SYS(fcntl(given, F_SETFL, 0));
    model.echo = true;
    plan_server(NULL);
    server.conn.flags = TL_CONN_NODELAY;
    adopt_listener(given);
    ck_assert(fcntl(given, F_GETFD) & FD_CLOEXEC && fcntl(given, F_GETFL) & O_NONBLOCK);
    put(early, "ping");
    expect_text(early, "ping");
    ck_assert_int_eq(int_option(served[0].conn, IPPROTO_TCP, TCP_NODELAY), 1);
    stop_server();
    connect_to_server();
    await_fd(listener, POLLIN);
    close(SYS(accept(listener, NULL, NULL)));
}

LOOP_TEST(what_is_not_a_listener_is_refused_and_left_open)
{
    plan_server(NULL);
    int fds[] = {make_pipe().near, close_at_end(socket(AF_INET, SOCK_DGRAM, 0)),
                 make_tcp_pair().near};
    int errors[] = {-ENOTSOCK, -EPROTOTYPE, -EINVAL};
    for (int i = 0; i < COUNT_OF(fds); i++) {
        ck_assert_int_eq(tl_server_adopt(fx.ctx, &server.opts, fds[i], NULL), errors[i]);
        ck_assert(is_open(fds[i]));
    }
    ck_assert_int_eq(tl_server_adopt(fx.ctx, &server.opts, -1, NULL), -EBADF);
    server.opts.flags = TL_SERVER_REUSEPORT;
    ck_assert_int_eq(tl_server_adopt(fx.ctx, &server.opts, make_listener(), NULL), -EINVAL);
}

LOOP_TEST(the_file_of_a_listener_that_changes_hands_stays)
{
    char directory[] = "/tmp/thinloop-XXXXXX", path[64];
    EXPECT(mkdtemp(directory));
    (void)snprintf(path, sizeof path, "%s/socket", directory);
    plan_server(path);
    start_server();
    int fd = MUST(tl_server_take_listener(fx.ctx, server.id));
    ck_assert_int_eq(tl_server_take_listener(fx.ctx, server.id), -EBADF);
    stop_server();
    adopt_listener(fd);
    stop_server();
    SYS(unlink(path));
    SYS(rmdir(directory));
}

LOOP_TEST(a_restart_refuses_no_connection)
{
    model.echo = true;
    plan_server(NULL);
    server.opts.on_drop = NULL;
    start_server();
    for (int round = 0; round < 12; round++) {
        int peers[3] = {connect_to_server()};
        for (int i = 0; i < round % 4; i++)
            turn(0);
        peers[1] = connect_to_server();
        int fd = MUST(tl_server_take_listener(fx.ctx, server.id));
        MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
        peers[2] = connect_to_server();
        adopt_listener(fd);
        for (int i = 0; i < COUNT_OF(peers); i++) {
            put(peers[i], "ping");
            expect_text(peers[i], "ping");
        }
    }
}

static void pause_on_open(tl_ctx *ctx, probe *self UNUSED, int event)
{
    if (event == OPEN)
        MUST(tl_server_pause(ctx, server.id));
}

LOOP_TEST(a_pause_holds_at_once_and_loses_nobody)
{
    only_in_plain_text("others are accepted before on_open can pause");
    model.then = pause_on_open;
    plan_server(NULL);
    start_server();
    for (int i = 0; i < 4; i++)
        connect_to_server();
    for (int i = 1; i <= 4; i++) {
        RUN_UNTIL(served_count >= i);
        settle();
        expect_idle();
        ck_assert_int_eq(served_count, i);
        MUST(tl_server_resume(fx.ctx, server.id));
    }
    ck_assert_int_eq(server.errors, 0);
}

LOOP_TEST_EACH(a_pause_and_a_resume_may_come_at_any_moment, 3)
{
    plan_server(NULL);
    start_server();
    settle();
    connect_to_server();
    MUST(tl_server_pause(fx.ctx, server.id));
    for (int i = 0; i < _i; i++)
        turn(0);
    ck_assert_int_eq(served_count, 0);
    MUST(tl_server_resume(fx.ctx, server.id));
    connect_to_server();
    RUN_UNTIL(served_count == 2);
    MUST(tl_server_pause(fx.ctx, server.id));
    stop_server();
    ck_assert_int_eq(tl_server_resume(fx.ctx, server.id), -ENOENT);
}

static int sockets_seen;

static int set_priority(tl_ctx *ctx, void *arg, int fd, const tl_address *address)
{
    tl_address own;
    MUST(tl_socket_local(ctx, fd, &own));
    EXPECT(arg == &server && !tl_address_port(&own));
    EXPECT(address->as.ipv4.sin_addr.s_addr == server.address.as.ipv4.sin_addr.s_addr);
    return sockets_seen++
               ? tl_socket_set_option(ctx, fd, IPPROTO_TCP, TCP_SYNCNT, &(int){3}, sizeof(int))
               : -ENOPROTOOPT;
}

LOOP_TEST(on_socket_comes_before_the_bind_and_the_connect)
{
    static probe refused, client;
    plan_server(NULL);
    server.opts.on_socket = set_priority;
    ck_assert_int_eq(tl_server_start(fx.ctx, &server.opts, NULL), -ENOPROTOOPT);
    start_server();
    tl_address_text name;
    tl_client_opts opts = tl_client_make(tl_address_name(&server.address, &name), NULL);
    opts.on_socket = set_priority;
    opts.arg = &server;
    sockets_seen = 0;
    probe_connect(&refused, opts);
    probe_connect(&client, opts);
    EXPECT_CLOSE(&refused, -ENOPROTOOPT);
    RUN_UNTIL(client.opened && served[0].opened);
    ck_assert_int_eq(int_option(client.conn, IPPROTO_TCP, TCP_SYNCNT), 3);
    ck_assert_int_eq(int_option(served[0].conn, IPPROTO_TCP, TCP_SYNCNT), 3);
}

static atomic_int asked, last_port;

static bool refuse_the_first(tl_ctx *ctx UNUSED, void *arg, tl_accepted *accepted)
{
    EXPECT(arg == &server);
    last_port = tl_address_port(&accepted->peer);
    accepted->loop = 3 * 100 + 2;
    return asked++ > 0;
}

LOOP_TEST_EACH(on_accept_refuses_or_chooses_the_loop, 3)
{
    tl_pool *pool = NULL;
    if (_i)
        WAIT_UNTIL(tl_pool_start(fx.ctx, 3, NULL, &pool) != -ENOMEM);
    plan_server(NULL);
    server.opts.pool = pool;
    server.opts.flags = _i == 2 ? TL_SERVER_REUSEPORT : 0;
    server.opts.on_accept = refuse_the_first;
    start_server();
    int refused = close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
    (void)connect(refused, &server.address.as.any, server.address.size);
    RUN_UNTIL(asked);
    ck_assert_int_eq(await_end(refused), -ECONNRESET);
    for (int i = 0; i < 8; i++) {
        int peer = connect_to_server();
        RUN_UNTIL(served[i].opened);
        ck_assert_int_eq(last_port, ntohs(address_of(peer).sin_port));
        ck_assert_uint_eq(tl_index_in_pool(served[i].ctx), _i ? 2 : 0);
    }
    ck_assert_uint_eq(tl_server_conn_count(fx.ctx, server.id), 8);
    if (_i == 2)
        ck_assert_int_eq(tl_server_take_listener(fx.ctx, server.id), -EOPNOTSUPP);
    stop_server();
    MUST(tl_pool_stop(pool));
}
