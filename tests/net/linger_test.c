/* A close on TCP waits until the peer's kernel has the output. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "tests/net/probe.h"

static probe a;

/* Less than our kernel takes at once, and more than the peer's does. */
#define REPLY (96 * KIB)

static int adopt_with_narrow_peer(tl_conn_opts opts)
{
    int listener = make_listener();
    SYS(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){8 * KIB}, sizeof(int)));
    fd_pair pair = {.near = connect_to(address_of(listener))};
    await_fd(listener, POLLIN);
    pair.far = close_at_end(SYS(accept4(listener, NULL, NULL, SOCK_NONBLOCK)));
    SYS(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &(int){200 * KIB}, sizeof(int)));
    return adopt_pair(&a, opts, pair);
}

/* Returns once the kernel has all of the reply and the close has been seen to. */
static void reply_and_close(void)
{
    send_pattern(&a, REPLY);
    MUST(tl_conn_close(fx.ctx, a.conn));
    RUN_UNTIL(!tl_conn_queued(fx.ctx, a.conn));
    settle();
}

LOOP_TEST_EACH(input_that_follows_a_close_does_not_cut_the_output_short, 3)
{
    int peer = adopt_with_narrow_peer(probe_opts());
    if (_i == 0) {
        reply_and_close();
    } else if (_i == 1) {
        MUST(tl_conn_pause(fx.ctx, a.conn));
        put(peer, "never read");
        reply_and_close();
    } else {
        tl_sender sender;
        MUST(tl_sender_acquire(fx.ctx, a.conn, &sender));
        MUST(tl_sender_send(&sender, pattern(0), REPLY));
        MUST(tl_sender_close(&sender));
        tl_sender_release(&sender);
        RUN_UNTIL(poll_now(peer, POLLIN) && !tl_conn_queued(fx.ctx, a.conn));
        settle();
    }
    EXPECT(!a.closed);
    size_t written = 0;
    RUN_UNTIL(write_pattern(peer, &written, MIB));
    expect_pattern(peer, REPLY);
    ck_assert_int_eq(await_end(peer), 0);
    /* The peer stays open, so no event says that it has everything. */
    EXPECT_CLOSE(&a, 0);
    EXPECT(!saw(&a, DATA));
}

static void reply_when_stopping(tl_ctx *ctx, probe *self, int event)
{
    if (event != STOPPING)
        return;
    send_pattern(self, 2 * MIB);
    MUST(tl_conn_close(ctx, self->conn));
}

static bool chatter_and_read(int peer, size_t *got, size_t end)
{
    (void)send(peer, "x", 1, MSG_NOSIGNAL);
    read_pattern(peer, got, *got + 16 * KIB < end ? *got + 16 * KIB : end);
    return *got == end;
}

LOOP_TEST(a_graceful_stop_loses_no_reply_to_a_peer_that_keeps_sending)
{
    model.then = reply_when_stopping;
    plan_server(NULL);
    start_server();
    int peer = connect_to_server();
    RUN_UNTIL(served[0].opened);
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    size_t got = 0;
    REPEAT_UNTIL(chatter_and_read(peer, &got, 2 * MIB), turn(TL_MSEC));
    EXPECT_CLOSE(&served[0], 0);
    RUN_UNTIL(server.drops);
}

LOOP_TEST_EACH(a_close_is_prompt_if_nothing_is_unacknowledged, 2)
{
    int peer = adopt_pair(&a, probe_opts(), _i ? make_socket_pair() : make_tcp_pair());
    say(&a, "unread");
    RUN_UNTIL(saw(&a, DRAINED));
    int fd, left = 0;
    MUST(tl_get_fd(fx.ctx, a.conn.sub, &fd));
    WAIT_UNTIL(_i || (SYS(ioctl(fd, SIOCOUTQ, &left)), !left));
    MUST(tl_conn_pause(fx.ctx, a.conn));
    settle();
    put(peer, "discarded");
    await_fd(fd, POLLIN);
    MUST(tl_conn_close(fx.ctx, a.conn));
    turn(0);
    EXPECT(!tl_conn_get(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, 0);
    expect_text(peer, "unread");
    ck_assert_int_eq(await_end(peer), 0);
}

LOOP_TEST_EACH(a_lingering_close_that_is_ended_resets_nobody, 3)
{
    tl_conn_opts opts = probe_opts();
    opts.linger_ns = _i == 0 ? 50 * TL_MSEC : TL_FOREVER;
    opts.idle_ns = _i == 1 ? 300 * TL_MSEC : 0;
    int peer = adopt_with_narrow_peer(opts);
    int64_t start = monotonic_ns();
    reply_and_close();
    if (_i == 2) {
        put(peer, "unread");
        close_loop();
        open_loop(fixture_opts());
    }
    EXPECT_CLOSE(&a, _i == 2 ? -ECANCELED : -ETIMEDOUT);
    EXPECT(_i || monotonic_ns() - start >= opts.linger_ns);
    expect_pattern(peer, REPLY);
    ck_assert_int_eq(await_end(peer), 0);
}

LOOP_TEST_EACH(output_that_the_peer_never_took_is_not_reason_0, 3)
{
    int peer = adopt_with_narrow_peer(probe_opts());
    if (_i)
        SYS(shutdown(peer, SHUT_WR));
    RUN_UNTIL(!_i || saw(&a, END));
    if (_i == 2) {
        send_pattern(&a, REPLY);
        MUST(tl_conn_shutdown(fx.ctx, a.conn));
        RUN_UNTIL(saw(&a, DRAINED));
        settle();
    } else {
        reply_and_close();
    }
    EXPECT(!a.closed);
    close(peer);
    RUN_UNTIL(a.closed);
    EXPECT(a.reason == -ECONNRESET || a.reason == -EPIPE);
}

LOOP_TEST(an_abort_ends_a_lingering_close)
{
    int peer = adopt_with_narrow_peer(probe_opts());
    reply_and_close();
    ck_assert_int_eq(tl_conn_send(fx.ctx, a.conn, "x", 1), -EPIPE);
    MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    EXPECT_CLOSE(&a, -EPROTO);
    ck_assert_int_eq(await_end(peer), -ECONNRESET);
}

LOOP_TEST(a_negative_linger_is_refused)
{
    tl_conn_opts opts = probe_opts();
    opts.linger_ns = -2;
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, make_tcp_pair().near, NULL, NULL), -EINVAL);
}
