/* Bytes through a filter, and the ends of its two directions. */
#include "tests/net/filter_probe.h"

static probe a, b;

static int open_a(void)
{
    return open_filtered(&a, filtered_opts(), make_socket_pair());
}

LOOP_TEST_EACH(every_kind_of_output_makes_the_round_trip, 2)
{
    static lent message, file;
    fd_pair pair = make_slow_pair();
    framer.holds = _i;
    a.patterned = b.patterned = b.echo = true;
    tl_conn_opts opts = filtered_opts();
    opts.on_drained = opts.on_high_water = NULL; /* which would fill the logs */
    adopt_pair(&b, opts, (fd_pair){pair.far, -1});
    adopt_pair(&a, opts, pair);
    make_lent(&message, MIB, MIB);
    make_lent_file(&file, 3 * MIB);
    send_pattern(&a, MIB);
    MUST(tl_conn_lend(fx.ctx, a.conn, message.bytes, MIB, &message.loan));
    MUST(tl_conn_send_file(fx.ctx, a.conn, file.fd, 2 * MIB, TL_TO_END, &file.loan));
    tl_loan_release(&message.loan);
    tl_loan_release(&file.loan);
    ck_assert_uint_eq(tl_conn_queued(fx.ctx, a.conn), 3 * MIB);
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    RUN_UNTIL(saw(&b, END));
    EXPECT(message.releases == 1 && file.releases == 1);
    MUST(tl_conn_close(fx.ctx, b.conn));
    EXPECT_CLOSE(&a, 0);
    EXPECT_CLOSE(&b, 0);
    EXPECT(a.got == 3 * MIB && saw(&a, END));
}

LOOP_TEST(the_cap_counts_the_users_bytes_though_they_grow)
{
    tl_conn_opts opts = filtered_opts();
    opts.max_output = 4;
    int peer = open_filtered(&a, opts, make_socket_pair());
    say(&a, "four");
    ck_assert_int_eq(tl_conn_send(fx.ctx, a.conn, "x", 1), -ENOBUFS);
    expect_data(peer, "four");
}

LOOP_TEST(the_filters_own_bytes_are_no_output_of_the_users)
{
    int peer = open_a();
    put_frame(peer, 'P', 0);
    REPEAT_UNTIL(poll_now(peer, POLLIN), (turn(TL_MSEC), EXPECT(!tl_conn_queued(fx.ctx, a.conn))));
    expect_frame(peer, 'Q', 0);
    settle();
    expect_idle();
    ck_assert_str_eq(a.log, "o");
}

LOOP_TEST(a_peer_that_asks_without_reading_cannot_fill_our_memory)
{
    static char pings[3 * 10000];
    for (size_t i = 0; i < sizeof pings; i += 3)
        pings[i] = 'P';
    tl_conn_opts opts = filtered_opts();
    opts.max_output = KIB;
    int peer = open_filtered(&a, opts, make_socket_pair());
    size_t at = 0;
    while (!a.closed) {
        ssize_t size = send(peer, pings + at % 3, sizeof pings - 3, MSG_NOSIGNAL);
        at += size > 0 ? (size_t)size : 0;
        ck_assert_uint_lt(at, 8 * MIB);
        turn(TL_MSEC);
    }
    ck_assert_int_eq(a.reason, -ENOBUFS);
}

static void pause_on_data(tl_ctx *ctx, probe *self, int event)
{
    if (event == DATA)
        MUST(tl_conn_pause(ctx, self->conn));
}

/* 300 bytes become 6 MB, and no more come. */
LOOP_TEST(input_that_grows_waits_in_its_small_form_and_is_not_stranded)
{
    const size_t frames = 100, length = 60000;
    a.then = pause_on_data;
    int peer = open_a();
    size_t before = fx.memory.bytes;
    for (size_t i = 0; i < frames; i++)
        put_frame(peer, 'R', length);
    put_frame(peer, 'E', 0);
    RUN_UNTIL(a.got);
    settle();
    expect_idle();
    ck_assert_uint_lt(fx.memory.bytes, before + 256 * KIB);
    REPEAT_UNTIL(saw(&a, END), (MUST(tl_conn_resume(fx.ctx, a.conn)), turn(TL_MSEC)));
    ck_assert_uint_eq(a.got, frames * length);
}

LOOP_TEST(input_may_be_cut_anywhere)
{
    int peer = open_a();
    const char wire[] = {'D', 0, 2, (char)('h' ^ 0x80), (char)('i' ^ 0x80), 'R', 0, 2, 'E', 0, 0};
    for (size_t i = 0; i < sizeof wire; i++) {
        EXPECT(!saw(&a, END) && write(peer, wire + i, 1) == 1);
        settle();
    }
    ck_assert_str_eq(a.text, "hirr");
    ck_assert_str_eq(a.log, "ode");
}

LOOP_TEST_EACH(an_error_in_the_input_follows_the_bytes_before_it, 4)
{
    int peer = open_a();
    if (_i & 2)
        MUST(tl_conn_pause(fx.ctx, a.conn));
    put_data(peer, "good");
    if (_i & 1)
        put_frame(peer, '?', 0);
    else
        SYS(shutdown(peer, SHUT_WR));
    settle();
    (void)tl_conn_resume(fx.ctx, a.conn);
    EXPECT_CLOSE(&a, _i & 1 ? -EPROTO : -ECONNABORTED);
    ck_assert_str_eq(a.log, "odc");
    ck_assert_str_eq(a.text, "good");
    ck_assert_str_eq(last_why, _i & 1 ? FRAMING_WRONG_FRAME : "The stream was cut short.");
}

