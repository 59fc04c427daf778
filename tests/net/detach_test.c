/* Moving a connection from one loop to another. */
#include "tests/net/probe.h"

static probe a, b;
static lent message, file;
static tl_detached *taken;

static void keep(tl_ctx *ctx, void *payload, tl_conn conn, tl_detached *detached, void *arg)
{
    EXPECT(*(probe **)payload == arg && !tl_conn_get(ctx, conn) && !taken);
    taken = detached;
}

static void detach(probe *self)
{
    MUST(tl_conn_detach(fx.ctx, self->conn, keep, self));
}

static void adopt_taken(tl_ctx *ctx, probe *self, tl_conn_opts opts)
{
    void *payload;
    MUST(tl_conn_adopt_detached(ctx, &opts, taken, &self->conn, &payload));
    *(probe **)payload = self;
    taken = NULL;
}

/* The old loop is freed first, so nothing of its memory can have come along. */
static void move_to_new_loop(probe *self, tl_conn_opts opts)
{
    RUN_UNTIL(taken);
    close_loop();
    open_loop(fixture_opts());
    adopt_taken(fx.ctx, self, opts);
}

LOOP_TEST(input_and_every_kind_of_output_come_along)
{
    a.hoard = true;
    int peer = adopt_pair(&a, probe_opts(), make_slow_pair());
    put(peer, "left ");
    make_lent(&message, 2 * MIB, MIB);
    make_lent_file(&file, 4 * MIB);
    send_pattern(&a, 2 * MIB);
    MUST(tl_conn_lend(fx.ctx, a.conn, message.bytes, MIB, &message.loan));
    MUST(tl_conn_send_file(fx.ctx, a.conn, file.fd, 3 * MIB, TL_TO_END, &file.loan));
    tl_loan_release(&message.loan);
    tl_loan_release(&file.loan);
    tl_producer *producer;
    MUST(tl_producer_acquire(fx.ctx, a.conn, &producer));
    RUN_UNTIL(a.shown && poll_now(peer, POLLIN));
    detach(&a);
    ck_assert_int_eq(tl_conn_detach(fx.ctx, a.conn, keep, &a), -EALREADY);
    put(peer, "and more");
    MUST(tl_conn_resume(fx.ctx, a.conn));
    MUST(tl_conn_send(fx.ctx, a.conn, pattern(4 * MIB), 10));
    MUST(tl_producer_send(producer, pattern(4 * MIB + 10), 10));
    tl_conn_opts opts = probe_opts();
    opts.max_output = KIB;
    move_to_new_loop(&b, opts);
    ck_assert(!a.closed && !message.releases && !file.releases);
    ck_assert_int_eq(tl_producer_send(producer, "x", 1), -EPIPE);
    ck_assert_int_eq(tl_conn_send(fx.ctx, b.conn, "x", 1), -ENOBUFS);
    expect_pattern(peer, 4 * MIB + 20);
    RUN_UNTIL(saw(&b, DRAINED) && b.got == 13);
    ck_assert_str_eq(b.text, "left and more");
    ck_assert(b.log[0] == OPEN && message.releases == 1 && file.releases == 1);
    ck_assert_uint_eq(drain(peer), 0);
    tl_producer_release(producer);
}

static void take_a_line_and_leave(tl_ctx *ctx UNUSED, void *payload UNUSED, tl_conn conn UNUSED,
                                  tl_buffer *input)
{
    tl_buffer_consume(input, tl_buffer_find_line(input, NULL));
    say(&a, "moving ");
    detach(&a);
}

LOOP_TEST(on_data_may_detach_and_leave_the_rest)
{
    tl_conn_opts opts = probe_opts();
    opts.on_data = take_a_line_and_leave;
    int peer = adopt(&a, opts);
    put(peer, "shard 2\nrequest");
    b.echo = true;
    move_to_new_loop(&b, probe_opts());
    expect_text(peer, "moving request");
}

static tl_sender sender;

/* More messages than a turn runs. */
enum {
    POSTED = 5000
};

static void post_and_leave(tl_ctx *ctx, probe *self, int event)
{
    if (event != DATA)
        return;
    MUST(tl_sender_acquire(ctx, self->conn, &sender));
    for (size_t i = 0; i < POSTED; i++)
        MUST(tl_sender_send(&sender, pattern(i), 1));
    detach(self);
}

