/* tl_sendfile and tl_pread_fd. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include <thinloop/extension.h>

#include "tests/conformance/ops/recorder.h"

static recorder first, second;

static int make_source(size_t size)
{
    int fd = make_file();
    EXPECT(write(fd, make_pattern(size), size) == (ssize_t)size);
    return fd;
}

LOOP_TEST_EACH(a_file_goes_through_a_narrow_socket_in_its_turn, 2)
{
    const size_t size = 200 * KIB;
    fd_pair pair = make_narrow_pair(_i);
    tl_sub sub = add_paused(pair.near);
    MUST(tl_sendfile(fx.ctx, sub, op_of(&first), make_source(size + 10), 3, size));
    MUST(tl_send(fx.ctx, sub, op_of(&second), make_pattern(size + 10) + size + 3, 5, 0));
    ck_assert(is_pattern(receive_while_running(pair.far, size + 5), size + 5, 3));
    EXPECT_END(&first, 0, size);
    EXPECT_END(&second, 0, 5);
}

LOOP_TEST(a_file_that_ends_early_is_an_error_with_a_count)
{
    tl_sub sub = add_paused(make_socket_pair().near);
    int file = make_source(100);
    MUST(tl_sendfile(fx.ctx, sub, op_of(&first), file, 40, 100));
    EXPECT_END(&first, -ENODATA, 60);
    MUST(tl_sendfile(fx.ctx, sub, op_of(&second), file, 500, 0));
    EXPECT_END(&second, 0, 0);
    ck_assert_int_eq(tl_sendfile(fx.ctx, sub, op_of(&first), -1, 0, 1), -EBADF);
    ck_assert_int_eq(tl_sendfile(fx.ctx, sub, op_of(&first), file, -1, 1), -EINVAL);
    ck_assert_int_eq(tl_sendfile(fx.ctx, sub, op_of(&first), file, 1, INT64_MAX), -EINVAL);
}

LOOP_TEST(a_file_for_direct_io_is_refused_whatever_the_socket_takes)
{
    int file = make_disk_file(O_DIRECT);
    if (file < 0)
        not_applicable("the test's directory has no O_DIRECT");
    SYS(ftruncate(file, 4096));
    MUST(tl_sendfile(fx.ctx, add_paused(make_socket_pair().near), op_of(&first), file, 0, 4096));
    EXPECT_END(&first, -EINVAL, 0);
}

TEST_EACH(a_file_that_waits_for_its_peer_holds_no_worker, 2)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    const size_t size = 200 * KIB;
    fd_pair pair = make_narrow_pair(0);
    tl_sub sub = add_paused(pair.near);
    int file = make_source(size);
    tl_op *op = op_of(&first);
    op->deadline = _i ? tl_clock(fx.ctx) + 20 * TL_MSEC : 0;
    MUST(tl_sendfile(fx.ctx, sub, op, file, 0, size));
    MUST(tl_sendfile(fx.ctx, add_paused(make_socket_pair().near), op_of(&second), file, 0, 1));
    EXPECT_END(&second, 0, 1);
    if (!_i) {
        settle();
        expect_idle();
        MUST(tl_op_cancel(fx.ctx, op));
    }
    EXPECT_END(&first, _i ? -ETIMEDOUT : -ECANCELED, drain(pair.far));
}

TEST(the_blocking_form_raises_no_sigpipe_and_leaves_the_mask)
{
    EXPECT(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    fd_pair pair = make_socket_pair();
    SYS(close(pair.far));
    tl_request request = {.watch = &(tl_watch){.fd = pair.near},
                          .kind = TL_REQ_SENDFILE,
                          .flags = make_source(10),
                          .size = 10};
    ck_assert_int_eq(tl_request_run(&request), -EPIPE);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    ck_assert(!sigismember(&mask, SIGPIPE));
}

static int64_t await_read(void *has_been_read)
{
    WAIT_UNTIL(*(atomic_bool *)has_been_read);
    return 0;
}

TEST(a_file_of_no_subscribers_is_read_though_every_other_worker_waits_for_that)
{
    static recorder waiter;
    static atomic_bool has_been_read;
    static char bytes[100];
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    tl_sub sub = add_paused(-1);
    int file = make_source(sizeof bytes);
    MUST(tl_work(fx.ctx, sub, op_of(&waiter), await_read, &has_been_read));
    MUST(tl_pread_fd(fx.ctx, sub, op_of(&first), file, bytes, sizeof bytes, 40));
    MUST(tl_pread_fd(fx.ctx, sub, op_of(&second), make_pipe().near, bytes, 1, 0));
    EXPECT_END(&first, 0, 60);
    EXPECT_END(&second, -ESPIPE, 0);
    ck_assert(is_pattern((unsigned char *)bytes, 60, 40));
    has_been_read = true;
    EXPECT_END(&waiter, 0, 0);
    ck_assert_int_eq(tl_pread_fd(fx.ctx, sub, op_of(&first), -1, bytes, 1, 0), -EBADF);
    ck_assert_int_eq(tl_pread_fd(fx.ctx, sub, op_of(&first), file, bytes, 1, -1), -EINVAL);
}
