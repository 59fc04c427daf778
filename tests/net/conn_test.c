/* A connection's life: opening, the two directions' ends, closing, and its id. */
#include <fcntl.h>
#include <netinet/tcp.h>

#include "tests/net/probe.h"

static probe a, b;

LOOP_TEST_EACH(an_adopted_socket_opens_echoes_and_closes, 2)
{
    a.echo = true;
    int peer = adopt_pair(&a, probe_opts(), _i ? make_socket_pair() : make_tcp_pair());
    ck_assert_str_eq(a.log, "");
    put(peer, "hello");
    expect_text(peer, "hello");
    RUN_UNTIL(saw(&a, DRAINED));
    MUST(tl_conn_close(fx.ctx, a.conn));
    EXPECT(!a.closed);
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.log, "odwc");
    ck_assert_int_eq(await_end(peer), 0);
}

LOOP_TEST(adopting_sets_the_socket_up)
{
    tl_conn_opts opts = probe_opts();
    opts.flags = TL_CONN_NODELAY;
    opts.keepalive_ns = 1500 * TL_MSEC;
    fd_pair pair = make_tcp_pair();
    SYS(fcntl(pair.near, F_SETFL, 0));
    adopt_pair(&a, opts, pair);
    int fd;
    MUST(tl_get_fd(fx.ctx, a.conn.sub, &fd));
    EXPECT(fcntl(fd, F_GETFL) & O_NONBLOCK && fcntl(fd, F_GETFD) & FD_CLOEXEC);
    EXPECT(int_option(a.conn, IPPROTO_TCP, TCP_NODELAY));
    ck_assert_int_eq(int_option(a.conn, IPPROTO_TCP, TCP_KEEPIDLE), 2);
    adopt_pair(&b, opts, make_socket_pair());
}

LOOP_TEST(a_refused_adoption_leaves_the_fd_alone)
{
    tl_conn_opts opts = probe_opts();
    int pipe = make_pipe().near, datagram = close_at_end(socket(AF_UNIX, SOCK_DGRAM, 0));
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, pipe, NULL, NULL), -ENOTSOCK);
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, datagram, NULL, NULL), -EPROTOTYPE);
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, -1, NULL, NULL), -EBADF);
    int taken = make_socket_pair().near;
    add_paused(taken);
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, taken, NULL, NULL), -EEXIST);
    EXPECT(is_open(pipe) && is_open(datagram) && is_open(taken));
}

LOOP_TEST(bad_options_are_refused)
{
    int fd = make_socket_pair().near;
    tl_conn_opts bad[] = {probe_opts(), probe_opts(), probe_opts(), probe_opts()};
    bad[0].struct_size = 0;
    bad[1].flags = 0x100;
    bad[2].idle_ns = -2;
    bad[3].size = SIZE_MAX;
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_int_eq(tl_conn_adopt(fx.ctx, &bad[i], fd, NULL, NULL), -EINVAL);
    struct {
        tl_conn_opts opts;
        uint64_t newer;
    } future = {probe_opts(), 1};
    future.opts.struct_size = sizeof future;
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &future.opts, fd, NULL, NULL), -E2BIG);
}

LOOP_TEST(a_dead_id_names_nothing_though_its_fd_is_reused)
{
    adopt(&a, probe_opts());
    MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    for (int round = 0; round < 2; round++) {
        tl_address address;
        tl_sender sender;
        int results[] = {
            tl_conn_send(fx.ctx, a.conn, "x", 1),   tl_conn_pause(fx.ctx, a.conn),
            tl_conn_resume(fx.ctx, a.conn),         tl_conn_shutdown(fx.ctx, a.conn),
            tl_conn_close(fx.ctx, a.conn),          tl_conn_abort(fx.ctx, a.conn, -EIO),
            tl_conn_peer(fx.ctx, a.conn, &address), tl_sender_acquire(fx.ctx, a.conn, &sender),
        };
        for (int i = 0; i < COUNT_OF(results); i++)
            ck_assert_int_eq(results[i], -ENOENT);
        EXPECT(!tl_conn_get(fx.ctx, a.conn) && !tl_conn_queued(fx.ctx, a.conn));
        EXPECT_CLOSE(&a, -EPROTO);
        if (!round)
            adopt(&b, probe_opts());
    }
    RUN_UNTIL(b.opened);
    ck_assert_ptr_eq(*(probe **)tl_conn_get(fx.ctx, b.conn), &b);
}

LOOP_TEST(the_end_of_input_is_not_a_close)
{
    int peer = adopt(&a, probe_opts());
    put(peer, "last");
    SYS(shutdown(peer, SHUT_WR));
    RUN_UNTIL(saw(&a, END));
    settle();
    expect_idle();
    ck_assert_str_eq(a.log, "ode");
    send_pattern(&a, 8 * MIB);
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    expect_pattern(peer, 8 * MIB);
    ck_assert_int_eq(await_end(peer), 0);
    EXPECT_CLOSE(&a, 0);
}

