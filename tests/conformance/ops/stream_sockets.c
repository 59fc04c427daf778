/* Reading and writing on stream sockets and pipes. */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/ops/kinds.h"

static recorder a, b, c;
static char text[16];

static fd_pair (*const makers[])(void) = {make_socket_pair, make_tcp_pair, make_pipe};

LOOP_TEST_EACH(a_read_waits_then_gives_what_there_is_then_the_end, COUNT_OF(makers))
{
    fd_pair pair = makers[_i]();
    tl_sub sub = add_paused(pair.near);
    MUST(tl_read(fx.ctx, sub, op_of(&a), text, sizeof text));
    EXPECT_WAITING(&a);
    expect_idle();
    put(pair.far, "hello");
    EXPECT_END(&a, 0, 5);
    ck_assert_str_eq(text, "hello");
    EXPECT(a.last.fd == -1 && !a.last.buf);

    MUST(tl_read(fx.ctx, sub, &a.op, text, sizeof text));
    EXPECT_WAITING(&a);
    SYS(close(pair.far));
    EXPECT_END(&a, 0, 0);
}

LOOP_TEST(an_eventfd_is_read_and_written)
{
    static uint64_t in, out = 42;
    tl_sub sub = add_paused(make_eventfd());
    MUST(tl_read(fx.ctx, sub, op_of(&a), &in, sizeof in));
    EXPECT_WAITING(&a);
    MUST(tl_write(fx.ctx, sub, op_of(&b), &out, sizeof out));
    EXPECT_END(&a, 0, sizeof in);
    EXPECT_END(&b, 0, sizeof out);
    ck_assert_uint_eq(in, 42);
}

LOOP_TEST(inbound_operations_take_the_bytes_in_the_order_submitted)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    static struct iovec iov = {text + 4, 2};
    static struct msghdr message = {.msg_iov = &iov, .msg_iovlen = 1};
    MUST(tl_read(fx.ctx, sub, op_of(&a), text, 2));
    MUST(tl_recv(fx.ctx, sub, op_of(&b), text + 2, 2, 0));
    MUST(tl_recvmsg(fx.ctx, sub, op_of(&c), &message, 0));
    settle();
    put(pair.far, "abcdefg");
    EXPECT_END(&c, 0, 2);
    ck_assert_str_eq(text, "abcdef");
    EXPECT(a.ended_at < b.ended_at && b.ended_at < c.ended_at);
}

LOOP_TEST(a_peek_leaves_the_bytes)
{
    fd_pair pair = make_tcp_pair();
    MUST(tl_recv(fx.ctx, add_paused(pair.near), op_of(&a), text, sizeof text, MSG_PEEK));
    put(pair.far, "hello");
    EXPECT_END(&a, 0, 5);
    ck_assert_uint_eq(drain(pair.near), 5);
}

LOOP_TEST(urgent_data_is_sent_and_received)
{
    fd_pair pair = make_tcp_pair();
    MUST(tl_send(fx.ctx, add_paused(pair.far), op_of(&a), "!", 1, MSG_OOB));
    EXPECT_END(&a, 0, 1);
    await_fd(pair.near, POLLPRI);
    MUST(tl_recv(fx.ctx, add_paused(pair.near), op_of(&b), text, 1, MSG_OOB));
    EXPECT_END(&b, 0, 1);
    ck_assert_str_eq(text, "!");
}

LOOP_TEST(a_reset_is_a_reads_error)
{
    fd_pair pair = make_tcp_pair();
    MUST(tl_recv(fx.ctx, add_paused(pair.near), op_of(&a), text, sizeof text, 0));
    settle();
    reset_connection(pair.far);
    EXPECT_END(&a, -ECONNRESET, 0);
    expect_idle();
}

LOOP_TEST(an_operation_that_fails_does_not_stop_those_behind_it)
{
    fd_pair ends = make_pipe();
    tl_sub sub = add_paused(ends.far);
    MUST(tl_send(fx.ctx, sub, op_of(&a), "no", 2, 0));
    MUST(tl_write(fx.ctx, sub, op_of(&b), "yes", 3));
    EXPECT_END(&a, -ENOTSOCK, 0);
    EXPECT_END(&b, 0, 3);
    ck_assert_uint_eq(drain(ends.near), 3);
}

LOOP_TEST(a_write_goes_through_a_pipe_many_times_its_size)
{
    fd_pair ends = make_pipe();
    MUST(tl_write(fx.ctx, add_paused(ends.far), op_of(&a), make_pattern(MIB), MIB));
    EXPECT_WAITING(&a);
    EXPECT(is_pattern(receive_while_running(ends.near, MIB), MIB, 0));
    EXPECT_END(&a, 0, MIB);
}

LOOP_TEST_EACH(sends_of_every_kind_keep_their_order_through_short_writes, 2)
{
    static recorder d, end;
    const size_t part = (_i ? 300 : 30) * KIB + 1;
    unsigned char *bytes = make_pattern(4 * part);
    struct iovec iov[] = {{bytes + part, 1},
                          {bytes, 0},
                          {bytes + part + 1, part - 1},
                          {bytes + 2 * part, part / 2},
                          {bytes + 2 * part + part / 2, part - part / 2}};
    struct iovec original[COUNT_OF(iov)];
    memcpy(original, iov, sizeof iov);
    struct msghdr message = {.msg_iov = iov + 3, .msg_iovlen = 2};
    fd_pair pair = make_narrow_pair(_i);
    tl_sub sub = add_paused(pair.near);
    MUST(tl_send(fx.ctx, sub, op_of(&a), bytes, part, MSG_MORE));
    MUST(tl_sendv(fx.ctx, sub, op_of(&b), iov, 3, 0));
    MUST(tl_sendmsg(fx.ctx, sub, op_of(&c), &message, 0));
    MUST(tl_write(fx.ctx, sub, op_of(&d), bytes + 3 * part, part));
    MUST(tl_shutdown(fx.ctx, sub, op_of(&end), SHUT_WR));

    EXPECT(is_pattern(receive_while_running(pair.far, 4 * part), 4 * part, 0));
    EXPECT_END(&end, 0, 0);
    EXPECT(a.bytes == part && b.bytes == part && c.bytes == part && d.bytes == part);
    EXPECT(a.ended_at < b.ended_at && b.ended_at < c.ended_at && c.ended_at < d.ended_at);
    EXPECT(memcmp(original, iov, sizeof iov) == 0 && message.msg_iov == iov + 3);
    await_fd(pair.far, POLLRDHUP);
}

