/* IP addresses and ports: who may have one, and who gets a packet. */
#include "backends/sim/net/socket.h"

/* Linux's default range. */
enum {
    FIRST_EPHEMERAL = 32768,
    EPHEMERAL_COUNT = 28232,
};

int tl__sim_endpoint_read(const struct socket *socket, const tl_address *address,
                          struct endpoint *out)
{
    sa_family_t family = address->as.any.sa_family;
    bool takes_ipv4 = socket->family == AF_INET || socket->protocol == &tl__sim_udp;
    bool is_short_form = socket->family == AF_INET || (takes_ipv4 && family == AF_INET);
    if (address->size <
        (is_short_form ? sizeof address->as.ipv4 : offsetof(struct sockaddr_in6, sin6_scope_id)))
        return -EINVAL;
    if (family == AF_INET && takes_ipv4)
        *out = (struct endpoint){mapped(address->as.ipv4.sin_addr), tl_address_port(address)};
    else if (family == AF_INET6 && socket->family == AF_INET6)
        *out = (struct endpoint){address->as.ipv6.sin6_addr, ntohs(address->as.ipv6.sin6_port)};
    else
        return -EAFNOSUPPORT;
    return 0;
}

tl_address tl__sim_endpoint_address(sa_family_t family, const struct endpoint *endpoint)
{
    tl_address address;
    memset(&address, 0, sizeof address);
    address.as.any.sa_family = family;
    if (family == AF_INET) {
        address.as.ipv4.sin_port = htons(endpoint->port);
        address.as.ipv4.sin_addr = unmapped(&endpoint->address);
        address.size = sizeof address.as.ipv4;
    } else {
        address.as.ipv6.sin6_port = htons(endpoint->port);
        address.as.ipv6.sin6_addr = endpoint->address;
        address.size = sizeof address.as.ipv6;
    }
    return address;
}

bool tl__sim_covers(const struct socket *socket, const struct in6_addr *address)
{
    const struct in6_addr *own = &socket->local.address;
    if (!is_wildcard(own))
        return is_same_address(own, address);
    return is_ipv4(own) ? is_ipv4(address) : !is_ipv4(address) || !socket->options[IPV6_ONLY];
}

struct socket *tl__sim_next_on_port(tl_sim_host *host, const struct protocol *protocol,
                                    uint16_t port, const struct socket *after)
{
    const struct fifo *bucket = bucket_of(host, port);
    for (struct link *link = after ? fifo_next(bucket, &after->of_port) : bucket->first; link;
         link = fifo_next(bucket, link)) {
        struct socket *socket = container_of(link, struct socket, of_port);
        if (socket->protocol == protocol && socket->local.port == port)
            return socket;
    }
    return NULL;
}

/* Binding. */

static bool may_share(const struct socket *socket, const struct socket *other)
{
    return (socket->options[REUSES_PORT] && other->options[REUSES_PORT]) ||
           (socket->options[REUSES_ADDRESS] && other->options[REUSES_ADDRESS] &&
            other->state != SOCKET_LISTENING) ||
           (socket->interface && other->interface && socket->interface != other->interface);
}

bool tl__sim_port_is_taken(const struct socket *socket)
{
    const struct socket *other = NULL;
    while ((other = tl__sim_next_on_port(socket->file.host, socket->protocol, socket->local.port,
                                         other)))
        if (other != socket && !may_share(socket, other) &&
            (tl__sim_covers(socket, &other->local.address) ||
             tl__sim_covers(other, &socket->local.address)))
            return true;
    return false;
}

bool tl__sim_port_pick(struct socket *socket)
{
    tl_sim_host *host = socket->file.host;
    for (int tries = 0; !socket->local.port && tries < EPHEMERAL_COUNT; tries++) {
        host->network.last_port = (uint16_t)((host->network.last_port + 1) % EPHEMERAL_COUNT);
        uint16_t port = (uint16_t)(FIRST_EPHEMERAL + host->network.last_port);
        if (!tl__sim_next_on_port(host, socket->protocol, port, NULL)) {
            socket->local.port = port;
            fifo_append(bucket_of(host, port), &socket->of_port);
        }
    }
    return socket->local.port;
}