LOOP_TEST(without_on_end_queued_output_is_sent_before_the_close)
{
    tl_conn_opts opts = probe_opts();
    opts.on_end = NULL;
    int peer = adopt(&a, opts);
    send_pattern(&a, 8 * MIB);
    SYS(shutdown(peer, SHUT_WR));
    expect_pattern(peer, 8 * MIB);
    ck_assert_int_eq(await_end(peer), 0);
    EXPECT_CLOSE(&a, 0);
}

LOOP_TEST(our_fin_follows_the_output_and_input_goes_on)
{
    int peer = adopt(&a, probe_opts());
    send_pattern(&a, 8 * MIB);
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    ck_assert_int_eq(tl_conn_send(fx.ctx, a.conn, "x", 1), -EPIPE);
    expect_pattern(peer, 8 * MIB);
    ck_assert_int_eq(await_end(peer), 0);
    put(peer, "reply");
    SYS(shutdown(peer, SHUT_WR));
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.text, "reply");
    ck_assert_str_eq(a.log, "ohwdec");
}

LOOP_TEST(closing_reads_on_for_a_peer_that_writes_before_it_reads)
{
    int peer = adopt(&a, probe_opts());
    RUN_UNTIL(a.opened);
    MUST(tl_conn_pause(fx.ctx, a.conn));
    send_pattern(&a, 16 * MIB);
    MUST(tl_conn_close(fx.ctx, a.conn));
    size_t written = 0;
    RUN_UNTIL(write_pattern(peer, &written, 16 * MIB));
    expect_pattern(peer, 16 * MIB);
    EXPECT_CLOSE(&a, 0);
    ck_assert_str_eq(a.log, "oc");
}

LOOP_TEST(an_abort_resets_the_peer)
{
    int peer = adopt(&a, probe_opts());
    RUN_UNTIL(a.opened);
    ck_assert_int_eq(tl_conn_abort(fx.ctx, a.conn, 0), -EINVAL);
    MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    EXPECT(!a.closed);
    ck_assert_int_eq(await_end(peer), -ECONNRESET);
    EXPECT_CLOSE(&a, -EPROTO);
}

LOOP_TEST(a_reset_is_the_reason_for_the_close)
{
    reset_connection(adopt(&a, probe_opts()));
    EXPECT_CLOSE(&a, -ECONNRESET);
    ck_assert_str_eq(a.log, "oc");
}

LOOP_TEST(sending_to_a_peer_that_has_gone_closes_without_a_signal)
{
    close(adopt_pair(&a, probe_opts(), make_socket_pair()));
    RUN_UNTIL(saw(&a, END));
    say(&a, "anyone?");
    EXPECT_CLOSE(&a, -EPIPE);
}

LOOP_TEST(an_idle_connection_times_out)
{
    tl_conn_opts opts = probe_opts();
    opts.idle_ns = 30 * TL_MSEC;
    int64_t start = monotonic_ns();
    int peer = adopt(&a, opts);
    EXPECT_CLOSE(&a, -ETIMEDOUT);
    EXPECT(monotonic_ns() - start >= opts.idle_ns);
    ck_assert_int_eq(await_end(peer), is_over_tls ? -ECONNABORTED : 0); /* with no close_notify */
}

static void never(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    ck_abort_msg("the timer outlived its connection");
}

LOOP_TEST(a_connection_can_own_a_timer)
{
    adopt(&a, probe_opts());
    tl_timer_opts opts = tl_timer_make(never, NULL);
    opts.owner = a.conn.sub;
    tl_timer timer;
    MUST(tl_timer_after(fx.ctx, &opts, 3600 * TL_SEC, &timer));
    MUST(tl_conn_close(fx.ctx, a.conn));
    EXPECT_CLOSE(&a, 0);
    ck_assert_int_eq(tl_timer_cancel(fx.ctx, timer), -ENOENT);
}

/* Each way to end, from inside each callback. */
static const char events[] = {OPEN, DATA, END, HIGH, DRAINED};
static int ending_event, ending;

static void end_it(tl_ctx *ctx, probe *self, int event)
{
    if (event != ending_event)
        return;
    if (ending == 0)
        MUST(tl_conn_close(ctx, self->conn));
    else if (ending == 1)
        MUST(tl_conn_abort(ctx, self->conn, -EPROTO));
    else
        MUST(tl_delete(ctx, self->conn.sub));
}

LOOP_TEST_EACH(any_callback_may_end_the_connection, 3 * COUNT_OF(events))
{
    ending_event = (unsigned char)events[_i / 3];
    ending = _i % 3;
    a.then = end_it;
    tl_conn_opts opts = probe_opts();
    opts.high_water = 1;
    int peer = adopt_pair(&a, opts, make_socket_pair());
    say(&a, "out");
    put(peer, "in");
    if (ending_event == END)
        SYS(shutdown(peer, SHUT_WR));
    const int reasons[] = {0, -EPROTO, -ECANCELED};
    EXPECT_CLOSE(&a, reasons[ending]);
    ck_assert_str_eq(strchr(a.log, ending_event) + 1, "c");
}

