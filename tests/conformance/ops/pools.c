/* Receiving as a stream, from a pool of buffers. */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b;
static tl_buf *kept[16];
static int kept_count;

static void check_order(recorder *record)
{
    const tl_buf *buf = record->last.buf;
    EXPECT(!buf || is_pattern(buf->data, buf->size, record->bytes - buf->size));
}

static void keep(recorder *record)
{
    check_order(record);
    if (!record->last.buf)
        return;
    EXPECT(kept_count < COUNT_OF(kept));
    MUST(tl_buf_keep(fx.ctx, record->last.buf));
    kept[kept_count++] = record->last.buf;
}

static void release_all(void)
{
    while (kept_count > 0)
        MUST(tl_buf_release(fx.ctx, kept[--kept_count]));
}

/* Starts a stream with `size` bytes of the pattern waiting, and returns the far end. */
static int start(recorder *record, tl_bufpool *pool, size_t size, void (*then)(recorder *))
{
    fd_pair pair = make_socket_pair();
    if (size)
        ck_assert_int_eq(write(pair.far, make_pattern(size), size), size);
    record->then = then;
    record->sub = add_paused(pair.near);
    MUST(tl_recv_stream(fx.ctx, record->sub, op_of(record), pool));
    return pair.far;
}

LOOP_TEST(a_pool_past_its_limits_is_refused)
{
    tl_bufpool *pool = NULL;
    ck_assert_int_eq(tl_bufpool_new(fx.ctx, 0, 1, &pool), -EINVAL);
    ck_assert_int_eq(tl_bufpool_new(fx.ctx, 1, 0, &pool), -EINVAL);
    ck_assert_int_eq(tl_bufpool_new(fx.ctx, TL_BUFPOOL_COUNT_LIMIT + 1, 1, &pool), -EINVAL);
    ck_assert_int_eq(tl_bufpool_new(fx.ctx, 1, TL_BUFPOOL_SIZE_LIMIT + 1, &pool), -EINVAL);
    ck_assert_int_eq(tl_bufpool_new(fx.ctx, SIZE_MAX, SIZE_MAX, &pool), -EINVAL);
    ck_assert_ptr_null(pool);
    MUST(tl_bufpool_free(fx.ctx, NULL));
}

static const struct {
    size_t count, size, total;
} shapes[] = {
    {1, 1, 50}, {3, 1000, 100 * KIB}, {64, 16 * KIB, MIB}, {TL_BUFPOOL_COUNT_LIMIT, 1, 40000}};

LOOP_TEST_EACH(a_stream_delivers_every_byte_in_order_and_then_the_end, COUNT_OF(shapes))
{
    static recorder end;
    size_t total = shapes[_i].total;
    tl_bufpool *pool = make_pool(shapes[_i].count, shapes[_i].size);
    fd_pair pair = make_tcp_pair();
    tl_sub sender = add_paused(pair.far);
    a.then = check_order;
    MUST(tl_recv_stream(fx.ctx, add_paused(pair.near), op_of(&a), pool));
    MUST(tl_send(fx.ctx, sender, op_of(&b), make_pattern(total), total, 0));
    MUST(tl_shutdown(fx.ctx, sender, op_of(&end), SHUT_WR));
    EXPECT_END(&a, 0, 0);
    ck_assert_uint_eq(a.bytes, total);
    ck_assert_uint_eq(tl_bufpool_available(pool), shapes[_i].count);
}

LOOP_TEST_EACH(a_read_stream_delivers_a_pipe_in_order_and_then_the_end, 3)
{
    size_t total = shapes[_i].total;
    int ends[2];
    SYS(pipe2(ends, O_NONBLOCK | O_CLOEXEC));
    tl_sub writer = add_paused(ends[1]);
    a.then = check_order;
    MUST(tl_read_stream(fx.ctx, add_paused(close_at_end(ends[0])), op_of(&a),
                        make_pool(shapes[_i].count, shapes[_i].size)));
    MUST(tl_write(fx.ctx, writer, op_of(&b), make_pattern(total), total));
    EXPECT_END(&b, 0, total);
    RUN_UNTIL(a.bytes == total);
    EXPECT_WAITING(&a);
    MUST(tl_delete(fx.ctx, writer));
    SYS(close(ends[1]));
    EXPECT_END(&a, 0, 0);
    ck_assert_uint_eq(a.bytes, total);
}

