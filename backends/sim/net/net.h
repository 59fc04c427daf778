/* The network, as the rest of the simulator sees it. */
#ifndef THINLOOP_BACKENDS_SIM_NET_NET_H
#define THINLOOP_BACKENDS_SIM_NET_NET_H

#include <thinloop/address.h>

#include "backends/sim/world/world.h"

/* Addresses. */

static inline struct in6_addr mapped(struct in_addr ipv4)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    address.s6_addr32[3] = ipv4.s_addr;
    return address;
}

static inline bool is_ipv4(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address);
}

static inline struct in_addr unmapped(const struct in6_addr *address)
{
    return (struct in_addr){address->s6_addr32[3]};
}

static inline bool is_same_address(const struct in6_addr *a, const struct in6_addr *b)
{
    return memcmp(a->s6_addr, b->s6_addr, sizeof a->s6_addr) == 0;
}

static inline bool is_loopback(const struct in6_addr *address)
{
    return is_ipv4(address) ? address->s6_addr[12] == IN_LOOPBACKNET
                            : IN6_IS_ADDR_LOOPBACK(address);
}

static inline bool is_wildcard(const struct in6_addr *address)
{
    return is_ipv4(address) ? !unmapped(address).s_addr : IN6_IS_ADDR_UNSPECIFIED(address);
}

static inline bool is_group(const struct in6_addr *address)
{
    return is_ipv4(address) ? IN_MULTICAST(ntohl(unmapped(address).s_addr))
                            : IN6_IS_ADDR_MULTICAST(address);
}

static inline bool is_broadcast(const struct in6_addr *address)
{
    const uint32_t on_loopback = 0x7fffffff, number = ntohl(unmapped(address).s_addr);
    return is_ipv4(address) && (number == INADDR_BROADCAST || number == on_loopback);
}

static inline bool is_for_many(const struct in6_addr *address)
{
    return is_group(address) || is_broadcast(address);
}

/* routes.c */

void tl__sim_network_open(tl_sim_host *host);

/* NULL if no host has that address. */
tl_sim_host *tl__sim_host_at(const tl_sim *sim, const struct in6_addr *address);

/* It lasts until the next call. */
struct route *tl__sim_route(tl_sim_host *from, const tl_sim_host *to);
void tl__sim_routes_heal(tl_sim_host *host);

/* lookup.c: the answer to a TL_REQ_LOOKUP. */
int tl__sim_look_up(tl_sim_host *host, const char *name, uint16_t port, tl_resolved *out);

/* tcp_wire.c */
void tl__sim_tcp_reset_between(tl_sim_host *host, tl_sim_host *peer);

/* socket.c. Most are the system calls of their names, on a socket that is non-blocking. */

struct socket;

int tl__sim_socket(tl_sim_host *host, int family, int type, int protocol);
int tl__sim_socket_pair(tl_sim_host *host, int fds[2]);

/* NULL if it is no socket. */
struct socket *tl__sim_socket_of(struct open_file *file);

/* Errors as for tl__sim_fd_find, or -ENOTSOCK. */
int tl__sim_socket_find(tl_sim_host *host, int fd, struct socket **out);

int tl__sim_bind(struct socket *socket, const tl_address *address);
int tl__sim_connect(struct socket *socket, const struct sockaddr *address, size_t size);
int tl__sim_listen(struct socket *socket, int backlog);
int tl__sim_accept(struct socket *socket);
int tl__sim_shutdown(struct socket *socket, int how);
int64_t tl__sim_send(struct socket *socket, const struct msghdr *message, int flags);
int64_t tl__sim_receive(struct socket *socket, struct msghdr *message, int flags);
int tl__sim_local_name(const struct socket *socket, tl_address *out);
int tl__sim_peer_name(const struct socket *socket, tl_address *out);
bool tl__sim_has_error(const struct socket *socket);
int64_t tl__sim_unread(const struct socket *socket);
int64_t tl__sim_unacknowledged(const struct socket *socket);

/* After -EINPROGRESS: -EAGAIN until the connect has ended. */
int tl__sim_connect_result(struct socket *socket);

/* Frees whatever is left of a host's sockets once it has no power and no fd. */
void tl__sim_sockets_vanish(tl_sim_host *host);

/* options.c */

int tl__sim_set_option(struct socket *socket, int level, int name, const void *value,
                       socklen_t size);
int tl__sim_get_option(struct socket *socket, int level, int name, void *value, socklen_t *size);

#endif
