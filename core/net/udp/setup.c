/* An endpoint's options, and its socket's. */
#include "core/net/socket.h"
#include "core/net/udp/endpoint.h"
#include "core/net/udp/kernel.h"

#define IPV6_FLAGS (TL_UDP_IPV6_ONLY | TL_UDP_DUAL_STACK)
#define ALL_FLAGS                                                                                  \
    (TL_UDP_REUSEPORT | TL_UDP_REUSEADDR | TL_UDP_BROADCAST | IPV6_FLAGS | TL_UDP_NO_OFFLOAD)

enum {
    DEFAULT_MAX_OUTPUT = 4 << 20,
    MOST_HOPS = 255,
};

int tl__udp_read_opts(const tl_udp_opts *opts, tl_udp_opts *out)
{
    int error = tl_opts_read(out, sizeof *out, opts);
    if (error)
        return error;
    if (out->flags & ~(uint64_t)ALL_FLAGS || (out->flags & IPV6_FLAGS) == IPV6_FLAGS ||
        out->multicast_hops > MOST_HOPS || out->multicast_interface > INT32_MAX)
        return -EINVAL;
    out->max_size = out->max_size ? out->max_size : SIZE_MAX;
    out->max_output = out->max_output ? out->max_output : DEFAULT_MAX_OUTPUT;
    return 0;
}

typedef struct {
    bool is_wanted;
    int level, name, value;
} setting;

static int apply(tl_ctx *ctx, int fd, const setting *settings, size_t count)
{
    int error = 0;
    for (const setting *at = settings; at < settings + count && !error; at++)
        error = at->is_wanted ? tl__socket_set(ctx, fd, at->level, at->name, at->value) : 0;
    return error;
}

#define APPLY(ctx, fd, settings) apply(ctx, fd, settings, sizeof(settings) / sizeof(settings)[0])

/* An IPv6 socket may carry IPv4 too, and that goes by IPv4's options. */
static int configure(tl_ctx *ctx, int fd, int family, const tl_udp_opts *opts)
{
    bool is_ipv6 = family == AF_INET6;
    int interface = (int)opts->multicast_interface, hops = (int)opts->multicast_hops;
    const setting settings[] = {
        /* Otherwise it gets every group that any socket on this machine has joined. */
        {true, IPPROTO_IP, IP_MULTICAST_ALL, 0},
        {opts->flags & TL_UDP_BROADCAST, SOL_SOCKET, SO_BROADCAST, 1},
        {hops, IPPROTO_IP, IP_MULTICAST_TTL, hops},
        {hops && is_ipv6, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, hops},
        {interface && is_ipv6, IPPROTO_IPV6, IPV6_MULTICAST_IF, interface},
    };
    int error = APPLY(ctx, fd, settings);
    struct ip_mreqn by_index = {.imr_ifindex = interface};
    if (!error && interface)
        error =
            tl_socket_set_option(ctx, fd, IPPROTO_IP, IP_MULTICAST_IF, &by_index, sizeof by_index);
    /* An older kernel does without this. */
    if (is_ipv6)
        (void)tl__socket_set(ctx, fd, IPPROTO_IPV6, OPTION_IPV6_MULTICAST_ALL, 0);
    return error;
}

/* This has to come before the bind, or an early datagram would not say where it was sent. */
static int ask_for_destinations(tl_ctx *ctx, int fd, const tl_address *address)
{
    ip_address ip = ip_of(address);
    const setting settings[] = {
        {true, IPPROTO_IP, IP_PKTINFO, 1},
        {ip.any.sa_family == AF_INET6, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1},
    };
    return is_indefinite(&ip) ? APPLY(ctx, fd, settings) : 0;
}

static int allow_sharing(tl_ctx *ctx, int fd, uint64_t flags)
{
    const setting settings[] = {
        {flags & TL_UDP_REUSEPORT, SOL_SOCKET, SO_REUSEPORT, 1},
        {flags & TL_UDP_REUSEADDR, SOL_SOCKET, SO_REUSEADDR, 1},
    };
    return APPLY(ctx, fd, settings);
}

int tl__udp_bind(tl__endpoint *self, const tl_udp_opts *opts)
{
    tl_ctx *ctx = endpoint_ctx(self);
    const tl_address *first = opts->address ? opts->address : opts->peer;
    int fd = self->fd, family = first->as.any.sa_family;
    /* For a socket that shares, the kernel may pick a port that a stranger's is sharing. */
    bool picks_port = !opts->address || !tl_address_port(opts->address);
    if (!(opts->flags & TL_UDP_NO_OFFLOAD))
        (void)tl__socket_set(ctx, fd, IPPROTO_UDP, OPTION_UDP_GRO, 1);
    int error = opts->flags & IPV6_FLAGS && family == AF_INET6
                    ? tl__socket_set(ctx, fd, IPPROTO_IPV6, IPV6_V6ONLY,
                                     (opts->flags & TL_UDP_IPV6_ONLY) != 0)
                    : 0;
    if (error || (error = configure(ctx, fd, family, opts)) ||
        (!picks_port && (error = allow_sharing(ctx, fd, opts->flags))) ||
        (!opts->peer && (error = ask_for_destinations(ctx, fd, first))) ||
        (error = call_socket_hook(ctx, (tl__socket_hook){opts->on_socket, opts->arg}, fd, first)) ||
        (opts->address && (error = tl_socket_bind(ctx, fd, opts->address))) ||
        (opts->peer && (error = tl_socket_connect(ctx, fd, opts->peer))))
        return error;
    return picks_port ? allow_sharing(ctx, fd, opts->flags) : 0;
}

