/* Fds that are reported ready while what waits on them can make no progress. */
#include <limits.h>
#include <linux/net_tstamp.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thinloop/backend.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/conformance/ops/unregistered.h"

static recorder in, out;
static char bytes[64];

/* A loop that backs off wakes a few dozen times in this span, and one that spins, thousands. */
static void expect_no_spin(void)
{
    settle();
    uint64_t before = loop_stats().waits;
    int64_t end = monotonic_ns() + 60 * TL_MSEC;
    for (int64_t left; (left = end - monotonic_ns()) > 0;)
        ck_assert_int_eq(turn(left), 0);
    ck_assert_uint_le(loop_stats().waits - before, 100);
    expect_idle();
}

static int make_socket(int family)
{
    return close_at_end(SYS(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
}

static void aim(int fd, int at)
{
    struct sockaddr_in address = address_of(at);
    SYS(connect(fd, (struct sockaddr *)&address, sizeof address));
}

static void set_option(int fd, int level, int name, int value)
{
    SYS(setsockopt(fd, level, name, &value, sizeof value));
}

static fd_pair with_icmp_error(void)
{
    fd_pair pair = {make_udp_socket(), make_udp_socket()};
    aim(pair.far, pair.near);
    /* A port that is ours, and takes datagrams only from somebody else. */
    int deaf = make_udp_socket();
    aim(deaf, pair.far);
    struct sockaddr_in address = address_of(deaf);
    set_option(pair.near, IPPROTO_IP, IP_RECVERR, 1);
    SYS(sendto(pair.near, "?", 1, 0, (struct sockaddr *)&address, sizeof address));
    WAIT_UNTIL(recv(pair.near, bytes, 1, 0) < 0 && errno == ECONNREFUSED);
    return pair;
}

static fd_pair connected_with_icmp_error(void)
{
    fd_pair pair = with_icmp_error();
    aim(pair.near, pair.far);
    return pair;
}

static fd_pair with_timestamp(void)
{
    fd_pair pair = make_narrow_pair(1);
    set_option(pair.near, SOL_SOCKET, SO_TIMESTAMPING,
               SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE);
    put(pair.near, "?");
    await_fd(pair.far, POLLIN);
    drain(pair.far);
    set_option(pair.near, SOL_SOCKET, SO_TIMESTAMPING, 0);
    return pair;
}

static fd_pair with_zerocopy_notice(void)
{
    fd_pair pair = make_narrow_pair(1);
    set_option(pair.near, SOL_SOCKET, SO_ZEROCOPY, 1);
    SYS(send(pair.near, "?", 1, MSG_ZEROCOPY));
    await_fd(pair.far, POLLIN);
    drain(pair.far);
    return pair;
}

/* The first two are TCP. */
static fd_pair (*const with_error_queued[])(void) = {with_timestamp, with_zerocopy_notice,
                                                     with_icmp_error, connected_with_icmp_error};

/* Those of start_input, and its last again with no buffer ring. */
enum {
    WAYS_IN = 6
};

static void start_input(int way, tl_sub sub)
{
    static struct iovec piece = {bytes, sizeof bytes};
    static struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    MUST(way == 0   ? tl_recv(fx.ctx, sub, op_of(&in), bytes, sizeof bytes, 0)
         : way == 1 ? tl_recvmsg(fx.ctx, sub, op_of(&in), &message, 0)
         : way == 2 ? tl_read(fx.ctx, sub, op_of(&in), bytes, sizeof bytes)
         : way == 3 ? tl_recv_stream(fx.ctx, sub, op_of(&in), make_pool(4, 16))
                    : tl_read_stream(fx.ctx, sub, op_of(&in), make_pool(4, 16)));
}

LOOP_TEST_EACH(a_queued_error_does_not_make_a_receive_spin, WAYS_IN *COUNT_OF(with_error_queued))
{
    fd_pair pair = with_error_queued[_i / WAYS_IN]();
    if (_i % WAYS_IN == WAYS_IN - 1)
        refuse_registrations(ENOMEM);
    await_fd(pair.near, POLLERR);
    tl_sub sub = add_paused(pair.near);
    for (size_t sent = 2; sent <= 4; sent += 2) {
        if (!tl_op_in_flight(&in.op))
            start_input(_i % WAYS_IN, sub);
        expect_no_spin();
        put(pair.far, "ab");
        RUN_UNTIL(in.bytes == sent);
    }
    EXPECT(poll_now(pair.near, POLLERR) & POLLERR);
}

static void cause_another_error(fd_pair pair)
{
    aim(pair.far, pair.far); /* so that it takes nothing from anybody else */
    struct sockaddr_in address = address_of(pair.far);
    SYS(sendto(pair.near, "?", 1, 0, (struct sockaddr *)&address, sizeof address));
}

LOOP_TEST_EACH(a_new_error_ends_a_receive_that_waits_beside_a_queued_one, 2 * 3)
{
    fd_pair pair = _i / 3 ? connected_with_icmp_error() : with_icmp_error();
    start_input(_i % 3, add_paused(pair.near));
    expect_no_spin();
    cause_another_error(pair);
    EXPECT_END(&in, -ECONNREFUSED, 0);
}

/* It comes at each stage of the wait. An embedded loop has more of them, since it hands the kernel
 * its work ahead of a turn. */
TEST_EACH(an_error_that_comes_just_after_a_vain_try_ends_the_receive, 2 * 2 * WAYS_IN)
{
    tl_loop_opts opts = fixture_opts();
    if (_i / WAYS_IN / 2 && opts.backend->pollable_fd)
        opts.flags |= TL_EMBEDDED;
    open_loop(opts);
    if (_i % WAYS_IN == WAYS_IN - 1)
        refuse_registrations(ENOMEM);
    for (int steps = 0; steps < 12; steps++) {
        fd_pair pair = _i / WAYS_IN % 2 ? connected_with_icmp_error() : with_icmp_error();
        start_input(_i % WAYS_IN, add_paused(pair.near));
        for (int step = 0; step < steps; step++)
            if (step % 2)
                turn(0);
            else if (opts.flags & TL_EMBEDDED)
                MUST(tl_loop_prepare(fx.loop, &(int64_t){0}));
        cause_another_error(pair);
        EXPECT_END(&in, -ECONNREFUSED, 0);
    }
}

LOOP_TEST_EACH(a_receive_of_a_malformed_message_says_what_is_wrong, 2)
{
    static struct iovec pieces[IOV_MAX + 1];
    static struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)};
    int fd = make_udp_socket();
    if (_i)
        aim(fd, fd);
    MUST(tl_recvmsg(fx.ctx, add_paused(fd), op_of(&in), &message, 0));
    struct sockaddr_in address = address_of(fd);
    SYS(sendto(fd, "?", 1, 0, (struct sockaddr *)&address, sizeof address));
    AWAIT(&in);
    EXPECT(in.last.error == -EMSGSIZE || in.last.error == -EINVAL); /* the ring of Linux 6.1 */
}

