/* Polled storage. THINLOOP_TEST_POLLED_DEVICE names a block device with poll queues, such as
 * null_blk's, whose first blocks the tests overwrite. */
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>

#include "tests/conformance/ops/recorder.h"

#define BLOCK (4 * KIB)

static recorder a, b;

static tl_op *polled(recorder *record)
{
    record->op.flags = TL_OP_POLLED;
    return op_of(record);
}

static void open_polling_loop(void)
{
    fx.ring.flags |= TL_IO_URING_IOPOLL;
    open_loop_with_tiny_ring();
}

LOOP_TEST(a_polled_operation_needs_a_loop_that_polls)
{
    tl_sub sub = add_paused(make_file());
    unsigned char *bytes = make_zeroes(BLOCK);
    ck_assert_int_eq(tl_pread(fx.ctx, sub, polled(&a), bytes, BLOCK, 0), -EOPNOTSUPP);
    ck_assert_int_eq(tl_pwrite(fx.ctx, sub, polled(&a), bytes, BLOCK, 0), -EOPNOTSUPP);
    expect_idle();
}

TEST(polling_a_file_that_cannot_be_polled_is_a_clear_error)
{
    open_polling_loop();
    int fd = make_file();
    put(fd, "hello");
    tl_sub sub = add_paused(fd);
    unsigned char *bytes = make_zeroes(BLOCK);
    int submitted = tl_pread(fx.ctx, sub, polled(&a), bytes, BLOCK, 0);
    if (submitted == 0)
        EXPECT_END(&a, -EOPNOTSUPP, 0);
    else
        ck_assert_int_eq(submitted, -EOPNOTSUPP);
    MUST(tl_pread(fx.ctx, sub, op_of(&b), bytes, BLOCK, 0));
    EXPECT_END(&b, 0, 5);
    expect_idle();
}

static recorder records[32];

static void submit_all(tl_sub sub, unsigned char *bytes, bool write)
{
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        tl_op *op = polled(&records[i]);
        int64_t offset = (int64_t)(i * BLOCK);
        MUST(write ? (i % 2 ? tl_pwrite : tl_pwrite_sync)(fx.ctx, sub, op, bytes + offset, BLOCK,
                                                          offset)
                   : tl_pread(fx.ctx, sub, op, bytes + offset, BLOCK, offset));
    }
}

/* With no timeout, since no interrupt would end a sleep. */
static void expect_all_done(void)
{
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        while (tl_op_in_flight(&records[i].op))
            turn(TL_FOREVER);
        EXPECT_END(&records[i], 0, BLOCK);
    }
}

static void prepare_read(struct io_uring_sqe *sqe, int fd, void *arg)
{
    io_uring_prep_read(sqe, fd, arg, BLOCK, BLOCK);
}

static void poll_a_custom_read(tl_sub sub)
{
    static const tl_custom_kind kind = {sizeof kind, "read", .prepare = prepare_read};
    unsigned char *back = make_zeroes(BLOCK);
    MUST(tl_custom(fx.ctx, sub, polled(&b), &kind, back));
    while (tl_op_in_flight(&b.op))
        turn(TL_FOREVER);
    EXPECT(b.last.bytes == BLOCK && is_pattern(back, BLOCK, BLOCK));
}

static void use_polled_device(const char *path)
{
    const size_t size = COUNT_OF(records) * BLOCK;
    unsigned char *back = make_zeroes(size);
    tl_sub sub = add_paused(close_at_end(SYS(open(path, O_RDWR | O_DIRECT | O_CLOEXEC))));
    MUST(tl_register_region(fx.ctx, back, size / 2));
    submit_all(sub, make_pattern(size), true);
    expect_all_done();
    submit_all(sub, back, false);
    MUST(tl_send(fx.ctx, add_paused(make_socket_pair().near), op_of(&a), "x", 1, 0));
    expect_all_done();
    EXPECT_END(&a, 0, 1);
    EXPECT(is_pattern(back, size, 0));
    poll_a_custom_read(sub);
    expect_idle();

    submit_all(sub, back, false);
    turn(0);
    close_loop();
    for (size_t i = 0; i < COUNT_OF(records); i++)
        EXPECT(records[i].finals == 3);
}

/* The test's own disk may or may not have poll queues. */
static void use_any_disk(int fd)
{
    unsigned char *bytes = make_pattern(BLOCK);
    unsigned char *back = make_zeroes(BLOCK);
    tl_sub sub = add_paused(fd);
    MUST(tl_pwrite_sync(fx.ctx, sub, op_of(&a), bytes, BLOCK, 0));
    EXPECT_END(&a, 0, BLOCK);
    MUST(tl_pread(fx.ctx, sub, polled(&b), back, BLOCK, 0));
    AWAIT(&b);
    EXPECT(b.last.error == -EOPNOTSUPP || (b.last.error == 0 && is_pattern(back, BLOCK, 0)));
    expect_idle();
}

TEST(a_device_is_polled_if_it_has_poll_queues)
{
    const char *device = getenv("THINLOOP_TEST_POLLED_DEVICE");
    int fd = make_disk_file(O_DIRECT);
    open_polling_loop();
    only_on_backend("io_uring");
    if (device && *device)
        use_polled_device(device);
    else if (fd >= 0)
        use_any_disk(fd);
    else
        not_applicable("with no O_DIRECT here, it needs the guest's polled device");
}
