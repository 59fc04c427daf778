/* Sends and receives with MSG_OOB. */
#include <poll.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b;

LOOP_TEST_EACH(only_the_last_byte_of_a_long_send_is_urgent, 6)
{
    const size_t size = MIB;
    unsigned char *bytes = make_pattern(size);
    struct iovec iov[] = {{bytes, size / 2}, {bytes + size / 2, size / 2}, {bytes, 0}};
    struct iovec whole = {bytes, size};
    struct msghdr message = {.msg_iov = &whole, .msg_iovlen = 1};
    fd_pair pair = make_narrow_pair(_i % 2);
    tl_sub sub = add_paused(pair.near);
    MUST(_i / 2 == 0   ? tl_send(fx.ctx, sub, op_of(&a), bytes, size, MSG_OOB)
         : _i / 2 == 1 ? tl_sendv(fx.ctx, sub, op_of(&a), iov, COUNT_OF(iov), MSG_OOB)
                       : tl_sendmsg(fx.ctx, sub, op_of(&a), &message, MSG_OOB));
    EXPECT(is_pattern(receive_while_running(pair.far, size - 1), size - 1, 0));
    EXPECT_END(&a, 0, size);
    unsigned char urgent;
    await_fd(pair.far, POLLPRI);
    EXPECT(recv(pair.far, &urgent, 1, MSG_OOB) == 1 && urgent == bytes[size - 1]);
    ck_assert_uint_eq(drain(pair.far), 0);
}

LOOP_TEST_EACH(a_socket_for_messages_refuses_urgent_data_and_sends_no_part_of_it, 2)
{
    int ends[2];
    int type = _i ? SOCK_SEQPACKET : SOCK_DGRAM;
    SYS(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
    MUST(tl_send(fx.ctx, add_paused(close_at_end(ends[0])), op_of(&a), "hello", 5, MSG_OOB));
    EXPECT_END(&a, -EOPNOTSUPP, 0);
    ck_assert_int_eq(poll_now(close_at_end(ends[1]), POLLIN), 0);
}

static char bytes[8];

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
