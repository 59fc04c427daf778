/* Framing, back-pressure and caps. */
#include "tests/net/probe.h"

static probe a, b;

static void shout_lines(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    for (size_t size, length; (size = tl_buffer_find_line(input, &length));) {
        MUST(tl_conn_send(ctx, conn, input->data, length));
        MUST(tl_conn_send(ctx, conn, "!", 1));
        tl_buffer_consume(input, size);
    }
}

LOOP_TEST(unconsumed_input_comes_again_with_the_next_bytes)
{
    tl_conn_opts opts = probe_opts();
    opts.on_data = shout_lines;
    int peer = adopt(&a, opts);
    put(peer, "one\r\ntw");
    expect_text(peer, "one!");
    put(peer, "o\nthree\r");
    expect_text(peer, "two!");
    put(peer, "\n");
    expect_text(peer, "three!");
}

static void put_back(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    MUST(tl_buffer_prepend(input, "<", 1));
    MUST(tl_buffer_append(input, ">", 1));
    probe_opts().on_data(ctx, self, conn, input);
}

LOOP_TEST(on_data_may_add_to_its_input)
{
    tl_conn_opts opts = probe_opts();
    opts.on_data = put_back;
    a.hoard = true;
    int peer = adopt(&a, opts);
    put(peer, "a");
    RUN_UNTIL(a.shown);
    a.hoard = false;
    put(peer, "b");
    RUN_UNTIL(a.got);
    ck_assert_str_eq(a.text, "<<a>b>");
}

static void throttle(tl_ctx *ctx, probe *self, int event)
{
    if (event == HIGH)
        MUST(tl_conn_pause(ctx, self->conn));
    if (event == DRAINED)
        MUST(tl_conn_resume(ctx, self->conn));
}

LOOP_TEST_EACH(bulk_echo_arrives_whole, 2)
{
    a.echo = true;
    a.then = _i ? throttle : NULL;
    int peer = adopt(&a, probe_opts());
    size_t written = 0, got = 0;
    REPEAT_UNTIL((write_pattern(peer, &written, 32 * MIB), read_pattern(peer, &got, 32 * MIB)),
                 turn(TL_MSEC));
}

/* Writes until `event` has paused the connection, and the peer's socket has stayed full through a
 * few turns. */
static size_t write_until_held_back(int fd, size_t limit, int event)
{
    size_t written = 0;
    RUN_UNTIL((write_pattern(fd, &written, limit), saw(&a, event)));
    for (size_t before = SIZE_MAX; written != before; settle()) {
        before = written;
        EXPECT(!write_pattern(fd, &written, limit));
    }
    return written;
}

LOOP_TEST(pausing_at_high_water_holds_back_a_peer_that_does_not_read)
{
    a.echo = true;
    a.then = throttle;
    int peer = adopt(&a, probe_opts());
    size_t written = write_until_held_back(peer, 512 * MIB, HIGH);
    ck_assert_uint_lt(fx.memory.bytes, 16 * MIB);
    expect_pattern(peer, written);
}

LOOP_TEST(high_water_is_told_once_until_the_output_drains)
{
    tl_conn_opts opts = probe_opts();
    opts.high_water = 10;
    int peer = adopt(&a, opts);
    say(&a, "123456789");
    RUN_UNTIL(saw(&a, DRAINED));
    for (int round = 0; round < 2; round++) {
        say(&a, "1234567890");
        say(&a, "1234567890");
        ck_assert_uint_eq(tl_conn_queued(fx.ctx, a.conn), 20);
        RUN_UNTIL(tl_conn_queued(fx.ctx, a.conn) == 0);
    }
    ck_assert_str_eq(a.log, "owhwhw");
    drain(peer);
}

static void pause_on_data(tl_ctx *ctx, probe *self, int event)
{
    if (event == DATA && self->hoard)
        MUST(tl_conn_pause(ctx, self->conn));
}

