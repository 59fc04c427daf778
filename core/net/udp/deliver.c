/* From a message that has been received to on_datagram. */
#include "core/net/udp/endpoint.h"
#include "core/net/udp/kernel.h"

/* What a message's control data says. */
typedef struct {
    tl_address destination, local;
    int segment; /* the size of the datagrams that GRO has joined, or 0 */
} details;

/* In the socket's own form: mapped, if that is IPv6. */
static void set_ipv4_host(tl_address *address, struct in_addr host)
{
    if (address->as.any.sa_family == AF_INET) {
        address->as.ipv4.sin_addr = host;
        return;
    }
    address->as.ipv6.sin6_addr =
        ip_mapped(&(ip_address){.ipv4 = {.sin_family = AF_INET, .sin_addr = host}}).ipv6.sin6_addr;
}

/* The kernel works out our address as a datagram arrives, so one that was waiting in a socket when
 * we adopted it has only the destination from its header. */
static struct in_addr local_ipv4_host(const struct in_pktinfo *info)
{
    in_addr_t destination = ntohl(info->ipi_addr.s_addr);
    bool is_unicast = !IN_MULTICAST(destination) && destination != INADDR_BROADCAST;
    return !info->ipi_spec_dst.s_addr && is_unicast ? info->ipi_addr : info->ipi_spec_dst;
}

/* For a group, IPv6 does not say which of our addresses a reply should have, and picks one then. */
static void set_ipv6_hosts(details *found, const struct in6_pktinfo *info)
{
    struct sockaddr_in6 *destination = &found->destination.as.ipv6, *local = &found->local.as.ipv6;
    const struct in6_addr *host = &info->ipi6_addr;
    destination->sin6_addr = *host;
    destination->sin6_scope_id =
        IN6_IS_ADDR_LINKLOCAL(host) || IN6_IS_ADDR_MC_LINKLOCAL(host) ? info->ipi6_ifindex : 0;
    *local = *destination;
    if (IN6_IS_ADDR_MULTICAST(host))
        *local = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = local->sin6_port};
}

/* IPv4 on an IPv6 socket comes with both kinds of pktinfo, and IPv4's says more. */
static NOINLINE void read_details(struct msghdr *message, details *found, tl_datagram *datagram)
{
    found->destination = found->local = *datagram->local;
    datagram->destination = &found->destination;
    datagram->local = &found->local;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        struct in_pktinfo ipv4;
        struct in6_pktinfo ipv6;
        if (read_control(part, IPPROTO_IP, IP_PKTINFO, &ipv4, sizeof ipv4)) {
            set_ipv4_host(&found->destination, ipv4.ipi_addr);
            set_ipv4_host(&found->local, local_ipv4_host(&ipv4));
            datagram->interface = (uint32_t)ipv4.ipi_ifindex;
        } else if (read_control(part, IPPROTO_IPV6, IPV6_PKTINFO, &ipv6, sizeof ipv6) &&
                   !IN6_IS_ADDR_V4MAPPED(&ipv6.ipi6_addr)) {
            set_ipv6_hosts(found, &ipv6);
            datagram->interface = ipv6.ipi6_ifindex;
        } else {
            (void)read_control(part, IPPROTO_UDP, OPTION_UDP_GRO, &found->segment,
                               sizeof found->segment);
        }
    }
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Anybody may have been heard between the bind and the connect. */
static bool is_stranger(const tl__endpoint *self, const tl_address *source)
{
    if (!self->peer.any.sa_family || !source->size)
        return false;
    ip_address from = ip_of(source);
    if (from.any.sa_family == AF_INET)
        return !is_same_ip(&from, &self->peer);
    return from.ipv6.sin6_port != self->peer.ipv6.sin6_port ||
           !IN6_ARE_ADDR_EQUAL(&from.ipv6.sin6_addr, &self->peer.ipv6.sin6_addr);
}

void tl__udp_deliver(tl__endpoint *self, struct msghdr *message, tl__arrival *arrival, size_t size)
{
    arrival->source.size = ip_size(arrival->source.as.any.sa_family);
    if (unlikely(is_stranger(self, &arrival->source)))
        return;
    tl_datagram datagram = {
        .source = &arrival->source, .destination = &self->bound, .local = &self->bound};
    details found;
    found.segment = 0;
    if (message->msg_controllen)
        read_details(message, &found, &datagram);
    size_t segment = found.segment > 0 ? (size_t)found.segment : size, offset = 0;
    while (self->opts.on_datagram && is_open(self)) {
        size_t start = least(offset, arrival->bytes.iov_len);
        datagram.data = (const char *)arrival->bytes.iov_base + start;
        datagram.whole_size = least(segment, size - offset);
        datagram.size =
            least(datagram.whole_size, least(self->opts.max_size, arrival->bytes.iov_len - start));
        CALL(endpoint_ctx(self), self->id.sub, self->opts.on_datagram, self->opts.arg, self->id,
             &datagram);
        if ((offset += segment) >= size)
            break;
    }
}
