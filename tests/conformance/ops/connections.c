/* Accepting and connecting. */
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b;

static int make_socket(int family)
{
    return close_at_end(SYS(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
}

static void check_connection(recorder *record)
{
    if (record->last.error)
        return;
    EXPECT(SYS(fcntl(record->last.fd, F_GETFL)) & O_NONBLOCK);
    EXPECT(SYS(fcntl(record->last.fd, F_GETFD)) & FD_CLOEXEC);
    EXPECT(record->last.bytes == 0);
}

LOOP_TEST(an_accept_takes_one_connection_non_blocking_and_close_on_exec)
{
    int listener = make_listener();
    a.then = check_connection;
    MUST(tl_accept(fx.ctx, add_paused(listener), op_of(&a)));
    EXPECT_WAITING(&a);
    int first = connect_to(address_of(listener));
    connect_to(address_of(listener));
    EXPECT_END(&a, 0, 0);
    put(a.last.fd, "hello");
    await_fd(first, POLLIN);
    expect_idle();
    await_fd(listener, POLLIN);
}

TEST(an_accept_stream_takes_every_connection_until_it_is_cancelled)
{
    open_loop_with_tiny_ring();
    int listener = make_listener();
    a.then = check_connection;
    MUST(tl_accept_stream(fx.ctx, add_paused(listener), op_of(&a)));
    for (int burst = 1, total = 0; burst <= 64; burst *= 4) {
        for (int i = 0; i < burst; i++, total++)
            connect_to(address_of(listener));
        RUN_UNTIL(a.calls == total);
    }
    expect_idle();
    ck_assert_int_eq(a.finals, 0);
    MUST(tl_op_cancel(fx.ctx, &a.op));
    EXPECT_END(&a, -ECANCELED, 0);
}

LOOP_TEST(accepting_on_what_does_not_listen_fails)
{
    MUST(tl_accept(fx.ctx, add_paused(make_socket(AF_INET)), op_of(&a)));
    MUST(tl_accept_stream(fx.ctx, add_paused(make_pipe().near), op_of(&b)));
    EXPECT_END(&a, -EINVAL, 0);
    EXPECT_END(&b, -ENOTSOCK, 0);
}

LOOP_TEST(running_out_of_fds_ends_an_accept_stream_and_loses_no_connection)
{
    int listener = make_listener();
    tl_sub sub = add_paused(listener);
    connect_to(address_of(listener));
    await_fd(listener, POLLIN);
    struct rlimit limit;
    SYS(getrlimit(RLIMIT_NOFILE, &limit));
    int lowest_free = SYS(dup(listener));
    SYS(close(lowest_free));
    SYS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, limit.rlim_max}));
    MUST(tl_accept_stream(fx.ctx, sub, op_of(&a)));
    AWAIT(&a);
    SYS(setrlimit(RLIMIT_NOFILE, &limit));
    ck_assert_int_eq(a.last.error, -EMFILE);
    expect_idle();
    MUST(tl_accept(fx.ctx, sub, &a.op));
    EXPECT_END(&a, 0, 0);
}

static struct sockaddr_in target;

static void connect_to_target(recorder *record)
{
    record->sub = add_paused(make_socket(AF_INET));
    MUST(tl_connect(fx.ctx, record->sub, op_of(record), (struct sockaddr *)&target, sizeof target));
}

LOOP_TEST(a_send_may_be_queued_behind_a_connect)
{
    static recorder accepted;
    int listener = make_listener();
    target = address_of(listener);
    MUST(tl_accept(fx.ctx, add_paused(listener), op_of(&accepted)));
    connect_to_target(&a);
    MUST(tl_send(fx.ctx, a.sub, op_of(&b), "hello", 5, 0));
    EXPECT_END(&a, 0, 0);
    EXPECT_END(&b, 0, 5);
    EXPECT_END(&accepted, 0, 0);
    ck_assert_str_eq((char *)receive_while_running(accepted.last.fd, 5), "hello");
}

LOOP_TEST(a_connect_to_a_port_with_no_listener_is_refused)
{
    int bound = make_socket(AF_INET);
    target = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    SYS(bind(bound, (struct sockaddr *)&target, sizeof target));
    target = address_of(bound);
    connect_to_target(&a);
    EXPECT_END(&a, -ECONNREFUSED, 0);
    expect_idle();
}

LOOP_TEST_EACH(a_connect_that_gets_no_answer_can_be_ended, 2)
{
    /* A listener whose backlog is full ignores further SYNs. */
    int listener = make_listener();
    SYS(listen(listener, 0));
    target = address_of(listener);
    connect_to(target);
    await_fd(listener, POLLIN);
    a.op.deadline = _i ? tl_clock(fx.ctx) + 5 * TL_MSEC : 0;
    connect_to_target(&a);
    if (!_i) {
        EXPECT_WAITING(&a);
        expect_idle();
        MUST(tl_op_cancel(fx.ctx, &a.op));
    }
    EXPECT_END(&a, _i ? -ETIMEDOUT : -ECANCELED, 0);
}

LOOP_TEST(a_unix_connect_to_a_full_backlog_gives_eagain)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = make_socket(AF_UNIX);
    SYS(bind(listener, name, sizeof address.sun_family));
    SYS(getsockname(listener, name, &size));
    SYS(listen(listener, 0));
    MUST(tl_connect(fx.ctx, add_paused(make_socket(AF_UNIX)), op_of(&a), name, size));
    EXPECT_END(&a, 0, 0);
    MUST(tl_connect(fx.ctx, add_paused(make_socket(AF_UNIX)), op_of(&b), name, size));
    EXPECT_END(&b, -EAGAIN, 0);
}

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
