/* Lent bytes, and sends of several pieces. */
#include "tests/net/probe.h"

static probe a;
static lent message;

LOOP_TEST(a_loan_is_released_by_its_last_reference_and_can_be_used_again)
{
    make_lent(&message, 0, 1);
    for (int round = 1; round <= 2; round++) {
        tl_loan_retain(&message.loan);
        tl_loan_release(&message.loan);
        ck_assert_int_eq(message.releases, round - 1);
        tl_loan_release(&message.loan);
        ck_assert_int_eq(message.releases, round);
    }
}

static void expect_released(tl_ctx *ctx UNUSED, probe *self UNUSED, int event)
{
    if (event == DRAINED || event == CLOSE)
        EXPECT(message.releases == 1);
}

static int lend_to_slow_peer(size_t size)
{
    a.then = expect_released;
    int peer = adopt_pair(&a, probe_opts(), make_slow_pair());
    make_lent(&message, 0, size);
    MUST(tl_conn_lend(fx.ctx, a.conn, message.bytes, size, &message.loan));
    tl_loan_release(&message.loan);
    return peer;
}

LOOP_TEST(lent_bytes_are_not_copied_and_come_back_before_on_drained)
{
    int peer = lend_to_slow_peer(16 * MIB);
    RUN_UNTIL(saw(&a, HIGH));
    settle();
    ck_assert_int_eq(message.releases, 0);
    ck_assert_uint_lt(fx.memory.bytes, 4 * MIB);
    expect_pattern(peer, 16 * MIB);
    RUN_UNTIL(saw(&a, DRAINED));
}

LOOP_TEST_EACH(a_loan_comes_back_once_however_its_connection_ends, 4)
{
    int peer = lend_to_slow_peer(8 * MIB);
    RUN_UNTIL(saw(&a, HIGH));
    settle();
    if (_i == 0)
        MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    else if (_i == 1)
        reset_connection(peer);
    else if (_i == 2)
        MUST(tl_delete(fx.ctx, a.conn.sub));
    ck_assert_int_eq(message.releases, 0);
    if (_i < 3)
        RUN_UNTIL(a.closed);
    close_loop();
    ck_assert(a.closed);
    ck_assert_int_eq(message.releases, 1);
}

LOOP_TEST(a_flush_leaves_the_release_to_the_loop)
{
    lend_to_slow_peer(KIB);
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 0);
    ck_assert_int_eq(message.releases, 0);
    RUN_UNTIL(message.releases);
}

static void quit_on_release(tl_loan *loan UNUSED)
{
    MUST(tl_quit(fx.ctx));
}

LOOP_TEST(the_loop_does_not_sleep_through_a_release)
{
    tl_conn_opts opts = probe_opts();
    opts.on_drained = NULL;
    int peer = adopt(&a, opts);
    tl_loan loan = tl_loan_make(quit_on_release, NULL);
    MUST(tl_conn_lend(fx.ctx, a.conn, pattern(0), KIB, &loan));
    tl_loan_release(&loan);
    run_until_quit();
    expect_pattern(peer, KIB);
}

LOOP_TEST(a_refused_send_takes_no_reference_and_queues_no_piece)
{
    tl_conn_opts opts = probe_opts();
    opts.max_output = 4 * KIB;
    int peer = adopt(&a, opts);
    make_lent(&message, 0, 4 * KIB);
    tl_piece pieces[] = {tl_piece_copied("x", 1),
                         tl_piece_lent(message.bytes, 4 * KIB, &message.loan)};
    ck_assert_int_eq(tl_conn_sendv(fx.ctx, a.conn, pieces, 2), -ENOBUFS);
    pieces[1].size = SIZE_MAX;
    ck_assert_int_eq(tl_conn_sendv(fx.ctx, a.conn, pieces, 2), -ENOBUFS);
    pieces[1] = tl_piece_lent(message.bytes, KIB, NULL);
    ck_assert_int_eq(tl_conn_sendv(fx.ctx, a.conn, pieces, 2), -EINVAL);
    MUST(tl_conn_sendv(fx.ctx, a.conn, NULL, 0));
    ck_assert_uint_eq(tl_conn_queued(fx.ctx, a.conn), 0);
    say(&a, "only");
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    ck_assert_int_eq(tl_conn_lend(fx.ctx, a.conn, message.bytes, KIB, &message.loan), -EPIPE);
    tl_loan_release(&message.loan);
    ck_assert_int_eq(message.releases, 1);
    expect_text(peer, "only");
}

