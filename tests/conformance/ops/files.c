/* Operations on regular files. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

#define BLOCK (4 * KIB)

static recorder a, b;
static char text[16];

static int64_t size_of(int fd)
{
    struct stat file;
    SYS(fstat(fd, &file));
    return file.st_size;
}

static bool holds_pattern(int fd, size_t size, int64_t offset)
{
    unsigned char *bytes = make_zeroes(size);
    return pread(fd, bytes, size, offset) == (ssize_t)size && is_pattern(bytes, size, 0);
}

LOOP_TEST(reads_and_writes_are_positional_even_past_four_gib)
{
    const int64_t far = INT64_C(5) << 30;
    int fd = make_file();
    tl_sub sub = add_paused(fd);
    MUST(tl_pwrite(fx.ctx, sub, op_of(&a), "hello", 5, far));
    EXPECT_END(&a, 0, 5);
    MUST(tl_pread(fx.ctx, sub, &a.op, text, 3, far + 1));
    EXPECT_END(&a, 0, 3);
    ck_assert_str_eq(text, "ell");
    EXPECT(size_of(fd) == far + 5 && lseek(fd, 0, SEEK_CUR) == 0);
    expect_idle();
}

LOOP_TEST(a_read_is_short_at_the_end_of_the_file_and_empty_past_it)
{
    int fd = make_disk_file(0);
    tl_sub sub = add_paused(fd);
    put(fd, "hello");
    MUST(tl_pread(fx.ctx, sub, op_of(&a), text, sizeof text, 2));
    MUST(tl_pread(fx.ctx, sub, op_of(&b), text + 8, 8, 100));
    EXPECT_END(&a, 0, 3);
    EXPECT_END(&b, 0, 0);
    ck_assert_str_eq(text, "llo");
}

static void split(struct iovec iov[IOV_MAX], unsigned char *bytes)
{
    for (size_t i = 0; i < IOV_MAX; bytes += i++ % 4)
        iov[i] = (struct iovec){bytes, i % 4};
}

LOOP_TEST(vectors_are_gathered_and_scattered)
{
    static struct iovec iov[IOV_MAX];
    const size_t size = IOV_MAX / 4 * (size_t)6;
    unsigned char *back = make_zeroes(size);
    int fd = make_disk_file(0);
    tl_sub sub = add_paused(fd);
    split(iov, make_pattern(size));
    MUST(tl_pwritev(fx.ctx, sub, op_of(&a), iov, IOV_MAX, 7));
    EXPECT_END(&a, 0, size);
    EXPECT(holds_pattern(fd, size, 7));
    split(iov, back);
    MUST(tl_preadv(fx.ctx, sub, &a.op, iov, IOV_MAX, 17));
    EXPECT_END(&a, 0, size - 10);
    EXPECT(is_pattern(back, size - 10, 10));
}

LOOP_TEST(a_negative_offset_or_too_many_vectors_is_refused_at_the_call)
{
    static struct iovec iov[IOV_MAX + 1];
    tl_sub sub = add_paused(make_file());
    ck_assert_int_eq(tl_pread(fx.ctx, sub, op_of(&a), text, 1, -1), -EINVAL);
    ck_assert_int_eq(tl_pwrite(fx.ctx, sub, &a.op, text, 1, -1), -EINVAL);
    ck_assert_int_eq(tl_pwrite_sync(fx.ctx, sub, &a.op, text, 1, INT64_MIN), -EINVAL);
    ck_assert_int_eq(tl_preadv(fx.ctx, sub, &a.op, iov, 1, -1), -EINVAL);
    ck_assert_int_eq(tl_pwritev(fx.ctx, sub, &a.op, iov, 1, -1), -EINVAL);
    ck_assert_int_eq(tl_fallocate(fx.ctx, sub, &a.op, 0, -1, 1), -EINVAL);
    ck_assert_int_eq(tl_preadv(fx.ctx, sub, &a.op, iov, IOV_MAX + 1, 0), -EINVAL);
    ck_assert_int_eq(tl_pwritev(fx.ctx, sub, &a.op, iov, IOV_MAX + 1, 0), -EINVAL);
    expect_idle();
}

LOOP_TEST(the_systems_error_is_the_result)
{
    tl_sub directory = add_paused(close_at_end(SYS(open(".", O_RDONLY | O_CLOEXEC))));
    MUST(tl_pread(fx.ctx, directory, op_of(&a), text, 1, 0));
    MUST(tl_pwrite(fx.ctx, directory, op_of(&b), text, 1, 0));
    EXPECT_END(&a, -EISDIR, 0);
    EXPECT_END(&b, -EBADF, 0);
}

LOOP_TEST(a_size_beyond_32_bits_is_not_cut_to_its_low_ones)
{
    const size_t size = ((size_t)1 << 32) + 2;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *room = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    EXPECT(room != MAP_FAILED);
    int fd = make_file();
    put(fd, "hello");
    MUST(tl_pread(fx.ctx, add_paused(fd), op_of(&a), room, size, 0));
    EXPECT_END(&a, 0, 5);
    fd_pair pair = make_socket_pair();
    put(pair.far, "hello");
    MUST(tl_read(fx.ctx, add_paused(pair.near), &a.op, room, size));
    EXPECT_END(&a, 0, 5);
}

LOOP_TEST_EACH(a_short_write_goes_on_until_it_fails_and_says_how_far_it_got, 3)
{
    const size_t limit = 16 * MIB;
    const int64_t offset = (int64_t)(limit - 5000);
    unsigned char *bytes = make_pattern(2 * BLOCK);
    struct iovec iov[] = {{bytes, 100}, {bytes + 100, 2 * BLOCK - 100}};
    int fd = make_file();
    tl_sub sub = add_paused(fd);
    EXPECT(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    SYS(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}));
    MUST(_i == 2
             ? tl_pwritev(fx.ctx, sub, op_of(&a), iov, 2, offset)
             : (_i ? tl_pwrite_sync : tl_pwrite)(fx.ctx, sub, op_of(&a), bytes, 2 * BLOCK, offset));
    EXPECT_END(&a, -EFBIG, 5000);
    EXPECT(holds_pattern(fd, 5000, offset));
}

LOOP_TEST(syncs_succeed_on_a_file)
{
    int fd = make_disk_file(0);
    tl_sub sub = add_paused(fd);
    MUST(tl_pwrite_sync(fx.ctx, sub, op_of(&a), make_pattern(10000), 10000, 3));
    EXPECT_END(&a, 0, 10000);
    EXPECT(holds_pattern(fd, 10000, 3));
    MUST(tl_fsync(fx.ctx, sub, &a.op));
    MUST(tl_fdatasync(fx.ctx, sub, op_of(&b)));
    EXPECT_END(&a, 0, 0);
    EXPECT_END(&b, 0, 0);
}

/* /dev/null takes any write, and cannot be synced. */
LOOP_TEST(a_write_whose_sync_fails_has_failed)
{
    tl_sub sub = add_paused(close_at_end(SYS(open("/dev/null", O_WRONLY | O_CLOEXEC))));
    MUST(tl_pwrite_sync(fx.ctx, sub, op_of(&a), "hello", 5, 0));
    EXPECT_END(&a, -EINVAL, 5);
    MUST(tl_pwrite_sync(fx.ctx, sub, &a.op, "", 0, 0));
    EXPECT_END(&a, -EINVAL, 0);
    MUST(tl_fsync(fx.ctx, sub, &a.op));
    MUST(tl_fdatasync(fx.ctx, sub, op_of(&b)));
    EXPECT_END(&a, -EINVAL, 0);
    EXPECT_END(&b, -EINVAL, 0);
}

