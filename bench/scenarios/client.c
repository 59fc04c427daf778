#include "bench/scenarios/client.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PATTERNS = 251
};

/* Neighbouring connections and laps get different bytes, so that a mix-up shows. */
static const unsigned char *message(size_t connection, size_t lap)
{
    static unsigned char bytes[BLOCK_SIZE + PATTERNS];
    static uint64_t random;
    if (random == 0)
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (unsigned char)random_below(&random, 256);
    return bytes + (connection + lap) % PATTERNS;
}

clients connect_clients(server to, size_t count)
{
    clients c = {NEW(int, count), count};
    struct sockaddr_in address = loopback(to.port);
    for (size_t i = 0; i < count; i++) {
        c.fds[i] = SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
        SYS(setsockopt(c.fds[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
        SYS(connect(c.fds[i], (struct sockaddr *)&address, sizeof address));
    }
    return c;
}

void close_clients(clients c)
{
    for (size_t i = 0; i < c.count; i++)
        close(c.fds[i]);
    free(c.fds);
}

void reset_clients(clients c)
{
    const struct linger at_once = {.l_onoff = 1};
    for (size_t i = 0; i < c.count; i++)
        SYS(setsockopt(c.fds[i], SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
    close_clients(c);
}

static void send_all(int fd, const unsigned char *data, size_t size)
{
    for (size_t sent = 0; sent < size;)
        sent += (size_t)SYS(send(fd, data + sent, size - sent, 0));
}

/* Spins on poll(2), which unlike recv(2) leaves the socket's lock to the server's send. */
static size_t receive_some(int fd, unsigned char *into, size_t size)
{
    ssize_t got = 0;
    while ((got = recv(fd, into, size, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
        while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 0)
            continue;
    if (got == 0)
        fail("the server closed a connection");
    return (size_t)checked_errno(got, "recv");
}

static void expect(int fd, const unsigned char *data, size_t size)
{
    static unsigned char echoed[BLOCK_SIZE];
    for (size_t got = 0; got < size;)
        got += receive_some(fd, echoed + got, size - got);
    if (memcmp(echoed, data, size) != 0)
        fail("the server echoed the wrong bytes");
}

void exchange(clients c, size_t size, size_t laps)
{
    for (size_t lap = 0; lap <= laps; lap++) {
        for (size_t i = 0; i < c.count; i++) {
            if (lap > 0)
                expect(c.fds[i], message(i, lap - 1), size);
            if (lap < laps)
                send_all(c.fds[i], message(i, lap), size);
        }
    }
}

meter meter_start(server of)
{
    int64_t cpu_ns = server_cpu_ns(of);
    return (meter){of, cpu_ns, now_ns()};
}

cost meter_stop(meter m, size_t units)
{
    int64_t wall_ns = now_ns() - m.began;
    int64_t cpu_ns = server_cpu_ns(m.server) - m.cpu_ns;
    return (cost){(double)cpu_ns / (double)units, (double)wall_ns / (double)units};
}

void exchange_rounds(server with, size_t connections, size_t size, size_t laps)
{
    clients c = connect_clients(with, connections);
    laps = scaled(laps);
    for (;;) {
        exchange(c, size, laps / 8 + 1);
        meter m = meter_start(with);
        exchange(c, size, laps);
        cost each = meter_stop(m, connections * laps * (size == BLOCK_SIZE ? size : 1));
        ROUND_DONE(each.cpu_ns, each.wall_ns);
    }
}
