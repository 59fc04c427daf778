/* IPv4 and IPv6 addresses. */
#ifndef THINLOOP_CORE_NET_UDP_IP_H
#define THINLOOP_CORE_NET_UDP_IP_H

#include <string.h>

#include <thinloop/address.h>

/* A quarter of the size of a tl_address. Bytes that it does not use are zero, and all zero is none.
 */
typedef union {
    struct sockaddr_in6 ipv6;
    struct sockaddr_in ipv4;
    struct sockaddr any;
} ip_address;

static inline socklen_t ip_size(sa_family_t family)
{
    if (family == AF_INET)
        return sizeof(struct sockaddr_in);
    return family == AF_INET6 ? sizeof(struct sockaddr_in6) : 0;
}

static inline bool is_ip_address(const tl_address *address)
{
    socklen_t size = ip_size(address->as.any.sa_family);
    return size && address->size >= size && address->size <= sizeof address->as;
}

static inline ip_address ip_of(const tl_address *address)
{
    ip_address ip = {0};
    if (address->as.any.sa_family == AF_INET6) {
        ip.ipv6 = address->as.ipv6;
    } else {
        ip.ipv4.sin_family = AF_INET;
        ip.ipv4.sin_port = address->as.ipv4.sin_port;
        ip.ipv4.sin_addr = address->as.ipv4.sin_addr;
    }
    return ip;
}

static inline tl_address address_of_ip(const ip_address *ip)
{
    return (tl_address){.as.ipv6 = ip->ipv6, .size = ip_size(ip->any.sa_family)};
}

static inline bool is_same_ip(const ip_address *a, const ip_address *b)
{
    return memcmp(&a->ipv6, &b->ipv6, sizeof a->ipv6) == 0;
}

/* These take a mapped address for the IPv4 one that it stands for. */

static inline bool is_over_ipv4(const ip_address *ip)
{
    return ip->any.sa_family == AF_INET || IN6_IS_ADDR_V4MAPPED(&ip->ipv6.sin6_addr);
}

static inline struct in_addr ipv4_host(const ip_address *ip)
{
    struct in_addr host = ip->ipv4.sin_addr;
    if (ip->any.sa_family == AF_INET6)
        memcpy(&host, &ip->ipv6.sin6_addr.s6_addr[12], sizeof host);
    return host;
}

static inline ip_address ip_mapped(const ip_address *ip)
{
    if (ip->any.sa_family != AF_INET)
        return *ip;
    ip_address mapped = {.ipv6 = {.sin6_family = AF_INET6,
                                  .sin6_port = ip->ipv4.sin_port,
                                  .sin6_addr.s6_addr = {[10] = 0xff, [11] = 0xff}}};
    memcpy(&mapped.ipv6.sin6_addr.s6_addr[12], &ip->ipv4.sin_addr, sizeof ip->ipv4.sin_addr);
    return mapped;
}

/* Whether it names no one host: it is a wildcard or a group. */
static inline bool is_indefinite(const ip_address *ip)
{
    if (is_over_ipv4(ip))
        return !ipv4_host(ip).s_addr || IN_MULTICAST(ntohl(ipv4_host(ip).s_addr));
    return IN6_IS_ADDR_UNSPECIFIED(&ip->ipv6.sin6_addr) ||
           IN6_IS_ADDR_MULTICAST(&ip->ipv6.sin6_addr);
}

#endif
