/* A peer whose bytes come one at a time, or that stops at some point of the handshake. */
#include <sys/ioctl.h>

#include "tests/tls/peer.h"

static bool has_unread_input(void)
{
    int fd = -1, size = 0;
    if (tl_get_fd(fx.ctx, ours.probe.conn.sub, &fd) == 0)
        SYS(ioctl(fd, FIONREAD, &size));
    return size > 0;
}

/* On a Unix socket, a byte has arrived by the time that it has been sent. */
static void trickle(void)
{
    drive(false);
    while (peer_unsent()) {
        peer_send(1);
        REPEAT_UNTIL(!has_unread_input(), turn(0));
    }
}

LOOP_TEST_EACH(a_whole_connection_works_one_byte_at_a_time, EACH_WAY)
{
    role part = choose_way(_i);
    start_peer(part, adopt_side(&ours, tls_conn_opts(new_mutual(part)), make_socket_pair()));
    ours.probe.echo = true;
    REPEAT_UNTIL(SSL_is_init_finished(peer.ssl), trickle());
    peer_say("one ");
    EXPECT(tls_version == TLS1_2_VERSION || SSL_key_update(peer.ssl, SSL_KEY_UPDATE_REQUESTED));
    peer_say("by one");
    peer_say_farewell();
    REPEAT_UNTIL(saw(&ours.probe, END), trickle());
    MUST(tl_conn_close(fx.ctx, ours.probe.conn));
    expect_farewell(10);
    ck_assert_str_eq(peer.text, "one by one");
    EXPECT_CLOSE(&ours.probe, 0);
}

/* Where in a record the peer stops. */
enum {
    BEFORE_IT,
    IN_THE_HEADER,
    BEFORE_ITS_LAST_BYTE,
    PLACES
};

enum {
    MOST_RECORDS = 10
};

static side stopped[MOST_RECORDS * PLACES];

/* Sends whole records until `limit` have gone and the next is ready, or until there is a callback.
 * Returns how many have gone. */
static int send_records(const side *self, int limit)
{
    for (int sent = 0;; sent++) {
        LISTEN_UNTIL(peer_unsent() || self->probe.log[0]);
        if (sent == limit || self->probe.log[0])
            return sent;
        peer_send(peer_record_size());
    }
}

static int count_records(role part, tl_tls *tls)
{
    prevent_resumption(part);
    face_peer(part, tls_conn_opts(tls));
    int count = send_records(&ours, MOST_RECORDS);
    EXPECT(ours.probe.opened && count >= 5);
    return count;
}

/* Has a peer stop at each place of each record, and then do `last`. Returns how many there are. */
static int stop_everywhere(int way, int64_t handshake_ns, void (*last)(int fd))
{
    role part = choose_way(way);
    tl_tls *tls = new_mutual(part);
    int count = count_records(part, tls) * PLACES;
    tl_conn_opts opts = tls_conn_opts(tls);
    opts.handshake_ns = handshake_ns;
    for (int i = 0; i < count; i++) {
        start_peer(part, adopt_side(&stopped[i], opts, make_tcp_pair()));
        send_records(&stopped[i], i / PLACES);
        if (i % PLACES != BEFORE_IT && !stopped[i].probe.closed)
            peer_send(i % PLACES == IN_THE_HEADER ? 3 : peer_record_size() - 1);
        if (last)
            last(peer.fd);
    }
    return count;
}

static void expect_all_to_fail(int count, int error, const char *words)
{
    for (int i = 0; i < count; i++) {
        EXPECT_FAILURE(&stopped[i], error, words);
        ck_assert_str_eq(stopped[i].probe.log, "c");
    }
}

LOOP_TEST_EACH(a_peer_that_stalls_anywhere_in_the_handshake_is_timed_out, EACH_WAY)
{
    expect_all_to_fail(stop_everywhere(_i, 30 * TL_MSEC, NULL), -ETIMEDOUT, "handshake in time");
}

static void send_fin(int fd)
{
    SYS(shutdown(fd, SHUT_WR));
}

LOOP_TEST_EACH(a_fin_anywhere_in_the_handshake_aborts_it, EACH_WAY)
{
    expect_all_to_fail(stop_everywhere(_i, TL_FOREVER, send_fin), -ECONNABORTED,
                       "closed the connection during the handshake");
}

LOOP_TEST_EACH(a_reset_anywhere_in_the_handshake_is_reported_as_one, EACH_WAY)
{
    expect_all_to_fail(stop_everywhere(_i, TL_FOREVER, reset_connection), -ECONNRESET,
                       "lost during the handshake");
}

LOOP_TEST(a_close_notify_during_the_handshake_aborts_it)
{
    static const char alert[] = {SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_WARNING, SSL_AD_CLOSE_NOTIFY};
    int fd = adopt_side(&ours, tls_conn_opts(usual_client()), make_tcp_pair());
    EXPECT(write(fd, alert, sizeof alert) == sizeof alert);
    EXPECT_FAILURE(&ours, -ECONNABORTED, "during the handshake");
}