LOOP_TEST_EACH(pieces_are_queued_together_or_not_at_all, 2)
{
    int peer = adopt(&a, probe_opts());
    size_t at = _i ? 100 : 0;
    MUST(tl_conn_send(fx.ctx, a.conn, pattern(0), at));
    make_lent(&message, 0, MIB);
    const size_t sizes[] = {10, KIB, 20, 300, 70 * KIB, 300 * KIB, 200 * KIB};
    tl_piece pieces[COUNT_OF(sizes)];
    size_t end = at;
    for (int i = 0; i < COUNT_OF(sizes); end += sizes[i++])
        pieces[i] = i % 2 ? tl_piece_lent(message.bytes + end, sizes[i], &message.loan)
                          : tl_piece_copied(pattern(end), sizes[i]);
    int error, failures = 0;
    for (;; failures++) {
        fx.memory.fail_at = fx.memory.calls + 2; /* what a failure gives back serves the next try */
        if (!(error = tl_conn_sendv(fx.ctx, a.conn, pieces, COUNT_OF(pieces))))
            break;
        ck_assert_int_eq(error, -ENOMEM);
        ck_assert_uint_eq(tl_conn_queued(fx.ctx, a.conn), at);
    }
    fx.memory.fail_at = 0;
    ck_assert_int_ge(failures, 5);
    tl_loan_release(&message.loan);
    MUST(tl_conn_close(fx.ctx, a.conn));
    expect_pattern(peer, end);
    ck_assert_uint_eq(drain(peer), 0);
    RUN_UNTIL(message.releases);
}

LOOP_TEST(headers_between_lent_bodies_share_memory_and_a_write)
{
    const size_t header = 12, body = 300, count = 3000;
    int peer = adopt(&a, probe_opts());
    RUN_UNTIL(a.opened);
    make_lent(&message, 0, count * (header + body));
    size_t before = fx.memory.bytes;
    for (size_t at = 0; at < count * (header + body); at += header + body) {
        tl_piece pieces[] = {tl_piece_copied(pattern(at), header),
                             tl_piece_lent(message.bytes + at + header, body, &message.loan)};
        MUST(tl_conn_sendv(fx.ctx, a.conn, pieces, 2));
    }
    tl_loan_release(&message.loan);
    ck_assert_uint_lt(fx.memory.bytes - before, count * 160);
    size_t got = 0;
    REPEAT_UNTIL((read_pattern(peer, &got, count * (header + body)), got), turn(TL_MSEC));
    ck_assert_uint_gt(got, 20 * KIB);
    REPEAT_UNTIL(read_pattern(peer, &got, count * (header + body)), turn(TL_MSEC));
    RUN_UNTIL(message.releases);
}

enum {
    READERS = 60
};

static void lend_on_open(tl_ctx *ctx, probe *self, int event)
{
    if (event == OPEN)
        MUST(tl_conn_lend(ctx, self->conn, message.bytes, 256 * KIB, &message.loan));
}

LOOP_TEST(one_message_is_lent_across_the_loops_of_a_pool)
{
    tl_pool *pool;
    WAIT_UNTIL(tl_pool_start(fx.ctx, 3, NULL, &pool) != -ENOMEM);
    make_lent(&message, 0, 256 * KIB);
    model.then = lend_on_open;
    plan_server(NULL);
    server.opts.pool = pool;
    start_server();
    int peers[READERS];
    for (int i = 0; i < READERS; i++)
        peers[i] = connect_to_server();
    for (int i = 0; i < READERS; i++)
        RUN_UNTIL(served[i].opened);
    tl_loan_release(&message.loan);
    for (int i = 0; i < READERS; i++)
        expect_pattern(peers[i], 256 * KIB);
    WAIT_UNTIL(message.releases);
    MUST(tl_pool_stop(pool));
    ck_assert_int_eq(message.releases, 1);
}
