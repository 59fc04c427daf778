/* Sending from other threads under back-pressure. */
#include "tests/net/probe.h"

static probe a;
static tl_producer *producer;
static lent message;

static int open_producer(size_t max_output, size_t high_water)
{
    tl_conn_opts opts = probe_opts();
    opts.max_output = max_output;
    opts.high_water = high_water;
    int peer = adopt_pair(&a, opts, make_slow_pair());
    MUST(tl_producer_acquire(fx.ctx, a.conn, &producer));
    return peer;
}

LOOP_TEST(posted_bytes_count_before_the_loop_has_seen_them)
{
    int peer = open_producer(1000, 600);
    ck_assert_int_eq(tl_producer_wait(producer, 0), 0);
    ck_assert_int_eq(tl_producer_send(producer, pattern(0), 599), 0);
    ck_assert_int_eq(tl_producer_send(producer, pattern(599), 400), TL_HIGH_WATER);
    ck_assert_int_eq(tl_producer_send(producer, "xx", 2), -ENOBUFS);
    ck_assert_int_eq(tl_producer_send(producer, pattern(0), 1001), -EMSGSIZE);
    ck_assert_uint_eq(tl_producer_queued(producer), 999);
    ck_assert_int_eq(tl_producer_wait(producer, 0), -ETIMEDOUT);
    ck_assert_int_eq(tl_producer_wait(producer, TL_SEC), -EDEADLK);
    ck_assert_int_eq(tl_conn_send(fx.ctx, a.conn, "xx", 2), -ENOBUFS);
    expect_pattern(peer, 999);
    RUN_UNTIL(saw(&a, DRAINED));
    ck_assert_str_eq(a.log, "ohw");
    ck_assert_int_eq(tl_producer_wait(producer, TL_FOREVER), 0);
    MUST(tl_conn_send(fx.ctx, a.conn, pattern(0), 200));
    ck_assert_int_eq(tl_producer_send(producer, pattern(0), 801), -ENOBUFS);
    tl_producer_release(producer);
}

enum {
    TOTAL = 24 << 20,
    CAP = 256 << 10
};

static void *produce(void *arg UNUSED)
{
    for (size_t at = 0, size = 1; at < TOTAL; size = size * 7 % 60013) {
        size_t part = size < TOTAL - at ? size : TOTAL - at;
        int result = tl_producer_send(producer, pattern(at), part);
        EXPECT(tl_producer_queued(producer) <= CAP);
        if (result != -ENOBUFS)
            at += (MUST(result), part);
        if (result)
            MUST(tl_producer_wait(producer, patience_ns()));
    }
    MUST(tl_producer_close(producer));
    EXPECT(tl_producer_send(producer, "x", 1) == -EPIPE);
    return NULL;
}

static void *consume(void *peer)
{
    int fd = *(int *)peer;
    size_t got = 0;
    REPEAT_UNTIL(read_pattern(fd, &got, TOTAL), await_fd(fd, POLLIN));
    return NULL;
}

static void quit_on_close(tl_ctx *ctx, probe *self UNUSED, int event)
{
    if (event == CLOSE)
        MUST(tl_quit(ctx));
}

/* With no on_drained, only the producer keeps the loop from sleeping through a write. */
LOOP_TEST_EACH(a_thread_that_waits_at_the_mark_loses_nothing, 2)
{
    tl_conn_opts opts = probe_opts();
    opts.max_output = CAP;
    opts.high_water = _i ? 2 * CAP : CAP / 2;
    opts.on_drained = NULL;
    a.then = quit_on_close;
    int peer = adopt(&a, opts);
    MUST(tl_producer_acquire(fx.ctx, a.conn, &producer));
    pattern(0);
    pthread_t threads[2];
    EXPECT(!pthread_create(&threads[0], NULL, produce, NULL));
    EXPECT(!pthread_create(&threads[1], NULL, consume, &peer));
    run_until_quit();
    EXPECT(!pthread_join(threads[0], NULL) && !pthread_join(threads[1], NULL));
    ck_assert_int_eq(a.reason, 0);
    tl_producer_release(producer);
}

LOOP_TEST_EACH(an_end_on_the_loop_takes_along_what_was_accepted, 2)
{
    int peer = open_producer(0, 0);
    make_lent(&message, 3, KIB);
    tl_piece pieces[] = {tl_piece_copied(pattern(0), 3),
                         tl_piece_lent(message.bytes, KIB, &message.loan)};
    MUST(tl_producer_sendv(producer, pieces, 2));
    tl_loan_release(&message.loan);
    for (size_t at = 3 + KIB; at < 3 * KIB; at++)
        MUST(tl_producer_send(producer, pattern(at), 1));
    MUST(_i ? tl_conn_close(fx.ctx, a.conn) : tl_conn_shutdown(fx.ctx, a.conn));
    ck_assert_int_eq(message.releases, 0);
    ck_assert_int_eq(tl_producer_send(producer, "x", 1), -EPIPE);
    expect_pattern(peer, 3 * KIB);
    ck_assert_int_eq(await_end(peer), 0);
    RUN_UNTIL(message.releases);
    tl_producer_release(producer);
}

