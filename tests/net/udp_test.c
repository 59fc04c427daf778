/* UDP endpoints: datagrams, their queue, and errors. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/net/udp_probe.h"

static udp_probe a, b;

static const char *loopback(bool ipv6)
{
    if (ipv6)
        need_ipv6();
    return ipv6 ? "[::1]:0" : "127.0.0.1:0";
}

static int port_holder;

/* A port that stays ours, and at which nobody but its own address is heard. */
static tl_address closed_port(bool ipv6)
{
    tl_address address = parsed(loopback(ipv6));
    int fd = close_at_end(SYS(socket(address.as.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
    SYS(bind(fd, &address.as.any, address.size));
    SYS(getsockname(fd, &address.as.any, &address.size));
    SYS(connect(fd, &address.as.any, address.size));
    port_holder = fd;
    return address;
}

LOOP_TEST_EACH(datagrams_keep_their_order_and_their_boundaries, 8)
{
    tl_udp_opts opts = udp_opts(&a, loopback(_i & 1));
    opts.flags = _i & 2 ? TL_UDP_NO_OFFLOAD : 0;
    a.echo = true;
    open_udp(&a, opts);
    opts = udp_opts(&b, NULL);
    opts.peer = &a.address;
    opts.flags = _i & 4 ? TL_UDP_NO_OFFLOAD : 0;
    open_udp(&b, opts);
    const size_t sizes[] = {100, 100, 100, 40, 40, 100, 0, 0, 1, 1200, 1200, 1201, 9000, 9000, 3};
    for (int round = 0, n = 0; round < 20; round++) {
        for (int i = 0; i < COUNT_OF(sizes); i++)
            MUST(send_numbered(&b, n++, sizes[i], NULL));
        ck_assert_uint_eq(tl_udp_queued_count(fx.ctx, b.udp), COUNT_OF(sizes));
        RUN_UNTIL(b.count == n);
    }
    for (int n = 0; n < b.count; n++)
        EXPECT(a.sizes[n] == sizes[n % COUNT_OF(sizes)] && b.sizes[n] == a.sizes[n]);
    ck_assert_int_eq(tl_address_port(&a.source), tl_address_port(&b.address));
    ck_assert(!a.errors && !b.errors && !b.drains);
    expect_idle();
}

LOOP_TEST(a_burst_takes_few_system_calls_and_steady_traffic_no_memory)
{
    open_udp(&a, udp_opts(&a, "127.0.0.1:0"));
    connect_udp(&b, &a.address);
    uint64_t syscalls = 0;
    size_t allocations = 0;
    for (int round = 0, n = 0; round < 8; round++) {
        if (round == 6)
            syscalls = loop_stats().syscalls, allocations = fx.memory.calls;
        for (int i = 0; i < 70; i++)
            MUST(send_numbered(&b, n++, 1200, NULL));
        RUN_UNTIL(a.count == n);
    }
    ck_assert_uint_lt(loop_stats().syscalls - syscalls, 30);
    ck_assert_uint_eq(fx.memory.calls, allocations);
}

LOOP_TEST(a_queue_takes_memory_in_proportion_to_its_datagrams)
{
    static udp_probe many[20];
    open_udp(&a, udp_opts(&a, "127.0.0.1:0"));
    a.unordered = true;
    for (int i = 0; i < COUNT_OF(many); i++)
        connect_udp(&many[i], &a.address);
    size_t before = fx.memory.bytes;
    for (int each = 1, sent = 0; each <= 2; each++) {
        for (int i = 0; i < each * COUNT_OF(many); i++)
            MUST(send_numbered(&many[i / each], sent++, 1200, NULL));
        ck_assert_uint_le(fx.memory.bytes - before, COUNT_OF(many) * (each == 1 ? 2 : 20) * KIB);
        RUN_UNTIL(a.count == sent);
    }
}

/* The receive buffer that anybody may have holds so many, which is more than one turn takes. */
LOOP_TEST(a_backlog_is_worked_off_though_nothing_more_arrives)
{
    const int backlog = 300;
    tl_udp_opts opts = udp_opts(&a, "127.0.0.1:0");
    open_udp(&a, opts);
    int fd, sender = close_at_end(SYS(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
    MUST(tl_get_fd(fx.ctx, a.udp.sub, &fd));
    SYS(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){MIB}, sizeof(int)));
    settle();
    for (int n = 0; n < backlog; n++)
        SYS(sendto(sender, pattern(n), 1, 0, &a.address.as.any, a.address.size));
    RUN_UNTIL(a.count);
    ck_assert_int_lt(a.count, backlog);
    RUN_UNTIL(a.count == backlog);
    expect_idle();
}

LOOP_TEST_EACH(the_largest_datagram_passes_and_a_larger_is_refused, 2)
{
    size_t limit = _i ? TL_UDP_IPV6_LIMIT : TL_UDP_IPV4_LIMIT;
    open_udp(&a, udp_opts(&a, loopback(_i)));
    ck_assert_int_eq(send_numbered(&a, 0, limit + 1, &a.address), -EMSGSIZE);
    ck_assert_int_eq(send_numbered(&a, 0, SIZE_MAX, &a.address), -EMSGSIZE);
    for (int n = 0; n < 2; n++)
        MUST(send_numbered(&a, n, limit, &a.address));
    RUN_UNTIL(a.count == 2);
    ck_assert(a.sizes[1] == limit && a.whole_size == limit);
}

LOOP_TEST_EACH(truncation_is_reported_and_the_endpoint_goes_on, 2)
{
    tl_udp_opts opts = udp_opts(&a, "127.0.0.1:0");
    opts.max_size = 100;
    opts.flags = _i ? TL_UDP_NO_OFFLOAD : 0;
    open_udp(&a, opts);
    connect_udp(&b, &a.address);
    for (int n = 0; n < 5; n++)
        MUST(send_numbered(&b, n, 300, NULL));
    RUN_UNTIL(a.count == 5);
    ck_assert(a.sizes[0] == 100 && a.sizes[4] == 100 && a.whole_size == 300);
    MUST(send_numbered(&b, 5, 100, NULL));
    RUN_UNTIL(a.count == 6);
    ck_assert_uint_eq(a.whole_size, 100);
}

LOOP_TEST_EACH(an_icmp_error_names_its_address_and_costs_no_other_datagram, 2)
{
    tl_address nobody = closed_port(_i);
    open_udp(&a, udp_opts(&a, loopback(_i)));
    open_udp(&b, udp_opts(&b, loopback(_i)));
    for (int n = 0; n < 40; n++) {
        MUST(send_numbered(&a, 0, 10, &nobody));
        MUST(send_numbered(&a, n, 10, &b.address));
    }
    MUST(send_numbered(&a, 0, 10, &nobody));
    RUN_UNTIL(b.count == 40 && a.errors >= 41);
    expect_idle();
    ck_assert(a.errors == 41 && a.error == -ECONNREFUSED);
    ck_assert_int_eq(tl_address_port(&a.error_to), tl_address_port(&nobody));
    MUST(send_numbered(&b, 0, 10, &a.address));
    RUN_UNTIL(a.count);
}

LOOP_TEST(a_connected_endpoint_hears_of_each_refusal)
{
    tl_address nobody = closed_port(false);
    connect_udp(&a, &nobody);
    for (int i = 1; i <= 3; i++) {
        MUST(tl_udp_send(fx.ctx, a.udp, "x", 1));
        RUN_UNTIL(a.errors == i);
        ck_assert(a.error == -ECONNREFUSED &&
                  tl_address_port(&a.error_to) == tl_address_port(&nobody));
    }
    expect_idle();
    ck_assert(a.errors == 3 && !a.closes);
}

static int twin;

/* Loopback may deliver after the send has returned, but it keeps the order. So one marker comes
 * behind the datagram, and the next behind its ICMP error. */
static void send_and_await_refusal(void)
{
    int marker = make_udp_socket();
    tl_address address = parsed(name_of(marker));
    SYS(send(twin, "x", 1, 0));
    for (int i = 0; i < 2; i++) {
        SYS(sendto(marker, "m", 1, 0, &address.as.any, address.size));
        await_fd(marker, POLLIN);
        SYS(recv(marker, NULL, 0, 0));
    }
}

/* Causes an ICMP error, as an earlier datagram's might arrive late. Then the peer comes up. */
static void refuse_once_more(tl_ctx *ctx UNUSED, tl_task *task, int status UNUSED)
{
    const tl_address *ours = task->arg;
    send_and_await_refusal();
    SYS(connect(port_holder, &ours->as.any, ours->size));
}

LOOP_TEST_EACH(two_refusals_of_earlier_datagrams_do_not_cost_the_next, 2)
{
    tl_address peer = closed_port(false);
    twin = close_at_end(SYS(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
    SYS(connect(twin, &peer.as.any, peer.size));
    tl_udp_opts opts = udp_opts(&a, NULL);
    opts.on_error = _i ? opts.on_error : NULL;
    MUST(tl_udp_adopt(fx.ctx, &opts, SYS(dup(twin)), &a.udp));
    send_and_await_refusal();
    MUST(tl_udp_send(fx.ctx, a.udp, "hello", 5));
    MUST(tl_udp_address(fx.ctx, a.udp, &a.address));
    tl_task task = tl_task_make(refuse_once_more, &a.address);
    MUST(tl_defer(fx.ctx, a.udp.sub, &task));
    RUN_UNTIL(tl_udp_queued_count(fx.ctx, a.udp) == 0);
    await_fd(port_holder, POLLIN);
    ck_assert_int_eq(recv(port_holder, (char[8]){0}, 8, MSG_DONTWAIT), 5);
}

LOOP_TEST(a_datagram_that_the_system_refuses_is_reported_alone)
{
    open_udp(&a, udp_opts(&a, "127.0.0.1:0"));
    tl_address everyone = with_port_of("127.255.255.255", &a.address);
    MUST(send_numbered(&a, 0, 10, &a.address));
    for (int i = 0; i < 3; i++)
        MUST(send_numbered(&a, 0, 10, &everyone));
    MUST(send_numbered(&a, 1, 10, &a.address));
    RUN_UNTIL(a.count == 2);
    ck_assert(a.errors == 3 && a.error == -EACCES);
    EXPECT_HOST(&a.error_to, "127.255.255.255");
}

static int set_small_mtu(tl_ctx *ctx, void *arg UNUSED, int fd, const tl_address *address UNUSED)
{
    return tl_socket_set_option(ctx, fd, IPPROTO_IPV6, IPV6_MTU, &(int){1280}, sizeof(int));
}

LOOP_TEST(datagrams_above_the_mtu_go_one_by_one)
{
    tl_udp_opts opts = udp_opts(&a, loopback(true));
    opts.on_socket = set_small_mtu;
    open_udp(&a, opts);
    for (int n = 0; n < 12;) {
        for (int i = 0; i < 4; i++)
            MUST(send_numbered(&a, n++, 3000, &a.address));
        RUN_UNTIL(a.count == n);
    }
    ck_assert_int_eq(a.errors, 0);
}

LOOP_TEST(a_full_queue_refuses_and_then_says_that_it_has_drained)
{
    tl_udp_opts opts = udp_opts(&a, "127.0.0.1:0");
    opts.max_output = 4 * KIB;
    open_udp(&a, opts);
    ck_assert_int_eq(send_numbered(&a, 0, 4 * KIB, &a.address), -EMSGSIZE);
    int n = 0, error;
    while (!(error = send_numbered(&a, n, 0, &a.address)))
        n++;
    ck_assert(error == -ENOBUFS && n > 20 && n < 60 && !a.drains);
    RUN_UNTIL(a.count == n && a.drains);
    expect_idle();
    ck_assert_int_eq(a.drains, 1);
}

LOOP_TEST(mistakes_are_refused_at_the_call)
{
    open_udp(&a, udp_opts(&a, "127.0.0.1:0"));
    tl_address local = parsed("@thinloop"), ipv6 = parsed("[::1]:1"),
               no_port = parsed("127.0.0.1:0");
    ck_assert_int_eq(send_numbered(&a, 0, 1, NULL), -EDESTADDRREQ);
    ck_assert_int_eq(send_numbered(&a, 0, 1, &local), -EAFNOSUPPORT);
    ck_assert_int_eq(send_numbered(&a, 0, 1, &ipv6), -EAFNOSUPPORT);
    ck_assert_int_eq(send_numbered(&a, 0, 1, &no_port), -EINVAL);
    tl_udp_opts opts = udp_opts(&b, NULL);
    ck_assert_int_eq(tl_udp_open(fx.ctx, &opts, NULL), -EINVAL);
    opts.address = &local;
    ck_assert_int_eq(tl_udp_open(fx.ctx, &opts, NULL), -EAFNOSUPPORT);
    opts.address = &a.address;
    ck_assert_int_eq(tl_udp_open(fx.ctx, &opts, NULL), -EADDRINUSE);
    ck_assert_int_eq(tl_udp_adopt(fx.ctx, &opts, make_listener(), NULL), -EPROTOTYPE);
    ck_assert_int_eq(tl_udp_adopt(fx.ctx, &opts, make_pipe().near, NULL), -ENOTSOCK);
    opts.flags = 0x1000;
    ck_assert_int_eq(tl_udp_open(fx.ctx, &opts, NULL), -EINVAL);
    ck_assert_int_eq(tl_udp_close(fx.ctx, (tl_udp){add_paused(-1)}), -ENOENT);
    expect_idle();
    ck_assert_int_eq(b.closes, 0);
}

static void close_self(tl_ctx *ctx, udp_probe *self)
{
    MUST(tl_udp_close(ctx, self->udp));
    EXPECT(tl_udp_send_to(ctx, self->udp, "x", 1, &self->source, NULL) == -EPIPE);
}

static void delete_self(tl_ctx *ctx, udp_probe *self)
{
    MUST(tl_delete(ctx, self->udp.sub));
}

LOOP_TEST_EACH(a_close_sends_the_queue_and_delivers_no_more, 2)
{
    a.echo = true;
    a.then = _i ? delete_self : close_self;
    open_udp(&a, udp_opts(&a, "127.0.0.1:0"));
    connect_udp(&b, &a.address);
    for (int n = 0; n < 6; n++)
        MUST(send_numbered(&b, n, 10 + n / 3, NULL));
    RUN_UNTIL(a.closes && b.count);
    ck_assert(a.count == 1 && a.reason == (_i ? -ECANCELED : 0));
}

static tl_address private_address(void)
{
    int placeholder = make_private_listener();
    return parsed(name_of(placeholder));
}

static void open_again(tl_ctx *ctx, void *arg UNUSED, tl_udp udp UNUSED, int reason UNUSED)
{
    tl_udp_opts opts = udp_opts(&b, NULL);
    opts.address = &a.address;
    MUST(tl_udp_open(ctx, &opts, &b.udp));
}

LOOP_TEST(the_port_is_free_in_on_close)
{
    tl_address address = private_address();
    tl_udp_opts opts = udp_opts(&a, NULL);
    opts.address = &address;
    opts.on_close = open_again;
    open_udp(&a, opts);
    settle();
    MUST(tl_udp_close(fx.ctx, a.udp));
    RUN_UNTIL(b.udp.sub.bits);
}

LOOP_TEST(freeing_the_loop_sends_what_is_queued)
{
    int fd = make_udp_socket();
    tl_address address = parsed(name_of(fd)), nobody = closed_port(false);
    open_udp(&a, udp_opts(&a, "127.0.0.1:0"));
    MUST(send_numbered(&a, 0, 3, &nobody));
    MUST(send_numbered(&a, 0, 7, &address));
    close_loop();
    ck_assert(a.closes == 1 && a.reason == -ECANCELED && !a.errors);
    await_fd(fd, POLLIN);
    ck_assert_uint_eq(drain(fd), 7);
}

LOOP_TEST(freeing_the_loop_sends_datagrams_above_the_mtu_too)
{
    tl_udp_opts opts = udp_opts(&a, loopback(true));
    tl_address address = *opts.address;
    int fd = close_at_end(SYS(socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
    SYS(bind(fd, &address.as.any, address.size));
    MUST(tl_socket_local(fx.ctx, fd, &address));
    opts.on_socket = set_small_mtu;
    open_udp(&a, opts);
    for (int n = 0; n < 10; n++)
        MUST(send_numbered(&a, n, 2000, &address));
    close_loop();
    size_t got = 0;
    WAIT_UNTIL((got += drain(fd)) == 20000);
}

LOOP_TEST(a_socket_that_is_shut_down_ends_its_endpoint)
{
    tl_address nobody = closed_port(false);
    connect_udp(&a, &nobody);
    int fd;
    MUST(tl_get_fd(fx.ctx, a.udp.sub, &fd));
    SYS(shutdown(fd, SHUT_RD));
    RUN_UNTIL(a.closes);
    ck_assert(a.reason == -EPIPE && !a.count);
}

/* Its own child has every fd but the socket, and so keeps a ring alive until `line` is closed. */
static noreturn void serve_until_killed(const tl_address *address, const tl_address *peer,
                                        fd_pair line)
{
    SYS(close(line.near));
    open_loop(variant_opts());
    tl_udp_opts opts = udp_opts(&a, NULL);
    opts.address = address;
    opts.peer = peer;
    open_udp(&a, opts);
    settle();
    int fd;
    MUST(tl_get_fd(fx.ctx, a.udp.sub, &fd));
    if (SYS(fork()) == 0) {
        close(fd);
        put(line.far, "ready");
        poll(&(struct pollfd){.fd = line.far, .events = POLLIN}, 1, -1);
        _exit(0);
    }
    for (;;)
        turn(TL_FOREVER);
}

TEST_EACH(the_port_is_free_as_soon_as_a_killed_process_is_reaped, 2)
{
    tl_address address = private_address(), peer = closed_port(false);
    fd_pair line = make_socket_pair();
    pid_t pid = SYS(fork());
    if (!pid)
        serve_until_killed(&address, _i ? &peer : NULL, line);
    await_fd(line.near, POLLIN);
    SYS(kill(pid, SIGKILL));
    SYS(waitpid(pid, NULL, 0));
    SYS(bind(close_at_end(socket(AF_INET, SOCK_DGRAM, 0)), &address.as.any, address.size));
}