int tl__sim_port_bind(struct socket *socket, const tl_address *address)
{
    tl_sim_host *host = socket->file.host;
    struct endpoint before = socket->local, wanted;
    int error = tl__sim_endpoint_read(socket, address, &wanted);
    if (error || address->as.any.sa_family != socket->family)
        return error ? error : -EINVAL;
    if (!is_wildcard(&wanted.address) && !is_own_address(host, &wanted.address) &&
        !is_for_many(&wanted.address))
        return -EADDRNOTAVAIL;
    if (before.port || socket->state != SOCKET_CLOSED ||
        (is_ipv4(&wanted.address) && socket->options[IPV6_ONLY]))
        return -EINVAL;
    socket->local = wanted;
    if (wanted.port ? tl__sim_port_is_taken(socket)
                    : !socket->options[BINDS_NO_PORT] && !tl__sim_port_pick(socket)) {
        socket->local = before;
        return -EADDRINUSE;
    }
    if (wanted.port)
        fifo_append(bucket_of(host, wanted.port), &socket->of_port);
    if (!is_ipv4(&wanted.address) && !is_wildcard(&wanted.address))
        socket->options[IPV6_ONLY] = true;
    return 0;
}

/* Packets. */

static struct in6_addr loopback_for(const struct in6_addr *address)
{
    return is_ipv4(address) ? mapped((struct in_addr){htonl(INADDR_LOOPBACK)}) : in6addr_loopback;
}

int tl__sim_aim(const struct socket *socket, struct endpoint *to, struct in6_addr *from)
{
    const tl_sim_host *host = socket->file.host;
    if (is_wildcard(&to->address))
        to->address = loopback_for(&to->address);
    if (is_wildcard(from))
        *from = socket->local.address;
    if (is_wildcard(from) || is_for_many(from))
        *from = is_loopback(&to->address) || socket->interface == LOOPBACK
                    ? loopback_for(&to->address)
                    : host->network.address;
    if (is_ipv4(from) != is_ipv4(&to->address) ||
        (is_ipv4(&to->address) && socket->options[IPV6_ONLY]))
        return -ENETUNREACH;
    bool stays_here = is_own_address(host, &to->address) || is_for_many(&to->address);
    return is_own_address(host, from) && (stays_here || !is_loopback(from)) ? 0 : -EINVAL;
}

/* 0 if the packet is not for it, and higher for a closer match. */
static int score(const struct socket *socket, const struct endpoint *to,
                 const struct endpoint *from)
{
    bool is_connected = socket->state == SOCKET_CONNECTED;
    if (!tl__sim_covers(socket, &to->address) || !admits(socket, from) ||
        (is_connected && !is_same_endpoint(&socket->remote, from)))
        return 0;
    return 1 + (socket->family == AF_INET) + 2 * !is_wildcard(&socket->local.address) +
           4 * is_connected;
}

/* Among equals, each source always gets the same one: that whose hash with it is highest. */
struct socket *tl__sim_addressee(tl_sim_host *host, const struct protocol *protocol,
                                 const struct endpoint *to, const struct endpoint *from)
{
    struct socket *best = NULL, *socket = NULL;
    uint64_t best_rank = 0, source = (uint64_t)ntohl(from->address.s6_addr32[3]) << 16 | from->port;
    for (uint64_t index = 0; (socket = tl__sim_next_on_port(host, protocol, to->port, socket));) {
        if (protocol == &tl__sim_tcp && socket->state != SOCKET_LISTENING)
            break;
        uint64_t points = (uint64_t)score(socket, to, from);
        uint64_t rank =
            points << 32 | (socket->options[REUSES_PORT] ? mix(source, index++) >> 32 : 0);
        if (points && rank >= best_rank) {
            best = socket;
            best_rank = rank;
        }
    }
    return best;
}
