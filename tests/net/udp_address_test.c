/* UDP endpoints: wildcards, groups, given sockets and pools. */
#include <net/if.h>
#include <netinet/udp.h>

#include "tests/net/udp_probe.h"

static udp_probe a, b, c;

/* Lets a socket be bound to every address and still be reached by loopback alone. */
static int keep_to_loopback(tl_ctx *ctx, void *arg UNUSED, int fd, const tl_address *address UNUSED)
{
    return tl_socket_set_option(ctx, fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3);
}

static void open_everywhere(udp_probe *self, const char *wildcard, uint64_t flags)
{
    if (wildcard[0] == '[')
        need_ipv6();
    tl_udp_opts opts = udp_opts(self, wildcard);
    opts.flags = flags;
    opts.on_socket = keep_to_loopback;
    self->echo = true;
    open_udp(self, opts);
}

/* A connected endpoint hears only from the very address that it asked. */
LOOP_TEST_EACH(a_reply_leaves_from_the_address_that_was_asked, 3)
{
    const char *asked[] = {"127.8.9.10", "127.8.9.10", "[::1]"};
    const char *seen[] = {"127.8.9.10", "[::ffff:127.8.9.10]", "[::1]"};
    open_everywhere(&a, _i ? "[::]:0" : ":0", TL_UDP_DUAL_STACK);
    tl_address peer = with_port_of(asked[_i], &a.address);
    connect_udp(&b, &peer);
    for (int n = 0; n < 5; n++)
        MUST(send_numbered(&b, n, 50, NULL));
    RUN_UNTIL(b.count == 5);
    EXPECT_HOST(&a.local, seen[_i]);
    EXPECT_HOST(&a.destination, seen[_i]);
    ck_assert_int_eq(tl_address_port(&a.local), tl_address_port(&a.address));
    ck_assert_uint_eq(a.interface, if_nametoindex("lo"));
}

LOOP_TEST(an_endpoint_for_ipv6_alone_does_not_hear_ipv4)
{
    open_everywhere(&a, "[::]:0", TL_UDP_IPV6_ONLY);
    int fd, only = 0;
    MUST(tl_get_fd(fx.ctx, a.udp.sub, &fd));
    SYS(getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only, &(socklen_t){sizeof only}));
    ck_assert_int_eq(only, 1);
}

LOOP_TEST_EACH(a_send_in_the_version_of_ip_that_the_socket_lacks_is_refused, 3)
{
    need_ipv6();
    if (_i)
        open_udp(&a, udp_opts(&a, _i == 1 ? "[::1]:0" : "[::ffff:127.0.0.1]:0"));
    else
        open_everywhere(&a, "[::]:0", TL_UDP_IPV6_ONLY);
    tl_address ipv4 = with_port_of("127.0.0.1", &a.address),
               ipv6 = with_port_of("[::1]", &a.address);
    ck_assert_int_eq(send_numbered(&a, 0, 1, _i == 2 ? &ipv6 : &ipv4), -EAFNOSUPPORT);
    MUST(send_numbered(&a, 0, 1, _i == 2 ? &ipv4 : &ipv6));
    RUN_UNTIL(a.count);
}

LOOP_TEST(a_broadcast_is_answered_from_an_address_of_ours)
{
    open_everywhere(&a, ":0", 0);
    tl_udp_opts opts = udp_opts(&b, "127.0.0.1:0");
    opts.flags = TL_UDP_BROADCAST;
    open_udp(&b, opts);
    tl_address everyone = with_port_of("127.255.255.255", &a.address);
    MUST(send_numbered(&b, 0, 5, &everyone));
    RUN_UNTIL(b.count);
    EXPECT_HOST(&a.destination, "127.255.255.255");
    EXPECT_HOST(&b.source, "127.0.0.1");
}

