/* Servers on pools, and senders on other threads. */
#include "tests/net/probe.h"

enum {
    THREADS = 3
};

static probe a;
static tl_pool *pool;

static void start_on_pool(size_t threads, uint32_t flags)
{
    WAIT_UNTIL(tl_pool_start(fx.ctx, threads, NULL, &pool) != -ENOMEM);
    model.echo = true;
    plan_server(NULL);
    server.address.as.ipv4.sin_port = 0;
    server.opts.pool = pool;
    server.opts.flags = flags;
}

static int connect_and_echo(void)
{
    int index = served_count, peer = connect_to_server();
    put(peer, "ping");
    expect_text(peer, "ping");
    RUN_UNTIL(served[index].opened);
    return peer;
}

static int loops_used(void)
{
    int loops = 0;
    for (int i = 0, first; i < served_count; i++) {
        for (first = 0; served[first].ctx != served[i].ctx;)
            first++;
        loops += first == i;
        EXPECT(served[i].ctx != fx.ctx);
    }
    return loops;
}

static void stop_all(void)
{
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    RUN_UNTIL(server.drops);
    ck_assert_int_eq(server.closes_at_drop, served_count);
    MUST(tl_pool_stop(pool));
}

LOOP_TEST(the_main_loop_hands_connections_to_the_pool_in_turn)
{
    start_on_pool(THREADS, 0);
    start_server();
    for (int i = 0; i < 2 * THREADS; i++) {
        connect_and_echo();
        ck_assert_ptr_eq(served[i].ctx, served[i % THREADS].ctx);
    }
    ck_assert_int_eq(loops_used(), THREADS);
    ck_assert_uint_eq(tl_server_conn_count(fx.ctx, server.id), (size_t)2 * THREADS);
    stop_all();
}

LOOP_TEST(with_reuseport_every_loop_of_the_pool_listens)
{
    start_on_pool(THREADS, TL_SERVER_REUSEPORT);
    start_server();
    for (int i = 0; i < 100 && loops_used() < THREADS; i++)
        connect_and_echo();
    ck_assert_int_eq(loops_used(), THREADS);
    stop_all();
}

LOOP_TEST_EACH(a_pool_of_no_threads_serves_on_the_base_loop, 2)
{
    start_on_pool(0, _i ? TL_SERVER_REUSEPORT : 0);
    start_server();
    connect_and_echo();
    ck_assert_ptr_eq(served[0].ctx, fx.ctx);
    stop_all();
}

LOOP_TEST_EACH(the_limit_counts_over_all_loops, 2)
{
    start_on_pool(THREADS, _i ? TL_SERVER_REUSEPORT : 0);
    server.opts.max_conns = 2;
    start_server();
    connect_and_echo();
    connect_and_echo();
    expect_to_be_turned_away();
    RUN_UNTIL(server.errors);
    ck_assert_int_eq(server.error, -EUSERS);
    stop_all();
}

static void say_goodbye(tl_ctx *ctx, probe *self, int event)
{
    if (event != STOPPING)
        return;
    MUST(tl_conn_send(ctx, self->conn, "bye", 3));
    MUST(tl_conn_close(ctx, self->conn));
}

LOOP_TEST(a_drain_reaches_every_loop_and_wakes_the_base_at_its_end)
{
    model.then = say_goodbye;
    start_on_pool(THREADS, 0);
    start_server();
    int peers[THREADS];
    for (int i = 0; i < THREADS; i++)
        peers[i] = connect_and_echo();
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    while (!server.drops)
        turn(TL_FOREVER);
    for (int i = 0; i < THREADS; i++) {
        EXPECT(served[i].closed && served[i].reason == 0);
        expect_text(peers[i], "bye");
    }
    MUST(tl_pool_stop(pool));
}

LOOP_TEST(a_server_outlives_its_pool)
{
    start_on_pool(THREADS, 0);
    start_server();
    connect_and_echo();
    MUST(tl_pool_stop(pool));
    EXPECT_CLOSE(&served[0], -ECANCELED);
    expect_to_be_turned_away();
    ck_assert_int_eq(server.error, -EPIPE);
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    RUN_UNTIL(server.drops);
}

