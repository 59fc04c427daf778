/* What becomes of input when the peer has gone. */
#include "tests/net/probe.h"

static probe a;

static fd_pair make_pair(bool is_unix)
{
    return is_unix ? make_socket_pair() : make_tcp_pair();
}

static int fd_of_a(void)
{
    int fd;
    MUST(tl_get_fd(fx.ctx, a.conn.sub, &fd));
    return fd;
}

/* The peer writes as much as the sockets hold, up to `size`, and resets. Returns what arrived. */
static size_t reply_and_reset(int peer, size_t size)
{
    size_t written = 0;
    write_pattern(peer, &written, size);
    reset_connection(peer);
    await_fd(fd_of_a(), POLLHUP);
    return written;
}

static const size_t reply_sizes[] = {1, 2 * KIB, 5000, 50 * KIB};

/* With a write that is waiting for room, or has yet to start; and with or without replies. */
LOOP_TEST_EACH(a_reply_ahead_of_a_reset_is_delivered_though_our_send_fails_first,
               8 * COUNT_OF(reply_sizes))
{
    a.patterned = true;
    a.echo = _i & 4;
    int peer = adopt_pair(&a, probe_opts(), make_pair(_i & 1));
    settle();
    send_pattern(&a, 16 * MIB);
    if (_i & 2)
        settle();
    size_t size = reply_and_reset(peer, reply_sizes[_i / 8]);
    RUN_UNTIL(a.closed);
    ck_assert_uint_eq(a.got, size);
    /* A Unix socket has no reset, so it may look like a stream that lacks its close_notify. */
    EXPECT(a.reason == -ECONNRESET || a.reason == -EPIPE ||
           (is_over_tls && a.reason == -ECONNABORTED));
    EXPECT(_i & 1 || !saw(&a, END));
}

/* The send takes the socket's one error, which leaves a read with what looks like a FIN. */
LOOP_TEST(a_reset_that_a_send_meets_first_is_not_the_end_of_input)
{
    int peer = adopt(&a, probe_opts());
    settle();
    say(&a, "anyone?");
    reply_and_reset(peer, 0);
    EXPECT_CLOSE(&a, -ECONNRESET);
    ck_assert_str_eq(a.log, "oc");
}

