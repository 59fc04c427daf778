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

uint32_t readiness(const struct file *file)
{
    return poll_now(file->fd);
}

static void write_pattern(struct file *file, size_t size)
{
    unsigned char bytes[FILE_SIZE];
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern(file->fed + i);
    ssize_t written = file->kind == SOCKET ? send(file->peer, bytes, size, MSG_NOSIGNAL)
                                           : write(file->fd, bytes, size);
    REQUIRE(written > 0 || errno == EAGAIN || errno == EPIPE || errno == ECONNRESET);
    file->fed += written > 0 ? (size_t)written : 0;
}

static void open_socket(struct file *file)
{
    int fds[2];
    int smallest = 1; /* so that sends are short */
    EXPECT(socketpair(AF_UNIX, STREAM, 0, fds), 0);
    EXPECT(setsockopt(fds[0], SOL_SOCKET, SO_SNDBUF, &smallest, sizeof smallest), 0);
    *file = (struct file){.kind = SOCKET, .fd = fds[0], .peer = fds[1], .duplicate = -1};
}

static void open_listener(struct file *file)
{
    struct sockaddr_un unnamed = {.sun_family = AF_UNIX};
    *file = (struct file){
        .kind = LISTENER, .fd = socket(AF_UNIX, STREAM, 0), .peer = -1, .duplicate = -1};
    EXPECT(bind(file->fd, (struct sockaddr *)&unnamed, sizeof unnamed.sun_family), 0);
    EXPECT(listen(file->fd, 16), 0);
}

static void open_regular(struct file *file)
{
    *file = (struct file){
        .kind = REGULAR, .fd = memfd_create("model", MFD_CLOEXEC), .peer = -1, .duplicate = -1};
    write_pattern(file, FILE_SIZE);
}

void open_file(void)
{
    static void (*const openers[])(struct file *) = {open_socket, open_socket,   open_socket,
                                                     open_socket, open_listener, open_regular};
    struct file *file = ANY(world.files);
    if (file->kind != UNUSED)
        return;
    (*ANY(openers))(file);
    note("open fd %d of kind %d", file->fd, (int)file->kind);
}

static void close_once(int *fd)
{
    if (*fd < 0)
        return;
    note("close fd %d", *fd);
    EXPECT(close(*fd), 0);
    *fd = -1;
}

void close_file(void)
{
    struct file *file = ANY(world.files);
    if (file->kind != UNUSED && !file->holder)
        close_once(&file->fd);
}

void close_duplicate(void)
{
    struct file *file = ANY(world.files);
    if (file->kind != UNUSED)
        close_once(&file->duplicate);
}

void close_files(void)
{
    foreach (struct file, file, world.files) {
        if (file->kind == UNUSED)
            continue;
        close_once(&file->fd);
        close_once(&file->duplicate);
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
    foreach (struct file, file, world.files) {
        if (file->kind == UNUSED || file->fd >= 0 || file->duplicate >= 0)
            continue;
        if (file->kind == SOCKET)
            note("expect a hang-up on fd %d", file->peer);
        REQUIRE(file->kind != SOCKET || (poll_now(file->peer) & POLLHUP));
        close_once(&file->peer);
        file->kind = UNUSED;
    }
}

static void connect_to(struct file *file)
{
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    EXPECT(getsockname(file->fd, (struct sockaddr *)&address, &size), 0);
    int client = socket(AF_UNIX, STREAM, 0);
    if (connect(client, (struct sockaddr *)&address, size) == 0)
        file->fed++;
    else
        EXPECT(errno, EAGAIN);
    EXPECT(close(client), 0);
}

/* A closed socket is fed too: a duplicate may have kept it in the kernel's sight. */
void feed_file(void)
{
    struct file *file = ANY(world.files);
    uint64_t before = file->fed;
    if (file->kind == SOCKET && !file->input_ended)
        write_pattern(file, 1 + below(one_in(4) ? 400 : 20));
    else if (file->kind == LISTENER && file->fd >= 0)
        connect_to(file);
    if (file->fed == before)
        return;
    note("feed fd %d with %d", file->fd, (int)(file->fed - before));
    if (file->holder)
        file->holder->news |= TL_READ;
}

void end_input(void)
{
    struct file *file = ANY(world.files);
    if (file->kind != SOCKET || file->input_ended)
        return;
    note("end the input of fd %d", file->fd);
    EXPECT(shutdown(file->peer, SHUT_WR), 0);
    file->input_ended = true;
    if (file->holder)
        file->holder->news |= TL_READ | TL_READ_CLOSED;
}

/* Input comes whole and in order, whoever reads it. */
void consume(struct file *file, const unsigned char *bytes, size_t size)
{
    REQUIRE(file->consumed + size <= file->fed);
    for (size_t i = 0; i < size; i++)
        EXPECT(bytes[i], pattern(file->consumed++));
}

static bool accept_one(const struct file *file)
{
    int fd = accept4(file->fd, NULL, NULL, SOCK_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

/* Takes some input, which must be all that no operation has reported. */
void read_some(struct file *file)
{
    unsigned char bytes[256];
    bool waiting = file->consumed < file->fed;
    if (file->kind == LISTENER) {
        EXPECT(accept_one(file), waiting);
        file->consumed += waiting;
        return;
    }
    ssize_t size = read(file->fd, bytes, 1 + below(sizeof bytes));
    EXPECT(size > 0, waiting);
    consume(file, bytes, size > 0 ? (size_t)size : 0);
}

/* Starts afresh after a delete, which is free to release input that had been received. */
void discard_input(struct file *file)
{
    unsigned char bytes[4096];
    while (file->kind == LISTENER ? accept_one(file) : read(file->fd, bytes, sizeof bytes) > 0)
        continue;
    file->consumed = file->fed;
}

void take_output(struct file *file)
{
    unsigned char bytes[8192];
    ssize_t size;
    while (file->kind == SOCKET && (size = read(file->peer, bytes, sizeof bytes)) > 0)
        file->drained = hash_bytes(file->drained, bytes, (size_t)size);
}

void drain_file(void)
{
    take_output(ANY(world.files));
}
