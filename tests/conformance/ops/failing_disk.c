/* Durability on a real device. THINLOOP_TEST_FAILING_DEVICE names a block device of 4 KiB blocks,
 * such as null_blk's, that the tests overwrite. Its first MiB works, and the next 128 KiB fail. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

#define BLOCK (4 * KIB)
#define FIRST_BAD ((int64_t)MIB)

enum {
    DEPTH = 8,
    ROUNDS = 10,
};

static recorder records[DEPTH];

static int open_device(int flags)
{
    const char *path = getenv("THINLOOP_TEST_FAILING_DEVICE");
    if (!path || !*path)
        not_applicable("it needs the guest's failing device");
    return close_at_end(SYS(open(path, O_RDWR | O_CLOEXEC | flags)));
}

/* Returns how many succeeded. Bit i of `plain` makes write i a tl_pwrite. */
static int write_side_by_side(tl_sub sub, const unsigned char *bytes, int64_t offset, int plain)
{
    for (int i = 0; i < DEPTH; i++)
        MUST((plain >> i & 1 ? tl_pwrite : tl_pwrite_sync)(fx.ctx, sub, op_of(&records[i]),
                                                           bytes + (size_t)i * BLOCK, BLOCK,
                                                           offset + i * (int64_t)BLOCK));
    int succeeded = 0;
    for (int i = 0; i < DEPTH; i++) {
        AWAIT(&records[i]);
        EXPECT(records[i].last.error == 0 || records[i].last.error == -EIO);
        succeeded += records[i].last.error == 0;
    }
    return succeeded;
}

static const struct {
    int flags, plain;
    uint64_t op_flags;
} ways[] = {
    {0, 0, 0},
    {O_DSYNC, 0x55, 0},
    {O_SYNC, 0xff, 0},
    {O_DIRECT, 0, 0},
    {O_DIRECT | O_DSYNC, 0xff, 0},
    {0, 0x55, TL_OP_DSYNC},
    {0, 0xff, TL_OP_DSYNC},
    {O_DIRECT, 0xff, TL_OP_DSYNC},
};

LOOP_TEST_EACH(no_lost_write_is_called_durable_and_later_ones_succeed, COUNT_OF(ways))
{
    int fd = open_device(ways[_i].flags);
    tl_sub sub = add_paused(fd);
    const unsigned char *bytes = make_pattern((DEPTH + ROUNDS) * BLOCK);
    for (int i = 0; i < DEPTH; i++)
        records[i].op.flags = ways[_i].op_flags;
    int lost = 0;
    for (int round = 0; round < ROUNDS; round++)
        lost += write_side_by_side(sub, bytes, FIRST_BAD, ways[_i].plain);
    ck_assert_int_eq(lost, 0);

    /* The writes that were told of a failure may have left pages that have yet to fail. */
    (void)fsync(fd);
    const size_t position = (size_t)_i * BLOCK;
    ck_assert_int_eq(write_side_by_side(sub, bytes + position, 0, ways[_i].plain), DEPTH);
    unsigned char *back = make_zeroes(DEPTH * BLOCK);
    EXPECT(pread(open_device(O_DIRECT), back, DEPTH * BLOCK, 0) == DEPTH * BLOCK);
    EXPECT(is_pattern(back, DEPTH * BLOCK, position));
}
