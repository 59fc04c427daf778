/* The files under the subscribers, and what their far ends do. */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/model/model.h"

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

/* The byte at `position` of every input and of every regular file. */
unsigned char pattern(uint64_t position)
{
    return (unsigned char)(position * 167 + position / 251);
}

uint64_t hash_bytes(uint64_t hash, const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = hash * 0x100000001b3u + bytes[i] + 1;
    return hash;
}

static uint32_t poll_now(int fd)
{
    struct pollfd entry = {fd, POLLIN | POLLOUT | POLLRDHUP, 0};
    while (poll(&entry, 1, 0) < 0)
        EXPECT(errno, EINTR);
    return (uint32_t)entry.revents;
}

uint32_t readiness(const struct wire *wire)
{
    return poll_now(wire->fd);
}

static void write_pattern(struct wire *wire, size_t size)
{
    unsigned char bytes[FILE_SIZE];
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern(wire->fed + i);
    ssize_t written = wire->kind == SOCKET ? send(wire->peer, bytes, size, MSG_NOSIGNAL)
                                           : write(wire->fd, bytes, size);
    REQUIRE(written > 0 || errno == EAGAIN || errno == EPIPE || errno == ECONNRESET);
    wire->fed += written > 0 ? (size_t)written : 0;
}

static void open_socket(struct wire *wire)
{
    int fds[2];
    int smallest = 1; /* so that sends are short */
    EXPECT(socketpair(AF_UNIX, STREAM, 0, fds), 0);
    EXPECT(setsockopt(fds[0], SOL_SOCKET, SO_SNDBUF, &smallest, sizeof smallest), 0);
    *wire = (struct wire){.kind = SOCKET, .fd = fds[0], .peer = fds[1], .duplicate = -1};
}

static void open_listener(struct wire *wire)
{
    struct sockaddr_un unnamed = {.sun_family = AF_UNIX};
    *wire = (struct wire){
        .kind = LISTENER, .fd = socket(AF_UNIX, STREAM, 0), .peer = -1, .duplicate = -1};
    EXPECT(bind(wire->fd, (struct sockaddr *)&unnamed, sizeof unnamed.sun_family), 0);
    EXPECT(listen(wire->fd, 16), 0);
}

static void open_regular(struct wire *wire)
{
    *wire = (struct wire){
        .kind = REGULAR, .fd = memfd_create("model", MFD_CLOEXEC), .peer = -1, .duplicate = -1};
    write_pattern(wire, FILE_SIZE);
}

void open_wire(void)
{
    static void (*const openers[])(struct wire *) = {open_socket, open_socket,   open_socket,
                                                     open_socket, open_listener, open_regular};
    struct wire *wire = ANY(world.wires);
    if (wire->kind != UNUSED)
        return;
    (*ANY(openers))(wire);
    note("open fd %d of kind %d", wire->fd, (int)wire->kind);
}

static void close_once(int *fd)
{
    if (*fd < 0)
        return;
    note("close fd %d", *fd);
    EXPECT(close(*fd), 0);
    *fd = -1;
}

void close_wire(void)
{
    struct wire *wire = ANY(world.wires);
    if (wire->kind != UNUSED && !wire->holder)
        close_once(&wire->fd);
}

void close_duplicate(void)
{
    struct wire *wire = ANY(world.wires);
    if (wire->kind != UNUSED)
        close_once(&wire->duplicate);
}

void close_wires(void)
{
    foreach (struct wire, wire, world.wires) {
        if (wire->kind == UNUSED)
            continue;
        close_once(&wire->fd);
        close_once(&wire->duplicate);
    }
    check_released();
}

/* Outside dispatch, a socket that the program has closed is closed for its peer too. Until its
 * delete, a subscriber whose fd was closed early may keep hold of any file that had that number. */
void check_released(void)
{
    foreach (struct sub, sub, world.subs)
        if (sub->closed_early && sub->life.state == LIVE)
            return;
    foreach (struct wire, wire, world.wires) {
        if (wire->kind == UNUSED || wire->fd >= 0 || wire->duplicate >= 0)
            continue;
        if (wire->kind == SOCKET)
            note("expect a hang-up on fd %d", wire->peer);
        REQUIRE(wire->kind != SOCKET || (poll_now(wire->peer) & POLLHUP));
        close_once(&wire->peer);
        wire->kind = UNUSED;
    }
}

static void connect_to(struct wire *wire)
{
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    EXPECT(getsockname(wire->fd, (struct sockaddr *)&address, &size), 0);
    int client = socket(AF_UNIX, STREAM, 0);
    if (connect(client, (struct sockaddr *)&address, size) == 0)
        wire->fed++;
    else
        EXPECT(errno, EAGAIN);
    EXPECT(close(client), 0);
}

/* A closed socket is fed too: a duplicate may have kept it in the kernel's sight. */
void feed_wire(void)
{
    struct wire *wire = ANY(world.wires);
    uint64_t before = wire->fed;
    if (wire->kind == SOCKET && !wire->input_ended)
        write_pattern(wire, 1 + below(one_in(4) ? 400 : 20));
    else if (wire->kind == LISTENER && wire->fd >= 0)
        connect_to(wire);
    if (wire->fed == before)
        return;
    note("feed fd %d with %d", wire->fd, (int)(wire->fed - before));
    if (wire->holder)
        wire->holder->news |= TL_READ;
}

void end_input(void)
{
    struct wire *wire = ANY(world.wires);
    if (wire->kind != SOCKET || wire->input_ended)
        return;
    note("end the input of fd %d", wire->fd);
    EXPECT(shutdown(wire->peer, SHUT_WR), 0);
    wire->input_ended = true;
    if (wire->holder)
        wire->holder->news |= TL_READ | TL_READ_CLOSED;
}

/* Input comes whole and in order, whoever reads it. */
void consume(struct wire *wire, const unsigned char *bytes, size_t size)
{
    REQUIRE(wire->consumed + size <= wire->fed);
    for (size_t i = 0; i < size; i++)
        EXPECT(bytes[i], pattern(wire->consumed++));
}

static bool accept_one(const struct wire *wire)
{
    int fd = accept4(wire->fd, NULL, NULL, SOCK_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

/* Takes some input, which must be all that no operation has reported. */
void read_some(struct wire *wire)
{
    unsigned char bytes[256];
    bool waiting = wire->consumed < wire->fed;
    if (wire->kind == LISTENER) {
        EXPECT(accept_one(wire), waiting);
        wire->consumed += waiting;
        return;
    }
    ssize_t size = read(wire->fd, bytes, 1 + below(sizeof bytes));
    EXPECT(size > 0, waiting);
    consume(wire, bytes, size > 0 ? (size_t)size : 0);
}

/* Starts afresh after a delete, which is free to release input that had been received. */
void discard_input(struct wire *wire)
{
    unsigned char bytes[4096];
    while (wire->kind == LISTENER ? accept_one(wire) : read(wire->fd, bytes, sizeof bytes) > 0)
        continue;
    wire->consumed = wire->fed;
}

void drain(struct wire *wire)
{
    unsigned char bytes[8192];
    ssize_t size;
    while (wire->kind == SOCKET && (size = read(wire->peer, bytes, sizeof bytes)) > 0)
        wire->drained = hash_bytes(wire->drained, bytes, (size_t)size);
}

void drain_wire(void)
{
    drain(ANY(world.wires));
}
