/* Starting TLS on a connection that has spoken plain text. */
#include "tests/tls/peer.h"

#define COMMAND "STARTTLS\n"
#define ANSWER "go ahead\n"

static tl_tls *as_client, *as_server;
static int starts;

static void on_started(tl_ctx *ctx, void *payload, tl_conn conn)
{
    EXPECT(SSL_is_init_finished(tl_tls_ssl(ctx, conn)));
    ck_assert_uint_eq((*(probe **)payload)->got, 0);
    starts++;
}

/* Each side waits for its line. Whatever else comes, before or after, goes to the probe. */
static void on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    bool is_server = input->data[0] == COMMAND[0];
    const char *line = is_server ? COMMAND : ANSWER;
    if (!tl_tls_ssl(ctx, conn)) {
        if (input->size < strlen(line))
            return;
        EXPECT(memcmp(input->data, line, strlen(line)) == 0);
        tl_buffer_consume(input, strlen(line));
        if (is_server)
            say(*(probe **)payload, ANSWER);
        MUST(tl_conn_start_filter(ctx, conn, tl_tls_filter(is_server ? as_server : as_client),
                                  "localhost", on_started));
    }
    if (input->size)
        probe_opts().on_data(ctx, payload, conn, input);
}

static int adopt_plain(side *self, fd_pair pair)
{
    as_client = as_client ? as_client : new_tls(client_opts(NULL));
    as_server = as_server ? as_server : usual_server();
    tl_conn_opts opts = tls_conn_opts(NULL);
    opts.on_data = on_data;
    return adopt_side(self, opts, pair);
}

LOOP_TEST_EACH(both_sides_start_tls_after_a_command, 2)
{
    choose_version(_i);
    adopt_plain(&caller, (fd_pair){.near = adopt_plain(&callee, make_tcp_pair())});
    say(&caller.probe, COMMAND);
    RUN_UNTIL(starts == 2);
    expect_talk();
    ck_assert_int_eq(
        tl_conn_start_filter(fx.ctx, callee.probe.conn, tl_tls_filter(as_server), NULL, NULL),
        -EALREADY);
    hang_up();
    ck_assert_str_eq(callee.probe.log, "odec");
}

LOOP_TEST_EACH(plain_text_that_follows_the_command_never_reaches_on_data, 2)
{
    int fd = adopt_plain(&ours, make_tcp_pair());
    put(fd, _i == AS_SERVER ? COMMAND "DELETE ALL\n" : ANSWER "you are logged in\n");
    EXPECT_FAILURE(&ours, -EPROTO, "plain text");
    ck_assert_str_eq(ours.probe.log, "oc");
    ck_assert_int_eq(starts, 0);
}

LOOP_TEST_EACH(a_hello_in_the_same_packet_as_the_command_is_used, 4)
{
    bool is_whole = choose_version(_i);
    start_peer(AS_SERVER, adopt_plain(&ours, make_tcp_pair()));
    peer_listen();
    char packet[2 * KIB] = COMMAND;
    size_t size = strlen(COMMAND);
    size += BIO_read(SSL_get_wbio(peer.ssl), packet + size, is_whole ? (int)KIB : 20);
    EXPECT(write(peer.fd, packet, size) == (ssize_t)size);
    expect_text(peer.fd, ANSWER);
    expect_talk_with_peer();
    ck_assert_int_eq(starts, 1);
}

LOOP_TEST_EACH(earlier_output_leaves_in_plain_text_and_later_output_does_not, EACH_WAY)
{
    role part = choose_way(_i);
    start_peer(part, adopt_side(&ours, tls_conn_opts(NULL), make_slow_pair()));
    send_pattern(&ours.probe, MIB);
    settle();
    EXPECT(tl_conn_queued(fx.ctx, ours.probe.conn) > 0);
    MUST(tl_conn_start_filter(fx.ctx, ours.probe.conn, tl_tls_filter(usual_tls(part)), NULL,
                              on_started));
    say(&ours.probe, "secret");
    size_t plain = 0;
    REPEAT_UNTIL(read_pattern(peer.fd, &plain, MIB), turn(0));
    DRIVE_UNTIL(peer.got == 6 || peer.error);
    ck_assert_str_eq(peer.text, "secret");
    ck_assert_int_eq(starts, 1);
}

LOOP_TEST(input_that_was_left_unconsumed_goes_to_a_later_start)
{
    face_peer(AS_SERVER, tls_conn_opts(NULL));
    ours.probe.hoard = true;
    peer_listen();
    size_t hello = peer_unsent();
    DRIVE_UNTIL(ours.probe.shown == hello);
    ours.probe.hoard = false;
    MUST(tl_conn_start_filter(fx.ctx, ours.probe.conn, tl_tls_filter(usual_server()), NULL,
                              on_started));
    expect_talk_with_peer();
    ck_assert_str_eq(ours.probe.text, "pong");
}
