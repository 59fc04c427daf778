/* Sending now. */
#include <netinet/tcp.h>

#include "tests/net/probe.h"

static probe a, b;

static int open_probe(probe *self, tl_conn_opts opts, fd_pair pair)
{
    int peer = adopt_pair(self, opts, pair);
    RUN_UNTIL(self->opened);
    return peer;
}

LOOP_TEST(a_flush_writes_during_the_call_and_on_drained_comes_later)
{
    int peer = open_probe(&a, probe_opts(), make_socket_pair());
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 0);
    say(&a, "now");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 0);
    ck_assert_uint_eq(drain(peer), 3);
    ck_assert_str_eq(a.log, "o");
    RUN_UNTIL(saw(&a, DRAINED));
    expect_idle();
    ck_assert_str_eq(a.log, "ow");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, (tl_conn){0}), -ENOENT);
}

LOOP_TEST(the_kernel_does_not_hold_back_what_follows_a_flush)
{
    only_in_plain_text("a filter has set TCP_NODELAY already");
    int peer = adopt(&a, probe_opts());
    RUN_UNTIL(a.opened);
    ck_assert_int_eq(int_option(a.conn, IPPROTO_TCP, TCP_NODELAY), 0);
    say(&a, "now");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 0);
    ck_assert_int_eq(int_option(a.conn, IPPROTO_TCP, TCP_NODELAY), 1);
    expect_text(peer, "now");
}

LOOP_TEST(what_a_flush_leaves_is_counted_and_follows)
{
    int peer = open_probe(&a, probe_opts(), make_slow_pair());
    send_pattern(&a, 8 * MIB);
    int64_t left = tl_conn_flush(fx.ctx, a.conn);
    ck_assert(left > 0 && left < (int64_t)(8 * MIB));
    ck_assert_uint_eq(tl_conn_queued(fx.ctx, a.conn), left);
    size_t got = 0;
    REPEAT_UNTIL(read_pattern(peer, &got, 8 * MIB),
                 (MUST(tl_conn_flush(fx.ctx, a.conn)), turn(TL_MSEC)));
    RUN_UNTIL(saw(&a, DRAINED));
    ck_assert_str_eq(a.log, "ohw");
}

LOOP_TEST(a_mark_that_a_flush_has_passed_again_is_not_reported)
{
    tl_conn_opts opts = probe_opts();
    opts.high_water = 2;
    open_probe(&a, opts, make_socket_pair());
    say(&a, "high");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 0);
    RUN_UNTIL(saw(&a, DRAINED));
    ck_assert_str_eq(a.log, "ow");
}

static void flush_and_refill(tl_ctx *ctx, probe *self, int event)
{
    if (event != HIGH)
        return;
    EXPECT(tl_conn_flush(ctx, self->conn) == 0);
    say(self, "again");
}

LOOP_TEST(high_water_is_not_told_twice_without_a_drain_between)
{
    tl_conn_opts opts = probe_opts();
    opts.high_water = 2;
    int peer = open_probe(&a, opts, make_socket_pair());
    a.then = flush_and_refill;
    say(&a, "high");
    expect_text(peer, "highagain");
    RUN_UNTIL(saw(&a, DRAINED));
    expect_idle();
    ck_assert_str_eq(a.log, "ohw");
}

LOOP_TEST(a_flush_that_meets_a_reset_leaves_it_to_on_close)
{
    fd_pair pair = make_tcp_pair();
    int watcher = make_dup(pair.near);
    open_probe(&a, probe_opts(), pair);
    put(pair.far, "last");
    reset_connection(pair.far);
    await_fd(watcher, POLLHUP);
    say(&a, "lost");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 4);
    ck_assert(!a.closed);
    RUN_UNTIL(a.closed);
    ck_assert(a.reason == -ECONNRESET || a.reason == -EPIPE);
    ck_assert_str_eq(a.text, "last");
}

LOOP_TEST(a_flush_waits_for_a_client_to_connect)
{
    int listener = make_listener();
    probe_connect(&a, tl_client_make(name_of(listener), NULL));
    say(&a, "early");
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 5);
    RUN_UNTIL(poll_now(listener, POLLIN));
    expect_text(close_at_end(SYS(accept4(listener, NULL, NULL, SOCK_NONBLOCK))), "early");
    RUN_UNTIL(saw(&a, DRAINED));
}

static int peers[2];
static size_t seen_by_second = SIZE_MAX;

static void look_at_the_other(tl_ctx *ctx UNUSED, probe *self, int event)
{
    if (event == DATA && a.got && b.got)
        seen_by_second = drain(peers[self == &a]);
}

LOOP_TEST_EACH(with_the_flag_a_reply_leaves_before_the_next_callback, 2)
{
    tl_conn_opts opts = probe_opts();
    opts.flags = _i ? TL_CONN_FLUSH : 0;
    peers[0] = open_probe(&a, opts, make_socket_pair());
    peers[1] = open_probe(&b, opts, make_socket_pair());
    settle();
    a.echo = b.echo = true;
    a.then = b.then = look_at_the_other;
    put(peers[0], "ping");
    put(peers[1], "ping");
    RUN_UNTIL(a.got && b.got);
    ck_assert_uint_eq(seen_by_second, _i ? 4 : 0);
}

static void greet_and_check(tl_ctx *ctx, probe *self, int event)
{
    if (event == DRAINED && strlen(self->log) > 2)
        return;
    EXPECT(tl_conn_queued(ctx, self->conn) == 0);
    if (event != CLOSE)
        say(self, "x");
}

LOOP_TEST(the_flag_flushes_after_every_kind_of_callback)
{
    tl_conn_opts opts = probe_opts();
    opts.flags = TL_CONN_FLUSH;
    a.then = greet_and_check;
    int peer = open_probe(&a, opts, make_socket_pair());
    ck_assert_uint_eq(drain(peer), 2);
    SYS(shutdown(peer, SHUT_WR));
    RUN_UNTIL(saw(&a, END));
    ck_assert_uint_eq(drain(peer), 1);
}
