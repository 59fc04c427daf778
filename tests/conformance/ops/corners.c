/* Operations on fds whose readiness does not tell what the system call will do. */
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b;
static char bytes[8];

LOOP_TEST(a_waiting_receive_does_not_hide_why_a_connect_failed)
{
    int deaf = close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    static struct sockaddr_in address = {.sin_family = AF_INET};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    SYS(bind(deaf, (struct sockaddr *)&address, sizeof address));
    address = address_of(deaf);
    tl_sub sub = add_paused(
        close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))));
    MUST(tl_connect(fx.ctx, sub, op_of(&a), (struct sockaddr *)&address, sizeof address));
    MUST(tl_recv(fx.ctx, sub, op_of(&b), bytes, sizeof bytes, 0));
    EXPECT_END(&a, -ECONNREFUSED, 0);
    AWAIT(&b);
}

LOOP_TEST(urgent_data_is_received_after_a_receive_that_had_to_wait)
{
    fd_pair pair = make_tcp_pair();
    tl_sub sub = add_paused(pair.near);
    MUST(tl_recv(fx.ctx, sub, op_of(&a), bytes, sizeof bytes, 0));
    EXPECT_WAITING(&a);
    put(pair.far, "x");
    EXPECT_END(&a, 0, 1);
    SYS(send(pair.far, "!", 1, MSG_OOB));
    await_fd(pair.near, POLLPRI);
    MUST(tl_recv(fx.ctx, sub, op_of(&b), bytes, 1, MSG_OOB));
    EXPECT_END(&b, 0, 1);
    ck_assert_int_eq(bytes[0], '!');
}

LOOP_TEST(shutting_down_reading_ends_a_receive_that_waits_for_a_datagram)
{
    int ends[2];
    SYS(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
    close_at_end(ends[1]);
    tl_sub sub = add_paused(close_at_end(ends[0]));
    MUST(tl_recv(fx.ctx, sub, op_of(&a), bytes, sizeof bytes, 0));
    EXPECT_WAITING(&a);
    MUST(tl_shutdown(fx.ctx, sub, op_of(&b), SHUT_RD));
    EXPECT_END(&a, 0, 0);
}

LOOP_TEST(shutting_down_a_unix_listener_ends_its_accept)
{
    int fd = close_at_end(SYS(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
    /* With only a family, it is given an abstract name. */
    SYS(bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)));
    SYS(listen(fd, 1));
    MUST(tl_accept(fx.ctx, add_paused(fd), op_of(&a)));
    EXPECT_WAITING(&a);
    SYS(shutdown(fd, SHUT_RD));
    EXPECT_END(&a, -EINVAL, 0);
}

LOOP_TEST(a_deadline_of_for_ever_never_passes)
{
    tl_op *op = op_of(&a);
    op->deadline = TL_FOREVER;
    MUST(tl_recv(fx.ctx, add_paused(make_socket_pair().near), op, bytes, sizeof bytes, 0));
    EXPECT_WAITING(&a);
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