LOOP_TEST(a_pause_keeps_input_and_its_end_for_the_resume)
{
    a.hoard = true;
    a.then = pause_on_data;
    int peer = adopt(&a, probe_opts());
    put(peer, "one ");
    RUN_UNTIL(a.shown);
    put(peer, "two");
    SYS(shutdown(peer, SHUT_WR));
    settle();
    expect_idle();
    ck_assert_str_eq(a.log, "od");
    ck_assert_uint_eq(a.shown, 4);
    a.hoard = false;
    MUST(tl_conn_resume(fx.ctx, a.conn));
    ck_assert_uint_eq(a.got, 0);
    RUN_UNTIL(saw(&a, END));
    ck_assert_str_eq(a.text, "one two");
}

LOOP_TEST(a_resume_shows_the_unconsumed_input_with_no_new_bytes)
{
    a.hoard = true;
    a.then = pause_on_data;
    put(adopt(&a, probe_opts()), "rest");
    RUN_UNTIL(a.shown);
    a.hoard = false;
    MUST(tl_conn_resume(fx.ctx, a.conn));
    RUN_UNTIL(a.got == 4);
}

LOOP_TEST_EACH(a_reset_closes_a_connection_that_is_not_reading, 3)
{
    int peer = adopt(&a, probe_opts());
    RUN_UNTIL(a.opened);
    if (_i == 2)
        SYS(shutdown(peer, SHUT_WR));
    else
        MUST(tl_conn_pause(fx.ctx, a.conn));
    settle();
    if (_i == 1)
        fill(peer);
    settle();
    reset_connection(peer);
    EXPECT_CLOSE(&a, _i == 2 ? -EPIPE : -ECONNRESET);
    ck_assert_str_eq(a.log, _i == 2 ? "oec" : "oc");
    settle();
    expect_idle();
}

LOOP_TEST_EACH(a_hang_up_or_urgent_byte_while_paused_neither_spins_nor_loses, 2)
{
    int peer = adopt_pair(&a, probe_opts(), _i ? make_tcp_pair() : make_socket_pair());
    MUST(tl_conn_pause(fx.ctx, a.conn));
    put(peer, "farewell");
    if (_i)
        SYS(send(peer, "!", 1, MSG_OOB));
    close(peer);
    settle();
    settle();
    expect_idle();
    MUST(tl_conn_resume(fx.ctx, a.conn));
    RUN_UNTIL(saw(&a, END));
    ck_assert_str_eq(a.text, "farewell");
}

LOOP_TEST(input_past_the_cap_closes_with_emsgsize)
{
    tl_conn_opts opts = probe_opts();
    opts.max_input = 8;
    a.hoard = true;
    int peer = adopt(&a, opts);
    put(peer, "12345678");
    RUN_UNTIL(a.shown == 8);
    settle();
    EXPECT(!a.closed);
    put(peer, "9");
    EXPECT_CLOSE(&a, -EMSGSIZE);
}

LOOP_TEST(the_input_cap_spares_a_burst_that_meets_a_pause)
{
    tl_conn_opts opts = probe_opts();
    opts.max_input = 8;
    a.hoard = a.patterned = true;
    a.then = pause_on_data;
    int peer = adopt(&a, opts);
    size_t written = write_until_held_back(peer, 512 * MIB, DATA);
    a.hoard = false;
    MUST(tl_conn_resume(fx.ctx, a.conn));
    RUN_UNTIL(a.got == written);
    EXPECT(!a.closed);
}

LOOP_TEST(output_past_the_cap_is_refused_whole)
{
    tl_conn_opts opts = probe_opts();
    opts.max_output = 8;
    int peer = adopt(&a, opts);
    say(&a, "12345");
    ck_assert_int_eq(tl_conn_send(fx.ctx, a.conn, "abcd", 4), -ENOBUFS);
    ck_assert_int_eq(tl_conn_send(fx.ctx, a.conn, "", SIZE_MAX), -ENOBUFS);
    say(&a, "678");
    expect_text(peer, "12345678");
}