static atomic_int waits_over;

static void *wait_in_vain(void *arg UNUSED)
{
    EXPECT(tl_producer_wait(producer, TL_MSEC) == -ETIMEDOUT);
    waits_over++;
    EXPECT(tl_producer_wait(producer, TL_FOREVER) == -EPIPE);
    return NULL;
}

LOOP_TEST_EACH(a_producer_outlives_its_connection_and_its_loop, 2)
{
    open_producer(0, 0);
    make_lent(&message, 0, MIB);
    tl_piece piece = tl_piece_lent(message.bytes, MIB, &message.loan);
    MUST(tl_producer_sendv(producer, &piece, 1));
    tl_loan_release(&message.loan);
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, wait_in_vain, NULL));
    WAIT_UNTIL(waits_over);
    if (_i) {
        MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
        EXPECT_CLOSE(&a, -EPROTO);
        ck_assert_int_eq(message.releases, 1);
    }
    close_loop();
    EXPECT(!pthread_join(thread, NULL));
    ck_assert_int_eq(message.releases, 1);
    ck_assert_int_eq(tl_producer_send(producer, "x", 1), -EPIPE);
    ck_assert_int_eq(tl_producer_close(producer), -EPIPE);
    ck_assert_uint_eq(tl_producer_queued(producer), 0);
    tl_producer_release(producer);
}

LOOP_TEST(the_loops_own_calls_come_behind_what_was_posted)
{
    int peer = open_producer(0, 0);
    MUST(tl_producer_send(producer, "1", 1));
    say(&a, "2");
    MUST(tl_producer_send(producer, "3", 1));
    ck_assert_int_eq(tl_conn_flush(fx.ctx, a.conn), 0);
    ck_assert_uint_eq(tl_producer_queued(producer), 0);
    expect_text(peer, "123");
    tl_producer_release(producer);
}

static int64_t produce_until_refused(void *arg UNUSED)
{
    int result;
    while ((result = tl_producer_send(producer, pattern(0), MIB)) >= 0 &&
           !(result = tl_producer_wait(producer, TL_FOREVER)))
        continue;
    return result;
}

static void expect_refusal(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                           const tl_result *result)
{
    EXPECT(result->error == -EPIPE);
    waits_over++;
}

LOOP_TEST_EACH(work_that_waits_for_a_drain_holds_up_neither_on_close_nor_the_loops_end, 2)
{
    static tl_op op = {.on_done = expect_refusal};
    int peer = open_producer(0, 0);
    MUST(tl_conn_pause(fx.ctx, a.conn));
    pattern(0);
    MUST(tl_work(fx.ctx, a.conn.sub, &op, produce_until_refused, NULL));
    RUN_UNTIL(saw(&a, HIGH));
    if (_i) {
        reset_connection(peer);
        RUN_UNTIL(a.closed);
    }
    close_loop();
    ck_assert_int_eq(waits_over, 1);
    tl_producer_release(producer);
}

static int64_t send_file_and_wait(void *file)
{
    tl_piece piece = tl_piece_of_file(((lent *)file)->fd, 0, KIB, &((lent *)file)->loan);
    MUST(tl_producer_sendv(producer, &piece, 1));
    return tl_producer_wait(producer, TL_FOREVER);
}

static void expect_success(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                           const tl_result *result)
{
    EXPECT(result->error == 0);
    waits_over++;
}

TEST(work_that_takes_every_worker_can_wait_for_a_file_to_be_sent)
{
    static tl_op op = {.on_done = expect_success};
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    int peer = open_producer(0, 0);
    make_lent_file(&message, KIB);
    MUST(tl_work(fx.ctx, a.conn.sub, &op, send_file_and_wait, &message));
    expect_pattern(peer, KIB);
    RUN_UNTIL(waits_over);
    tl_producer_release(producer);
}

static void do_nothing(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
}

TEST(a_full_mailbox_refuses_a_send_whole)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_posted = 1;
    open_loop(opts);
    int peer = open_producer(0, 0);
    tl_remote *remote;
    tl_task task = tl_task_make(do_nothing, NULL);
    MUST(tl_remote_acquire(fx.ctx, &remote));
    MUST(tl_remote_post(remote, &task));
    ck_assert_int_eq(tl_producer_send(producer, "lost", 4), -EAGAIN);
    ck_assert_uint_eq(tl_producer_queued(producer), 0);
    RUN_UNTIL(tl_producer_send(producer, "one", 3) == 0);
    MUST(tl_producer_send(producer, "two", 3));
    expect_text(peer, "onetwo");
    tl_remote_release(remote);
    tl_producer_release(producer);
}
