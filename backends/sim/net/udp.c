/* The calls on a UDP socket. Its device is never busy, so a send never waits. */
#include <time.h> /* for the header after it */

#include <linux/errqueue.h>

#include "backends/sim/net/datagram.h"
#include "backends/sim/world/vectors.h"

enum {
    LARGEST_OVER_IPV4 = 65507,
    LARGEST_OVER_IPV6 = 65527,
};

static int aim(struct socket *socket, struct endpoint *to, struct in6_addr *from)
{
    if (!tl__sim_port_pick(socket))
        return -EAGAIN;
    int error = tl__sim_aim(socket, to, from);
    return !error && is_broadcast(&to->address) && !socket->options[MAY_BROADCAST] ? -EACCES
                                                                                   : error;
}

static int udp_connect(struct socket *socket, const tl_address *address)
{
    struct endpoint to;
    struct in6_addr from = in6addr_any;
    int error = tl__sim_endpoint_read(socket, address, &to);
    if (error || (error = aim(socket, &to, &from)))
        return error;
    if (is_wildcard(&socket->local.address))
        socket->local.address = from;
    socket->remote = to;
    socket->state = SOCKET_CONNECTED;
    return 0;
}

static int udp_shutdown(struct socket *socket, unsigned directions)
{
    socket->shutdown |= directions;
    return socket->state == SOCKET_CONNECTED ? 0 : -ENOTCONN;
}

/* Sending. */

static int read_destination(const struct socket *socket, const struct msghdr *message,
                            struct endpoint *out)
{
    *out = socket->remote;
    if (!message->msg_name || !message->msg_namelen)
        return socket->state == SOCKET_CONNECTED ? 0 : -EDESTADDRREQ;
    tl_address address = {.size = MIN(message->msg_namelen, sizeof address.as)};
    memcpy(&address.as, message->msg_name, address.size);
    int error = tl__sim_endpoint_read(socket, &address, out);
    return error || out->port ? error : -EINVAL;
}

static int read_source(const struct socket *socket, const struct msghdr *message,
                       struct in6_addr *out)
{
    struct msghdr copy = *message;
    *out = in6addr_any;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&copy); part; part = CMSG_NXTHDR(&copy, part)) {
        struct in_pktinfo ipv4;
        bool is_ipv6 = part->cmsg_level == IPPROTO_IPV6 && part->cmsg_type == IPV6_PKTINFO;
        if (!is_ipv6 && (part->cmsg_level != IPPROTO_IP || part->cmsg_type != IP_PKTINFO))
            return tl__sim_unsupported(socket->file.host,
                                       "a send with ancillary data of level %d and type %d",
                                       part->cmsg_level, part->cmsg_type);
        if (part->cmsg_len < CMSG_LEN(is_ipv6 ? sizeof(struct in6_pktinfo) : sizeof ipv4))
            return -EINVAL;
        if (is_ipv6) {
            memcpy(out, CMSG_DATA(part), sizeof *out);
        } else {
            memcpy(&ipv4, CMSG_DATA(part), sizeof ipv4);
            *out = mapped(ipv4.ipi_spec_dst);
        }
    }
    return 0;
}

static int64_t udp_send(struct socket *socket, const struct msghdr *message)
{
    struct datagram header = {.sender = socket->file.host,
                              .size = size_of_vectors(message->msg_iov, message->msg_iovlen)};
    int error = read_destination(socket, message, &header.to);
    if (error || (error = read_source(socket, message, &header.from.address)) ||
        (error = aim(socket, &header.to, &header.from.address)))
        return error;
    if (header.size > (is_ipv4(&header.to.address) ? LARGEST_OVER_IPV4 : LARGEST_OVER_IPV6))
        return -EMSGSIZE;
    if (socket->error || socket->shutdown & NO_MORE_OUTPUT)
        return socket->error ? take_error(socket) : -EPIPE;
    header.from.port = socket->local.port;
    struct datagram *datagram = must_have(malloc(sizeof header + header.size));
    *datagram = header;
    gather(&(struct cursor){.vector = message->msg_iov}, datagram->bytes, header.size);
    tl__sim_datagram_send(socket, datagram);
    return (int64_t)header.size;
}

/* Receiving. */

/* `room` is the size of the caller's buffer, and msg_controllen how much has been used. */
static void add_control(struct msghdr *message, size_t room, int level, int type,
                        struct iovec value)
{
    size_t left = room - message->msg_controllen;
    if (!message->msg_control || left < CMSG_LEN(value.iov_len)) {
        message->msg_flags |= MSG_CTRUNC;
        return;
    }
    char *at = (char *)message->msg_control + message->msg_controllen;
    struct cmsghdr part = {
        .cmsg_len = CMSG_LEN(value.iov_len), .cmsg_level = level, .cmsg_type = type};
    memcpy(at, &part, sizeof part);
    memcpy(at + CMSG_LEN(0), value.iov_base, value.iov_len);
    message->msg_controllen += MIN(CMSG_SPACE(value.iov_len), left);
}

#define VALUE(object) ((struct iovec){&(object), sizeof(object)})

