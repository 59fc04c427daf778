/* Requests completed short, late and failed, and what the core makes of them. */
#include <string.h>

#include <thinloop/mock.h>

#include "tests/support/fixture.h"

enum {
    FD = 500 /* not open */
};

static tl_sub sub;
static tl_op op, other;
static char bytes[64];
static int finals, drops;
static tl_result last;
static char streamed[64];
static tl_buf *kept;
static bool keeps;

static void on_done(tl_ctx *ctx, void *self UNUSED, tl_op *done UNUSED, const tl_result *result)
{
    EXPECT(drops == 0);
    last = *result;
    finals += !result->more;
    if (!result->buf)
        return;
    strncat(streamed, (const char *)result->buf->data, result->buf->size);
    kept = result->buf;
    if (keeps)
        MUST(tl_buf_keep(ctx, kept));
}

static void on_drop(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    drops++;
}

static void set_up(void)
{
    open_loop(fixture_opts());
    tl_sub_opts opts = tl_sub_make(FD, 0, NULL);
    opts.on_drop = on_drop;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    op = other = tl_op_make(on_done);
}

#define OP_TEST(name) OP_TEST_EACH(name, 1)
#define OP_TEST_EACH(name, count) TEST_WITH(name, count, set_up())

/* One turn delivers a completion, and the next submits what follows from it. */
static void two_turns(void)
{
    turn(0);
    turn(0);
}

/* The only request that the mock holds once the loop has caught up. */
static const tl_request *sole(tl_request_kind kind)
{
    two_turns();
    const tl_request *request = tl_mock_find(fx.ctx, FD, kind);
    ck_assert_ptr_nonnull(request);
    ck_assert_ptr_eq(tl_mock_next(fx.ctx, NULL), request);
    ck_assert_ptr_null(tl_mock_next(fx.ctx, request));
    return request;
}

static void expect_end(int error, size_t size)
{
    two_turns();
    ck_assert_int_eq(finals, 1);
    ck_assert_int_eq(last.error, error);
    ck_assert_uint_eq(last.bytes, size);
    ck_assert_ptr_null(tl_mock_next(fx.ctx, NULL));
}

OP_TEST(a_request_appears_at_the_next_wait_and_is_held)
{
    MUST(tl_read(fx.ctx, sub, &op, bytes, sizeof bytes));
    ck_assert_ptr_null(tl_mock_next(fx.ctx, NULL));
    ck_assert_int_eq(tl_loop_run(fx.loop), -EDEADLK);
    const tl_request *request = sole(TL_REQ_READ);
    ck_assert_uint_eq(tl_watch_sub(request->watch).bits, sub.bits);
    ck_assert_int_eq(tl_mock_feed(fx.ctx, request, "short", 5), 5);
    ck_assert_int_eq(finals, 0);
    expect_end(0, 5);
    ck_assert_str_eq(bytes, "short");
}

OP_TEST(feeding_scatters_and_stops_where_the_room_ends)
{
    const struct iovec iov[] = {{bytes + 3, 2}, {NULL, 0}, {bytes, 3}};
    MUST(tl_preadv(fx.ctx, sub, &op, iov, 3, 0));
    ck_assert_int_eq(tl_mock_feed(fx.ctx, sole(TL_REQ_PREADV), "abcdefg", 7), 5);
    expect_end(0, 5);
    ck_assert_str_eq(bytes, "cdeab");
}

OP_TEST(short_writes_go_on_where_they_stopped_ahead_of_the_next_send)
{
    const struct iovec iov[] = {{"one ", 4}, {"two ", 4}};
    MUST(tl_sendv(fx.ctx, sub, &op, iov, 2, 0));
    MUST(tl_send(fx.ctx, sub, &other, "three", 5, 0));
    for (two_turns(); finals < 2; two_turns())
        MUST(tl_mock_drain(fx.ctx, tl_mock_next(fx.ctx, NULL), bytes + strlen(bytes), 3));
    ck_assert_str_eq(bytes, "one two three");
}

