/* The echo server as a process, on every backend. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"

static child start(int backend)
{
    return child_start(child_backend(backend), ARGS("tools/examples/echo"));
}

static void expect_echo(int fd, int number)
{
    int back = -1;
    send_all(fd, &number, sizeof number);
    recv_all(fd, &back, sizeof back);
    EXPECT(back == number);
}

TEST_EACH(each_of_many_clients_gets_its_own_bytes, CHILD_BACKENDS)
{
    child server = start(_i);
    int clients[200];
    for (int i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = close_at_end(child_connect(&server));
        send_all(clients[i], &i, sizeof i);
    }
    for (int i = COUNT_OF(clients), back; i-- > 0;) {
        recv_all(clients[i], &back, sizeof back);
        EXPECT(back == i);
    }
    child_stop(&server);
}

enum {
    PERIOD = 251, /* of the bytes sent: a prime, so that no lost buffer goes unseen */
    CHUNK = 256 * PERIOD
};

static unsigned char pattern[CHUNK + PERIOD];

/* Sends without reading until the server, its reply blocked, stops reading too. */
static size_t flood(const child *server, int fd)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (unsigned char)(i % PERIOD);
    size_t total = 0;
    do {
        for (ssize_t sent; (sent = send(fd, pattern + total % PERIOD, CHUNK, MSG_DONTWAIT)) > 0;)
            total += (size_t)sent;
        EXPECT(errno == EAGAIN);
        child_await_sleep(server);
    } while (poll_now(fd, POLLOUT));
    return total;
}

TEST_EACH(a_late_reader_that_half_closed_gets_every_byte_and_then_the_end, CHILD_BACKENDS)
{
    child server = start(_i);
    int fd = close_at_end(child_connect(&server));
    size_t total = flood(&server, fd);
    SYS(shutdown(fd, SHUT_WR));
    expect_echo(close_at_end(child_connect(&server)), 1);

    static unsigned char back[CHUNK];
    for (size_t left = total, size; left > 0; left -= size) {
        size = left < CHUNK ? left : CHUNK;
        recv_all(fd, back, size);
        EXPECT(memcmp(back, pattern, size) == 0);
    }
    expect_closed(fd);
    child_stop(&server);
}

TEST_EACH(resets_while_reading_and_writing_leave_nothing_behind, CHILD_BACKENDS)
{
    child server = start(_i);
    int witness = close_at_end(child_connect(&server));
    expect_echo(witness, 1);
    int fds = child_fd_count(&server);

    int reading = child_connect(&server);
    expect_echo(reading, 2);
    int writing = child_connect(&server);
    expect_echo(writing, 3);
    flood(&server, writing);
    reset_connection(reading);
    reset_connection(writing);

    WAIT_UNTIL(child_fd_count(&server) == fds);
    expect_echo(witness, 4);
    child_await_sleep(&server);
    child_stop(&server);
}