LOOP_TEST_EACH(shutting_down_reading_ends_any_receive_of_a_datagram, 2 * 2)
{
    int fd = make_udp_socket();
    if (_i / 2)
        aim(fd, fd);
    start_input(_i % 2, add_paused(fd));
    EXPECT_WAITING(&in);
    EXPECT(shutdown(fd, SHUT_RD) == 0 || errno == ENOTCONN); /* which it does all the same */
    EXPECT_END(&in, 0, 0);
}

LOOP_TEST_EACH(a_queued_error_does_not_make_a_send_spin, 4)
{
    const size_t size = MIB;
    fd_pair pair = with_error_queued[_i % 2]();
    await_fd(pair.near, POLLERR);
    tl_sub sub = add_paused(pair.near);
    size_t filled = 0;
    REPEAT_UNTIL(!(poll_now(pair.near, POLLOUT) & POLLOUT), filled += fill(pair.near));
    MUST(tl_send(fx.ctx, sub, op_of(&out), make_pattern(size), size, 0));
    if (_i / 2)
        start_input(0, sub);
    expect_no_spin();
    if (_i / 2) {
        put(pair.far, "ab");
        EXPECT_END(&in, 0, 2);
    }
    EXPECT(is_pattern(receive_while_running(pair.far, filled + size) + filled, size, 0));
    EXPECT_END(&out, 0, size);
}