LOOP_TEST(slow_readers_do_not_starve_other_connections)
{
    /* More of them than the bulk pool has buffers, each with received bytes in its output. */
    static probe slow[80];
    int peers[COUNT_OF(slow)];
    for (int i = 0; i < COUNT_OF(slow); i++) {
        fd_pair pair = make_socket_pair();
        SYS(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)));
        slow[i].echo = true;
        peers[i] = adopt_pair(&slow[i], probe_opts(), pair);
        size_t written = 0;
        /* Enough to move it to the bulk pool, and then enough to be worth a loan. */
        RUN_UNTIL(write_pattern(peers[i], &written, 2 * KIB));
        RUN_UNTIL(slow[i].got == written);
        settle();
        RUN_UNTIL(write_pattern(peers[i], &written, 32 * KIB));
        RUN_UNTIL(slow[i].got == written);
        EXPECT(tl_conn_queued(fx.ctx, slow[i].conn) > 0);
    }
    b.echo = true;
    int other = adopt(&b, probe_opts());
    size_t sent = 0, got = 0;
    RUN_UNTIL((write_pattern(other, &sent, MIB), read_pattern(other, &got, MIB)));
    expect_pattern(peers[0], 32 * KIB);
    expect_pattern(peers[COUNT_OF(slow) - 1], 32 * KIB);
}

static bool send_from_hook(tl_ctx *ctx, void *arg, tl_phase phase UNUSED)
{
    bool *wanted = arg;
    if (*wanted)
        MUST(tl_conn_send(ctx, a.conn, "hooked", 6));
    *wanted = false;
    return false;
}

static void quit_when_drained(tl_ctx *ctx, probe *self UNUSED, int event)
{
    if (event == DRAINED)
        MUST(tl_quit(ctx));
}

LOOP_TEST_EACH(the_loop_does_not_sleep_on_a_send_from_a_hook, 3)
{
    static bool wanted = true;
    const tl_phase phases[] = {TL_PHASE_BEFORE_WAIT, TL_PHASE_BEFORE_SLEEP, TL_PHASE_END_OF_TURN};
    a.then = quit_when_drained;
    int peer = adopt(&a, probe_opts());
    settle();
    tl_hook_opts hook = tl_hook_make(phases[_i], send_from_hook, &wanted);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    if (phases[_i] == TL_PHASE_END_OF_TURN)
        turn(0);
    MUST(tl_loop_run(fx.loop));
    expect_text(peer, "hooked");
}

LOOP_TEST(a_reset_that_follows_an_urgent_byte_closes_a_paused_connection)
{
    int peer = adopt(&a, probe_opts());
    MUST(tl_conn_pause(fx.ctx, a.conn));
    SYS(send(peer, "!", 1, MSG_OOB));
    settle();
    settle();
    expect_idle();
    reset_connection(peer);
    EXPECT_CLOSE(&a, -ECONNRESET);
}

/* The one write that is under way outlasts the timeout several times. */
LOOP_TEST(a_slow_reader_is_not_idle_until_it_stops)
{
    tl_conn_opts opts = probe_opts();
    opts.idle_ns = 200 * TL_MSEC;
    fd_pair pair = make_tcp_pair();
    SYS(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &(int){64 * KIB}, sizeof(int)));
    SYS(setsockopt(pair.far, SOL_SOCKET, SO_RCVBUF, &(int){32 * KIB}, sizeof(int)));
    int peer = adopt_pair(&a, opts, pair);
    send_pattern(&a, 4 * MIB);
    int64_t last = monotonic_ns();
    for (size_t got = 0; got < 800 * KIB;) {
        turn(TL_MSEC);
        int64_t now = monotonic_ns();
        if (now - last > opts.idle_ns / 5)
            break; /* the machine held this reader up, so it may have been idle */
        EXPECT(!a.closed);
        if (now - last >= 10 * TL_MSEC) {
            read_pattern(peer, &got, got + 16 * KIB);
            last = now;
        }
    }
    EXPECT_CLOSE(&a, -ETIMEDOUT);
}
