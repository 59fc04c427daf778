/* Streams that take only so much from the socket ahead of their callbacks. */
#include <sys/ioctl.h>
#include <unistd.h>

#include <thinloop/backend.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/conformance/ops/unregistered.h"

enum {
    TOTAL = 64 * 1024
};

static const struct {
    size_t count, size, ahead;
} shapes[] = {{64, 100, 0},    {64, 100, 1},    {64, 100, 100},   {256, 64, 1000},
              {11, 100, 1000}, {12, 100, 1000}, {4, 4096, 10000}, {1, 512, 0}};

static recorder stream;
static fd_pair pair;
static size_t bound, cancel_at, bytes_at_cancel;

static void check_bound(recorder *record)
{
    const tl_buf *buf = record->last.buf;
    if (!buf)
        return;
    size_t before = record->bytes - buf->size;
    EXPECT(is_pattern(buf->data, buf->size, before));
    int unread;
    SYS(ioctl(pair.near, FIONREAD, &unread));
    /* The buffer in hand is back in the pool only after this call, so it counts as well. */
    ck_assert_uint_le(TOTAL - (size_t)unread - before, bound);
    if (record->bytes >= cancel_at && !bytes_at_cancel) {
        bytes_at_cancel = record->bytes;
        MUST(tl_op_cancel(fx.ctx, &record->op));
    }
}

static void open_plain_or_embedded(bool embedded)
{
    tl_loop_opts opts = fixture_opts();
    if (embedded && opts.backend->pollable_fd)
        opts.flags |= TL_EMBEDDED;
    open_loop(opts);
}

TEST_EACH(a_bounded_stream_keeps_to_its_bound_before_and_after_a_cancel, 4 * COUNT_OF(shapes))
{
    open_plain_or_embedded(_i % 2);
    if (_i / 2 % 2)
        refuse_registrations(ENOMEM);
    size_t ahead = shapes[_i / 4].ahead;
    tl_bufpool *pool = make_pool(shapes[_i / 4].count, shapes[_i / 4].size);
    bound = ahead + shapes[_i / 4].size;
    pair = make_socket_pair();
    ck_assert_int_eq(write(pair.far, make_pattern(TOTAL), TOTAL), TOTAL);
    tl_sub sub = add_paused(pair.near);
    stream.then = check_bound;
    for (cancel_at = 1; cancel_at < TOTAL / 2; cancel_at += TOTAL / 8) {
        bytes_at_cancel = 0;
        MUST(tl_recv_stream_bounded(fx.ctx, sub, op_of(&stream), pool, ahead));
        EXPECT_END(&stream, -ECANCELED, 0);
        ck_assert_uint_le(stream.bytes - bytes_at_cancel, bound);
    }
    cancel_at = SIZE_MAX;
    SYS(close(pair.far));
    MUST(tl_recv_stream_bounded(fx.ctx, sub, op_of(&stream), pool, ahead));
    EXPECT_END(&stream, 0, 0);
    ck_assert_uint_eq(stream.bytes, TOTAL);
}

LOOP_TEST_EACH(a_bound_may_be_as_large_as_a_size_can_be, 3)
{
    const size_t aheads[] = {SIZE_MAX, SIZE_MAX - 1, UINT32_MAX};
    pair = make_socket_pair();
    put(pair.far, "hello");
    SYS(close(pair.far));
    MUST(tl_recv_stream_bounded(fx.ctx, add_paused(pair.near), op_of(&stream), make_pool(2, 2),
                                aheads[_i]));
    EXPECT_END(&stream, 0, 0);
    ck_assert_uint_eq(stream.bytes, 5);
}
