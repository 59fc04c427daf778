/* Clients, and resolving. No test looks up any name but localhost. */
#include <stdio.h>

#include "tests/net/probe.h"

static probe a, b;

/* A socket that keeps a port from others, and refuses connections until it listens. */
static int make_bound(void)
{
    int fd = close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
    tl_address any = parsed("127.0.0.1:0");
    SYS(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    SYS(bind(fd, &any.as.any, any.size));
    return fd;
}

/* A listener whose backlog is full, so that it ignores connections. */
static int make_deaf(void)
{
    int fd = make_bound();
    SYS(listen(fd, 0));
    connect_to(address_of(fd));
    await_fd(fd, POLLIN);
    return fd;
}

static int take(int listener)
{
    int fd;
    RUN_UNTIL((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    return close_at_end(fd);
}

LOOP_TEST(output_and_a_close_wait_for_the_connection)
{
    int listener = make_listener();
    probe_connect(&a, tl_client_make(name_of(listener), NULL));
    tl_address address;
    ck_assert_int_eq(tl_conn_peer(fx.ctx, a.conn, &address), -ENOTCONN);
    say(&a, "early");
    MUST(tl_conn_close(fx.ctx, a.conn));
    int peer = take(listener);
    expect_text(peer, "early");
    ck_assert_int_eq(await_end(peer), 0);
    EXPECT_CLOSE(&a, 0);
}

LOOP_TEST(a_refusal_is_a_close_with_no_open)
{
    probe_connect(&a, tl_client_make(name_of(make_bound()), NULL));
    probe_connect(&b, tl_client_make("/nonexistent/thinloop.sock", NULL));
    EXPECT(!a.closed && !b.closed);
    EXPECT_CLOSE(&a, -ECONNREFUSED);
    EXPECT_CLOSE(&b, -ENOENT);
    ck_assert_str_eq(a.log, "c");
}

LOOP_TEST(connecting_times_out)
{
    tl_client_opts opts = tl_client_make(name_of(make_deaf()), NULL);
    opts.timeout_ns = 20 * TL_MSEC;
    int64_t start = monotonic_ns();
    probe_connect(&a, opts);
    EXPECT_CLOSE(&a, -ETIMEDOUT);
    EXPECT(monotonic_ns() - start >= opts.timeout_ns);
}

LOOP_TEST(retries_find_a_server_that_starts_late)
{
    int listener = make_bound();
    tl_client_opts opts = tl_client_make(name_of(listener), NULL);
    opts.retries = TL_RETRY_FOREVER;
    opts.backoff_ns = opts.max_backoff_ns = 2 * TL_MSEC;
    probe_connect(&a, opts);
    say(&a, "patient");
    int fd;
    RUN_UNTIL(tl_get_fd(fx.ctx, a.conn.sub, &fd) == 0 && fd == -1);
    SYS(listen(listener, 1));
    expect_text(take(listener), "patient");
    EXPECT(a.opened && !a.closed);
}

LOOP_TEST(a_connection_to_itself_counts_as_refused)
{
    int holder = make_bound();
    tl_client_opts opts = tl_client_make(name_of(holder), NULL);
    tl_address from = parsed(opts.to);
    opts.from = &from;
    probe_connect(&a, opts);
    EXPECT_CLOSE(&a, -ECONNREFUSED);
    ck_assert_str_eq(a.log, "c");
    SYS(listen(holder, 1));
}

LOOP_TEST(a_host_name_is_resolved_and_each_address_tried)
{
    int listener = make_listener();
    char to[32];
    (void)snprintf(to, sizeof to, "localhost:%d", ntohs(address_of(listener).sin_port));
    probe_connect(&a, tl_client_make(to, NULL));
    memset(to, 0, sizeof to);
    say(&a, "by name");
    expect_text(take(listener), "by name");
}

static tl_result resolved;

static void on_resolved(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                        const tl_result *result)
{
    resolved = *result;
}

LOOP_TEST_EACH(resolving_takes_names_and_numbers, 2)
{
    static tl_op op = {.on_done = on_resolved};
    static tl_resolved found;
    tl_sub sub = add_paused(-1);
    ck_assert_int_eq(tl_resolve(fx.ctx, sub, &op, "localhost", &found), -EINVAL);
    ck_assert_ptr_nonnull(strstr(found.why, "port"));
    MUST(tl_resolve(fx.ctx, sub, &op, _i ? "localhost:80" : "127.0.0.1:80", &found));
    ck_assert_int_eq(tl_resolve(fx.ctx, sub, &op, "127.0.0.1:81", &found), -EBUSY);
    RUN_UNTIL(!tl_op_in_flight(&op));
    EXPECT(resolved.error == 0 && !found.why && found.count <= TL_RESOLVED_LIMIT);
    int matches = 0;
    tl_address_text text;
    for (size_t i = 0; i < found.count; i++)
        matches += strcmp(tl_address_name(&found.addresses[i], &text), "127.0.0.1:80") == 0;
    ck_assert_int_ge(matches, 1);
}

static void never_dropped(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    ck_abort_msg("the call has failed");
}

LOOP_TEST(bad_client_options_are_refused_at_the_call)
{
    tl_conn_opts conn = probe_opts();
    tl_client_opts bad[] = {tl_client_make("127.0.0.1", &conn), tl_client_make(NULL, &conn),
                            tl_client_make("127.0.0.1:1", NULL),
                            tl_client_make("127.0.0.1:1", &conn),
                            tl_client_make("127.0.0.1:1", &conn)};
    bad[3].backoff_ns = -2;
    bad[4].on_drop = never_dropped;
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_int_eq(tl_client_connect(fx.ctx, &bad[i], NULL, NULL), -EINVAL);
}

LOOP_TEST_EACH(a_client_can_be_ended_at_every_step, 3)
{
    enum {
        CONNECTING,
        BACKING_OFF,
        RESOLVING,
        STEPS
    };
    static probe at[STEPS];
    int refusing = make_bound(), fd;
    probe_connect(&at[CONNECTING], tl_client_make(name_of(make_deaf()), NULL));
    tl_client_opts opts = tl_client_make(name_of(refusing), NULL);
    opts.retries = 1;
    opts.backoff_ns = 3600 * TL_SEC;
    probe_connect(&at[BACKING_OFF], opts);
    RUN_UNTIL(tl_get_fd(fx.ctx, at[BACKING_OFF].conn.sub, &fd) == 0 && fd == -1);
    char to[32];
    (void)snprintf(to, sizeof to, "localhost:%d", ntohs(address_of(refusing).sin_port));
    probe_connect(&at[RESOLVING], tl_client_make(to, NULL));

    for (int i = 0; i < STEPS && _i < 2; i++)
        MUST(_i ? tl_conn_abort(fx.ctx, at[i].conn, -EINTR) : tl_conn_close(fx.ctx, at[i].conn));
    if (_i == 2)
        close_loop();
    const int reasons[] = {0, -EINTR, -ECANCELED};
    for (int i = 0; i < STEPS; i++) {
        EXPECT_CLOSE(&at[i], reasons[_i]);
        ck_assert_str_eq(at[i].log, "c");
    }
}

static int second_home;

static void reconnect(tl_ctx *ctx UNUSED, probe *self UNUSED, int event)
{
    if (event == CLOSE)
        probe_connect(&b, tl_client_make(name_of(second_home), NULL));
}

LOOP_TEST(on_close_may_connect_again)
{
    only_in_plain_text("nobody answers the handshake");
    second_home = make_listener();
    a.then = reconnect;
    probe_connect(&a, tl_client_make(name_of(make_bound()), NULL));
    RUN_UNTIL(b.opened);
}