LOOP_TEST_EACH(a_resume_just_ahead_of_the_news_of_a_reset_gets_the_reply, 2)
{
    a.patterned = true;
    int peer = adopt_pair(&a, probe_opts(), make_pair(_i));
    say(&a, "never read");
    MUST(tl_conn_pause(fx.ctx, a.conn));
    settle();
    size_t size = reply_and_reset(peer, 40 * KIB);
    MUST(tl_conn_resume(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ECONNRESET);
    ck_assert_uint_eq(a.got, size);
}

LOOP_TEST_EACH(a_failed_send_closes_a_paused_connection_without_its_input, 2)
{
    int peer = adopt_pair(&a, probe_opts(), make_pair(_i));
    MUST(tl_conn_pause(fx.ctx, a.conn));
    settle();
    say(&a, "anyone?");
    reply_and_reset(peer, 100);
    RUN_UNTIL(a.closed);
    EXPECT(a.reason < 0 && !saw(&a, DATA));
}

/* This peer has only stopped reading, so its stream never ends. */
LOOP_TEST(a_failed_send_does_not_wait_for_the_end_of_input)
{
    a.patterned = true;
    int peer = adopt_pair(&a, probe_opts(), make_socket_pair());
    settle();
    size_t written = 0;
    write_pattern(peer, &written, MIB);
    SYS(shutdown(peer, SHUT_RD));
    say(&a, "anyone?");
    EXPECT_CLOSE(&a, -EPIPE);
    ck_assert_uint_eq(a.got, written);
}

static int ending;

static void end_on_data(tl_ctx *ctx, probe *self, int event)
{
    if (event != DATA)
        return;
    self->then = NULL;
    self->hoard = true;
    if (ending == 0)
        MUST(tl_conn_close(ctx, self->conn));
    else if (ending == 1)
        MUST(tl_conn_pause(ctx, self->conn));
    else if (ending == 2)
        MUST(tl_conn_abort(ctx, self->conn, -EPROTO));
    else
        MUST(tl_delete(ctx, self->conn.sub));
}

LOOP_TEST_EACH(the_last_input_may_be_cut_short_from_on_data, 4)
{
    ending = _i;
    a.then = end_on_data;
    int peer = adopt_pair(&a, probe_opts(), make_socket_pair());
    MUST(tl_conn_pause(fx.ctx, a.conn));
    settle();
    size_t written = 0;
    write_pattern(peer, &written, MIB);
    SYS(shutdown(peer, SHUT_RD));
    say(&a, "anyone?");
    MUST(tl_conn_resume(fx.ctx, a.conn));
    RUN_UNTIL(a.closed);
    EXPECT(a.got > 0 && a.got < written && a.got == a.shown);
    EXPECT(_i == 3 ? a.reason < 0 : a.reason == (_i == 2 ? -EPROTO : -EPIPE));
}

static void take_one_and_yield(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    if (input->data[0] != '?') {
        a.text[a.got++] = input->data[0];
        tl_buffer_consume(input, 1);
    }
    MUST(tl_conn_pause(ctx, conn));
    MUST(tl_conn_resume(ctx, conn));
}

/* A pause and a resume ask for what is left, and the close waits only while some is consumed. */
LOOP_TEST_EACH(the_last_input_comes_again_after_a_pause_and_a_resume, 4)
{
    tl_conn_opts opts = probe_opts();
    opts.on_data = take_one_and_yield;
    int peer = adopt_pair(&a, opts, make_pair(_i & 1));
    settle();
    put(peer, _i & 2 ? "many frames?" : "many frames");
    say(&a, "anyone?");
    reply_and_reset(peer, 0);
    RUN_UNTIL(a.closed);
    ck_assert_str_eq(a.text, "many frames");
}

/* The peer closes or half-closes, before our shutdown or after it. */
LOOP_TEST_EACH(a_paused_connection_closes_once_both_directions_have_ended, 8)
{
    int peer = adopt_pair(&a, probe_opts(), make_pair(_i & 1));
    settle();
    MUST(tl_conn_pause(fx.ctx, a.conn));
    if (_i & 2)
        MUST(tl_conn_shutdown(fx.ctx, a.conn));
    settle();
    SYS(_i & 4 ? shutdown(peer, SHUT_WR) : close(peer));
    settle();
    if (!(_i & 2))
        MUST(tl_conn_shutdown(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.log, "oc");
}

static void throttle_a(tl_ctx *ctx, probe *self UNUSED, int event)
{
    if (event == HIGH)
        MUST(tl_conn_pause(ctx, a.conn));
}

/* A relay passes the FIN on from on_end, and would otherwise leave its other side open for ever. */
LOOP_TEST_EACH(a_source_that_a_relay_has_paused_gets_its_on_end_before_that_close, 2)
{
    static probe sink = {.then = throttle_a};
    int peer = adopt_pair(&a, probe_opts(), make_pair(_i));
    adopt(&sink, probe_opts());
    send_pattern(&sink, 16 * MIB);
    RUN_UNTIL(saw(&sink, HIGH));
    close(peer);
    settle();
    ck_assert_str_eq(a.log, "o");
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.log, "oec");
}

static void pause_on_data(tl_ctx *ctx, probe *self, int event)
{
    if (event == DATA && self->hoard)
        MUST(tl_conn_pause(ctx, self->conn));
}

/* The input waits in the kernel, or on_data has left it. */
LOOP_TEST_EACH(unread_input_keeps_such_a_connection_open_for_the_resume, 4)
{
    a.hoard = true;
    a.then = pause_on_data;
    int peer = adopt_pair(&a, probe_opts(), make_pair(_i & 1));
    if (_i & 2)
        MUST(tl_conn_pause(fx.ctx, a.conn));
    put(peer, "last");
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    ck_assert_int_eq(await_end(peer), 0);
    RUN_UNTIL(_i & 2 || a.shown);
    close(peer);
    settle();
    expect_idle();
    EXPECT(!a.closed);
    a.hoard = false;
    MUST(tl_conn_resume(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.text, "last");
    ck_assert_str_eq(a.log, "odec");
}

/* The handshake is over, but the loop has yet to hear of it. */
static int connect_and_accept(void)
{
    int listener = make_listener();
    probe_connect(&a, tl_client_make(name_of(listener), NULL));
    say(&a, "request");
    int fd = fd_of_a();
    struct sockaddr_in address = address_of(listener);
    EXPECT(connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS);
    await_fd(listener, POLLIN);
    return close_at_end(SYS(accept4(listener, NULL, NULL, SOCK_NONBLOCK)));
}

LOOP_TEST_EACH(a_client_that_drops_its_output_as_it_connects_resets_the_peer, 2)
{
    only_in_plain_text("the handshake would meet the reset");
    int peer = connect_and_accept();
    if (_i)
        MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    close_loop();
    await_fd(peer, POLLIN);
    EXPECT(read(peer, (char[8]){0}, 8) < 0 && errno == ECONNRESET);
}