LOOP_TEST(what_a_sender_posted_before_the_call_comes_along)
{
    a.then = post_and_leave;
    int peer = adopt(&a, probe_opts());
    put(peer, "go");
    move_to_new_loop(&b, probe_opts());
    MUST(tl_conn_send(fx.ctx, b.conn, pattern(POSTED), 10));
    expect_pattern(peer, POSTED + 10);
    tl_sender_release(&sender);
}

TEST(a_detach_that_cannot_get_behind_a_senders_messages_is_refused)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_posted = 1;
    open_loop(opts);
    int peer = adopt(&a, probe_opts());
    MUST(tl_sender_acquire(fx.ctx, a.conn, &sender));
    MUST(tl_sender_send(&sender, "kept", 4));
    ck_assert_int_eq(tl_conn_detach(fx.ctx, a.conn, keep, &a), -EAGAIN);
    expect_text(peer, "kept");
    detach(&a);
    MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    EXPECT_CLOSE(&a, -EPROTO);
    ck_assert_ptr_null(taken);
    tl_sender_release(&sender);
}

/* Echoes, and after every few callbacks moves to the other loop. */
static tl_remote *loops[2];
static atomic_int moves;
static void hop_on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input);

static tl_conn_opts hopping_opts(void)
{
    tl_conn_opts opts = tl_conn_make(hop_on_data, NULL);
    opts.max_input = 64 * MIB;
    return opts;
}

static void arrive(tl_ctx *ctx, tl_task *task, int status)
{
    tl_conn_opts opts = hopping_opts();
    MUST(status ? tl_detached_free(ctx, task->arg)
                : tl_conn_adopt_detached(ctx, &opts, task->arg, NULL, NULL));
}

static void depart(tl_ctx *ctx, void *payload UNUSED, tl_conn conn UNUSED, tl_detached *detached,
                   void *arg UNUSED)
{
    static tl_task task;
    task = tl_task_make(arrive, detached);
    moves++;
    if (tl_remote_post(loops[ctx == fx.ctx], &task))
        MUST(tl_detached_free(ctx, detached));
}

static void hop_on_data(tl_ctx *ctx, void *payload UNUSED, tl_conn conn, tl_buffer *input)
{
    static unsigned calls;
    size_t size = input->size < 40 * KIB ? input->size : 40 * KIB;
    MUST(tl_conn_send(ctx, conn, input->data, size));
    tl_buffer_consume(input, size);
    if (input->size || ++calls % 3 == 0)
        MUST(tl_conn_detach(ctx, conn, depart, NULL));
}

LOOP_TEST(no_byte_is_lost_or_doubled_by_many_moves_under_load)
{
    tl_thread *thread;
    tl_loop_opts loop = variant_opts();
    tl_thread_opts thread_opts = tl_thread_make(NULL, NULL);
    thread_opts.loop = &loop;
    WAIT_UNTIL(tl_thread_start(&thread_opts, &thread) != -ENOMEM);
    MUST(tl_remote_acquire(fx.ctx, &loops[0]));
    loops[1] = tl_thread_remote(thread);
    fd_pair pair = make_slow_pair();
    tl_conn_opts opts = hopping_opts();
    MUST(tl_conn_adopt(fx.ctx, &opts, SYS(dup(pair.near)), NULL, NULL));
    size_t written = 0, got = 0;
    while (got < 6 * MIB) {
        size_t end = got + MIB;
        REPEAT_UNTIL(write_pattern(pair.far, &written, end), turn(TL_MSEC));
        REPEAT_UNTIL(read_pattern(pair.far, &got, end), turn(TL_MSEC));
    }
    ck_assert_int_gt(moves, 30);
    close_loop();
    MUST(tl_thread_stop(thread));
    tl_remote_release(loops[0]);
}

LOOP_TEST_EACH(a_shutdown_and_the_peers_fin_survive_the_move, 2)
{
    int peer = adopt(&a, probe_opts());
    say(&a, "bye");
    MUST(tl_conn_shutdown(fx.ctx, a.conn));
    if (_i)
        expect_text(peer, "bye");
    detach(&a);
    SYS(shutdown(peer, SHUT_WR));
    move_to_new_loop(&b, probe_opts());
    ck_assert(a.opened);
    ck_assert_int_eq(tl_conn_send(fx.ctx, b.conn, "x", 1), -EPIPE);
    if (!_i)
        expect_text(peer, "bye");
    ck_assert_int_eq(await_end(peer), 0);
    EXPECT_CLOSE(&b, 0);
    ck_assert(saw(&b, END));
}