LOOP_TEST(a_read_stream_delivers_each_count_of_an_eventfd)
{
    int fd = close_at_end(SYS(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)));
    MUST(tl_read_stream(fx.ctx, add_paused(fd), op_of(&a), make_pool(2, sizeof(eventfd_t))));
    for (size_t counts = 1; counts <= 5; counts++) {
        SYS(eventfd_write(fd, counts));
        RUN_UNTIL(a.bytes == counts * sizeof(eventfd_t));
    }
    EXPECT_WAITING(&a);
    ck_assert_int_eq(a.calls, 5);
}

TEST(a_stream_survives_overflowing_a_tiny_ring)
{
    open_loop_with_tiny_ring();
    SYS(close(start(&a, make_pool(256, 3), 3000, check_order)));
    EXPECT_END(&a, 0, 0);
    ck_assert_uint_eq(a.bytes, 3000);
}

LOOP_TEST(a_reset_ends_a_stream)
{
    fd_pair pair = make_tcp_pair();
    tl_bufpool *pool = make_pool(2, 16);
    MUST(tl_recv_stream(fx.ctx, add_paused(pair.near), op_of(&a), pool));
    put(pair.far, "hello");
    RUN_UNTIL(a.bytes == 5);
    reset_connection(pair.far);
    EXPECT_END(&a, -ECONNRESET, 0);
    ck_assert_uint_eq(tl_bufpool_available(pool), 2);
}

LOOP_TEST(idle_streams_own_no_buffer)
{
    static recorder streams[50];
    int far[COUNT_OF(streams)];
    tl_bufpool *pool = make_pool(1, 16);
    for (int i = 0; i < COUNT_OF(streams); i++)
        far[i] = start(&streams[i], pool, 0, NULL);
    settle();
    ck_assert_uint_eq(tl_bufpool_available(pool), 1);
    for (int i = 0; i < COUNT_OF(streams); i++)
        put(far[i], "hello");
    for (int i = 0; i < COUNT_OF(streams); i++)
        RUN_UNTIL(streams[i].bytes == 5);
    settle();
    expect_idle();
    ck_assert_uint_eq(tl_bufpool_available(pool), 1);
}

static void keep_wrongly(recorder *record)
{
    tl_buf *buf = record->last.buf;
    if (!buf)
        return;
    ck_assert_int_eq(tl_buf_release(fx.ctx, buf), -EINVAL);
    keep(record);
    ck_assert_int_eq(tl_buf_keep(fx.ctx, buf), -EINVAL);
}

LOOP_TEST(a_buffer_is_kept_only_while_delivered_and_released_only_once)
{
    tl_bufpool *pool = make_pool(2, 16);
    start(&a, pool, 5, keep_wrongly);
    RUN_UNTIL(kept_count == 1);
    ck_assert_uint_eq(tl_bufpool_available(pool), 1);
    MUST(tl_buf_release(fx.ctx, kept[0]));
    ck_assert_int_eq(tl_buf_release(fx.ctx, kept[0]), -EINVAL);
    ck_assert_int_eq(tl_buf_keep(fx.ctx, kept[0]), -EINVAL);
    ck_assert_uint_eq(tl_bufpool_available(pool), 2);
}

static void keep_and_release(recorder *record)
{
    keep(record);
    release_all();
}

LOOP_TEST(a_buffer_kept_and_released_in_its_callback_goes_back_once)
{
    tl_bufpool *pool = make_pool(2, 4);
    SYS(close(start(&a, pool, 100, keep_and_release)));
    EXPECT_END(&a, 0, 0);
    EXPECT(a.bytes == 100 && tl_bufpool_available(pool) == 2);
}

static void keep_the_first(recorder *record)
{
    (kept_count ? check_order : keep)(record);
}