/* GRO stays as it is. Turning it on would hand joined datagrams to whoever has the socket next, and
 * turning it off would hide where those that are waiting were joined. */
int tl__udp_adopt_socket(tl_ctx *ctx, int fd, const tl_udp_opts *opts)
{
    int type = tl__socket_option(ctx, fd, SOL_SOCKET, SO_TYPE);
    if (type != SOCK_DGRAM)
        return type < 0 ? type : -EPROTOTYPE;
    tl_address bound;
    int error = tl_socket_local(ctx, fd, &bound);
    if (error || !is_ip_address(&bound))
        return error ? error : -EAFNOSUPPORT;
    if (!tl_address_port(&bound))
        return -EINVAL;
    if ((error = configure(ctx, fd, bound.as.any.sa_family, opts)) ||
        (error = ask_for_destinations(ctx, fd, &bound)))
        return error;
    return tl_fd_prepare(ctx, fd);
}

/* An ICMP error fails a connected socket's next send, and only the error queue tells that from the
 * send's own failure. Any other socket hears of none unless it asks. It asks only for an on_error,
 * since the queue would trouble whoever has an adopted socket next. */
static int ask_for_errors(const tl__endpoint *self, bool is_connected)
{
    bool is_wanted = is_connected || self->opts.on_error;
    const setting settings[] = {
        {is_wanted, IPPROTO_IP, IP_RECVERR, 1},
        {is_wanted && self->bound.as.any.sa_family == AF_INET6, IPPROTO_IPV6, IPV6_RECVERR, 1},
    };
    return APPLY(endpoint_ctx(self), self->fd, settings);
}

int tl__udp_examine(tl__endpoint *self)
{
    tl_ctx *ctx = endpoint_ctx(self);
    tl_address peer;
    int error = tl_socket_peer(ctx, self->fd, &peer);
    bool is_connected = !error;
    if (is_connected)
        self->peer = ip_of(&peer);
    else if (error != -ENOTCONN)
        return error;
    /* A kernel without GSO would ignore the request, and send a run as one datagram. */
    if (!(self->opts.flags & TL_UDP_NO_OFFLOAD) &&
        tl__socket_option(ctx, self->fd, IPPROTO_UDP, OPTION_UDP_SEGMENT) >= 0)
        self->largest_segment = UINT16_MAX;
    self->may_broadcast = tl__socket_option(ctx, self->fd, SOL_SOCKET, SO_BROADCAST) != 0;
    if ((error = tl_socket_local(ctx, self->fd, &self->bound)))
        return error;
    /* Binding to one IPv6 address sets the option too. */
    self->is_ipv6_only = self->bound.as.any.sa_family == AF_INET6 &&
                         tl__socket_option(ctx, self->fd, IPPROTO_IPV6, IPV6_V6ONLY) > 0;
    return ask_for_errors(self, is_connected);
}

static int set_membership(tl_ctx *ctx, tl_udp udp, const tl_address *group, uint32_t interface,
                          int change)
{
    tl__endpoint *self = NULL;
    int error = find_endpoint(ctx, udp, &self);
    if (error)
        return error;
    if (!is_ip_address(group))
        return -EAFNOSUPPORT;
    ip_address ip = ip_of(group);
    struct group_req request = {.gr_interface = interface};
    if (is_over_ipv4(&ip))
        ip = (ip_address){.ipv4 = {.sin_family = AF_INET, .sin_addr = ipv4_host(&ip)}};
    else if (self->bound.as.any.sa_family == AF_INET)
        return -EAFNOSUPPORT;
    else if (!interface)
        request.gr_interface = ip.ipv6.sin6_scope_id;
    memcpy(&request.gr_group, &ip, ip_size(ip.any.sa_family));
    int level = ip.any.sa_family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
    return tl_socket_set_option(ctx, self->fd, level, change, &request, sizeof request);
}

int tl_udp_join(tl_ctx *ctx, tl_udp udp, const tl_address *group, uint32_t interface)
{
    return set_membership(ctx, udp, group, interface, MCAST_JOIN_GROUP);
}

int tl_udp_leave(tl_ctx *ctx, tl_udp udp, const tl_address *group, uint32_t interface)
{
    return set_membership(ctx, udp, group, interface, MCAST_LEAVE_GROUP);
}
