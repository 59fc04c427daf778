/* The program's own sockets, and addresses that nobody else uses. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/model/net.h"

#define SMALL_BUFFER 4096

/* Each has a loopback host of its own, so that a connect that comes after its listener has gone
 * does not reach whichever listener has that port next. */
tl_address fresh_address(bool is_tcp)
{
    static unsigned count;
    unsigned process = (unsigned)getpid();
    char text[64];
    count++;
    if (is_tcp)
        (void)snprintf(text, sizeof text, "127.%u.%u.%u:0", 1 + process % 254, count / 256 % 256,
                       count % 256);
    else
        (void)snprintf(text, sizeof text, "@thinloop-model-%u-%u-%llx", process, count,
                       (unsigned long long)tl_clock(world.ctx));
    tl_address address;
    EXPECT(tl_address_parse(text, &address, NULL), 0);
    return address;
}

void set_option(int fd, int level, int name, int value)
{
    EXPECT(setsockopt(fd, level, name, &value, sizeof value), 0);
}

/* Not always, since a large buffer behind a small window is what keeps a close lingering. */
void shrink_send_buffer(const struct link *link, int fd)
{
    if (link->has_small_buffers && !one_in(3))
        set_option(fd, SOL_SOCKET, SO_SNDBUF, SMALL_BUFFER);
}

/* It blocks. TCP has to know the size of its window before it connects or listens. */
int open_stream_socket(const struct link *link)
{
    int fd = socket(link->is_tcp ? AF_INET : AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(fd >= 0);
    if (link->has_small_buffers)
        set_option(fd, SOL_SOCKET, SO_RCVBUF, SMALL_BUFFER);
    if (link->is_tcp)
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

tl_address local_address(int fd)
{
    tl_address address = {.size = sizeof address.as};
    EXPECT(getsockname(fd, &address.as.any, &address.size), 0);
    return address;
}

/* Gives the address, with the port that was picked. */
tl_address bind_afresh(const struct link *link, int fd)
{
    tl_address address = fresh_address(link->is_tcp);
    EXPECT(bind(fd, &address.as.any, address.size), 0);
    return local_address(fd);
}

void connect_socket(int fd, const tl_address *to)
{
    EXPECT(connect(fd, &to->as.any, to->size) ? errno : 0, 0);
}

/* `which` is SIOCINQ or SIOCOUTQ. */
size_t socket_queue(int fd, unsigned long which)
{
    int size = 0;
    EXPECT(ioctl(fd, which, &size), 0);
    return (size_t)size;
}

/* The end that connects, and the one that is accepted. */
void connect_pair(const struct link *link, int fds[2])
{
    int listener = open_stream_socket(link);
    fds[0] = open_stream_socket(link);
    tl_address address = bind_afresh(link, listener);
    EXPECT(listen(listener, 1), 0);
    connect_socket(fds[0], &address);
    fds[1] = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    REQUIRE(fds[1] >= 0);
    EXPECT(close(listener), 0);
}
