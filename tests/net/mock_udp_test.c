/* UDP endpoints with the kernel played. */
#include "tests/net/mock_kernel.h"
#include "tests/net/udp_probe.h"

static udp_probe a;

static void open_connected(void)
{
    tl_address peer = parsed(name_of(make_private_listener()));
    connect_udp(&a, &peer);
    turns();
}

static void expect_datagram(int number, size_t size)
{
    char bytes[100];
    ck_assert_int_eq(tl_mock_drain(fx.ctx, held(TL_REQ_SENDMSG), bytes, sizeof bytes), size);
    ck_assert_mem_eq(bytes, pattern(number), size);
    turns();
}

LOOP_TEST(a_test_feeds_and_drains_one_datagram_at_a_time)
{
    a.echo = true;
    open_connected();
    for (int n = 0; n < 3; n++) {
        MUST(tl_mock_feed(fx.ctx, held(TL_REQ_RECVMSG), pattern(n), 20));
        turns();
    }
    for (int n = 0; n < 3; n++)
        expect_datagram(n, 20);
    ck_assert(!held(TL_REQ_SENDMSG) && !a.errors);
}

LOOP_TEST(a_close_waits_for_a_full_socket)
{
    open_connected();
    MUST(send_numbered(&a, 0, 20, NULL));
    turns();
    MUST(send_numbered(&a, 1, 20, NULL));
    MUST(tl_udp_close(fx.ctx, a.udp));
    expect_datagram(0, 20);
    ck_assert_int_eq(a.closes, 0);
    expect_datagram(1, 20);
    ck_assert(a.closes == 1 && a.reason == 0);
}

LOOP_TEST_EACH(an_error_is_a_datagrams_own_only_if_it_comes_twice, 2)
{
    open_connected();
    MUST(send_numbered(&a, 0, 20, NULL));
    MUST(send_numbered(&a, 1, 20, NULL));
    turns();
    complete(held(TL_REQ_SENDMSG), -EHOSTUNREACH);
    if (_i)
        complete(held(TL_REQ_SENDMSG), -EHOSTUNREACH);
    else
        expect_datagram(0, 20);
    expect_datagram(1, 20);
    ck_assert(a.errors == 1 && a.error == -EHOSTUNREACH && !a.closes);
}

LOOP_TEST(a_datagram_that_the_device_drops_is_not_sent_again)
{
    open_connected();
    MUST(send_numbered(&a, 0, 20, NULL));
    MUST(send_numbered(&a, 1, 20, NULL));
    turns();
    complete(held(TL_REQ_SENDMSG), -ENOBUFS);
    expect_datagram(1, 20);
    ck_assert(a.errors == 1 && a.error == -ENOBUFS);
}

LOOP_TEST(only_a_useless_socket_ends_the_endpoint)
{
    open_connected();
    complete(held(TL_REQ_RECVMSG), -ECONNREFUSED);
    ck_assert(a.errors == 1 && !a.closes);
    complete(held(TL_REQ_RECVMSG), -EBADF);
    ck_assert(a.errors == 1 && a.reason == -EBADF);
}