LOOP_TEST_EACH(a_group_reaches_its_members_alone, 2)
{
    uint32_t lo = if_nametoindex("lo");
    open_everywhere(&a, _i ? "[::]:0" : ":0", TL_UDP_REUSEADDR | TL_UDP_DUAL_STACK);
    tl_address_text name;
    open_everywhere(&c, tl_address_name(&a.address, &name), TL_UDP_REUSEADDR | TL_UDP_DUAL_STACK);
    tl_udp_opts opts = udp_opts(&b, "127.0.0.1:0");
    opts.multicast_interface = lo;
    opts.multicast_hops = 1;
    open_udp(&b, opts);
    tl_address group = with_port_of("239.255.77.77", &a.address);
    MUST(tl_udp_join(fx.ctx, a.udp, &group, lo));
    MUST(send_numbered(&b, 0, 5, &group));
    RUN_UNTIL(b.count == 1);
    EXPECT_HOST(&a.destination, _i ? "[::ffff:239.255.77.77]" : "239.255.77.77");
    ck_assert_int_eq(c.count, 0);
    MUST(tl_udp_join(fx.ctx, c.udp, &a.destination, lo));
    MUST(tl_udp_leave(fx.ctx, a.udp, &group, lo));
    c.unordered = true;
    MUST(send_numbered(&b, 1, 5, &group));
    RUN_UNTIL(b.count == 2);
    ck_assert(a.count == 1 && c.count == 1);
    ck_assert_int_eq(tl_udp_leave(fx.ctx, a.udp, &group, lo), -EADDRNOTAVAIL);
    tl_address ipv6_group = parsed("[ff01::77]:0");
    ck_assert_int_eq(tl_udp_join(fx.ctx, a.udp, &ipv6_group, lo), _i ? 0 : -EAFNOSUPPORT);
}

LOOP_TEST(a_given_socket_delivers_what_was_waiting_in_it)
{
    int fd = SYS(socket(AF_INET, SOCK_DGRAM, 0));
    tl_udp_opts opts = udp_opts(&a, ":0");
    ck_assert_int_eq(tl_udp_adopt(fx.ctx, &opts, fd, NULL), -EINVAL);
    MUST(keep_to_loopback(fx.ctx, NULL, fd, NULL));
    SYS(bind(fd, &opts.address->as.any, opts.address->size));
    MUST(tl_socket_local(fx.ctx, fd, &a.address));
    tl_address peer = with_port_of("127.8.9.10", &a.address);
    connect_udp(&b, &peer);
    MUST(send_numbered(&b, 0, 5, NULL));
    RUN_UNTIL(poll_now(fd, POLLIN));
    a.echo = true;
    MUST(tl_udp_adopt(fx.ctx, &opts, fd, &a.udp));
    RUN_UNTIL(b.count);
}

LOOP_TEST_EACH(a_given_socket_keeps_its_gro_setting_and_its_datagrams_apart, 2)
{
    int fd = close_at_end(SYS(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0))), gro = _i;
    tl_udp_opts opts = udp_opts(&a, "127.0.0.1:0");
    SYS(setsockopt(fd, IPPROTO_UDP, UDP_GRO, &gro, sizeof gro));
    SYS(bind(fd, &opts.address->as.any, opts.address->size));
    MUST(tl_socket_local(fx.ctx, fd, &a.address));
    connect_udp(&b, &a.address);
    for (int n = 0; n < 5; n++)
        MUST(send_numbered(&b, n, 100, NULL));
    RUN_UNTIL(poll_now(fd, POLLIN));
    opts.flags = _i ? TL_UDP_NO_OFFLOAD : 0;
    opts.max_size = 100;
    MUST(tl_udp_adopt(fx.ctx, &opts, SYS(dup(fd)), &a.udp));
    RUN_UNTIL(a.count == 5);
    ck_assert_uint_eq(a.sizes[4], 100);
    SYS(getsockopt(fd, IPPROTO_UDP, UDP_GRO, &gro, &(socklen_t){sizeof gro}));
    ck_assert_int_eq(gro, _i);
}

LOOP_TEST_EACH(a_given_socket_queues_errors_only_for_an_on_error, 2)
{
    int fd = close_at_end(SYS(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0))), queues = -1;
    tl_udp_opts opts = udp_opts(&a, "127.0.0.1:0");
    SYS(bind(fd, &opts.address->as.any, opts.address->size));
    opts.on_error = _i ? opts.on_error : NULL;
    MUST(tl_udp_adopt(fx.ctx, &opts, SYS(dup(fd)), &a.udp));
    SYS(getsockopt(fd, IPPROTO_IP, IP_RECVERR, &queues, &(socklen_t){sizeof queues}));
    ck_assert_int_eq(queues, _i);
}