LOOP_TEST_EACH(freeing_the_base_loop_closes_the_pools_connections, 2)
{
    start_on_pool(THREADS, _i ? TL_SERVER_REUSEPORT : 0);
    start_server();
    connect_and_echo();
    for (int i = 0; i < 8; i++)
        connect_to_server();
    turn(0);
    close_loop();
    ck_assert_int_eq(server.drops, 1);
    WAIT_UNTIL(served[0].closed);
    MUST(tl_pool_stop(pool));
    for (int i = 0; i < served_count; i++)
        EXPECT(served[i].closed && served[i].reason == -ECANCELED);
}

LOOP_TEST_EACH(a_failed_start_leaves_nothing_on_the_pool, 2)
{
    start_on_pool(THREADS, _i ? TL_SERVER_REUSEPORT : 0);
    server.address = parsed(name_of(make_listener()));
    ck_assert_int_eq(tl_server_start(fx.ctx, &server.opts, NULL), -EADDRINUSE);
    MUST(tl_pool_stop(pool));
    close_loop();
    ck_assert_int_eq(server.drops, 0);
}

enum {
    MESSAGES = 5000
};

typedef struct {
    uint32_t thread, number;
} message;

static tl_sender sender;

static void *send_messages(void *arg)
{
    EXPECT(tl_conn_send(fx.ctx, sender.conn, "x", 1) == -EPERM);
    for (message next = {(uint32_t)(uintptr_t)arg, 0}; next.number < MESSAGES; next.number++)
        MUST(tl_sender_send(&sender, &next, sizeof next));
    return NULL;
}

LOOP_TEST(other_threads_sends_arrive_whole_and_in_order)
{
    static message got[THREADS * MESSAGES];
    int peer = adopt(&a, probe_opts());
    MUST(tl_sender_acquire(fx.ctx, a.conn, &sender));
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        MUST(-pthread_create(&threads[i], NULL, send_messages, (void *)i));
    for (ssize_t size = 0, count; size < (ssize_t)sizeof got; size += count)
        RUN_UNTIL((count = read(peer, (char *)got + size, sizeof got - size)) > 0);
    uint32_t next[THREADS] = {0};
    for (int i = 0; i < COUNT_OF(got); i++)
        EXPECT(got[i].thread < THREADS && got[i].number == next[got[i].thread]++);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MUST(tl_sender_send(&sender, "last", 4));
    MUST(tl_sender_close(&sender));
    MUST(tl_sender_send(&sender, "too late", 8));
    expect_text(peer, "last");
    EXPECT_CLOSE(&a, 0);
    ck_assert_uint_eq(drain(peer), 0);
    tl_sender_release(&sender);
}

static atomic_int accepted;

static void *send_until_refused(void *arg UNUSED)
{
    int error;
    for (; !(error = tl_sender_send(&sender, "x", 1)); nap())
        accepted++;
    EXPECT(error == -EPIPE);
    tl_sender_release(&sender);
    EXPECT(tl_sender_close(&sender) == -ENOENT);
    return NULL;
}

LOOP_TEST(a_sender_outlives_its_connection_and_its_loop)
{
    int peer = adopt(&a, probe_opts());
    MUST(tl_sender_acquire(fx.ctx, a.conn, &sender));
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, send_until_refused, NULL));
    expect_text(peer, "xxx");
    reset_connection(peer);
    RUN_UNTIL(a.closed);
    int at_close = accepted;
    RUN_UNTIL(accepted > at_close + 3);
    close_loop();
    pthread_join(thread, NULL);
}

LOOP_TEST(a_sender_past_the_output_cap_aborts_rather_than_leave_a_hole)
{
    tl_conn_opts opts = probe_opts();
    opts.max_output = 4;
    int peer = adopt(&a, opts);
    MUST(tl_sender_acquire(fx.ctx, a.conn, &sender));
    MUST(tl_sender_send(&sender, "12345", 5));
    EXPECT_CLOSE(&a, -ENOBUFS);
    ck_assert_int_eq(await_end(peer), -ECONNRESET);
    tl_sender_release(&sender);
}