static void tell_destination(const struct socket *socket, const struct datagram *datagram,
                             struct msghdr *message, size_t room)
{
    const struct in6_addr *to = &datagram->to.address;
    bool is_local = datagram->sender == datagram->receiver;
    unsigned interface = is_local ? LOOPBACK : ETHERNET;
    if (socket->options[TELLS_IPV6_DESTINATION]) {
        struct in6_pktinfo info = {*to, interface};
        add_control(message, room, IPPROTO_IPV6, IPV6_PKTINFO, VALUE(info));
    }
    if (socket->options[TELLS_IPV4_DESTINATION] && is_ipv4(to)) {
        const struct in6_addr *own = !is_for_many(to) ? to
                                     : is_local       ? &datagram->from.address
                                                      : &datagram->receiver->network.address;
        struct in_pktinfo info = {(int)interface, unmapped(own), unmapped(to)};
        add_control(message, room, IPPROTO_IP, IP_PKTINFO, VALUE(info));
    }
}

static void tell_refusal(const struct socket *socket, const struct datagram *refusal,
                         struct msghdr *message, size_t room)
{
    bool by_ipv4 = is_ipv4(&refusal->to.address), to_ipv4 = socket->family == AF_INET;
    const struct sock_extended_err port_unreachable[] = {
        {.ee_errno = ECONNREFUSED, .ee_origin = SO_EE_ORIGIN_ICMP6, .ee_type = 1, .ee_code = 4},
        {.ee_errno = ECONNREFUSED, .ee_origin = SO_EE_ORIGIN_ICMP, .ee_type = 3, .ee_code = 3},
    };
    tl_address offender =
        tl__sim_endpoint_address(socket->family, &(struct endpoint){refusal->to.address, 0});
    struct {
        struct sock_extended_err error;
        struct sockaddr_in6 offender;
    } value = {port_unreachable[by_ipv4], offender.as.ipv6};
    add_control(message, room, to_ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
                to_ipv4 ? IP_RECVERR : IPV6_RECVERR,
                (struct iovec){&value, sizeof value.error + offender.size});
    message->msg_flags |= MSG_ERRQUEUE;
}

static int64_t copy_out(const struct socket *socket, const struct datagram *datagram,
                        struct msghdr *message, int flags)
{
    size_t size = MIN(datagram->size, size_of_vectors(message->msg_iov, message->msg_iovlen));
    scatter(&(struct cursor){.vector = message->msg_iov}, datagram->bytes, size);
    message->msg_flags = size < datagram->size ? MSG_TRUNC : 0;
    if (message->msg_name) {
        tl_address name = tl__sim_endpoint_address(
            socket->family, datagram->is_refusal ? &datagram->to : &datagram->from);
        memcpy(message->msg_name, &name.as, MIN(name.size, message->msg_namelen));
        message->msg_namelen = name.size;
    }
    size_t room = message->msg_controllen;
    message->msg_controllen = 0;
    (datagram->is_refusal ? tell_refusal : tell_destination)(socket, datagram, message, room);
    return (int64_t)(flags & MSG_TRUNC ? datagram->size : size);
}

static int64_t udp_receive(struct socket *socket, struct msghdr *message, int flags)
{
    struct link *queue = flags & MSG_ERRQUEUE ? &socket->udp.errors : &socket->udp.datagrams;
    if (socket->error && !(flags & MSG_ERRQUEUE))
        return take_error(socket);
    struct datagram *datagram = FIRST(struct datagram, queue, link);
    if (!datagram)
        return -EAGAIN;
    int64_t size = copy_out(socket, datagram, message, flags);
    if (flags & MSG_PEEK && !datagram->is_refusal)
        return size;
    socket->udp.charged -= charge_for(datagram);
    datagram_free(world_of(socket), datagram);
    if (flags & MSG_ERRQUEUE && (socket->error = list_empty(queue) ? 0 : -ECONNREFUSED))
        notify(&socket->file, TL_ERROR);
    return size;
}

static uint32_t udp_poll(const struct socket *socket)
{
    return ended_conditions(socket) | TL_WRITE | (list_empty(&socket->udp.errors) ? 0 : TL_ERROR) |
           (list_empty(&socket->udp.datagrams) ? 0 : TL_READ);
}

int tl__sim_udp_set_membership(struct socket *socket, const struct in6_addr *group, bool joins)
{
    struct udp *udp = &socket->udp;
    if (!is_group(group))
        return -EINVAL;
    for (size_t i = 0; i < udp->group_count; i++) {
        if (is_same_address(&udp->groups[i], group)) {
            if (!joins)
                udp->groups[i] = udp->groups[--udp->group_count];
            return joins ? -EADDRINUSE : 0;
        }
    }
    if (!joins)
        return -EADDRNOTAVAIL;
    RESERVE(udp->groups, udp->group_capacity, udp->group_count + 1);
    udp->groups[udp->group_count++] = *group;
    return 0;
}

static void udp_release(struct socket *socket)
{
    list_splice(&socket->udp.datagrams, &socket->udp.errors);
    FOR_EACH (struct datagram, datagram, &socket->udp.datagrams, link)
        free(datagram);
    free(socket->udp.groups);
}

const struct protocol tl__sim_udp = {.type = SOCK_DGRAM,
                                     .bind = tl__sim_port_bind,
                                     .connect = udp_connect,
                                     .shutdown = udp_shutdown,
                                     .send = udp_send,
                                     .receive = udp_receive,
                                     .poll = udp_poll,
                                     .close = tl__sim_socket_free,
                                     .release = udp_release};
