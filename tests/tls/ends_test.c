/* How a connection with TLS opens and ends. */
#include "tests/tls/peer.h"

LOOP_TEST_EACH(on_open_and_the_output_wait_for_the_last_byte_of_the_handshake, EACH_WAY)
{
    role part = choose_way(_i);
    face_peer(part, tls_conn_opts(usual_tls(part)));
    say(&ours.probe, "early");
    /* The peer's last flight is its second, unless it is a server of TLS 1.3. */
    LISTEN_UNTIL(peer_unsent());
    if (part == AS_SERVER || tls_version == TLS1_2_VERSION) {
        peer_flush();
        LISTEN_UNTIL(peer_unsent());
    }
    peer_send(peer_unsent() - 1);
    settle();
    peer_listen();
    EXPECT(!ours.probe.log[0] && !peer.got);
    DRIVE_UNTIL(peer.got == 5);
    ck_assert_str_eq(ours.probe.log, "o");
    ck_assert_str_eq(peer.text, "early");
}

static void on_tick(tl_ctx *ctx UNUSED, void *arg, const tl_tick *tick UNUSED)
{
    *(bool *)arg = true;
}

/* A slow machine may miss the limit, and then gets a longer one. */
LOOP_TEST(the_handshakes_timeout_ends_with_the_handshake)
{
    tl_conn_opts opts = tls_conn_opts(usual_server());
    for (opts.handshake_ns = 10 * TL_MSEC; !ours.probe.opened;) {
        opts.handshake_ns *= 2;
        face_peer(AS_SERVER, opts);
        DRIVE_UNTIL(ours.probe.log[0]);
        EXPECT(ours.probe.opened || ours.probe.reason == -ETIMEDOUT);
    }
    static bool has_passed;
    tl_timer_opts timer = tl_timer_make(on_tick, &has_passed);
    MUST(tl_timer_after(fx.ctx, &timer, opts.handshake_ns, NULL));
    RUN_UNTIL(has_passed);
    expect_talk_with_peer();
}

LOOP_TEST_EACH(close_notify_follows_all_of_the_output, 2 * EACH_WAY)
{
    role part = choose_way(_i);
    bool is_close = _i >= EACH_WAY;
    start_peer(part, adopt_side(&ours, tls_conn_opts(usual_tls(part)), make_slow_pair()));
    peer.patterned = true;
    send_pattern(&ours.probe, 500 * KIB);
    MUST((is_close ? tl_conn_close : tl_conn_shutdown)(fx.ctx, ours.probe.conn));
    expect_farewell(500 * KIB);
    EXPECT(is_close || !ours.probe.closed);
    peer_say_farewell();
    peer_flush();
    EXPECT_CLOSE(&ours.probe, 0);
}

LOOP_TEST_EACH(an_abort_sends_no_close_notify, 2)
{
    open_to_peer(_i, usual_tls(_i));
    MUST(tl_conn_abort(fx.ctx, ours.probe.conn, -EIO));
    DRIVE_UNTIL(peer.has_ended);
    EXPECT(!peer.has_close_notify);
}

static tl_tls *new_allowing_truncation(role part)
{
    tl_tls_opts opts = part == AS_SERVER ? server_opts(&pki.localhost) : client_opts("localhost");
    opts.flags |= TL_TLS_ALLOW_TRUNCATION;
    return new_tls(opts);
}

/* The peer sends one whole record, `part` bytes of the next, and a FIN. */
static void cut_stream(role facing, tl_tls *tls, size_t part)
{
    open_to_peer(facing, tls);
    peer_say("whole");
    peer_flush();
    peer_say("the next record");
    peer_send(part < peer_unsent() ? part : peer_unsent() - 1);
    SYS(shutdown(peer.fd, SHUT_WR));
    RUN_UNTIL(ours.probe.closed || saw(&ours.probe, END));
    ck_assert_str_eq(ours.probe.text, "whole");
}

LOOP_TEST_EACH(a_fin_without_close_notify_is_an_error_unless_it_is_allowed, EACH_WAY)
{
    role part = choose_way(_i);
    cut_stream(part, usual_tls(part), 0);
    ck_assert_str_eq(ours.probe.log, "odc");
    EXPECT_FAILURE(&ours, -ECONNABORTED, "without close_notify");

    cut_stream(part, new_allowing_truncation(part), 0);
    ck_assert_str_eq(ours.probe.log, "ode");
    say(&ours.probe, "reply");
    MUST(tl_conn_close(fx.ctx, ours.probe.conn));
    LISTEN_UNTIL(peer.has_ended);
    EXPECT(peer.got == 5 && peer.has_close_notify);
    EXPECT_CLOSE(&ours.probe, 0);
}

LOOP_TEST_EACH(a_fin_inside_a_record_is_always_an_error, EACH_WAY)
{
    static const size_t parts[] = {1, 4, 5, 6, SIZE_MAX};
    role part = choose_way(_i);
    tl_tls *tls = new_allowing_truncation(part);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        cut_stream(part, tls, parts[i]);
        ck_assert_str_eq(ours.probe.log, "odc");
        EXPECT_FAILURE(&ours, -ECONNABORTED, "middle of a record");
    }
}

