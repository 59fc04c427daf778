/* A client that stays connected. */
#include "tests/net/mock_kernel.h"

static tl_client client;
static tl_retry last;
static int retries, drops;
static bool stop_on_retry;

static void on_retry(tl_ctx *ctx, void *arg, const tl_retry *retry)
{
    EXPECT(arg == &client && retry->client.bits == client.bits && !drops);
    last = *retry;
    retries++;
    if (stop_on_retry)
        MUST(tl_client_stop(ctx, client));
}

static void on_drop(tl_ctx *ctx, void *arg)
{
    EXPECT(arg == &client && tl_client_stop(ctx, client) == -ENOENT);
    for (int i = 0; i < served_count; i++)
        EXPECT(served[i].closed);
    drops++;
}

static tl_client_opts make_opts(void)
{
    static tl_conn_opts conn;
    conn = probe_opts();
    tl_client_opts opts = tl_client_make("@thinloop-never-connected", &conn);
    opts.on_retry = on_retry;
    opts.on_drop = on_drop;
    opts.arg = &client;
    opts.backoff_ns = TL_SEC;
    opts.max_backoff_ns = 8 * TL_SEC;
    opts.stable_ns = 60 * TL_SEC;
    return opts;
}

static void start(void)
{
    tl_client_opts opts = make_opts();
    MUST(tl_client_start(fx.ctx, &opts, &client));
    turns();
}

/* Checks the wait that on_retry has just announced, and sits it out. */
static void expect_wait(int64_t longest_ns)
{
    ck_assert(last.delay_ns >= longest_ns / 2 && last.delay_ns <= longest_ns);
    pass(last.delay_ns - 1);
    ck_assert_ptr_null(held(TL_REQ_CONNECT));
    pass(1);
    ck_assert_ptr_nonnull(held(TL_REQ_CONNECT));
}

static void open_and_lose(int64_t lifetime_ns)
{
    complete(held(TL_REQ_CONNECT), 0);
    pass(lifetime_ns);
    complete(held(TL_REQ_RECV_STREAM), -ECONNRESET);
    ck_assert(last.was_open && last.error == -ECONNRESET && served[served_count - 1].closed);
}

LOOP_TEST(each_failure_is_told_and_doubles_a_wait_that_has_jitter)
{
    start();
    int64_t previous = 0;
    for (int i = 0; i < 8; i++) {
        complete(held(TL_REQ_CONNECT), -ECONNREFUSED);
        ck_assert(retries == i + 1 && last.failures == (uint64_t)retries);
        ck_assert(!last.was_open && last.error == -ECONNREFUSED && last.delay_ns != previous);
        ck_assert_int_eq(tl_client_conn(fx.ctx, client, &(tl_conn){0}), -ENOTCONN);
        previous = last.delay_ns;
        expect_wait(TL_SEC << (i < 3 ? i : 3));
    }
    ck_assert_int_eq(served_count, 0);
}

LOOP_TEST(only_a_stable_connection_starts_the_back_off_afresh)
{
    start();
    for (int i = 0; i < 3; i++) {
        open_and_lose(i * (30 * TL_SEC - 1));
        expect_wait(TL_SEC << i);
    }
    open_and_lose(60 * TL_SEC);
    ck_assert_uint_eq(last.failures, 1);
    expect_wait(TL_SEC);
}

LOOP_TEST(output_that_was_left_never_reaches_the_next_connection)
{
    start();
    tl_conn first, second;
    ck_assert_int_eq(tl_client_conn(fx.ctx, client, &first), -ENOTCONN);
    complete(held(TL_REQ_CONNECT), 0);
    MUST(tl_client_conn(fx.ctx, client, &first));
    say(&served[0], "half a frame");
    turns();
    complete(held_write(), -EPIPE);
    expect_wait(TL_SEC);
    complete(held(TL_REQ_CONNECT), 0);
    MUST(tl_client_conn(fx.ctx, client, &second));
    ck_assert(second.sub.bits == served[1].conn.sub.bits && !held_write());
    ck_assert_int_eq(tl_conn_send(fx.ctx, first, "x", 1), -ENOENT);
}

LOOP_TEST_EACH(a_stop_or_the_loops_end_drops_it_from_any_state, 8)
{
    start();
    stop_on_retry = _i == 3;
    if (_i % 4 == 1)
        complete(held(TL_REQ_CONNECT), 0);
    else if (_i % 4 > 1)
        complete(held(TL_REQ_CONNECT), -ECONNREFUSED);
    int before = retries;
    if (_i < 3) {
        MUST(tl_client_stop(fx.ctx, client));
        ck_assert_int_eq(drops, 0);
    }
    if (_i < 4) {
        turns();
        ck_assert_int_eq(drops, 1);
    }
    close_loop();
    ck_assert(drops == 1 && retries == before);
}

LOOP_TEST(bad_options_start_nothing)
{
    tl_client_opts bad[] = {make_opts(), make_opts(), make_opts(), make_opts(), make_opts()};
    bad[0].to = "no port";
    bad[1].to = NULL;
    bad[2].retries = 3;
    bad[3].backoff_ns = TL_FOREVER;
    bad[4].conn = NULL;
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_int_eq(tl_client_start(fx.ctx, &bad[i], NULL), -EINVAL);
    turns();
    ck_assert(!drops && !retries);
}
