/* Reads and writes that meet the page cache, or a disk's limits. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

#define BLOCK (4 * KIB)

static recorder a, b;

static int make_patterned_file(size_t size)
{
    int fd = make_disk_file(0);
    EXPECT(write(fd, make_pattern(size), size) == (ssize_t)size);
    return fd;
}

static bool reads_without_waiting(int fd, int64_t offset)
{
    return preadv2(fd, &(struct iovec){(char[1]){0}, 1}, 1, offset, RWF_NOWAIT) == 1;
}

static void need_disk(int fd)
{
    if (!reads_without_waiting(fd, 0))
        not_applicable("the test's directory is not on a disk");
}

/* Leaves the first `kept` bytes in the cache, and no others. */
static void evict_after(int fd, size_t kept)
{
    SYS(fsync(fd));
    EXPECT(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    EXPECT(posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM) == 0);
    EXPECT(pread(fd, make_zeroes(kept + 1), kept, 0) == (ssize_t)kept);
}

TEST(a_small_cached_read_needs_no_worker)
{
    static gate barrier;
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    int fd = make_patterned_file(3 * BLOCK);
    need_disk(fd);
    tl_sub sub = add_paused(fd);
    MUST(tl_work(fx.ctx, sub, op_of(&b), wait_at_gate, &barrier));
    unsigned char *bytes = make_zeroes(2 * BLOCK);
    MUST(tl_pread(fx.ctx, sub, op_of(&a), bytes, BLOCK, 10));
    EXPECT_END(&a, 0, BLOCK);
    EXPECT(is_pattern(bytes, BLOCK, 10));
    struct iovec iov[] = {{bytes, 7}, {bytes + 7, BLOCK}};
    MUST(tl_preadv(fx.ctx, sub, &a.op, iov, 2, 2 * BLOCK + 1));
    EXPECT_END(&a, 0, BLOCK - 1);
    EXPECT(is_pattern(bytes, BLOCK - 1, 2 * BLOCK + 1));
    barrier.open = true;
}

enum {
    COLD_READS = 64,
    APART = 16 * BLOCK,
};

static uint64_t system_calls_to_start_cold_reads(int fd, tl_sub sub)
{
    static recorder reads[COLD_READS];
    static unsigned char bytes[COLD_READS];
    evict_after(fd, 0);
    for (int i = 0; i < COLD_READS; i++)
        MUST(tl_pread(fx.ctx, sub, op_of(&reads[i]), bytes + i, 1, i * (int64_t)APART));
    uint64_t before = loop_stats().syscalls;
    turn(0);
    uint64_t made = loop_stats().syscalls - before;
    for (int i = 0; i < COLD_READS; i++)
        EXPECT_END(&reads[i], 0, 1);
    return made;
}

/* A virtual disk may answer while the read is still being started, which makes a miss a hit. */
LOOP_TEST(a_turn_starts_few_reads_of_the_device_by_trying_the_cache)
{
    int fd = make_patterned_file((size_t)COLD_READS * APART);
    need_disk(fd);
    tl_sub sub = add_paused(fd);
    WAIT_UNTIL(system_calls_to_start_cold_reads(fd, sub) < COLD_READS);
}

LOOP_TEST_EACH(a_partly_cached_read_is_whole, 4)
{
    const size_t size = 24 * BLOCK;
    int fd = make_patterned_file(size);
    evict_after(fd, _i % 2 * BLOCK);
    unsigned char *bytes = make_zeroes(size + 1);
    struct iovec iov[] = {{bytes, 100}, {bytes + 100, size - 99}};
    MUST(_i < 2 ? tl_pread(fx.ctx, add_paused(fd), op_of(&a), bytes, size, 0)
                : tl_preadv(fx.ctx, add_paused(fd), op_of(&a), iov, 2, 0));
    EXPECT_END(&a, 0, size);
    EXPECT(is_pattern(bytes, size, 0));
}

static bool cold_read_fails(int fd, tl_sub sub, unsigned char *bytes, size_t size)
{
    evict_after(fd, 0);
    MUST(tl_pread(fx.ctx, sub, flagged(&a, TL_OP_NOWAIT), bytes, size, 0));
    AWAIT(&a);
    return a.last.error != 0;
}