LOOP_TEST(a_cancel_never_makes_an_unsynced_write_a_success)
{
    tl_sub sub = add_paused(close_at_end(SYS(open("/dev/null", O_WRONLY | O_CLOEXEC))));
    for (int round = 0; round < 12; round++) {
        MUST(tl_pwrite_sync(fx.ctx, sub, op_of(&a), "hello", 5, 0));
        for (int turns = 0; turns < round % 4; turns++)
            turn(0);
        (void)tl_op_cancel(fx.ctx, &a.op);
        AWAIT(&a);
        EXPECT(a.last.error == -ECANCELED || a.last.error == -EINVAL);
    }
}

LOOP_TEST(fallocate_grows_a_file_and_takes_a_mode)
{
    int fd = make_file();
    tl_sub sub = add_paused(fd);
    put(fd, "hello");
    MUST(tl_fallocate(fx.ctx, sub, op_of(&a), 0, 1000, 3000));
    EXPECT_END(&a, 0, 0);
    ck_assert_int_eq(size_of(fd), 4000);
    int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    MUST(tl_fallocate(fx.ctx, sub, &a.op, punch, 2, INT64_C(1) << 32));
    EXPECT_END(&a, 0, 0);
    SYS(pread(fd, text, 5, 0));
    ck_assert_str_eq(text, "he");
    ck_assert_int_eq(size_of(fd), 4000);
}

static void write_and_read_back_at_once(tl_sub sub, unsigned char *out, unsigned char *in)
{
    static recorder records[64];
    for (size_t i = 0; i < COUNT_OF(records); i++)
        MUST(tl_pwrite(fx.ctx, sub, op_of(&records[i]), out + i * BLOCK, BLOCK,
                       (int64_t)(i * BLOCK)));
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        EXPECT_END(&records[i], 0, BLOCK);
        MUST(tl_pread(fx.ctx, sub, &records[i].op, in + i * BLOCK, BLOCK, (int64_t)(i * BLOCK)));
    }
    for (size_t i = 0; i < COUNT_OF(records); i++)
        EXPECT_END(&records[i], 0, BLOCK);
    EXPECT(is_pattern(in, COUNT_OF(records) * BLOCK, 0));
}

/* Direct where the filesystem has that. A copy of a buffer would hardly be aligned for it. */
static tl_sub add_direct_file(void)
{
    int fd = make_disk_file(O_DIRECT);
    return add_paused(fd >= 0 ? fd : make_disk_file(0));
}

TEST(more_direct_operations_than_the_ring_holds_run_side_by_side)
{
    open_loop_with_tiny_ring();
    write_and_read_back_at_once(add_direct_file(), make_pattern(64 * BLOCK),
                                make_zeroes(64 * BLOCK));
}

LOOP_TEST(buffers_work_inside_outside_and_across_a_registered_region)
{
    unsigned char *bytes = make_pattern(128 * BLOCK);
    unsigned char *in = memset(bytes + 64 * BLOCK, 0, 64 * BLOCK);
    int registered;
    WAIT_UNTIL((registered = tl_register_region(fx.ctx, bytes + 32 * BLOCK, 64 * BLOCK + 512)) !=
               -ENOMEM);
    MUST(registered);
    ck_assert_int_eq(tl_register_region(fx.ctx, bytes, BLOCK), -EEXIST);
    write_and_read_back_at_once(add_direct_file(), bytes, in);
}

LOOP_TEST(an_empty_or_oversized_region_is_refused)
{
    ck_assert_int_eq(tl_register_region(fx.ctx, text, 0), -EINVAL);
    ck_assert_int_eq(tl_register_region(fx.ctx, text, 1024 * MIB + 1), -EINVAL);
}