LOOP_TEST(a_reset_ends_what_waits_beside_a_queued_error)
{
    fd_pair pair = with_timestamp();
    tl_sub sub = add_paused(pair.near);
    MUST(tl_send(fx.ctx, sub, op_of(&out), make_zeroes(MIB), MIB, 0));
    start_input(3, sub);
    expect_no_spin();
    reset_connection(pair.far);
    AWAIT(&in);
    AWAIT(&out);
    EXPECT(out.last.error == -ECONNRESET || out.last.error == -EPIPE);
}

/* Starts a send from an unconnected socket to a full one, and returns that. */
static int send_to_full_receiver(void)
{
    static struct sockaddr_un name;
    static struct iovec piece = {bytes, 1};
    static struct msghdr message = {
        .msg_name = &name, .msg_namelen = sizeof name, .msg_iov = &piece, .msg_iovlen = 1};
    int receiver = make_socket(AF_UNIX);
    SYS(bind(receiver, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)));
    SYS(getsockname(receiver, (struct sockaddr *)&name, &message.msg_namelen));
    /* Until even a socket with all of its own buffer free is turned away. */
    int sender;
    while (sendmsg(sender = make_socket(AF_UNIX), &message, 0) == 1)
        while (sendmsg(sender, &message, 0) == 1)
            continue;
    EXPECT(errno == EAGAIN && poll_now(sender, POLLOUT));
    out.sub = add_paused(sender);
    MUST(tl_sendmsg(fx.ctx, out.sub, op_of(&out), &message, 0));
    return receiver;
}

LOOP_TEST(a_datagram_for_a_full_receiver_waits_quietly_for_room)
{
    int receiver = send_to_full_receiver();
    expect_no_spin();
    SYS(recv(receiver, bytes, 1, 0));
    EXPECT_END(&out, 0, 1);
}

LOOP_TEST_EACH(a_send_that_backs_off_can_be_ended, 3)
{
    send_to_full_receiver();
    expect_no_spin();
    if (_i == 2)
        close_loop();
    else
        MUST(_i ? tl_delete(fx.ctx, out.sub) : tl_op_cancel(fx.ctx, &out.op));
    EXPECT_END(&out, -ECANCELED, 0);
}

/* An eventfd is writable while it has room for 1. */
LOOP_TEST(a_count_too_large_for_an_eventfd_waits_quietly_for_room)
{
    static const eventfd_t large = UINT64_MAX - 1;
    int fd = make_fired_eventfd();
    MUST(tl_write(fx.ctx, add_paused(fd), op_of(&out), &large, sizeof large));
    expect_no_spin();
    drain(fd);
    EXPECT_END(&out, 0, sizeof large);
}

static tl_child_event ended;

static void on_exit_of_child(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_child_event *event)
{
    ended = *event;
}

static void await_byte(int fd)
{
    await_fd(fd, POLLIN);
    drain(fd);
}

LOOP_TEST_EACH(a_child_that_its_tracer_holds_is_reported_once_it_is_let_go, 2)
{
    fd_pair to_child = make_socket_pair(), to_tracer = make_socket_pair();
    pid_t child = SYS(fork());
    if (child == 0) {
        (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0); /* for kernels with Yama */
        put(to_child.far, "!");
        await_byte(to_child.far);
        _exit(7);
    }
    await_byte(to_child.near);
    pid_t tracer = SYS(fork());
    if (tracer == 0) {
        SYS(ptrace(PTRACE_SEIZE, child, NULL, NULL));
        put(to_child.near, "!");
        SYS(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT));
        put(to_tracer.far, "!");
        await_byte(to_tracer.far);
        if (_i)
            SYS(waitpid(child, NULL, 0));
        _exit(0);
    }
    tl_child_opts opts = tl_child_make(child, on_exit_of_child, NULL);
    MUST(tl_child_add(fx.ctx, &opts, NULL));
    await_byte(to_tracer.near);
    expect_no_spin();
    put(to_tracer.near, "!");
    RUN_UNTIL(ended.pid == child);
    EXPECT(ended.exit_code == 7 && ended.error == 0);
    SYS(waitpid(tracer, NULL, 0));
}
