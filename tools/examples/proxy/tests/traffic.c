#include "tools/examples/proxy/tests/traffic.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "tests/support/fds.h"

int accept_next(int listener)
{
    await_fd(listener, POLLIN);
    return SYS(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

void close_route(route ends)
{
    close(ends.client);
    close(ends.target);
}

void expect_relay(int from, int to)
{
    char heard[sizeof from];
    send_all(from, &from, sizeof from);
    recv_all(to, heard, sizeof heard);
    EXPECT(memcmp(heard, &from, sizeof from) == 0);
}

int how_it_ends(int fd)
{
    char byte;
    ssize_t received = TEMP_FAILURE_RETRY(recv(fd, &byte, 1, 0));
    EXPECT(received <= 0);
    return received < 0 ? errno : 0;
}

void half_close(int first, int second)
{
    SYS(shutdown(first, SHUT_WR));
    ck_assert_int_eq(how_it_ends(second), 0);
    expect_relay(second, first);
    close(second);
    ck_assert_int_eq(how_it_ends(first), 0);
    close(first);
}

/* A stream of bytes that repeats at a prime distance, so that no lost buffer goes unseen. */

enum {
    PERIOD = 250007
};

static char pattern[2 * PERIOD];

typedef struct {
    int from, to;
    int64_t size, sent, received;
} stream;

/* Sends until the proxy has taken nothing for `patience_ms`. */
static void push(stream *flow, int patience_ms)
{
    struct pollfd writable = {.fd = flow->from, .events = POLLOUT};
    while (flow->sent < flow->size && poll(&writable, 1, patience_ms) > 0) {
        size_t size = MIN(PERIOD, flow->size - flow->sent);
        ssize_t sent = send(flow->from, pattern + flow->sent % PERIOD, size, MSG_DONTWAIT);
        EXPECT(sent > 0 || errno == EAGAIN);
        flow->sent += MAX(sent, 0);
        if (flow->sent == flow->size)
            SYS(shutdown(flow->from, SHUT_WR));
    }
}

static void pull(stream *flow)
{
    static char heard[PERIOD];
    int size = SYS(TEMP_FAILURE_RETRY(recv(flow->to, heard, sizeof heard, 0)));
    EXPECT(size > 0 && memcmp(heard, pattern + flow->received % PERIOD, size) == 0);
    flow->received += size;
}

/* The writer always goes first, and eight times the reader waits until everything has backed up. */
void send_to_slow_reader(int from, int to, int64_t size)
{
    for (uint32_t i = 0; i < PERIOD; i++)
        pattern[i] = pattern[PERIOD + i] = (char)(i * i * 2654435761u >> 24);
    stream flow = {.from = from, .to = to, .size = size};
    for (int64_t next_stall = 0; flow.received < size; pull(&flow)) {
        bool stall = flow.received >= next_stall;
        next_stall += stall ? size / 8 : 0;
        push(&flow, stall ? 10 : 0);
    }
    ck_assert_int_eq(how_it_ends(to), 0);
}