LOOP_TEST(a_reset_is_reported_by_the_new_loop_after_the_last_input)
{
    fd_pair pair = make_tcp_pair();
    int watcher = make_dup(pair.near);
    adopt_pair(&a, probe_opts(), pair);
    RUN_UNTIL(a.opened);
    put(pair.far, "last");
    reset_connection(pair.far);
    await_fd(watcher, POLLHUP);
    say(&a, "lost");
    MUST(tl_conn_flush(fx.ctx, a.conn));
    detach(&a);
    move_to_new_loop(&b, probe_opts());
    EXPECT_CLOSE(&b, -ECONNRESET);
    ck_assert_str_eq(b.text, "last");
}

LOOP_TEST_EACH(another_end_calls_a_detach_off, 3)
{
    if (_i == 2)
        only_in_plain_text("between two batches nothing holds the detach up");
    int peer = adopt_pair(&a, probe_opts(), make_slow_pair());
    send_pattern(&a, 2 * MIB);
    RUN_UNTIL(poll_now(peer, POLLIN));
    detach(&a);
    if (_i == 0) {
        MUST(tl_conn_close(fx.ctx, a.conn));
        ck_assert_int_eq(tl_conn_detach(fx.ctx, a.conn, keep, &a), -EPIPE);
        expect_pattern(peer, 2 * MIB);
    } else if (_i == 1) {
        MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    } else {
        close_loop();
    }
    EXPECT_CLOSE(&a, ((int[]){0, -EPROTO, -ECANCELED})[_i]);
    ck_assert_ptr_null(taken);
}

LOOP_TEST(a_detached_connection_leaves_its_server_and_can_be_freed)
{
    plan_server(NULL);
    start_server();
    int peer = connect_to_server();
    RUN_UNTIL(served[0].opened);
    make_lent(&message, 0, KIB);
    detach(&served[0]);
    MUST(tl_conn_lend(fx.ctx, served[0].conn, message.bytes, KIB, &message.loan));
    tl_loan_release(&message.loan);
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    RUN_UNTIL(taken && server.drops);
    ck_assert_int_eq(message.releases, 0);
    MUST(tl_detached_free(fx.ctx, taken));
    ck_assert_int_eq(message.releases, 1);
    ck_assert_int_eq(await_end(peer), -ECONNRESET);
}

typedef struct {
    probe *record;
    tl_loan loan;
    char bytes[KIB];
} lending_payload;

static void count_release(tl_loan *loan UNUSED)
{
    EXPECT(!taken);
    message.releases++;
}

LOOP_TEST(what_was_lent_from_the_payload_is_copied_or_refused)
{
    tl_conn_opts opts = probe_opts();
    opts.size = sizeof(lending_payload);
    int peer = adopt(&a, opts);
    lending_payload *self = tl_conn_get(fx.ctx, a.conn);
    self->loan = tl_loan_make(count_release, NULL);
    make_lent_file(&file, KIB);
    MUST(tl_conn_send_file(fx.ctx, a.conn, file.fd, 0, KIB, &self->loan));
    tl_loan_release(&file.loan);
    ck_assert_int_eq(tl_conn_detach(fx.ctx, a.conn, keep, &a), -EBUSY);
    RUN_UNTIL(saw(&a, DRAINED));
    memcpy(self->bytes, pattern(KIB), KIB);
    MUST(tl_conn_lend(fx.ctx, a.conn, self->bytes, KIB, &self->loan));
    tl_loan_release(&self->loan);
    detach(&a);
    move_to_new_loop(&b, probe_opts());
    ck_assert_int_eq(message.releases, 1);
    expect_pattern(peer, 2 * KIB);
}

LOOP_TEST(a_close_that_a_producer_has_posted_calls_a_detach_off)
{
    int peer = adopt(&a, probe_opts());
    tl_producer *producer;
    MUST(tl_producer_acquire(fx.ctx, a.conn, &producer));
    detach(&a);
    MUST(tl_producer_send(producer, "bye", 3));
    MUST(tl_producer_close(producer));
    tl_producer_release(producer);
    expect_text(peer, "bye");
    EXPECT_CLOSE(&a, 0);
    ck_assert_ptr_null(taken);
}

LOOP_TEST(a_client_cannot_be_detached_until_it_has_connected)
{
    probe_connect(&a, tl_client_make(name_of(make_listener()), NULL));
    ck_assert_int_eq(tl_conn_detach(fx.ctx, a.conn, keep, &a), -ENOTCONN);
    ck_assert_int_eq(tl_conn_detach(fx.ctx, a.conn, NULL, NULL), -EINVAL);
}
