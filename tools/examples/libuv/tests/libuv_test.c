#include <poll.h>
#include <signal.h>
#include <sys/param.h>

#include "tests/support/fds.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"
#include "tools/examples/service/tests/resident.h"

#define LIBUV "tools/examples/libuv/libuv"

/* All but poll, the last, which has no fd for an outer loop to watch. */
#define EMBEDDING_BACKENDS (CHILD_BACKENDS - 1)

TEST_EACH(the_inner_loop_serves_and_the_outer_one_sleeps, EMBEDDING_BACKENDS)
{
    child server = child_start(child_backend(_i), ARGS(LIBUV));
    int clients[8];
    for (int i = 0; i < COUNT_OF(clients); i++)
        clients[i] = close_at_end(child_connect(&server));
    for (int round = 0; round < 200; round++) {
        int echoed = -1;
        send_all(clients[round % COUNT_OF(clients)], &round, sizeof round);
        recv_all(clients[round % COUNT_OF(clients)], &echoed, sizeof echoed);
        EXPECT(echoed == round);
    }
    child_await_sleep(&server);
    ck_assert_int_eq(child_kill(&server, SIGINT), 0);
    expect_closed(clients[0]);
}

TEST_EACH(an_inner_timer_wakes_the_outer_loop, EMBEDDING_BACKENDS)
{
    child server = child_start(child_backend(_i), ARGS(LIBUV, "--idle", "200"));
    int64_t start = monotonic_ns();
    expect_closed(close_at_end(child_connect(&server)));
    ck_assert_int_ge(monotonic_ns() - start, 200 * 1000 * 1000);
    child_stop(&server);
}

TEST_EACH(it_serves_a_listener_that_it_is_given, EMBEDDING_BACKENDS)
{
    int listener = make_listener();
    int fd = close_at_end(socket_to(listener));
    child server = child_start_on(listener, child_backend(_i), ARGS(LIBUV));
    char echoed = 0;
    send_all(fd, "x", 1);
    recv_all(fd, &echoed, 1);
    EXPECT(echoed == 'x');
    child_stop(&server);
}

TEST(a_backend_that_cannot_be_embedded_says_so)
{
    child_expect_refusal(ARGS(LIBUV, "--port", "0", "--backend", "poll"), 1, "not supported");
}

/* It sends for as long as the server takes any, and reads only when it cannot. */
TEST_EACH(a_client_that_reads_late_is_held_back_and_loses_nothing, EMBEDDING_BACKENDS)
{
    static char bytes[1 << 20];
    child server = child_start(child_backend(_i), ARGS(LIBUV));
    int fd = close_at_end(child_connect(&server));
    size_t sent = 0;
    size_t received = 0;
    while (sent < 96 * sizeof bytes) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 50) == 1)
            sent += (size_t)SYS(send(fd, bytes, sizeof bytes, MSG_DONTWAIT | MSG_NOSIGNAL));
        else
            for (; received < sent; received += MIN(sent - received, sizeof bytes))
                recv_all(fd, bytes, MIN(sent - received, sizeof bytes));
    }
    expect_resident_under(&server, 32);
    child_stop(&server);
}
