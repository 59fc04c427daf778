#include "bench/scenarios/client.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

clients connect_narrow_clients(server to, size_t count, int receive_buffer)
{
    clients c = {.fds = NEW(int, count), .count = count, .layer = to.layer};
    for (size_t i = 0; i < count; i++) {
        c.fds[i] = SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
        set_option(c.fds[i], IPPROTO_TCP, TCP_NODELAY, 1);
        if (receive_buffer)
            set_option(c.fds[i], SOL_SOCKET, SO_RCVBUF, receive_buffer);
        connect_to_port(c.fds[i], to.port);
    }
    if (c.layer)
        c.state = c.layer->open(c);
    return c;
}

clients connect_clients(server to, size_t count)
{
    return connect_narrow_clients(to, count, 0);
}

static void close_sockets(clients c)
{
    if (c.layer)
        c.layer->free(c);
    for (size_t i = 0; i < c.count; i++)
        close(c.fds[i]);
    free(c.fds);
}

void close_clients(clients c)
{
    if (c.layer)
        c.layer->farewell(c);
    close_sockets(c);
}

void reset_on_close(clients c)
{
    const struct linger at_once = {.l_onoff = 1};
    for (size_t i = 0; i < c.count; i++)
        SYS(setsockopt(c.fds[i], SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
}

void reset_clients(clients c)
{
    reset_on_close(c);
    close_sockets(c);
}

void send_all(int fd, const char *data, size_t size)
{
    for (size_t sent = 0; sent < size;)
        sent += (size_t)SYS(send(fd, data + sent, size - sent, 0));
}

/* Unlike recv(2), poll(2) leaves the socket's lock to the server's send. */
bool has_input(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) != 0;
}

void await_input(int fd)
{
    while (!has_input(fd))
        continue;
}

size_t receive_some(int fd, char *into, size_t size)
{
    ssize_t got = 0;
    while ((got = recv(fd, into, size, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
        await_input(fd);
    if (got == 0)
        fail("the server closed a connection");
    return (size_t)checked_errno(got, "recv");
}

static void send_on(clients c, size_t index, const char *data, size_t size)
{
    if (c.layer)
        c.layer->send_all(c, index, data, size);
    else
        send_all(c.fds[index], data, size);
}

static void expect_on(clients c, size_t index, const char *data, size_t size)
{
    static char received[BLOCK_SIZE];
    for (size_t got = 0; got < size;)
        got += c.layer ? c.layer->receive_some(c, index, received + got, size - got)
                       : receive_some(c.fds[index], received + got, size - got);
    if (memcmp(received, data, size) != 0)
        fail("the server sent the wrong bytes");
}

void expect(int fd, const char *data, size_t size)
{
    expect_on((clients){.fds = &fd, .count = 1}, 0, data, size);
}

void exchange(clients c, size_t size, size_t laps)
{
    for (size_t lap = 0; lap <= laps; lap++) {
        for (size_t i = 0; i < c.count; i++) {
            if (lap > 0)
                expect_on(c, i, pattern(i + lap - 1), size);
            if (lap < laps)
                send_on(c, i, pattern(i + lap), size);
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

void exchange_rounds_over(server with, clients c, size_t size, size_t laps)
{
    laps = scaled(laps);
    for (;;) {
        exchange(c, size, laps / 8 + 1);
        meter m = meter_start(with);
        exchange(c, size, laps);
        cost each = meter_stop(m, c.count * laps * (size == BLOCK_SIZE ? size : 1));
        ROUND_DONE(each.cpu_ns, each.wall_ns);
    }
}

void exchange_rounds(server with, size_t connections, size_t size, size_t laps)
{
    exchange_rounds_over(with, connect_clients(with, connections), size, laps);
}
