/* Datagrams and ancillary data. */
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b, c;
static char text[16];
static struct iovec into_text = {text, sizeof text};

LOOP_TEST(a_datagram_goes_to_its_address_and_tells_its_senders)
{
    int sender = make_udp_socket();
    int receiver = make_udp_socket();
    struct sockaddr_in to = address_of(receiver);
    struct sockaddr_storage from;
    struct iovec parts[] = {{"hel", 3}, {"lo", 2}};
    struct msghdr out = {&to, sizeof to, parts, 2, NULL, 0, 0};
    struct msghdr in = {&from, sizeof from, &into_text, 1, NULL, 0, 0};
    MUST(tl_recvmsg(fx.ctx, add_paused(receiver), op_of(&a), &in, 0));
    EXPECT_WAITING(&a);
    MUST(tl_sendmsg(fx.ctx, add_paused(sender), op_of(&b), &out, 0));
    EXPECT_END(&b, 0, 5);
    EXPECT_END(&a, 0, 5);
    ck_assert_str_eq(text, "hello");
    ck_assert_uint_eq(in.msg_namelen, sizeof(struct sockaddr_in));
    ck_assert_uint_eq(((struct sockaddr_in *)&from)->sin_port, address_of(sender).sin_port);
}

LOOP_TEST(datagrams_keep_their_bounds_and_may_be_empty)
{
    fd_pair pair = make_datagram_pair();
    tl_sub sub = add_paused(pair.near);
    struct iovec parts[] = {{"c", 1}, {"de", 2}};
    MUST(tl_send(fx.ctx, sub, op_of(&a), "ab", 2, 0));
    MUST(tl_send(fx.ctx, sub, op_of(&b), "", 0, 0));
    MUST(tl_sendv(fx.ctx, sub, op_of(&c), parts, 2, 0));
    EXPECT_END(&c, 0, 3);
    ck_assert_int_eq(recv(pair.far, text, sizeof text, 0), 2);
    ck_assert_int_eq(recv(pair.far, text, sizeof text, 0), 0);
    ck_assert_int_eq(recv(pair.far, text, sizeof text, 0), 3);
}

LOOP_TEST_EACH(a_datagram_that_does_not_fit_is_flagged_or_measured, 2)
{
    fd_pair pair = make_datagram_pair();
    struct msghdr in = {.msg_iov = &into_text, .msg_iovlen = 1};
    put(pair.far, "twenty bytes of text");
    MUST(tl_recvmsg(fx.ctx, add_paused(pair.near), op_of(&a), &in, _i ? MSG_TRUNC : 0));
    EXPECT_END(&a, 0, _i ? 20 : sizeof text);
    EXPECT(in.msg_flags & MSG_TRUNC);
}

LOOP_TEST(a_datagram_too_big_to_send_fails_whole)
{
    int fd = make_udp_socket();
    struct sockaddr_in to = address_of(fd);
    struct iovec all = {make_zeroes(70 * KIB), 70 * KIB};
    struct msghdr out = {&to, sizeof to, &all, 1, NULL, 0, 0};
    MUST(tl_sendmsg(fx.ctx, add_paused(fd), op_of(&a), &out, 0));
    EXPECT_END(&a, -EMSGSIZE, 0);
}

typedef struct {
    struct msghdr header;
    struct iovec iov;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} fd_message;

static struct msghdr *prepare(fd_message *message, void *bytes, size_t size)
{
    message->iov = (struct iovec){bytes, size};
    message->header = (struct msghdr){.msg_iov = &message->iov,
                                      .msg_iovlen = 1,
                                      .msg_control = message->control,
                                      .msg_controllen = sizeof message->control};
    return &message->header;
}

static void attach(struct msghdr *message, int fd)
{
    struct cmsghdr *control = message->msg_control;
    control->cmsg_len = CMSG_LEN(sizeof fd);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
}

static bool close_attached(const struct msghdr *message)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    int fd;
    if (!control)
        return false;
    memcpy(&fd, CMSG_DATA(control), sizeof fd);
    ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    return SYS(close(fd)) == 0;
}

LOOP_TEST(an_fd_goes_once_with_a_long_message_and_arrives_close_on_exec)
{
    static fd_message out, in;
    const size_t size = 50 * KIB;
    unsigned char *received = make_zeroes(size);
    fd_pair pair = make_narrow_pair(0);
    tl_sub receiver = add_paused(pair.far);
    attach(prepare(&out, make_pattern(size), size), make_eventfd());
    MUST(tl_sendmsg(fx.ctx, add_paused(pair.near), op_of(&a), &out.header, 0));
    int fds = 0;
    while (b.bytes < size) {
        prepare(&in, received + b.bytes, size - b.bytes);
        MUST(tl_recvmsg(fx.ctx, receiver, op_of(&b), &in.header, 0));
        AWAIT(&b);
        MUST(b.last.error);
        fds += close_attached(&in.header);
    }
    EXPECT_END(&a, 0, size);
    EXPECT(fds == 1 && b.calls > 1 && is_pattern(received, size, 0));
}

static char bytes[8];

LOOP_TEST(shutting_down_reading_ends_a_receive_that_waits_for_a_datagram)
{
    tl_sub sub = add_paused(make_datagram_pair().near);
    MUST(tl_recv(fx.ctx, sub, op_of(&a), bytes, sizeof bytes, 0));
    EXPECT_WAITING(&a);
    MUST(tl_shutdown(fx.ctx, sub, op_of(&b), SHUT_RD));
    EXPECT_END(&a, 0, 0);
}
