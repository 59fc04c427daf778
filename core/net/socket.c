#include "core/net/socket.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <string.h>

#include "core/net/traffic.h"

/* The most that TCP_KEEPIDLE and TCP_KEEPINTVL take. */
enum {
    KEEPALIVE_LIMIT_SECONDS = 32767
};

int tl__socket_set(tl_ctx *ctx, int fd, int level, int name, int value)
{
    return tl_socket_set_option(ctx, fd, level, name, &value, sizeof value);
}

int tl__socket_option(tl_ctx *ctx, int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    int error = tl_socket_get_option(ctx, fd, level, name, &value, &size);
    return error ? error : value;
}

/* After the silence, the kernel's nine probes are spread over about as long again. */
static int keep_alive(tl_ctx *ctx, int fd, int64_t silence_ns)
{
    int64_t whole = (silence_ns - 1) / TL_SEC + 1;
    int seconds = whole < KEEPALIVE_LIMIT_SECONDS ? (int)whole : KEEPALIVE_LIMIT_SECONDS;
    int error = tl__socket_set(ctx, fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    if (error || (error = tl__socket_set(ctx, fd, IPPROTO_TCP, TCP_KEEPINTVL, (seconds + 8) / 9)))
        return error;
    return tl__socket_set(ctx, fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static bool is_ip(int family)
{
    return family == AF_INET || family == AF_INET6;
}

int tl__socket_tune(tl_ctx *ctx, int fd, int family, const tl_conn_opts *opts)
{
    if (!is_ip(family))
        return 0;
    int error =
        opts->flags & TL_CONN_NODELAY ? tl__socket_set(ctx, fd, IPPROTO_TCP, TCP_NODELAY, 1) : 0;
    return error || !opts->keepalive_ns ? error : keep_alive(ctx, fd, opts->keepalive_ns);
}

static int reuse_address(tl_ctx *ctx, int fd)
{
    return tl__socket_set(ctx, fd, SOL_SOCKET, SO_REUSEADDR, 1);
}

/* A port that bind picks is lost to every other connection. One that connect picks is shared among
 * connections to different places. */
static int prepare_to_bind_client(tl_ctx *ctx, int fd, const tl_address *from)
{
    return is_ip(from->as.any.sa_family) && !tl_address_port(from)
               ? tl__socket_set(ctx, fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
               : reuse_address(ctx, fd);
}

static int unless_failed(tl_ctx *ctx, int fd, int error)
{
    if (error)
        (void)tl_fd_close(ctx, fd);
    return error ? error : fd;
}

int tl__socket_open(tl_ctx *ctx, const tl_address *to, const tl_address *from,
                    const tl_conn_opts *opts, tl__socket_hook hook)
{
    int family = to->as.any.sa_family;
    int fd = tl_socket_open(ctx, family, SOCK_STREAM, 0);
    if (fd < 0)
        return fd;
    int error = tl__socket_tune(ctx, fd, family, opts);
    if (!error && from)
        error = prepare_to_bind_client(ctx, fd, from);
    if (!error)
        error = call_socket_hook(ctx, hook, fd, to);
    return unless_failed(ctx, fd, error || !from ? error : tl_socket_bind(ctx, fd, from));
}

/* With nobody listening on a local port, the kernel may pick that very port to connect from, and
 * TCP's simultaneous open then succeeds. */
static bool connected_to_itself(tl_ctx *ctx, int fd, const tl_address *to)
{
    tl_address local, peer;
    uint16_t port = tl_address_port(to);
    return port && !tl_socket_local(ctx, fd, &local) && tl_address_port(&local) == port &&
           !tl_socket_peer(ctx, fd, &peer) && memcmp(&local.as.any, &peer.as.any, local.size) == 0;
}

int tl__socket_connect_result(tl_ctx *ctx, int fd, const tl_address *to, int error, int *reset)
{
    *reset = (error == -ECONNRESET || error == -EPIPE) && tl__socket_peek(ctx, fd) > 0 ? error : 0;
    if (*reset)
        return 0;
    bool to_itself = !error && connected_to_itself(ctx, fd, to);
    /* A handshake may end just after its deadline. TIME_WAIT would then hold a port for nothing, or
     * in the other case keep the real server off its own. */
    if (to_itself || error == -ETIMEDOUT)
        tl__socket_reset_on_close(ctx, fd);
    return to_itself ? -ECONNREFUSED : error;
}

static int apply_server_flags(tl_ctx *ctx, int fd, int family, uint32_t flags)
{
    int error =
        flags & TL_SERVER_REUSEPORT ? tl__socket_set(ctx, fd, SOL_SOCKET, SO_REUSEPORT, 1) : 0;
    if (error || family != AF_INET6 || !(flags & (TL_SERVER_IPV6_ONLY | TL_SERVER_DUAL_STACK)))
        return error;
    return tl__socket_set(ctx, fd, IPPROTO_IPV6, IPV6_V6ONLY, (flags & TL_SERVER_IPV6_ONLY) != 0);
}

int tl__socket_listen(tl_ctx *ctx, const tl_server_opts *opts)
{
    const tl_address *address = opts->address;
    int fd = tl__socket_open(ctx, address, NULL, opts->conn, (tl__socket_hook){0});
    if (fd < 0)
        return fd;
    int backlog = opts->backlog && opts->backlog < INT_MAX ? (int)opts->backlog : INT_MAX;
    int error = apply_server_flags(ctx, fd, address->as.any.sa_family, opts->flags);
    if (!error && !(error = reuse_address(ctx, fd)) &&
        !(error =
              call_socket_hook(ctx, (tl__socket_hook){opts->on_socket, opts->arg}, fd, address)) &&
        !(error = tl_socket_bind(ctx, fd, address)))
        error = tl_socket_listen(ctx, fd, backlog);
    return unless_failed(ctx, fd, error);
}

static int check_stream(tl_ctx *ctx, int fd)
{
    int type = tl__socket_option(ctx, fd, SOL_SOCKET, SO_TYPE);
    if (type < 0)
        return type;
    return type == SOCK_STREAM ? 0 : -EPROTOTYPE;
}

int tl__socket_adopt(tl_ctx *ctx, int fd, const tl_conn_opts *opts)
{
    int error = check_stream(ctx, fd);
    if (error ||
        (error = tl__socket_tune(ctx, fd, tl__socket_option(ctx, fd, SOL_SOCKET, SO_DOMAIN), opts)))
        return error;
    return tl_fd_prepare(ctx, fd);
}

int tl__socket_adopt_listener(tl_ctx *ctx, int fd)
{
    int error = check_stream(ctx, fd);
    if (error)
        return error;
    int listens = tl__socket_option(ctx, fd, SOL_SOCKET, SO_ACCEPTCONN);
    if (listens <= 0)
        return listens < 0 ? listens : -EINVAL;
    return tl_fd_prepare(ctx, fd);
}

int tl__socket_error(tl_ctx *ctx, int fd)
{
    int error = tl__socket_option(ctx, fd, SOL_SOCKET, SO_ERROR);
    return error < 0 ? error : -error;
}

void tl__socket_reset_on_close(tl_ctx *ctx, int fd)
{
    struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    (void)tl_socket_set_option(ctx, fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}