LOOP_TEST(a_closing_connection_does_not_mind_how_its_input_ends)
{
    int peer = open_filtered(&a, filtered_opts(), make_slow_pair());
    send_pattern(&a, 2 * MIB);
    MUST(tl_conn_close(fx.ctx, a.conn));
    SYS(shutdown(peer, SHUT_WR));
    size_t got = 0;
    RUN_UNTIL((got += drain(peer), a.closed));
    EXPECT(a.reason == 0 && got + drain(peer) > 2 * MIB);
}

/* With a pause, with a close, and with neither. */
LOOP_TEST_EACH(a_write_that_needs_input_waits_for_it_without_spinning, 3)
{
    int peer = open_a();
    a.hoard = true;
    put_frame(peer, 'H', 0);
    put_data(peer, "unread");
    RUN_UNTIL(a.shown);
    if (_i == 1)
        MUST(tl_conn_pause(fx.ctx, a.conn));
    say(&a, "held");
    MUST(_i == 2 ? tl_conn_close(fx.ctx, a.conn) : tl_conn_shutdown(fx.ctx, a.conn));
    settle();
    settle();
    expect_idle();
    EXPECT(!poll_now(peer, POLLIN));
    put_frame(peer, 'G', 0);
    expect_data(peer, "held");
    expect_frame(peer, 'E', 0);
}

LOOP_TEST_EACH(a_write_that_needs_input_fails_when_none_can_come, 2)
{
    int peer = open_a();
    put_frame(peer, 'H', 0);
    settle();
    if (_i)
        say(&a, "held");
    MUST(tl_conn_close(fx.ctx, a.conn));
    settle();
    SYS(shutdown(peer, SHUT_WR));
    EXPECT_CLOSE(&a, -ECONNABORTED);
}

/* The peer has closed its socket, so our farewell draws a reset, which a FIN would not have. */
LOOP_TEST_EACH(a_reset_that_answers_the_farewell_loses_no_input, 4)
{
    int peer = open_filtered(&a, filtered_opts(), _i & 1 ? make_socket_pair() : make_tcp_pair());
    int fd;
    MUST(tl_get_fd(fx.ctx, a.conn.sub, &fd));
    MUST(tl_conn_pause(fx.ctx, a.conn));
    put_data(peer, "one ");
    settle();
    settle();
    put_data(peer, "two");
    if (_i & 2)
        put_frame(peer, 'E', 0);
    close(peer);
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    RUN_UNTIL(poll_now(fd, 0) & POLLHUP);
    settle();
    settle();
    expect_idle();
    MUST(tl_conn_resume(fx.ctx, a.conn));
    RUN_UNTIL(a.closed);
    ck_assert_str_eq(a.text, "one two");
    ck_assert_str_eq(a.log, _i & 2 ? "odec" : "odc");
    ck_assert_int_eq(a.reason == 0, !!(_i & 2));
}

LOOP_TEST_EACH(a_reset_that_answers_the_users_bytes_is_an_error, 2)
{
    int peer = open_filtered(&a, filtered_opts(), make_tcp_pair());
    put_frame(peer, 'E', 0);
    close(peer);
    RUN_UNTIL(saw(&a, END));
    say(&a, "x");
    MUST(_i ? tl_conn_shutdown(fx.ctx, a.conn) : tl_conn_close(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -EPIPE);
}

LOOP_TEST(a_timeout_says_no_farewell)
{
    tl_conn_opts opts = filtered_opts();
    opts.idle_ns = 20 * TL_MSEC;
    fd_pair pair = make_socket_pair();
    put(pair.far, FRAMING_HELLO);
    adopt_pair(&a, opts, pair);
    EXPECT_CLOSE(&a, -ETIMEDOUT);
    ck_assert_uint_eq(drain(pair.far), strlen(FRAMING_HELLO));
}

static int64_t read_nothing(void *state UNUSED, tl_wire *wire UNUSED, void *data UNUSED,
                            size_t room UNUSED)
{
    return -EAGAIN;
}

static int write_nothing(void *state UNUSED, tl_wire *wire UNUSED,
                         const struct iovec *vectors UNUSED, size_t count UNUSED)
{
    return 0;
}

LOOP_TEST_EACH(a_filter_that_hoards_input_or_swallows_output_is_stopped, 2)
{
    tl_filter_opts lazy = tl_filter_make(read_nothing, write_nothing);
    tl_conn_opts opts = probe_opts();
    MUST(tl_filter_new(&lazy, &opts.filter));
    int peer = adopt_pair(&a, opts, make_socket_pair());
    tl_filter_release(opts.filter);
    size_t written = 0;
    if (_i)
        say(&a, "swallowed");
    else
        RUN_UNTIL(write_pattern(peer, &written, TL_FILTER_INPUT_LIMIT + 1));
    EXPECT_CLOSE(&a, _i ? -EINVAL : -EMSGSIZE);
}
