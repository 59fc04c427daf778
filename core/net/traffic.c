#include "core/net/traffic.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <thinloop/system.h>

#include "core/net/socket.h"

enum {
    DISCARD_SIZE = 16 * 1024
};

/* These two give 0 if the socket will not say. */

static size_t known(int64_t count)
{
    return count < 0 ? 0 : (size_t)count;
}

static size_t option(tl_ctx *ctx, int fd, int name)
{
    return known(tl__socket_option(ctx, fd, SOL_SOCKET, name));
}

bool tl__socket_is_tcp(tl_ctx *ctx, int fd)
{
    size_t family = option(ctx, fd, SO_DOMAIN);
    return family == AF_INET || family == AF_INET6;
}

size_t tl__socket_unacknowledged(tl_ctx *ctx, int fd, size_t ignored)
{
    size_t left = known(tl_socket_unacknowledged(ctx, fd));
    return left > ignored ? left - ignored : 0;
}

/* A retransmission counts as data sent, though a probe of a closed window does not. */
tl__flow tl__socket_output_flow(tl_ctx *ctx, int fd, size_t ignored, int64_t span_ns)
{
    struct tcp_info info;
    if (tl_socket_get_option(ctx, fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}))
        return TL__FLOW_UNKNOWN;
    if (!tl__socket_unacknowledged(ctx, fd, ignored))
        return TL__FLOW_DONE;
    return !info.tcpi_retransmits && info.tcpi_last_data_sent * TL_MSEC < span_ns
               ? TL__FLOW_MOVING
               : TL__FLOW_STALLED;
}

ssize_t tl__socket_peek(tl_ctx *ctx, int fd)
{
    return tl_socket_recv(ctx, fd, &(char){0}, 1, MSG_PEEK);
}

/* TCP's count stops at urgent data, and the size of the buffer does not limit a Unix socket. */
size_t tl__socket_input_bound(tl_ctx *ctx, int fd)
{
    return known(tl_fd_unread(ctx, fd)) + option(ctx, fd, SO_RCVBUF);
}

void tl__socket_discard_input(tl_ctx *ctx, int fd)
{
    char bytes[DISCARD_SIZE];
    /* There is seldom any, and finding that out takes one call. */
    ssize_t count = tl_socket_recv(ctx, fd, bytes, sizeof bytes, 0);
    for (size_t bound = count > 0 ? tl__socket_input_bound(ctx, fd) : 0, dropped = 0;
         count > 0 && dropped < bound; dropped += (size_t)count)
        count = tl_socket_recv(ctx, fd, bytes, sizeof bytes, 0);
}
