/* Operations on a file while the process can start no thread. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

enum {
    NOBODY = 65534
};

static recorder a;

static int submit_kind(int kind, tl_sub sub)
{
    if (kind == 0)
        return tl_pwrite_sync(fx.ctx, sub, op_of(&a), "hello", 5, 0);
    return kind == 1 ? tl_fsync(fx.ctx, sub, op_of(&a))
                     : tl_fallocate(fx.ctx, sub, op_of(&a), 0, 0, 100);
}

/* Root is exempt from RLIMIT_NPROC. */
static void give_up_root(void)
{
    if (getuid() == 0 && setresuid(NOBODY, NOBODY, 0) != 0)
        not_applicable("this root cannot become another user, as it can in the guest");
}

TEST_EACH(a_lack_of_threads_is_reported_as_a_shortage, 3)
{
    int fd = make_disk_file(0);
    bool was_root = getuid() == 0;
    give_up_root();
    open_loop(fixture_opts());
    tl_sub sub = add_paused(fd);
    struct rlimit usual;
    SYS(getrlimit(RLIMIT_NPROC, &usual));
    SYS(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, usual.rlim_max}));
    MUST(submit_kind(_i, sub));
    AWAIT(&a);
    SYS(setrlimit(RLIMIT_NPROC, &usual));
    ck_assert_int_eq(a.last.error, -EAGAIN);

    MUST(submit_kind(_i, sub));
    EXPECT_END(&a, 0, _i ? 0 : 5);
    close_loop();
    if (was_root)
        SYS(setresuid(0, 0, 0));
}

/* The guest's files are in memory, which the ring never reads without a worker. */
TEST(a_large_cached_read_in_the_ring_can_do_without_a_thread)
{
    const size_t size = 2 * MIB;
    only_on_backend("io_uring");
    const char *device = getenv("THINLOOP_TEST_POLLED_DEVICE");
    if (!device || getuid() != 0)
        not_applicable("it needs the guest's device");
    int fd = close_at_end(SYS(open(device, O_RDONLY | O_CLOEXEC)));
    unsigned char *bytes = make_zeroes(size);
    EXPECT(pread(fd, bytes, size, 0) == (ssize_t)size);
    give_up_root();
    open_loop(fixture_opts());
    struct rlimit usual;
    SYS(getrlimit(RLIMIT_NPROC, &usual));
    SYS(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, usual.rlim_max}));
    MUST(tl_pread(fx.ctx, add_paused(fd), op_of(&a), bytes, size, 0));
    EXPECT_END(&a, 0, size);
    SYS(setrlimit(RLIMIT_NPROC, &usual));
    close_loop();
    SYS(setresuid(0, 0, 0));
}