OP_TEST(a_write_that_fails_part_way_tells_both)
{
    MUST(tl_write(fx.ctx, sub, &op, "hello", 5));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_SEND), 2));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_SEND), -ECONNRESET));
    expect_end(-ECONNRESET, 2);
}

OP_TEST(eagain_is_tried_again_unseen)
{
    MUST(tl_recv(fx.ctx, sub, &op, bytes, sizeof bytes, 0));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_RECV), -EAGAIN));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_RECV), 0));
    expect_end(0, 0);
}

OP_TEST(an_accept_stream_delivers_the_fds_that_it_is_given)
{
    MUST(tl_accept_stream(fx.ctx, sub, &op));
    for (int fd = 600; fd < 603; fd++) {
        MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_ACCEPT), fd));
        turn(0);
        EXPECT(last.more && last.fd == fd);
    }
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_ACCEPT), -EMFILE));
    expect_end(-EMFILE, 0);
}

OP_TEST(a_connection_accepted_just_ahead_of_a_delete_is_closed)
{
    int accepted = make_eventfd();
    MUST(tl_accept(fx.ctx, sub, &op));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_ACCEPT), accepted));
    MUST(tl_delete(fx.ctx, sub));
    two_turns();
    EXPECT(finals == 1 && last.fd == -1 && !is_open(accepted));
}

OP_TEST(a_stream_spreads_over_buffers_and_resumes_when_one_comes_back)
{
    tl_bufpool *pool;
    MUST(tl_bufpool_new(fx.ctx, 2, 4, &pool));
    MUST(tl_recv_stream(fx.ctx, sub, &op, pool));
    keeps = true;
    ck_assert_int_eq(tl_mock_feed(fx.ctx, sole(TL_REQ_RECV_STREAM), "0123456789", 10), 8);
    two_turns();
    ck_assert_str_eq(streamed, "01234567");
    ck_assert_ptr_null(tl_mock_next(fx.ctx, NULL));

    keeps = false;
    MUST(tl_buf_release(fx.ctx, kept));
    const tl_request *stream = sole(TL_REQ_RECV_STREAM);
    ck_assert_int_eq(tl_mock_feed(fx.ctx, stream, "89", 2), 2);
    ck_assert_int_eq(tl_mock_complete(fx.ctx, stream, 1), -EINVAL);
    MUST(tl_mock_complete(fx.ctx, stream, 0));
    expect_end(0, 0);
    ck_assert_str_eq(streamed, "0123456789");
}

OP_TEST(a_cancel_completes_a_held_request)
{
    MUST(tl_read(fx.ctx, sub, &op, bytes, sizeof bytes));
    sole(TL_REQ_READ);
    MUST(tl_op_cancel(fx.ctx, &op));
    expect_end(-ECANCELED, 0);
}

OP_TEST(bytes_that_beat_a_cancel_are_delivered)
{
    MUST(tl_read(fx.ctx, sub, &op, bytes, sizeof bytes));
    MUST(tl_mock_feed(fx.ctx, sole(TL_REQ_READ), "won", 3));
    MUST(tl_op_cancel(fx.ctx, &op));
    expect_end(0, 3);
}

OP_TEST(a_deadline_an_hour_away_passes_at_once)
{
    op.deadline = tl_clock(fx.ctx) + 3600 * TL_SEC;
    MUST(tl_read(fx.ctx, sub, &op, bytes, sizeof bytes));
    REPEAT_UNTIL(finals == 1, turn(TL_FOREVER));
    ck_assert_int_eq(last.error, -ETIMEDOUT);
    ck_assert_int_eq(tl_clock(fx.ctx), op.deadline);
}

OP_TEST(a_late_completion_postpones_the_drop)
{
    MUST(tl_pwrite(fx.ctx, sub, &op, "data", 4, 0));
    MUST(tl_mock_resist_cancel(fx.ctx, sole(TL_REQ_PWRITE)));
    MUST(tl_delete(fx.ctx, sub));
    turn(TL_SEC);
    const tl_request *request = sole(TL_REQ_PWRITE);
    ck_assert_int_eq(finals + drops, 0);
    MUST(tl_mock_complete(fx.ctx, request, 4));
    expect_end(0, 4);
    ck_assert_int_eq(drops, 1);
}

