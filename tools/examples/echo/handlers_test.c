/* The echo server's handlers on the mock: socket pairs carry the bytes, and the test decides when
 * an event comes, what fails and what time it is. */
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thinloop/mock.h>

#include "tests/support/fixture.h"
#include "tools/examples/echo/echo.h"

static fd_pair ends;
static tl_sub sub;

static void serve(void)
{
    open_loop(fixture_opts());
    ends = make_socket_pair();
    MUST(echo_serve(fx.ctx, ends.near));
    sub = tl_find(fx.ctx, ends.near);
}

#define CONNECTION_TEST(name) TEST_WITH(name, 1, serve())

static void deliver(uint32_t ready)
{
    MUST(tl_mock_inject(fx.ctx, sub, ready));
    ck_assert_int_eq(turn(0), 1);
}

static uint32_t interest(void)
{
    uint32_t bits;
    MUST(tl_get_interest(fx.ctx, sub, &bits));
    return bits;
}

static void expect_echo(const char *text)
{
    char bytes[64] = "";
    SYS(read(ends.far, bytes, sizeof bytes - 1));
    ck_assert_str_eq(bytes, text);
}

static void expect_gone(void)
{
    EXPECT(!tl_get(fx.ctx, sub) && !is_open(ends.near));
}

CONNECTION_TEST(bytes_go_straight_back_with_no_change_of_interest)
{
    put(ends.far, "hello");
    deliver(TL_READ);
    expect_echo("hello");
    ck_assert_uint_eq(tl_mock_record_count(fx.ctx), 1);
}

CONNECTION_TEST(a_spurious_event_is_harmless)
{
    deliver(TL_READ);
    ck_assert_uint_eq(interest(), TL_READ);
    ck_assert_uint_eq(drain(ends.far), 0);
}

CONNECTION_TEST(a_blocked_reply_stops_reading_until_it_has_gone)
{
    size_t filler = fill(ends.near);
    put(ends.far, "first");
    deliver(TL_READ);
    ck_assert_uint_eq(interest(), TL_WRITE);
    put(ends.far, "second");
    deliver(TL_WRITE);
    ck_assert_uint_eq(drain(ends.far), filler);
    deliver(TL_WRITE);
    expect_echo("first");
    deliver(TL_READ);
    expect_echo("second");
}

CONNECTION_TEST(a_partial_write_resumes_at_the_right_byte)
{
    unsigned char sent[16000], back[sizeof sent];
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (unsigned char)(i % 251);
    SYS(setsockopt(ends.near, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)));
    ck_assert_int_eq(write(ends.far, sent, sizeof sent), sizeof sent);
    deliver(TL_READ);
    ck_assert_uint_eq(interest(), TL_WRITE);
    size_t size = (size_t)SYS(read(ends.far, back, sizeof back));
    while (interest() == TL_WRITE) {
        deliver(TL_WRITE);
        size += (size_t)SYS(read(ends.far, back + size, sizeof back - size));
    }
    ck_assert_uint_eq(size, sizeof sent);
    EXPECT(memcmp(sent, back, size) == 0);
}

CONNECTION_TEST(a_half_close_waits_for_the_reply)
{
    fill(ends.near);
    put(ends.far, "last");
    SYS(shutdown(ends.far, SHUT_WR));
    deliver(TL_READ);
    drain(ends.far);
    deliver(TL_WRITE);
    deliver(TL_READ);
    expect_gone();
    expect_echo("last");
}

CONNECTION_TEST(a_peer_that_leaves_during_a_reply_raises_no_sigpipe)
{
    fill(ends.near);
    put(ends.far, "bye");
    deliver(TL_READ);
    SYS(close(ends.far));
    deliver(TL_HANGUP);
    expect_gone();
}

CONNECTION_TEST(a_failed_modify_ends_the_connection)
{
    fill(ends.near);
    put(ends.far, "stuck");
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_MODIFY, -ENOMEM));
    deliver(TL_READ);
    expect_gone();
}

/* Returns a client that is waiting to be accepted. */
static int listen_with_client(void)
{
    int listener = make_listener();
    MUST(echo_listen(fx.ctx, listener));
    sub = tl_find(fx.ctx, listener);
    int client = connect_to(address_of(listener));
    await_fd(listener, POLLIN);
    return client;
}

LOOP_TEST(a_connection_that_cannot_be_added_is_closed)
{
    int client = listen_with_client();
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_ADD, -ENOSPC));
    deliver(TL_READ);
    await_fd(client, POLLRDHUP);
    deliver(TL_READ);
    ck_assert_uint_eq(interest(), TL_READ);
}

LOOP_TEST(out_of_fds_the_listener_rests_until_it_can_resume)
{
    listen_with_client();
    struct rlimit limit;
    SYS(getrlimit(RLIMIT_NOFILE, &limit));
    SYS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    deliver(TL_READ);
    SYS(setrlimit(RLIMIT_NOFILE, &limit));
    ck_assert_uint_eq(interest(), 0);

    MUST(tl_mock_fail(fx.ctx, TL_MOCK_MODIFY, -ENOMEM));
    REPEAT_UNTIL(interest() == TL_READ, turn(TL_FOREVER));
    ck_assert_int_eq(tl_clock(fx.ctx), TL_SEC + 2 * ECHO_BACKOFF_NS);
    int fds = open_fd_count();
    deliver(TL_READ);
    ck_assert_int_eq(open_fd_count(), fds + 1);
}
