/* Bare epoll loops for UDP. `bare` makes one system call for each datagram, and never one to learn
 * that no more are waiting. `gso-gro` has the kernel split and join them. */
#include <netinet/udp.h>

#include "bench/peers/bare.h"
#include "bench/scenarios/udp.h"

static struct epoll_event events[BARE_BATCH];
static char buffer[BLOCK_SIZE];

static int watch(int fd)
{
    int epoll = SYS(epoll_create1(EPOLL_CLOEXEC));
    watch_readable(epoll, fd, (epoll_data_t){.fd = fd});
    return epoll;
}

/* Into `buffer`. Returns the size, or 0 if nothing is waiting. */
static size_t receive(int fd, struct sockaddr_in *from)
{
    struct iovec into = {buffer, sizeof buffer};
    struct msghdr message = {
        .msg_name = from, .msg_namelen = sizeof *from, .msg_iov = &into, .msg_iovlen = 1};
    ssize_t size = recvmsg(fd, &message, 0);
    return size < 0 && errno == EAGAIN ? 0 : (size_t)checked_errno(size, "recvmsg");
}

/* With a NULL `to`, to the socket's peer. */
static void transmit(int fd, const char *data, size_t size, struct sockaddr_in *to)
{
    struct iovec bytes = {(char *)data, size};
    struct msghdr message = {
        .msg_name = to, .msg_namelen = to ? sizeof *to : 0, .msg_iov = &bytes, .msg_iovlen = 1};
    SYS(sendmsg(fd, &message, 0));
}

static void echo(int fd)
{
    for (int epoll = watch(fd);;) {
        struct sockaddr_in from;
        size_t size = wait_for_events(epoll, events, -1) > 0 ? receive(fd, &from) : 0;
        if (size)
            transmit(fd, buffer, size, &from);
    }
}

/* Returns whether the burst is complete. It knows the size of the datagrams that GRO has joined,
 * which a real receiver has to ask. */
static bool receive_waiting(burst_load *load)
{
    struct sockaddr_in from;
    for (size_t size; (size = receive(load->receiver, &from));) {
        for (size_t offset = 0; offset < size; offset += DATAGRAM_SIZE) {
            size_t left = size - offset;
            if (datagram_received(load, buffer + offset,
                                  left < DATAGRAM_SIZE ? left : DATAGRAM_SIZE))
                return true;
        }
    }
    return false;
}

static void burst_by(burst_load *load, size_t send_size)
{
    for (int epoll = watch(load->receiver);;) {
        for (size_t offset = 0; offset < BURST_SIZE; offset += send_size)
            transmit(load->sender, load->burst + offset, send_size, NULL);
        do
            wait_for_events(epoll, events, -1);
        while (!receive_waiting(load));
    }
}

static void burst_singly(burst_load *load)
{
    burst_by(load, DATAGRAM_SIZE);
}

static void burst_with_offload(burst_load *load)
{
    need_offload(load->sender, UDP_SEGMENT, DATAGRAM_SIZE);
    need_offload(load->receiver, UDP_GRO, 1);
    burst_by(load, RUN_SIZE);
}

const peer bare_udp_peer = {.name = "bare", .echo_datagrams = echo, .burst = burst_singly};
const peer offload_peer = {.name = "gso-gro", .burst = burst_with_offload};