OP_TEST_EACH(freeing_the_loop_ends_whatever_is_held, 2)
{
    tl_remote *remote = NULL;
    if (_i)
        MUST(tl_remote_acquire(fx.ctx, &remote));
    MUST(tl_fsync(fx.ctx, sub, &op));
    MUST(tl_mock_resist_cancel(fx.ctx, sole(TL_REQ_FSYNC)));
    MUST(tl_read(fx.ctx, sub, &other, bytes, sizeof bytes));
    turn(0);
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_WAIT, -EIO));
    close_loop();
    tl_remote_release(remote);
    EXPECT(finals == 2 && drops == 1 && last.error == -ECANCELED);
}

OP_TEST_EACH(a_sync_begins_after_the_last_byte_and_is_never_retried, 4)
{
    const int outcome = (int[]){0, -EIO, -EINTR, -EAGAIN}[_i];
    MUST(tl_pwrite_sync(fx.ctx, sub, &op, "journal", 7, 100));
    MUST(tl_mock_drain(fx.ctx, sole(TL_REQ_PWRITE), bytes, 3));
    ck_assert_int_eq(sole(TL_REQ_PWRITE)->offset, 103);
    MUST(tl_mock_drain(fx.ctx, sole(TL_REQ_PWRITE), bytes + 3, sizeof bytes - 3));
    ck_assert_str_eq(bytes, "journal");
    const tl_request *sync = sole(TL_REQ_FDATASYNC);
    ck_assert_int_eq(finals, 0);
    MUST(tl_mock_complete(fx.ctx, sync, outcome));
    expect_end(outcome, 7);
}

OP_TEST(a_failed_write_is_not_synced)
{
    MUST(tl_pwrite_sync(fx.ctx, sub, &op, "journal", 7, 0));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_PWRITE), 3));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_PWRITE), -ENOSPC));
    expect_end(-ENOSPC, 3);
}

OP_TEST(a_cancel_between_write_and_sync_is_no_success)
{
    MUST(tl_pwrite_sync(fx.ctx, sub, &op, "journal", 7, 0));
    MUST(tl_mock_complete(fx.ctx, sole(TL_REQ_PWRITE), 7));
    MUST(tl_op_cancel(fx.ctx, &op));
    expect_end(-ECANCELED, 7);
}

static int64_t answer(void *arg UNUSED)
{
    return 42;
}

OP_TEST(work_runs_on_a_real_thread)
{
    MUST(tl_work(fx.ctx, sub, &op, answer, NULL));
    REPEAT_UNTIL(finals == 1, turn(TL_FOREVER));
    ck_assert_uint_eq(last.bytes, 42);
}

OP_TEST(results_that_no_kernel_could_give_are_refused)
{
    MUST(tl_read(fx.ctx, sub, &op, bytes, 4));
    const tl_request *request = sole(TL_REQ_READ);
    ck_assert_int_eq(tl_mock_complete(fx.ctx, request, 5), -EINVAL);
    ck_assert_int_eq(tl_mock_drain(fx.ctx, request, bytes, 4), -EINVAL);
    ck_assert_int_eq(tl_mock_feed(fx.ctx, request, "", 0), -EINVAL);
    ck_assert_int_eq(tl_mock_complete(fx.ctx, tl_mock_find(fx.ctx, FD, TL_REQ_SEND), 0), -ENOENT);
    MUST(tl_mock_complete(fx.ctx, request, 4));
    ck_assert_int_eq(tl_mock_complete(fx.ctx, request, 4), -ENOENT);
    ck_assert_int_eq(tl_mock_resist_cancel(fx.ctx, request), -ENOENT);
    expect_end(0, 4);

    MUST(tl_shutdown(fx.ctx, sub, &op, SHUT_WR));
    ck_assert_int_eq(tl_mock_complete(fx.ctx, sole(TL_REQ_SHUTDOWN), 1), -EINVAL);
    ck_assert_int_eq(tl_mock_feed(fx.ctx, sole(TL_REQ_SHUTDOWN), "x", 1), -EINVAL);
}
