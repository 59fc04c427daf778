/* A filter that makes a connection wait for its peer, or work for long. */
#include "tests/net/filter_probe.h"

#define SHORT (20 * TL_MSEC)

static probe a;

/* The peer holds our output back, or leaves the handshake unanswered. */
static int open_held(tl_conn_opts opts, fd_pair pair, bool in_handshake)
{
    opts.handshake_ns = TL_FOREVER;
    if (!in_handshake) {
        put(pair.far, FRAMING_HELLO);
        put_frame(pair.far, 'H', 0);
        put_data(pair.far, "held");
    }
    adopt_pair(&a, opts, pair);
    RUN_UNTIL(in_handshake || a.got);
    return pair.far;
}

LOOP_TEST_EACH(the_idle_timeout_ends_output_that_waits_for_the_peer, 8)
{
    tl_conn_opts opts = filtered_opts();
    opts.idle_ns = SHORT;
    open_held(opts, _i & 1 ? make_tcp_pair() : make_socket_pair(), _i & 2);
    say(&a, "x");
    if (_i & 4)
        MUST(tl_conn_close(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
    ck_assert_int_eq(strstr(last_why, "handshake in time") != NULL, !!(_i & 2));
}

LOOP_TEST_EACH(the_receive_timeout_ends_a_close_that_waits_for_the_peer, 2)
{
    tl_conn_opts opts = filtered_opts();
    opts.receive_ns = SHORT;
    open_held(opts, make_tcp_pair(), _i);
    say(&a, "x");
    MUST(tl_conn_close(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
}

static tl_conn_opts lingering_opts(int64_t span)
{
    tl_conn_opts opts = filtered_opts();
    opts.linger_ns = span;
    opts.on_drained = NULL;
    return opts;
}

LOOP_TEST_EACH(linger_ns_limits_a_farewell_that_the_peer_holds_back, 2)
{
    int peer = open_held(lingering_opts(SHORT), _i ? make_tcp_pair() : make_socket_pair(), false);
    MUST(tl_conn_close(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
    ck_assert_int_eq(await_end(peer), 0);
}

/* It has been closed, or both directions have ended. */
LOOP_TEST_EACH(linger_ns_limits_a_farewell_that_the_socket_has_no_room_for, 2)
{
    int peer = open_filtered(&a, lingering_opts(SHORT), make_socket_pair());
    int fd;
    MUST(tl_get_fd(fx.ctx, a.conn.sub, &fd));
    while (send(fd, "x", 1, 0) == 1)
        continue;
    MUST(_i ? tl_conn_shutdown(fx.ctx, a.conn) : tl_conn_close(fx.ctx, a.conn));
    settle();
    if (_i)
        put_frame(peer, 'E', 0);
    EXPECT_CLOSE(&a, -ETIMEDOUT);
}

/* Leaves far more answers than the kernel takes, and returns their size. */
static size_t ping_without_reading(int peer)
{
    static char pings[3 * 200000];
    for (size_t i = 0; i < sizeof pings; i += 3)
        pings[i] = 'P';
    size_t at = 0;
    for (ssize_t size; at < sizeof pings; turn(TL_MSEC))
        at += (size = write(peer, pings + at, sizeof pings - at)) > 0 ? (size_t)size : 0;
    RUN_UNTIL(poll_now(peer, POLLOUT));
    put_data(peer, "done");
    RUN_UNTIL(a.got);
    return sizeof pings;
}

LOOP_TEST(linger_ns_limits_a_close_behind_answers_that_the_peer_does_not_read)
{
    ping_without_reading(open_filtered(&a, lingering_opts(SHORT), make_socket_pair()));
    MUST(tl_conn_close(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
}

/* The peer reads between any two ticks, since the loop runs only after it has. */
LOOP_TEST(a_farewell_waits_for_as_long_as_the_peer_reads)
{
    int peer = open_filtered(&a, lingering_opts(1), make_socket_pair());
    size_t left = ping_without_reading(peer) + 3;
    MUST(tl_conn_close(fx.ctx, a.conn));
    REPEAT_UNTIL(a.closed, (turn(0), left -= drain(peer)));
    EXPECT(a.reason == 0 && left == 0);
}

static int refusals;

static int ask_for_leave(void *state UNUSED, tl_wire *wire, const struct iovec *vectors UNUSED,
                         size_t count UNUSED)
{
    refusals++;
    MUST(tl_wire_send(wire, "P\0", 3));
    return -EAGAIN;
}

static int open_with(tl_filter_opts filter)
{
    tl_conn_opts opts = probe_opts();
    MUST(tl_filter_new(&filter, &opts.filter));
    int peer = open_filtered(&a, opts, make_socket_pair());
    tl_filter_release(opts.filter);
    return peer;
}

LOOP_TEST(a_write_that_has_refused_is_asked_again_only_after_more_input)
{
    tl_filter_opts asking = framing_opts(&framer);
    asking.write = ask_for_leave;
    int peer = open_with(asking);
    say(&a, "x");
    for (int round = 1; round <= 2; round++) {
        expect_frame(peer, 'P', 0);
        settle();
        ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 1);
        settle();
        expect_idle();
        ck_assert_int_eq(refusals, round);
        put_frame(peer, 'Q', 0);
    }
}

/* As a library with a buffer of its own does, it takes all input at once. */
static int64_t read_ahead(void *state, tl_wire *wire, void *data, size_t room)
{
    static tl_buffer held;
    MUST(tl_buffer_append(&held, wire->input.data, wire->input.size));
    tl_buffer_consume(&wire->input, wire->input.size);
    tl_buffer empty = wire->input;
    wire->input = held;
    int64_t size = framing_read(state, wire, data, room);
    held = wire->input;
    wire->input = empty;
    return size;
}

LOOP_TEST_EACH(output_goes_on_once_the_filter_has_read_what_it_held, 2)
{
    static lent file;
    tl_filter_opts greedy = framing_opts(&framer);
    greedy.read = read_ahead;
    int peer = open_with(greedy);
    MUST(tl_conn_pause(fx.ctx, a.conn));
    settle();
    put_frame(peer, 'H', 0);
    put_data(peer, "x");
    put_frame(peer, 'G', 0);
    settle();
    settle();
    make_lent_file(&file, 5);
    if (_i)
        MUST(tl_conn_send_file(fx.ctx, a.conn, file.fd, 0, 5, &file.loan));
    else
        say(&a, "hello");
    tl_loan_release(&file.loan);
    expect_frame(peer, 'D', 5);
}

enum {
    RUNS = 200,
    RUN_LENGTH = 65535
};

/* One read of these becomes 13 MB. */
static void put_runs(int peer)
{
    char frames[3 * RUNS];
    for (size_t i = 0; i < sizeof frames; i += 3)
        memcpy(frames + i, (char[]){'R', '\xFF', '\xFF'}, 3);
    EXPECT(write(peer, frames, sizeof frames) == sizeof frames);
}

static void pause_at_the_mark(tl_ctx *ctx, probe *self, int event)
{
    if (event == HIGH)
        MUST(tl_conn_pause(ctx, self->conn));
}

LOOP_TEST(input_that_grows_gives_way_to_on_high_water)
{
    a.echo = true;
    a.then = pause_at_the_mark;
    put_runs(open_filtered(&a, filtered_opts(), make_socket_pair()));
    RUN_UNTIL(saw(&a, HIGH));
    ck_assert_uint_lt(a.got, MIB);
}

/* Then the peer says farewell, is gone without one, or has reset us. */
LOOP_TEST_EACH(input_that_grows_comes_over_many_turns_and_none_is_lost, 3)
{
    int peer = open_filtered(&a, filtered_opts(), make_socket_pair());
    put_runs(peer);
    if (_i == 0)
        put_frame(peer, 'E', 0);
    if (_i == 2) {
        say(&a, "unread");
        ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 0);
    }
    close(peer);
    for (size_t before = 0; !a.closed && !saw(&a, END); before = a.got) {
        turn(TL_MSEC);
        ck_assert_uint_lt(a.got - before, MIB);
    }
    ck_assert_uint_eq(a.got, (size_t)RUNS * RUN_LENGTH);
    ck_assert_int_eq(a.reason, ((int[]){0, -ECONNABORTED, -ECONNRESET})[_i]);
}

LOOP_TEST(a_pause_holds_the_peer_back_even_without_on_data)
{
    tl_conn_opts opts = filtered_opts();
    opts.on_data = NULL;
    int peer = open_filtered(&a, opts, make_socket_pair());
    MUST(tl_conn_pause(fx.ctx, a.conn));
    put_data(peer, "unread");
    settle();
    settle();
    put_frame(peer, 'P', 0);
    put_frame(peer, 'E', 0);
    settle();
    expect_idle();
    EXPECT(!poll_now(peer, POLLIN));
    MUST(tl_conn_resume(fx.ctx, a.conn));
    expect_frame(peer, 'Q', 0);
    RUN_UNTIL(saw(&a, END));
}