LOOP_TEST(a_send_takes_as_many_vectors_as_the_system_does)
{
    static struct iovec iov[IOV_MAX];
    const size_t each = 61;
    unsigned char *bytes = make_pattern(IOV_MAX * each);
    for (size_t i = 0; i < IOV_MAX; i++)
        iov[i] = (struct iovec){bytes + i * each, each};
    fd_pair pair = make_narrow_pair(0);
    MUST(tl_sendv(fx.ctx, add_paused(pair.near), op_of(&a), iov, IOV_MAX, 0));
    EXPECT(is_pattern(receive_while_running(pair.far, IOV_MAX * each), IOV_MAX * each, 0));
    EXPECT_END(&a, 0, IOV_MAX * each);
}

LOOP_TEST(sending_nothing_succeeds)
{
    tl_sub sub = add_paused(make_socket_pair().near);
    MUST(tl_send(fx.ctx, sub, op_of(&a), text, 0, 0));
    MUST(tl_sendv(fx.ctx, sub, op_of(&b), NULL, 0, 0));
    MUST(tl_write(fx.ctx, sub, op_of(&c), text, 0));
    EXPECT_END(&a, 0, 0);
    EXPECT_END(&b, 0, 0);
    EXPECT_END(&c, 0, 0);
}

LOOP_TEST(a_send_that_is_stuck_does_not_hold_up_a_read)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    fill(pair.near);
    MUST(tl_send(fx.ctx, sub, op_of(&a), "x", 1, 0));
    MUST(tl_read(fx.ctx, sub, op_of(&b), text, sizeof text));
    put(pair.far, "hello");
    EXPECT_END(&b, 0, 5);
    EXPECT_WAITING(&a);
}

LOOP_TEST_EACH(a_send_waits_quietly_on_a_full_half_closed_socket, 2)
{
    fd_pair pair = make_narrow_pair(_i);
    SYS(shutdown(pair.far, SHUT_WR));
    await_fd(pair.near, POLLRDHUP);
    MUST(tl_send(fx.ctx, add_paused(pair.near), op_of(&a), make_pattern(MIB), MIB, 0));
    EXPECT_WAITING(&a);
    expect_idle();
    EXPECT(is_pattern(receive_while_running(pair.far, MIB), MIB, 0));
    EXPECT_END(&a, 0, MIB);
}

static volatile sig_atomic_t broken_pipes;

static void count_broken_pipe(int signo UNUSED)
{
    broken_pipes++;
}

LOOP_TEST_EACH(no_send_to_a_socket_raises_sigpipe, 2)
{
    static recorder records[KIND_COUNT];
    EXPECT(signal(SIGPIPE, count_broken_pipe) != SIG_ERR);
    for (int kind = WRITE; kind <= SENDMSG; kind++) {
        subject it = make_subject(kind);
        MUST(submit_to(&it, op_of(&records[kind])));
        if (_i)
            settle();
        SYS(shutdown(it.far, SHUT_RDWR));
        EXPECT_END(&records[kind], -EPIPE, 0);
    }
    ck_assert_int_eq(broken_pipes, 0);
}

LOOP_TEST(a_write_to_a_pipe_with_no_reader_fails)
{
    EXPECT(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    fd_pair ends = make_pipe();
    MUST(tl_write(fx.ctx, add_paused(ends.far), op_of(&a), make_zeroes(MIB), MIB));
    RUN_UNTIL(poll_now(ends.near, POLLIN));
    SYS(close(ends.near));
    AWAIT(&a);
    EXPECT(a.last.error == -EPIPE && a.bytes > 0 && a.bytes < MIB);
}

LOOP_TEST(a_shutdown_waits_for_the_sends_before_it_and_fails_those_after)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    size_t filler = fill(pair.near);
    MUST(tl_send(fx.ctx, sub, op_of(&a), "x", 1, 0));
    MUST(tl_shutdown(fx.ctx, sub, op_of(&b), SHUT_WR));
    MUST(tl_send(fx.ctx, sub, op_of(&c), "y", 1, 0));
    EXPECT_WAITING(&b);
    ck_assert_int_eq(poll_now(pair.far, POLLRDHUP), 0);
    ck_assert_int_eq(receive_while_running(pair.far, filler + 1)[filler], 'x');
    EXPECT_END(&b, 0, 0);
    EXPECT_END(&c, -EPIPE, 0);
}

LOOP_TEST(shutting_down_reading_ends_a_waiting_read)
{
    tl_sub sub = add_paused(make_tcp_pair().near);
    MUST(tl_read(fx.ctx, sub, op_of(&a), text, sizeof text));
    settle();
    MUST(tl_shutdown(fx.ctx, sub, op_of(&b), SHUT_RD));
    EXPECT_END(&a, 0, 0);
    EXPECT_END(&b, 0, 0);
}
