/* What OpenSSL holds for a connection: no bytes that could be delivered, and no idle buffers. */
#include "tests/tls/openssl_memory.h"
#include "tests/tls/peer.h"

static void pause_on_data(side *self, int event)
{
    if (event == DATA)
        MUST(tl_conn_pause(fx.ctx, self->probe.conn));
}

static int read_ahead(void *arg, SSL_CTX *context)
{
    SSL_CTX_set_default_read_buffer_len(context, 64 * KIB);
    (void)SSL_CTX_set_read_ahead(context, 1);
    return limit_version(arg, context);
}

/* Reading ahead has OpenSSL take all of the input at once. */
LOOP_TEST_EACH(all_that_has_come_is_delivered_after_a_resume_with_a_silent_socket, 2 * EACH_WAY)
{
    role part = choose_way(_i);
    tl_tls_opts opts = part == AS_SERVER ? server_opts(&pki.localhost) : client_opts("localhost");
    opts.on_context = _i < EACH_WAY ? limit_version : read_ahead;
    open_to_peer(part, new_tls(opts));
    ours.then = pause_on_data;
    ours.probe.patterned = true;
    MUST(tl_conn_pause(fx.ctx, ours.probe.conn));
    peer_write(pattern(0), 100);
    peer_write(pattern(100), 50 * KIB - 100);
    peer_say_farewell();
    peer_flush();
    settle();
    while (!saw(&ours.probe, END)) {
        size_t before = ours.probe.got;
        MUST(tl_conn_resume(fx.ctx, ours.probe.conn));
        RUN_UNTIL(ours.probe.got > before || saw(&ours.probe, END));
    }
    ck_assert_uint_eq(ours.probe.got, 50 * KIB);
}

LOOP_TEST_EACH(data_that_comes_with_the_end_of_the_handshake_is_delivered, 2)
{
    /* In these two, the peer's handshake ends before ours. */
    role part = choose_way(_i ? 3 : 0);
    face_peer(part, tls_conn_opts(usual_tls(part)));
    REPEAT_UNTIL(SSL_is_init_finished(peer.ssl), (peer_flush(), drive(false)));
    EXPECT(peer_unsent() && !ours.probe.opened);
    peer_say("at once");
    peer_flush();
    RUN_UNTIL(ours.probe.got == 7);
    ck_assert_str_eq(ours.probe.log, "od");
}

#define EXPECT_NO_BUFFERS() ck_assert_int_eq(record_buffer_count(), before)

LOOP_TEST_EACH(an_idle_connection_holds_no_record_buffers, EACH_WAY)
{
    bool is_server_first = choose_way(_i) == AS_SERVER;
    side *first = is_server_first ? &callee : &caller, *last = is_server_first ? &caller : &callee;
    tl_tls *client = usual_client(), *host = usual_server();
    int before = record_buffer_count();
    for (int is_resumed = 0; is_resumed < 2; is_resumed++) {
        join(client, host);
        RUN_UNTIL(record_buffer_count() > before);
        RUN_UNTIL(caller.probe.opened && callee.probe.opened);
        EXPECT_NO_BUFFERS();
        expect_delivery(first, last, "ping");
        EXPECT_NO_BUFFERS();
        expect_delivery(last, first, "pong");
        EXPECT_NO_BUFFERS();
        EXPECT(tls_version == TLS1_2_VERSION ||
               SSL_key_update(ssl_of(first), SSL_KEY_UPDATE_REQUESTED));
        expect_delivery(first, last, "a new key");
        EXPECT_NO_BUFFERS();
        expect_delivery(last, first, "and another");
        EXPECT_NO_BUFFERS();
        size_t total = last->probe.got + 200 * KIB;
        send_pattern(&first->probe, 200 * KIB);
        RUN_UNTIL(last->probe.got == total);
        EXPECT_NO_BUFFERS();
        MUST(tl_conn_shutdown(fx.ctx, first->probe.conn));
        RUN_UNTIL(saw(&last->probe, END));
        EXPECT_NO_BUFFERS();
        expect_delivery(last, first, "after the half-close");
        EXPECT_NO_BUFFERS();
        hang_up();
    }
}

LOOP_TEST(tickets_that_come_alone_leave_no_buffers)
{
    tl_tls *client = usual_client();
    int before = record_buffer_count();
    open_to_peer(AS_CLIENT, client);
    DRIVE_UNTIL(SSL_SESSION_has_ticket(SSL_get_session(ssl_of(&ours))));
    settle();
    EXPECT(SSL_free_buffers(peer.ssl));
    EXPECT_NO_BUFFERS();
}

LOOP_TEST(a_server_whose_client_has_not_spoken_holds_no_record_buffers)
{
    tl_tls *host = usual_server();
    int before = record_buffer_count();
    adopt_side(&ours, tls_conn_opts(host), make_tcp_pair());
    settle();
    EXPECT_NO_BUFFERS();
}