LOOP_TEST(a_kept_buffer_is_not_reused_and_holds_its_pool)
{
    tl_bufpool *pool = make_pool(2, 8);
    int far = start(&a, pool, 200, keep_the_first);
    ck_assert_int_eq(tl_bufpool_free(fx.ctx, pool), -EBUSY);
    SYS(close(far));
    EXPECT_END(&a, 0, 0);
    EXPECT(a.bytes == 200 && is_pattern(kept[0]->data, kept[0]->size, 0));
    ck_assert_int_eq(tl_bufpool_free(fx.ctx, pool), -EBUSY);
    release_all();
    MUST(tl_bufpool_free(fx.ctx, pool));
}

static void free_the_pool(recorder *record)
{
    ck_assert_int_eq(tl_bufpool_free(fx.ctx, record->arg), record->last.more ? -EBUSY : 0);
}

static void keep_buffer(recorder *record)
{
    if (record->last.buf)
        MUST(tl_buf_keep(fx.ctx, record->last.buf));
}

/* io_uring starts a ring with only a few of them. */
LOOP_TEST(a_stream_can_fill_every_buffer_of_a_large_pool)
{
    static recorder keeper = {.then = keep_buffer};
    tl_bufpool *large = make_pool(500, 4);
    fd_pair pair = make_socket_pair();
    MUST(tl_recv_stream(fx.ctx, add_paused(pair.near), op_of(&keeper), large));
    EXPECT(write(pair.far, make_pattern(4000), 4000) == 4000);
    RUN_UNTIL(keeper.calls == 500);
    expect_idle();
    EXPECT(keeper.bytes == 2000 && tl_bufpool_available(large) == 0);
}

LOOP_TEST(a_pool_may_be_freed_from_its_last_streams_final_callback)
{
    for (int round = 0; round < 10; round++) {
        a.arg = make_pool(4, 8);
        SYS(close(start(&a, a.arg, 20, free_the_pool)));
        EXPECT_END(&a, 0, 0);
    }
    ck_assert_uint_eq(a.bytes, 200);
}

static void release_on_drop(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    EXPECT(is_pattern(kept[0]->data, kept[0]->size, 0));
    release_all();
}

LOOP_TEST(pools_outlast_the_last_drop_of_a_teardown)
{
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.on_drop = release_on_drop;
    MUST(tl_add(fx.ctx, &opts, NULL, NULL));
    start(&a, make_pool(2, 8), 8, keep);
    RUN_UNTIL(kept_count == 1);
    close_loop();
    ck_assert_int_eq(kept_count, 0);
}

static void release_sent(recorder *record)
{
    MUST(record->last.error);
    MUST(tl_buf_release(fx.ctx, record->arg));
}

static void send_on(recorder *record)
{
    static recorder sends[4];
    tl_buf *buf = record->last.buf;
    if (!buf)
        return;
    recorder *send = &sends[record->calls % COUNT_OF(sends)];
    send->then = release_sent;
    send->arg = buf;
    MUST(tl_buf_keep(fx.ctx, buf));
    MUST(tl_send(fx.ctx, record->sub, op_of(send), buf->data, buf->size, 0));
}

LOOP_TEST(kept_buffers_are_sent_on_without_a_copy)
{
    const size_t total = 256 * KIB;
    fd_pair pair = make_narrow_pair(0);
    a = (recorder){.sub = add_paused(pair.near), .then = send_on};
    MUST(tl_recv_stream(fx.ctx, a.sub, op_of(&a), make_pool(4, 8 * KIB)));
    MUST(tl_send(fx.ctx, add_paused(pair.far), op_of(&b), make_pattern(total), total, 0));
    EXPECT(is_pattern(receive_while_running(pair.far, total), total, 0));
    settle();
}

LOOP_TEST(an_empty_pool_loses_nothing_and_is_not_spun_on)
{
    tl_bufpool *pool = make_pool(3, 10);
    SYS(close(start(&a, pool, 95, keep)));
    for (size_t expected = 30; expected < 95; expected += 30) {
        RUN_UNTIL(a.bytes == expected);
        EXPECT_WAITING(&a);
        expect_idle();
        EXPECT(a.bytes == expected && tl_bufpool_available(pool) == 0);
        release_all();
    }
    EXPECT_END(&a, 0, 0);
    ck_assert_uint_eq(a.bytes, 95);
}

