/* Flushes, loans, files and the receive timeout, with the kernel played. */
#include "tests/net/mock_kernel.h"

static probe a;
static lent message;

LOOP_TEST(a_flush_does_not_go_behind_the_mocks_back)
{
    int peer = open_probe(&a, probe_opts());
    say(&a, "seen");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 4);
    turns();
    ck_assert_uint_eq(held_write()->size, 4);
    ck_assert_uint_eq(drain(peer), 0);
}

LOOP_TEST(the_kernel_reads_lent_bytes_where_they_are)
{
    open_probe(&a, probe_opts());
    make_lent(&message, 0, KIB);
    MUST(tl_conn_lend(fx.ctx, a.conn, message.bytes, KIB, &message.loan));
    tl_loan_release(&message.loan);
    turns();
    ck_assert_ptr_eq(held_write()->data, message.bytes);
    MUST(tl_mock_resist_cancel(fx.ctx, held_write()));
    MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    turns();
    ck_assert_int_eq(message.releases, 0);
    complete(held_write(), 10);
    ck_assert(a.closed && message.releases == 1);
}

LOOP_TEST(a_file_is_a_request_that_a_test_can_play)
{
    open_probe(&a, probe_opts());
    make_lent_file(&message, 100);
    say(&a, "head");
    MUST(tl_conn_send_file(fx.ctx, a.conn, message.fd, 10, 50, &message.loan));
    tl_loan_release(&message.loan);
    turns();
    ck_assert(held_write()->flags & MSG_MORE);
    complete(held_write(), 4);
    char bytes[20];
    ck_assert_int_eq(tl_mock_drain(fx.ctx, held(TL_REQ_SENDFILE), bytes, 20), 20);
    ck_assert_mem_eq(bytes, pattern(10), 20);
    turns();
    ck_assert(held(TL_REQ_SENDFILE)->offset == 30 && held(TL_REQ_SENDFILE)->size == 30);
    complete(held(TL_REQ_SENDFILE), -EIO);
    ck_assert(a.closed && a.reason == -EIO && message.releases == 1);
}

static int open_with_receive_timeout(void)
{
    tl_conn_opts opts = probe_opts();
    opts.receive_ns = 10 * TL_SEC;
    return open_probe(&a, opts);
}

LOOP_TEST(input_puts_the_receive_timeout_off_and_heartbeats_do_not)
{
    open_with_receive_timeout();
    pass(9 * TL_SEC);
    feed(&a, "alive", 5);
    turns();
    for (int second = 0; second < 10; second++) {
        ck_assert(!a.closed);
        say(&a, "beat");
        turns();
        complete(held_write(), 4);
        pass(TL_SEC);
    }
    ck_assert(a.closed && a.reason == -ETIMEDOUT);
}

LOOP_TEST(input_that_waits_for_a_resume_is_a_sign_of_life)
{
    int peer = open_with_receive_timeout();
    MUST(tl_conn_pause(fx.ctx, a.conn));
    put(peer, "waiting");
    pass(60 * TL_SEC);
    ck_assert(!a.closed);
    drain(fd_of(&a));
    pass(10 * TL_SEC);
    ck_assert(a.closed && a.reason == -ETIMEDOUT);
}

LOOP_TEST(a_pause_for_a_peer_that_has_frozen_does_not_hide_it)
{
    int peer = open_with_receive_timeout();
    say(&a, "never read");
    MUST(tl_conn_pause(fx.ctx, a.conn));
    for (int i = 0; i < 3; i++) {
        put(peer, "beat");
        pass(10 * TL_SEC);
        ck_assert(!a.closed);
    }
    for (int i = 0; i < 3; i++) {
        say(&a, "more");
        complete(held_write(), (int64_t)held_write()->size);
        pass(10 * TL_SEC);
        ck_assert(!a.closed);
    }
    pass(10 * TL_SEC);
    ck_assert(a.closed && a.reason == -ETIMEDOUT);
}

LOOP_TEST(a_peer_that_is_taking_our_last_output_may_be_silent)
{
    open_with_receive_timeout();
    say(&a, "last");
    MUST(tl_conn_close(fx.ctx, a.conn));
    pass(60 * TL_SEC);
    complete(held_write(), 4);
    ck_assert(a.closed && a.reason == 0);
}

LOOP_TEST_EACH(a_timeout_waits_for_input_that_the_backend_is_slow_to_report, 2)
{
    tl_conn_opts opts = probe_opts();
    *(_i ? &opts.idle_ns : &opts.receive_ns) = 10 * TL_SEC;
    open_probe(&a, opts);
    MUST(tl_mock_resist_cancel(fx.ctx, held(TL_REQ_RECV_STREAM)));
    pass(10 * TL_SEC);
    feed(&a, "in time", 7);
    complete(held(TL_REQ_RECV_STREAM), -ECANCELED);
    ck_assert_str_eq(a.log, "od");
    pass(10 * TL_SEC);
    ck_assert(a.closed && a.reason == -ETIMEDOUT);
}

LOOP_TEST(a_peer_that_has_ended_owes_no_input)
{
    open_with_receive_timeout();
    complete(held(TL_REQ_RECV_STREAM), 0);
    pass(60 * TL_SEC);
    ck_assert_str_eq(a.log, "oe");
}

LOOP_TEST(the_receive_timeout_starts_once_a_client_has_connected)
{
    tl_conn_opts opts = probe_opts();
    opts.receive_ns = -2;
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, make_socket_pair().near, NULL, NULL), -EINVAL);
    opts.receive_ns = 10 * TL_SEC;
    probe_connect(&a, tl_client_make("@thinloop-never-connected", &opts));
    pass(60 * TL_SEC);
    complete(held(TL_REQ_CONNECT), 0);
    pass(10 * TL_SEC - 1);
    ck_assert_str_eq(a.log, "o");
}
