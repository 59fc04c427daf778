/* A socket that the server is given when it starts, by the convention of sd_listen_fds(3). */
#include "tools/examples/common/activation.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/examples/common/example.h"

enum {
    FIRST_GIVEN_FD = 3
};

/* A variable that is not set reads as 0. */
static size_t number_in(const char *variable, size_t least)
{
    const char *value = getenv(variable);
    if (!value)
        return 0;
    char *copy = strdup(value); /* the environment is not ours to trim */
    if (!copy)
        err(EXIT_FAILURE, "%s", variable);
    size_t number = example_number(variable, copy, least, INT_MAX);
    free(copy);
    return number;
}

/* Variables that name another process were inherited from it, and its sockets may not have been. */
static size_t take_count(void)
{
    size_t count = number_in("LISTEN_PID", 1) == (size_t)getpid() ? number_in("LISTEN_FDS", 0) : 0;
    unsetenv("LISTEN_PID");
    unsetenv("LISTEN_FDS");
    unsetenv("LISTEN_FDNAMES");
    return count;
}

static _Noreturn void refuse(const char *why)
{
    errx(EXAMPLE_USAGE, "LISTEN_FDS: fd %d %s", FIRST_GIVEN_FD, why);
}

static int option_of(int fd, int name)
{
    int value = 0;
    if (getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) < 0)
        refuse(errno == EBADF ? "is not open" : "is not a socket");
    return value;
}

static void check_listener(int fd)
{
    if (option_of(fd, SO_TYPE) != SOCK_STREAM)
        refuse("is not a stream socket");
    if (!option_of(fd, SO_ACCEPTCONN))
        refuse("is not listening; under systemd, set Accept=no");
}

static void check_udp(int fd, const tl_address *address)
{
    if (option_of(fd, SO_TYPE) != SOCK_DGRAM || option_of(fd, SO_PROTOCOL) != IPPROTO_UDP)
        refuse("is not a UDP socket");
    if (tl_address_port(address) == 0)
        refuse("is not bound to a port");
}

int activation_take(bool udp, tl_address *address)
{
    size_t count = take_count();
    if (count == 0)
        return -1;
    if (count > 1)
        errx(EXAMPLE_USAGE, "LISTEN_FDS is %zu, but this server takes one socket", count);

    const int fd = FIRST_GIVEN_FD;
    int family = option_of(fd, SO_DOMAIN);
    if (family != AF_INET && family != AF_INET6 && family != AF_UNIX)
        refuse("is not an IPv4, IPv6 or Unix socket");
    *address = (tl_address){.size = sizeof address->as};
    if (getsockname(fd, &address->as.any, &address->size) < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
        err(EXIT_FAILURE, "LISTEN_FDS: fd %d", fd);
    if (udp)
        check_udp(fd, address);
    else
        check_listener(fd);
    return fd;
}