LOOP_TEST_EACH(a_stream_that_waits_for_a_buffer_can_be_ended, 4)
{
    static recorder behind;
    tl_bufpool *pool = make_pool(1, 10);
    start(&a, pool, 10, keep);
    RUN_UNTIL(kept_count == 1);
    b.op.deadline = _i == 0 ? tl_clock(fx.ctx) + 2 * TL_MSEC : 0;
    start(&b, pool, 10, NULL);
    start(&behind, pool, 10, check_order);
    settle();
    if (_i == 3) {
        close_loop();
        EXPECT(b.last.error == -ECANCELED && behind.last.error == -ECANCELED);
        return;
    }
    if (_i > 0)
        MUST(_i == 1 ? tl_op_cancel(fx.ctx, &b.op) : tl_delete(fx.ctx, b.sub));
    EXPECT_END(&b, _i ? -ECANCELED : -ETIMEDOUT, 0);
    release_all();
    RUN_UNTIL(behind.bytes == 10);
}

LOOP_TEST(a_buffer_that_a_waiting_stream_has_no_use_for_goes_to_the_next)
{
    static recorder streams[6];
    tl_bufpool *pool = make_pool(1, 10);
    start(&a, pool, 10, keep);
    RUN_UNTIL(kept_count == 1);
    for (int i = 0; i < COUNT_OF(streams); i++)
        start(&streams[i], pool, 0, NULL);
    start(&b, pool, 10, check_order);
    settle();
    release_all();
    while (b.bytes < 10)
        turn(TL_FOREVER);
    EXPECT_WAITING(&streams[0]);
}

LOOP_TEST_EACH(bulk_senders_do_not_starve_a_quiet_one, 2)
{
    static recorder bulk[4];
    tl_bufpool *pool = make_pool(4, 16);
    for (int i = 0; i < COUNT_OF(bulk); i++)
        start(&bulk[i], pool, 64 * KIB, _i ? keep : check_order);
    int quiet = start(&a, pool, 0, NULL);
    for (size_t sent = 1; sent <= 10; sent++) {
        put(quiet, "x");
        REPEAT_UNTIL(a.bytes == sent, (release_all(), turn(10 * TL_MSEC)));
    }
    /* A wrapper may have put one's start off for all of that time. */
    for (int i = 0; i < COUNT_OF(bulk); i++)
        REPEAT_UNTIL(bulk[i].bytes > 0, (release_all(), turn(10 * TL_MSEC)));
    /* Without fair turns, some would have been served only once others had run out. */
    for (int i = 0; i < COUNT_OF(bulk); i++) {
        ck_assert_msg(bulk[i].bytes < 32 * KIB, "bulk stream %d has had %zu bytes", i,
                      bulk[i].bytes);
        bulk[i].then = NULL;
    }
}

LOOP_TEST(one_empty_pool_does_not_hold_up_another)
{
    start(&a, make_pool(1, 4), 40, keep);
    RUN_UNTIL(kept_count == 1);
    SYS(close(start(&b, make_pool(1, 4), 40, check_order)));
    EXPECT_END(&b, 0, 0);
    EXPECT(a.bytes == 4 && b.bytes == 40);
}

/* As standard input may be. */
LOOP_TEST_EACH(a_read_stream_reads_what_cannot_be_polled_to_its_end, 2)
{
    const size_t size = _i ? 1000 : 0;
    int fd = _i ? make_file() : close_at_end(SYS(open("/dev/null", O_RDONLY | O_CLOEXEC)));
    if (size)
        ck_assert_int_eq(pwrite(fd, make_pattern(size), size, 0), size);
    MUST(tl_read_stream(fx.ctx, add_paused(fd), op_of(&a), make_pool(4, 64)));
    EXPECT_END(&a, 0, 0);
    ck_assert_uint_eq(a.bytes, size);
}