LOOP_TEST(a_stranger_that_came_before_the_connect_is_not_heard)
{
    int fd = SYS(socket(AF_INET, SOCK_DGRAM, 0));
    tl_udp_opts opts = udp_opts(&a, "127.0.0.1:0");
    SYS(bind(fd, &opts.address->as.any, opts.address->size));
    MUST(tl_socket_local(fx.ctx, fd, &a.address));
    connect_udp(&b, &a.address);
    connect_udp(&c, &a.address);
    MUST(send_numbered(&c, 7, 1, NULL));
    RUN_UNTIL(poll_now(fd, POLLIN));
    MUST(tl_socket_connect(fx.ctx, fd, &b.address));
    MUST(tl_udp_adopt(fx.ctx, &opts, fd, &a.udp));
    MUST(send_numbered(&b, 0, 2, NULL));
    RUN_UNTIL(a.count);
    ck_assert_uint_eq(a.sizes[0], 2);
}

/* Among this many, a kernel that may pick a shared port is all but sure to. */
LOOP_TEST(a_port_that_is_picked_is_not_one_that_is_being_shared)
{
    static bool taken[65536];
    for (int i = make_room_for_fds(1600) / 2; i > 0; i--) {
        tl_address address = parsed("127.0.0.1:0");
        tl_udp_opts opts = tl_udp_make(&address, NULL, NULL);
        opts.flags = TL_UDP_REUSEPORT;
        open_udp(&a, opts);
        EXPECT(!taken[tl_address_port(&a.address)]);
        taken[tl_address_port(&a.address)] = true;
    }
}

enum {
    THREADS = 3
};

static tl_udp each[THREADS];
static atomic_int heard[THREADS], closes;
static int sockets_allowed;

static void count_and_reply(tl_ctx *ctx, void *arg UNUSED, tl_udp udp, const tl_datagram *datagram)
{
    heard[tl_index_in_pool(ctx)]++;
    MUST(tl_udp_reply(ctx, udp, datagram->data, datagram->size, datagram));
}

static void count_close(tl_ctx *ctx, void *arg UNUSED, tl_udp udp, int reason UNUSED)
{
    EXPECT(udp.sub.bits == each[tl_index_in_pool(ctx)].sub.bits);
    closes++;
}

static int allow_some(tl_ctx *ctx UNUSED, void *arg UNUSED, int fd UNUSED,
                      const tl_address *address UNUSED)
{
    return sockets_allowed-- > 0 ? 0 : -EPERM;
}

LOOP_TEST_EACH(a_pool_shares_a_port_or_opens_nothing, 2)
{
    const int loops = _i ? THREADS : 1;
    tl_pool *pool;
    WAIT_UNTIL(tl_pool_start(fx.ctx, _i ? THREADS : 0, NULL, &pool) != -ENOMEM);
    tl_address address = parsed(name_of(make_private_listener()));
    address.as.ipv4.sin_port = 0;
    tl_udp_opts opts = tl_udp_make(&address, count_and_reply, NULL);
    opts.on_close = count_close;
    opts.on_socket = allow_some;
    sockets_allowed = loops - 1;
    ck_assert_int_eq(tl_udp_open_on_pool(pool, &opts, each, NULL), -EPERM);
    sockets_allowed = loops;
    MUST(tl_udp_open_on_pool(pool, &opts, each, &address));
    for (int i = 0; i < loops; i++) {
        while (!heard[i]) {
            b = (udp_probe){0};
            connect_udp(&b, &address);
            MUST(send_numbered(&b, 0, 5, NULL));
            RUN_UNTIL(b.count);
            MUST(tl_udp_close(fx.ctx, b.udp));
            RUN_UNTIL(b.closes);
        }
    }
    MUST(tl_pool_stop(pool));
    close_loop();
    ck_assert_int_eq(closes, loops);
}