LOOP_TEST_EACH(a_read_that_must_not_wait_gives_what_is_cached_or_eagain, 2)
{
    const size_t size = _i ? 4 * MIB : 4 * BLOCK;
    int fd = make_patterned_file(size);
    need_disk(fd);
    tl_sub sub = add_paused(fd);
    unsigned char *bytes = make_zeroes(size);
    MUST(tl_pread(fx.ctx, sub, flagged(&a, TL_OP_NOWAIT), bytes, size, 0));
    EXPECT_END(&a, 0, size);
    EXPECT(is_pattern(bytes, size, 0));
    /* A miss starts the read, which a virtual disk may finish in time for a thousand tries. */
    WAIT_UNTIL(cold_read_fails(fd, sub, bytes, size));
    EXPECT(a.last.error == -EAGAIN && a.last.bytes == 0);
}

/* RWF_NOWAIT is refused for a buffered write by ext4, and for anything by procfs. */
LOOP_TEST(a_file_that_cannot_do_without_waiting_gives_eagain)
{
    static char text[8];
    int fd = close_at_end(SYS(open("/proc/self/comm", O_RDWR | O_CLOEXEC)));
    MUST(tl_pread(fx.ctx, add_paused(fd), flagged(&a, TL_OP_NOWAIT), text, sizeof text, 0));
    EXPECT_END(&a, -EAGAIN, 0);
    MUST(tl_pread(fx.ctx, tl_find(fx.ctx, fd), &a.op, text, 0, 0));
    EXPECT_END(&a, 0, 0);
    MUST(tl_pwrite(fx.ctx, add_paused(make_disk_file(0)), &a.op, text, sizeof text, 0));
    AWAIT(&a);
    EXPECT(a.last.error == (a.last.bytes ? 0 : -EAGAIN));
}

LOOP_TEST(a_flag_that_is_not_for_the_operation_is_refused)
{
    static char byte;
    tl_sub file = add_paused(make_file()), socket = add_paused(make_socket_pair().near);
    ck_assert_int_eq(tl_pread(fx.ctx, file, flagged(&a, TL_OP_DSYNC), &byte, 1, 0), -EINVAL);
    ck_assert_int_eq(tl_fsync(fx.ctx, file, flagged(&a, TL_OP_NOWAIT)), -EINVAL);
    ck_assert_int_eq(tl_send(fx.ctx, socket, flagged(&a, TL_OP_BACKGROUND), "x", 1, 0), -EINVAL);
    flagged(&a, TL_OP_BACKGROUND | TL_OP_POLLED);
    ck_assert_int_eq(tl_pread(fx.ctx, file, &a.op, &byte, 1, 0), -EINVAL);
    ck_assert_int_eq(tl_sync_file_range(fx.ctx, file, flagged(&a, 0), 0, 0, 8), -EINVAL);
    ck_assert_int_eq(tl_fadvise(fx.ctx, file, &a.op, 0, -1, 0), -EINVAL);
    ck_assert_int_eq(tl_ftruncate(fx.ctx, file, &a.op, -1), -EINVAL);
}

static bool is_cached(int fd, int64_t offset)
{
    unsigned char cached;
    void *page = mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, fd, offset);
    SYS(mincore(page, BLOCK, &cached));
    SYS(munmap(page, BLOCK));
    return cached & 1;
}

/* Only a clean page can be evicted. */
LOOP_TEST_EACH(a_range_is_written_back_and_evicted_even_past_four_gib, 2)
{
    const int64_t far = INT64_C(5) << 30;
    const unsigned waiting =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    int fd = make_patterned_file(BLOCK);
    need_disk(fd);
    tl_sub sub = add_paused(fd);
    EXPECT(pwrite(fd, make_pattern(BLOCK), BLOCK, far) == BLOCK);
    int64_t offset = _i ? far : (int64_t)BLOCK, size = far + (int64_t)BLOCK - offset;
    MUST(tl_sync_file_range(fx.ctx, sub, op_of(&a), offset, size, waiting));
    EXPECT_END(&a, 0, 0);
    MUST(tl_fadvise(fx.ctx, sub, &a.op, offset, size, POSIX_FADV_DONTNEED));
    EXPECT_END(&a, 0, 0);
    EXPECT(!is_cached(fd, far) && is_cached(fd, 0));
    MUST(tl_ftruncate(fx.ctx, sub, &a.op, far + 1));
    EXPECT_END(&a, 0, 0);
    EXPECT(lseek(fd, 0, SEEK_END) == far + 1);
}

