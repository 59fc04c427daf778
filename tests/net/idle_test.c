/* The timeouts spare whoever is sending. The tests on the mock have their exact times. */
#include "tests/net/probe.h"

#define IDLE (200 * TL_MSEC)

static probe a;
static size_t timed_out;
static int peers[3000];
static const int count = COUNT_OF(peers);
static tl_conn conns[COUNT_OF(peers)];
static bool any_closed;

/* Holds the loop up for longer than the timeout. */
static void stall(void)
{
    int64_t end = monotonic_ns() + 3 * IDLE / 2;
    WAIT_UNTIL(monotonic_ns() > end);
}

/* Each payload is the time of its peer's last byte. */
static void beat(void)
{
    for (int i = 0; i < count; i++) {
        int64_t *sent_at = tl_conn_get(fx.ctx, conns[i]);
        if (sent_at) {
            *sent_at = monotonic_ns();
            put(peers[i], "x");
        }
    }
}

static bool stalls_in_on_data;

static void count_read(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, tl_buffer *input)
{
    tl_buffer_consume(input, input->size);
    if (stalls_in_on_data) {
        stalls_in_on_data = false;
        stall();
        beat();
    }
}

static void count_early_timeout(tl_ctx *ctx UNUSED, void *self, tl_conn conn UNUSED, int reason)
{
    any_closed = true;
    timed_out += reason == -ETIMEDOUT && monotonic_ns() - *(int64_t *)self < IDLE;
}

/* Between two turns, and inside a callback, which leaves the turn's time far behind. */
LOOP_TEST_EACH(a_stall_of_the_loop_times_out_no_peer_that_is_sending, 2)
{
    only_in_plain_text("thousands of handshakes take too long");
    tl_conn_opts opts = tl_conn_make(count_read, NULL);
    opts.on_close = count_early_timeout;
    opts.size = sizeof(int64_t);
    opts.idle_ns = IDLE;
    need_room_for_fds(2 * count + 20);
    static fd_pair pairs[COUNT_OF(peers)];
    for (int i = 0; i < count; i++)
        pairs[i] = make_socket_pair();
    for (int i = 0; i < count; i++) {
        MUST(tl_conn_adopt(fx.ctx, &opts, SYS(dup(pairs[i].near)), &conns[i], NULL));
        close(pairs[i].near);
        peers[i] = pairs[i].far;
    }
    settle();
    stalls_in_on_data = _i;
    if (!_i)
        stall();
    beat();
    RUN_UNTIL(any_closed);
    ck_assert_uint_eq(timed_out, 0);
}

static void run_for(int64_t span_ns)
{
    int64_t end = monotonic_ns() + span_ns;
    RUN_UNTIL(monotonic_ns() > end);
}

static void pause_on_data(tl_ctx *ctx, probe *self, int event)
{
    if (event == DATA && self->hoard)
        MUST(tl_conn_pause(ctx, self->conn));
}

/* Its input waits in the kernel, or on_data has left it. */
static int adopt_paused_with_input(bool is_unix, bool in_kernel)
{
    tl_conn_opts opts = probe_opts();
    opts.idle_ns = IDLE / 4;
    a.hoard = true;
    a.then = pause_on_data;
    fd_pair pair = is_unix ? make_socket_pair() : make_tcp_pair();
    put(pair.far, "unread");
    adopt_pair(&a, opts, pair);
    if (in_kernel)
        MUST(tl_conn_pause(fx.ctx, a.conn));
    RUN_UNTIL(in_kernel || a.shown);
    return pair.far;
}

LOOP_TEST_EACH(a_paused_connection_with_input_waiting_is_not_idle, 4)
{
    adopt_paused_with_input(_i & 1, _i & 2);
    run_for(IDLE);
    EXPECT(!a.closed);
    a.hoard = false;
    int64_t resumed = monotonic_ns();
    MUST(tl_conn_resume(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
    ck_assert_str_eq(a.text, "unread");
    EXPECT(monotonic_ns() - resumed >= IDLE / 4);
}

/* The output is stalled in our queue, or all of it in the kernel's. */
LOOP_TEST_EACH(waiting_input_does_not_excuse_a_peer_that_does_not_read, 6)
{
    adopt_paused_with_input(_i / 2 == 1, _i & 1);
    int fd;
    MUST(tl_get_fd(fx.ctx, a.conn.sub, &fd));
    if (_i / 2 == 2)
        fill(fd);
    else
        send_pattern(&a, 16 * MIB);
    EXPECT_CLOSE(&a, -ETIMEDOUT);
}

LOOP_TEST(input_does_not_keep_a_closing_connection_alive)
{
    int peer = adopt_paused_with_input(false, true);
    send_pattern(&a, 16 * MIB);
    MUST(tl_conn_close(fx.ctx, a.conn));
    REPEAT_UNTIL(a.closed, (send(peer, "x", 1, MSG_NOSIGNAL), turn(TL_MSEC)));
    ck_assert_int_eq(a.reason, -ETIMEDOUT);
}

/* Paused with no input at all; and reading, with half a frame that on_data has seen. */
LOOP_TEST_EACH(a_silent_peer_times_out, 2)
{
    tl_conn_opts opts = probe_opts();
    opts.idle_ns = IDLE / 4;
    a.hoard = true;
    int peer = adopt(&a, opts);
    if (_i)
        put(peer, "half");
    else
        MUST(tl_conn_pause(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
}

/* Linux puts off acknowledging a FIN for 40 ms, which is many of these timeouts. */
LOOP_TEST(an_unacknowledged_fin_is_not_output_that_has_stalled)
{
    fd_pair pair = make_tcp_pair();
    put(pair.far, "unread");
    await_fd(pair.near, POLLIN);
    tl_conn_opts opts = probe_opts();
    opts.idle_ns = 2 * TL_MSEC;
    adopt_pair(&a, opts, pair);
    MUST(tl_conn_pause(fx.ctx, a.conn));
    run_for(20 * TL_MSEC);
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    run_for(100 * TL_MSEC);
    MUST(tl_conn_resume(fx.ctx, a.conn));
    RUN_UNTIL(a.got || a.closed);
    ck_assert_str_eq(a.text, "unread");
}

LOOP_TEST(the_receive_timeout_runs_for_a_connection_that_was_closed_before_it_opened)
{
    tl_conn_opts opts = probe_opts();
    opts.receive_ns = 20 * TL_MSEC;
    adopt_pair(&a, opts, make_slow_pair());
    send_pattern(&a, 2 * MIB);
    MUST(tl_conn_close(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
    ck_assert(!saw(&a, 'o'));
}