LOOP_TEST_EACH(a_reset_is_no_end_even_where_truncation_is_allowed, 2)
{
    open_to_peer(_i, new_allowing_truncation(_i));
    expect_talk_with_peer();
    reset_connection(peer.fd);
    EXPECT_CLOSE(&ours.probe, -ECONNRESET);
    ck_assert_str_eq(ours.probe.log, "odc");
}

LOOP_TEST_EACH(close_notify_is_the_end_with_no_fin_and_whatever_follows_it, EACH_WAY)
{
    role part = choose_way(_i);
    open_to_peer(part, usual_tls(part));
    peer_say("last");
    peer_say_farewell();
    EXPECT(BIO_puts(SSL_get_wbio(peer.ssl), "and some rubbish") > 0);
    DRIVE_UNTIL(saw(&ours.probe, END));
    settle();
    ck_assert_str_eq(ours.probe.log, "ode");
    ck_assert_str_eq(ours.probe.text, "last");
}

LOOP_TEST_EACH(either_side_may_close_its_half_and_still_hear_the_other, EACH_WAY)
{
    bool is_server_first = choose_way(_i) == AS_SERVER;
    side *first = is_server_first ? &callee : &caller, *last = is_server_first ? &caller : &callee;
    join(usual_client(), usual_server());
    say(&first->probe, "question");
    MUST(tl_conn_shutdown(fx.ctx, first->probe.conn));
    RUN_UNTIL(saw(&last->probe, END));
    ck_assert_str_eq(last->probe.text, "question");
    first->probe.patterned = true;
    send_pattern(&last->probe, 300 * KIB);
    RUN_UNTIL(first->probe.got == 300 * KIB);
    MUST(tl_conn_close(fx.ctx, last->probe.conn));
    EXPECT_CLOSE(&first->probe, 0);
    EXPECT_CLOSE(&last->probe, 0);
    ck_assert_str_eq(first->probe.log, "odec");
}

static void pause_always(side *self, int event)
{
    if (event == OPEN || event == DATA)
        MUST(tl_conn_pause(fx.ctx, self->probe.conn));
}

static void read_slowly_to_the_end(side *self, size_t size)
{
    REPEAT_UNTIL(self->probe.closed || saw(&self->probe, END),
                 (MUST(tl_conn_resume(fx.ctx, self->probe.conn)), turn(TL_MSEC)));
    ck_assert_str_eq(self->probe.log, "ode");
    ck_assert_uint_eq(self->probe.got, size);
    MUST(tl_conn_close(fx.ctx, self->probe.conn));
    EXPECT_CLOSE(&self->probe, 0);
}

LOOP_TEST_EACH(a_client_that_only_writes_and_closes_loses_nothing_at_a_paused_server, 4)
{
    size_t size = choose_version(_i) ? MIB : 20 * KIB;
    join(usual_client(), usual_server());
    callee.then = pause_always;
    callee.probe.patterned = true;
    send_pattern(&caller.probe, size);
    MUST(tl_conn_close(fx.ctx, caller.probe.conn));
    RUN_UNTIL(callee.probe.opened && (size == MIB || caller.probe.closed));
    read_slowly_to_the_end(&callee, size);
    EXPECT_CLOSE(&caller.probe, 0);
}

/* Its kernel would answer a ticket with a reset, and drop the output that it still holds. */
LOOP_TEST_EACH(a_server_sends_nothing_to_a_client_that_never_reads, 2)
{
    choose_version(_i);
    face_peer(AS_SERVER, tls_conn_opts(usual_server()));
    ours.then = pause_always;
    ours.probe.patterned = true;
    REPEAT_UNTIL(SSL_is_init_finished(peer.ssl), (peer_flush(), drive(false)));
    peer_write(pattern(0), 40 * KIB);
    peer_say_farewell();
    peer_flush();
    RUN_UNTIL(ours.probe.opened);
    settle();
    ck_assert_int_eq(poll_now(peer.fd, POLLIN), 0);
    SYS(close(peer.fd));
    read_slowly_to_the_end(&ours, 40 * KIB);
}

LOOP_TEST_EACH(a_peer_that_closes_its_socket_right_after_close_notify_is_no_error, 2 * EACH_WAY)
{
    role part = choose_way(_i);
    tl_conn_opts opts = tls_conn_opts(usual_tls(part));
    opts.on_end = NULL;
    start_peer(part, adopt_side(&ours, opts, _i < EACH_WAY ? make_tcp_pair() : make_socket_pair()));
    expect_talk_with_peer();
    peer_say(" bye");
    peer_say_farewell();
    peer_flush();
    SYS(close(peer.fd));
    EXPECT_CLOSE(&ours.probe, 0);
    ck_assert_str_eq(ours.probe.text, "pong bye");
    ck_assert_str_eq(ours.why, "");
}
