/* Positioned reads and writes on fds that have no position. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a;
static char bytes[8] = "1234567";
static const struct iovec iov = {bytes, sizeof bytes};

static void expect_no_writes(tl_sub sub)
{
    MUST(tl_pwrite(fx.ctx, sub, op_of(&a), bytes, sizeof bytes, 0));
    EXPECT_END(&a, -ESPIPE, 0);
    MUST(tl_pwritev(fx.ctx, sub, &a.op, &iov, 1, 5));
    EXPECT_END(&a, -ESPIPE, 0);
    MUST(tl_pwrite_sync(fx.ctx, sub, &a.op, bytes, sizeof bytes, 0));
    EXPECT_END(&a, -ESPIPE, 0);
}

static void expect_no_position(tl_sub sub)
{
    MUST(tl_pread(fx.ctx, sub, op_of(&a), bytes, sizeof bytes, 0));
    EXPECT_END(&a, -ESPIPE, 0);
    MUST(tl_preadv(fx.ctx, sub, &a.op, &iov, 1, 5));
    EXPECT_END(&a, -ESPIPE, 0);
    expect_no_writes(sub);
}

static fd_pair make_terminal(void)
{
    const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
    int master = close_at_end(SYS(posix_openpt(flags)));
    char name[64];
    SYS(unlockpt(master));
    MUST(-ptsname_r(master, name, sizeof name));
    return (fd_pair){master, close_at_end(SYS(open(name, flags)))};
}

static fd_pair (*const makers[])(void) = {make_pipe, make_socket_pair, make_tcp_pair,
                                          make_terminal};

LOOP_TEST_EACH(a_stream_has_no_position_and_loses_no_byte, COUNT_OF(makers))
{
    fd_pair pair = makers[_i]();
    put(pair.far, "hello");
    await_fd(pair.near, POLLIN);
    expect_no_position(add_paused(pair.near));
    expect_no_position(add_paused(pair.far));
    ck_assert_uint_eq(drain(pair.near), 5);
}

LOOP_TEST(an_eventfd_has_no_position_though_it_can_seek)
{
    int fd = make_fired_eventfd();
    expect_no_position(add_paused(fd));
    ck_assert_uint_eq(drain(fd), 8);
}

LOOP_TEST(a_file_may_have_a_position_for_reading_alone)
{
    tl_sub sub = add_paused(close_at_end(SYS(open("/proc/self/comm", O_RDWR | O_CLOEXEC))));
    MUST(tl_pread(fx.ctx, sub, op_of(&a), bytes, 1, 0));
    EXPECT_END(&a, 0, 1);
    expect_no_writes(sub);
}

LOOP_TEST(a_subscriber_whose_file_gives_way_to_a_pipe_has_no_position)
{
    tl_sub sub = add_paused(make_file());
    MUST(tl_pwrite(fx.ctx, sub, op_of(&a), bytes, 1, 0));
    EXPECT_END(&a, 0, 1);
    MUST(tl_set_fd(fx.ctx, sub, make_pipe().far));
    MUST(tl_write(fx.ctx, sub, &a.op, bytes, 1));
    EXPECT_END(&a, 0, 1);
    expect_no_position(sub);
}

LOOP_TEST(a_file_is_examined_once_and_not_for_each_operation)
{
    static recorder records[200];
    only_unwrapped();
    tl_sub sub = add_paused(make_file());
    MUST(tl_pwrite(fx.ctx, sub, op_of(&a), bytes, 1, 0));
    EXPECT_END(&a, 0, 1);
    uint64_t before = loop_stats().syscalls;
    for (int i = 0; i < COUNT_OF(records); i++)
        MUST(tl_pwrite(fx.ctx, sub, op_of(&records[i]), bytes, 1, i));
    turn(0);
    ck_assert_uint_lt(loop_stats().syscalls - before, COUNT_OF(records) / 4);
}