static long faults_on_this_thread(void)
{
    struct rusage usage;
    SYS(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_minflt;
}

/* Whoever copies into fresh memory takes its page faults. */
TEST_EACH(no_turn_copies_much_however_the_reads_are_cut, 4)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1; /* starting one takes faults too */
    fx.ring.sq_entries = 4;
    fx.ring.cq_entries = 512;
    open_loop(opts);
    static recorder reads[256];
    static struct iovec iov[256];
    const size_t size = 16 * MIB, count = _i == 0 ? 256 : 1, part = size / count;
    int fd = make_patterned_file(size);
    if (_i == 3)
        need_disk(fd);
    tl_sub sub = add_paused(fd);
    unsigned char *bytes = make_zeroes(size);
    (void)madvise(bytes, size, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < COUNT_OF(iov); i++)
        iov[i] = (struct iovec){bytes + i * size / COUNT_OF(iov), size / COUNT_OF(iov)};
    for (size_t i = 0; i < count; i++) {
        tl_op *op = flagged(&reads[i], _i == 3 ? TL_OP_NOWAIT : 0);
        MUST(_i == 2 ? tl_preadv(fx.ctx, sub, op, iov, COUNT_OF(iov), 0)
                     : tl_pread(fx.ctx, sub, op, bytes + i * part, part, (int64_t)(i * part)));
    }
    long before = faults_on_this_thread();
    for (size_t i = 0; i < count; i++)
        EXPECT_END(&reads[i], 0, part);
    ck_assert_int_lt(faults_on_this_thread() - before, (long)(size / BLOCK / 2));
    EXPECT(is_pattern(bytes, size, 0));
}

static int write_in_some_way(int way, tl_sub sub, unsigned char *bytes, size_t size, int64_t offset)
{
    static struct iovec iov[2];
    iov[0] = (struct iovec){bytes, size / 2};
    iov[1] = (struct iovec){bytes + size / 2, size - size / 2};
    tl_op *op = flagged(&a, way / 2 == 1 ? TL_OP_DSYNC : way / 2 == 2 ? TL_OP_BACKGROUND : 0);
    return way % 2 ? (way == 7 ? tl_pwritev_sync : tl_pwritev)(fx.ctx, sub, op, iov, 2, offset)
                   : (way == 6 ? tl_pwrite_sync : tl_pwrite)(fx.ctx, sub, op, bytes, size, offset);
}

enum {
    WAYS = 8
};

TEST(a_full_disk_gives_enospc_and_the_count_of_bytes_written)
{
    const size_t room = 20 * BLOCK;
    int dir = make_small_disk(room + BLOCK).fd;
    open_loop(fixture_opts());
    put_file(dir, "kept", "old");
    int fd = close_at_end(SYS(openat(dir, "f", O_RDWR | O_CREAT | O_CLOEXEC, 0600)));
    tl_sub sub = add_paused(fd);
    unsigned char *bytes = make_pattern(32 * BLOCK), *back = make_zeroes(room);
    for (int way = 0; way < WAYS; way++) {
        MUST(write_in_some_way(way, sub, bytes, 32 * BLOCK, 100));
        EXPECT_END(&a, -ENOSPC, room - 100);
        EXPECT(pread(fd, back, room, 100) == (ssize_t)room - 100 &&
               is_pattern(back, room - 100, 0));
        SYS(ftruncate(fd, 0));
    }
    MUST(tl_replace_file(fx.ctx, sub, &a.op, dir, "kept", bytes, 32 * BLOCK, 0600));
    EXPECT_END(&a, -ENOSPC, 0);
    EXPECT(file_has(dir, "kept", "old") && entry_count(dir) == 2);
}

LOOP_TEST(direct_io_works_at_the_alignment_given_and_is_einval_off_it)
{
    tl_alignment align;
    ck_assert_int_eq(tl_direct_alignment(fx.ctx, -1, &align), -EBADF);
    int fd = make_patterned_file(4 * BLOCK);
    MUST(tl_direct_alignment(fx.ctx, fd, &align));
    EXPECT(align.memory > 0 && BLOCK % align.memory == 0 && BLOCK % align.offset == 0);
    need_disk(fd);
    SYS(fcntl(fd, F_SETFL, O_DIRECT));
    tl_sub sub = add_paused(fd);
    unsigned char *bytes = make_pattern(4 * BLOCK);
    size_t size = 2 * (size_t)align.offset;
    for (int way = 0; way < WAYS; way++) {
        MUST(write_in_some_way(way, sub, bytes + align.memory, size, align.offset));
        EXPECT_END(&a, 0, size);
        MUST(write_in_some_way(way, sub, bytes + 1, 2 * BLOCK, 0));
        EXPECT_END(&a, -EINVAL, 0);
        MUST(write_in_some_way(way, sub, bytes, size, 1));
        EXPECT_END(&a, -EINVAL, 0);
    }
    MUST(tl_pread(fx.ctx, sub, &a.op, bytes + 1, 2 * BLOCK, 0));
    EXPECT_END(&a, -EINVAL, 0);
}