LOOP_TEST(freeing_the_loop_closes_connections_in_every_state)
{
    enum {
        IDLE,
        HOARDING,
        PAUSED,
        WRITING,
        ENDED,
        SHUT,
        CLOSING,
        UNSENT,
        ABORTED,
        NEW,
        STATES
    };
    static probe in[STATES];
    int peers[STATES];
    for (int i = 0; i < NEW; i++)
        peers[i] = adopt(&in[i], probe_opts());
    in[HOARDING].hoard = true;
    put(peers[HOARDING], "part");
    MUST(tl_conn_pause(fx.ctx, in[PAUSED].conn));
    send_pattern(&in[WRITING], 16 * MIB);
    SYS(shutdown(peers[ENDED], SHUT_WR));
    MUST(tl_conn_shutdown(fx.ctx, in[SHUT].conn));
    send_pattern(&in[CLOSING], 16 * MIB);
    MUST(tl_conn_close(fx.ctx, in[CLOSING].conn));
    RUN_UNTIL(saw(&in[HOARDING], DATA) && saw(&in[ENDED], END));
    say(&in[UNSENT], "late");
    MUST(tl_conn_abort(fx.ctx, in[ABORTED].conn, -EPROTO));
    adopt(&in[NEW], probe_opts());
    close_loop();
    for (int i = 0; i < STATES; i++) {
        EXPECT(in[i].closed);
        ck_assert_int_eq(in[i].reason, i == ABORTED ? -EPROTO : -ECANCELED);
    }
    /* Output that was lost must not look like a whole stream. */
    await_fd(peers[UNSENT], POLLIN);
    EXPECT(read(peers[UNSENT], (char[4]){0}, 4) < 0 && errno == ECONNRESET);
}

LOOP_TEST(two_loops_on_a_thread_keep_their_connections_apart)
{
    tl_loop_opts opts = variant_opts();
    opts.flags = TL_SHARE_THREAD;
    tl_loop *other;
    MUST(new_loop(&opts, &other));
    tl_conn_opts plain = tl_conn_make(NULL, NULL);
    fd_pair pair = make_socket_pair();
    tl_conn conn;
    MUST(tl_conn_adopt(tl_loop_ctx(other), &plain, SYS(dup(pair.near)), &conn, NULL));
    a.echo = true;
    int peer = adopt(&a, probe_opts());
    MUST(tl_conn_send(tl_loop_ctx(other), conn, "other", 5));
    REPEAT_UNTIL(poll_now(pair.far, POLLIN), tl_loop_run_once(other, TL_MSEC));
    EXPECT(!a.opened);
    MUST(tl_loop_free(other));
    put(peer, "still here");
    expect_text(peer, "still here");
}

static atomic_bool work_begun, work_may_end;

static int64_t linger(void *arg UNUSED)
{
    for (work_begun = true; !work_may_end;)
        poll(NULL, 0, 1);
    return 0;
}

static void on_lingered(tl_ctx *ctx UNUSED, void *self, tl_op *op, const tl_result *result UNUSED)
{
    const probe *owner = *(probe **)op->arg;
    EXPECT(self != op->arg && !owner->closed);
    op->arg = NULL;
}

LOOP_TEST(the_payload_outlives_work_in_flight)
{
    static probe worker;
    static tl_op op = {.on_done = on_lingered};
    work_begun = work_may_end = false;
    adopt(&worker, probe_opts());
    op.arg = tl_conn_get(fx.ctx, worker.conn);
    MUST(tl_work(fx.ctx, worker.conn.sub, &op, linger, NULL));
    while (!work_begun)
        turn(TL_MSEC);
    MUST(tl_conn_abort(fx.ctx, worker.conn, -EIO));
    settle();
    EXPECT(!worker.closed);
    work_may_end = true;
    EXPECT_CLOSE(&worker, -EIO);
    ck_assert_ptr_null(op.arg);
}

LOOP_TEST(a_peer_that_half_closes_gets_a_late_reply_only_with_on_end)
{
    static probe with, without;
    tl_conn_opts opts = probe_opts();
    int peer = adopt(&with, opts);
    opts.on_end = NULL;
    MUST(shutdown(adopt(&without, opts), SHUT_WR));
    MUST(shutdown(peer, SHUT_WR));
    RUN_UNTIL(saw(&with, END) && without.closed);
    ck_assert_int_eq(tl_conn_send(fx.ctx, without.conn, "late", 4), -ENOENT);
    say(&with, "late");
    expect_text(peer, "late");
}
