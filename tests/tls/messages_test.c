/* TLS's own messages after the handshake: key updates, tickets and renegotiation. */
#include "tests/tls/peer.h"

static int updates, tickets;

static void count_input(int is_output, int version UNUSED, int type, const void *message,
                        size_t size UNUSED, SSL *ssl UNUSED, void *arg UNUSED)
{
    int kind = !is_output && type == SSL3_RT_HANDSHAKE ? *(const unsigned char *)message : -1;
    updates += kind == SSL3_MT_KEY_UPDATE;
    tickets += kind == SSL3_MT_NEWSESSION_TICKET;
}

static void open_and_count(role part)
{
    open_to_peer(part, usual_tls(part));
    SSL_set_msg_callback(peer.ssl, count_input);
}

static void peer_update_keys(void)
{
    EXPECT(SSL_key_update(peer.ssl, SSL_KEY_UPDATE_REQUESTED) && SSL_do_handshake(peer.ssl) == 1);
}

LOOP_TEST_EACH(the_peers_key_update_is_followed_and_answered, 2)
{
    open_and_count(_i);
    peer_say("old ");
    peer_update_keys();
    peer_say("new");
    DRIVE_UNTIL(ours.probe.got == 7);
    ck_assert_str_eq(ours.probe.text, "old new");
    expect_talk_with_peer();
    ck_assert_int_eq(updates, 1);
    ck_assert_int_eq(tickets, _i == AS_SERVER ? 2 : 0);
}

LOOP_TEST_EACH(our_key_update_leaves_with_the_next_output_or_the_farewell, 2)
{
    open_and_count(_i);
    EXPECT(SSL_key_update(ssl_of(&ours), SSL_KEY_UPDATE_REQUESTED));
    expect_talk_with_peer();
    ck_assert_int_eq(updates, 1);
    ck_assert_int_eq(tickets, _i == AS_SERVER ? 2 : 0);
    EXPECT(SSL_key_update(ssl_of(&ours), SSL_KEY_UPDATE_NOT_REQUESTED));
    MUST(tl_conn_close(fx.ctx, ours.probe.conn));
    expect_farewell(4);
    ck_assert_int_eq(updates, 2);
}

LOOP_TEST_EACH(a_key_update_after_our_shutdown_loses_no_input, 2)
{
    open_and_count(_i);
    MUST(tl_conn_shutdown(fx.ctx, ours.probe.conn));
    expect_farewell(0);
    peer_update_keys();
    peer_say("late");
    peer_say_farewell();
    DRIVE_UNTIL(ours.probe.closed);
    ck_assert_str_eq(ours.probe.text, "late");
    ck_assert_int_eq(ours.probe.reason, 0);
}

/* Leaves `ours` with the first of the records of a ticket, in which state OpenSSL cannot write. */
static void send_part_of_a_ticket(void)
{
    open_to_peer(AS_CLIENT, usual_client());
    expect_talk_with_peer();
    EXPECT(SSL_set_max_send_fragment(peer.ssl, 512) &&
           SSL_SESSION_set1_ticket_appdata(SSL_get_session(peer.ssl), pattern(0), 1500) &&
           SSL_new_session_ticket(peer.ssl) && SSL_do_handshake(peer.ssl) == 1);
    peer_send(peer_record_size());
    RUN_UNTIL(SSL_in_init(ssl_of(&ours)));
}

/* The loop comes to rest, and has sent nothing. */
static void expect_silence(void)
{
    settle();
    REPEAT_UNTIL(turn(TL_MSEC) == 0, (void)0);
    ck_assert_int_eq(poll_now(peer.fd, POLLIN), 0);
}

enum {
    SENDING = 1,
    CLOSING = 2,
    PAUSED = 4
};

LOOP_TEST_EACH(output_and_a_close_wait_for_the_rest_of_a_split_message, 6)
{
    int doing = _i % 3 + 1 + _i / 3 * PAUSED;
    send_part_of_a_ticket();
    if (doing & PAUSED)
        MUST(tl_conn_pause(fx.ctx, ours.probe.conn));
    if (doing & SENDING)
        say(&ours.probe, " waited");
    if (doing & CLOSING)
        MUST(tl_conn_close(fx.ctx, ours.probe.conn));
    expect_silence();
    peer_send(peer_record_size());
    expect_silence();
    const char *whole = doing & SENDING ? "ping waited" : "ping";
    DRIVE_UNTIL(peer.got == strlen(whole));
    ck_assert_str_eq(peer.text, whole);
    if (doing & CLOSING) {
        expect_farewell(strlen(whole));
        EXPECT_CLOSE(&ours.probe, 0);
    }
}

LOOP_TEST_EACH(output_fails_if_the_rest_of_a_split_message_never_comes, 2)
{
    send_part_of_a_ticket();
    say(&ours.probe, "stuck");
    if (_i)
        MUST(tl_conn_close(fx.ctx, ours.probe.conn));
    expect_silence();
    SYS(shutdown(peer.fd, SHUT_WR));
    EXPECT_CLOSE(&ours.probe, -ECONNABORTED);
    EXPECT(!saw(&ours.probe, END) && ours.why[0]);
}

LOOP_TEST_EACH(renegotiation_is_refused, 2)
{
    tls_version = TLS1_2_VERSION;
    (void)SSL_CTX_set_options(peer_context(_i), SSL_OP_ALLOW_CLIENT_RENEGOTIATION);
    open_to_peer(_i, usual_tls(_i));
    EXPECT(SSL_renegotiate(peer.ssl));
    (void)SSL_do_handshake(peer.ssl);
    DRIVE_UNTIL(peer.error);
    ck_assert_int_eq(peer.error, SSL_R_NO_RENEGOTIATION);
    EXPECT_FAILURE(&ours, -EPROTO, "refused");
}
