/* Connections that the kernel accepts just as their server stops. */
#include "tests/net/mock_kernel.h"

static int new_connection(void)
{
    return SYS(dup(make_socket_pair().near));
}

static void start_and_stop_with_an_accept_pending(int64_t grace_ns)
{
    start_server();
    turns();
    MUST(tl_mock_resist_cancel(fx.ctx, held(TL_REQ_ACCEPT)));
    MUST(tl_server_stop(fx.ctx, server.id, grace_ns));
}

LOOP_TEST_EACH(an_accept_that_beats_its_cancel_is_served_like_the_others, 4)
{
    int64_t grace_ns = _i & 1 ? TL_SEC : 0;
    plan_server("127.0.0.1:0");
    start_and_stop_with_an_accept_pending(grace_ns);
    if (_i & 2)
        turns();
    complete(held(TL_REQ_ACCEPT), new_connection());
    ck_assert_str_eq(served[0].log, grace_ns ? "os" : "oc");
    pass(grace_ns);
    EXPECT(served[0].reason == -ECANCELED && server.drops == 1 && server.closes_at_drop == 1);
    EXPECT(!server.errors && !held(TL_REQ_ACCEPT));
}

LOOP_TEST(an_accept_that_fails_after_the_stop_is_not_reported_or_repeated)
{
    plan_server("127.0.0.1:0");
    start_and_stop_with_an_accept_pending(TL_FOREVER);
    complete(held(TL_REQ_ACCEPT), -EMFILE);
    EXPECT(server.drops == 1 && !server.errors);
}

LOOP_TEST(a_server_that_is_waiting_for_fds_stops_at_once_too)
{
    plan_server(NULL);
    start_server();
    turns();
    complete(held(TL_REQ_ACCEPT), -EMFILE);
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    EXPECT(can_bind(server.address.as.ipv4));
    pass(TL_SEC);
    EXPECT(server.drops == 1 && server.errors == 1);
}

static int64_t do_nothing(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    return 0;
}

LOOP_TEST(a_pool_that_has_seen_the_stop_still_takes_a_late_connection)
{
    tl_pool *pool;
    int64_t result;
    MUST(tl_pool_start(fx.ctx, 1, NULL, &pool));
    plan_server("127.0.0.1:0");
    server.opts.pool = pool;
    start_and_stop_with_an_accept_pending(TL_FOREVER);
    /* The second call runs in a later turn than the first, which ends by looking at the server. */
    for (int i = 0; i < 2; i++)
        MUST(tl_remote_call(tl_pool_by_hash(pool, 0), do_nothing, NULL, TL_FOREVER, &result));
    complete(held(TL_REQ_ACCEPT), new_connection());
    WAIT_UNTIL(served[0].opened);
    MUST(tl_pool_stop(pool));
    ck_assert_str_eq(served[0].log, "osc");
    turns();
    ck_assert_int_eq(server.drops, 1);
}
