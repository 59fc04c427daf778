/* Socket options. One that is not here is refused, since ignoring it might hide its effect. */
#include <limits.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "backends/sim/net/socket.h"

#ifndef IPV6_MULTICAST_ALL /* it is newer than glibc 2.28 */
#define IPV6_MULTICAST_ALL 29
#endif

/* About what Linux has by default. A TCP connection between two hosts draws its own. */
enum {
    DEFAULT_BUFFER = 212992,
    TCP_SEND_BUFFER = 2560 << 10,
    TCP_RECEIVE_BUFFER = 128 << 10,
    LARGEST_BUFFER = 4 << 20,
    LEAST_SEND_BUFFER = 4608,
    LEAST_RECEIVE_BUFFER = 2304,
    SEGMENT_SIZE = 1448,
};

#define FLAG 0, 0 /* in place of a range: any value but 0 is 1 */
#define ANY INT_MIN, INT_MAX

static const struct row {
    int level, name, least, most, initial;
} rows[] = {
    [REUSES_ADDRESS] = {SOL_SOCKET, SO_REUSEADDR, FLAG, 0},
    [REUSES_PORT] = {SOL_SOCKET, SO_REUSEPORT, FLAG, 0},
    [SEND_BUFFER] = {SOL_SOCKET, SO_SNDBUF, ANY, DEFAULT_BUFFER},
    [RECEIVE_BUFFER] = {SOL_SOCKET, SO_RCVBUF, ANY, DEFAULT_BUFFER},
    [MAY_BROADCAST] = {SOL_SOCKET, SO_BROADCAST, FLAG, 0},
    [KEEPS_ALIVE] = {SOL_SOCKET, SO_KEEPALIVE, FLAG, 0},
    [KEEP_IDLE] = {IPPROTO_TCP, TCP_KEEPIDLE, 1, 32767, 7200},
    [KEEP_INTERVAL] = {IPPROTO_TCP, TCP_KEEPINTVL, 1, 32767, 75},
    [KEEP_COUNT] = {IPPROTO_TCP, TCP_KEEPCNT, 1, 127, 9},
    [USER_TIMEOUT] = {IPPROTO_TCP, TCP_USER_TIMEOUT, 0, INT_MAX, 0},
    [SYN_RETRIES] = {IPPROTO_TCP, TCP_SYNCNT, 1, 127, 6},
    [BINDS_NO_PORT] = {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, FLAG, 0},
    [IPV6_ONLY] = {IPPROTO_IPV6, IPV6_V6ONLY, FLAG, 0},
    [TELLS_IPV4_DESTINATION] = {IPPROTO_IP, IP_PKTINFO, FLAG, 0},
    [TELLS_IPV6_DESTINATION] = {IPPROTO_IPV6, IPV6_RECVPKTINFO, FLAG, 0},
    [QUEUES_IPV4_ERRORS] = {IPPROTO_IP, IP_RECVERR, FLAG, 0},
    [QUEUES_IPV6_ERRORS] = {IPPROTO_IPV6, IPV6_RECVERR, FLAG, 0},
    [HEARS_ALL_IPV4_GROUPS] = {IPPROTO_IP, IP_MULTICAST_ALL, FLAG, 1},
    [HEARS_ALL_IPV6_GROUPS] = {IPPROTO_IPV6, IPV6_MULTICAST_ALL, FLAG, 1},
    [LOOPS_IPV4_GROUPS] = {IPPROTO_IP, IP_MULTICAST_LOOP, FLAG, 1},
    [LOOPS_IPV6_GROUPS] = {IPPROTO_IPV6, IPV6_MULTICAST_LOOP, FLAG, 1},

    [FIRST_INERT_OPTION] = {IPPROTO_TCP, TCP_NODELAY, FLAG, 0},
    {IPPROTO_TCP, TCP_CORK, FLAG, 0},
    {IPPROTO_TCP, TCP_QUICKACK, FLAG, 1},
    {SOL_SOCKET, SO_PRIORITY, ANY, 0},
    {SOL_SOCKET, SO_MARK, ANY, 0},
    {SOL_SOCKET, SO_BUSY_POLL, 0, INT_MAX, 0},
    {IPPROTO_IP, IP_TOS, ANY, 0},
    {IPPROTO_IP, IP_TTL, -1, 255, 64},
    {IPPROTO_IP, IP_MULTICAST_TTL, -1, 255, 1},
    {IPPROTO_IPV6, IPV6_TCLASS, -1, 255, 0},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS, -1, 255, 64},
    {IPPROTO_IPV6, IPV6_MULTICAST_HOPS, -1, 255, 1},
    {IPPROTO_IPV6, IPV6_MTU, 0, INT_MAX, 0},
};

_Static_assert(sizeof rows / sizeof *rows == OPTION_COUNT, "each option has its row");

void tl__sim_options_init(struct socket *socket)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        socket->options[i] = rows[i].initial;
    if (socket->protocol == &tl__sim_tcp) {
        socket->options[SEND_BUFFER] = TCP_SEND_BUFFER;
        socket->options[RECEIVE_BUFFER] = TCP_RECEIVE_BUFFER;
    }
}

/* OPTION_COUNT if it has no row. */
static enum option find_row(int level, int name)
{
    size_t i = 0;
    while (i < OPTION_COUNT && (rows[i].level != level || rows[i].name != name))
        i++;
    return (enum option)i;
}

/* To UDP's own options, GSO and GRO, it answers as a kernel does that lacks them. */
static int check_level(const struct socket *socket, int level)
{
    if (level == SOL_SOCKET)
        return 0;
    if (socket->family == AF_UNIX)
        return -EOPNOTSUPP;
    bool lacks_it = level == IPPROTO_UDP || (level == IPPROTO_IPV6 && socket->family == AF_INET) ||
                    (level == IPPROTO_TCP && socket->protocol != &tl__sim_tcp);
    return lacks_it ? -ENOPROTOOPT : 0;
}

/* Setting. */

static int set_number(struct socket *socket, enum option option, int number)
{
    const struct row *row = &rows[option];
    if (!row->most)
        number = number != 0;
    else if (number < row->least || number > row->most)
        return -EINVAL;
    if (option == IPV6_ONLY && socket->local.port)
        return -EINVAL;
    if (option == SEND_BUFFER || option == RECEIVE_BUFFER)
        number = MAX(2 * (int)MIN((unsigned)number, LARGEST_BUFFER),
                     option == SEND_BUFFER ? LEAST_SEND_BUFFER : LEAST_RECEIVE_BUFFER);
    socket->options[option] = number;
    if (option == SEND_BUFFER)
        notify(&socket->file, TL_WRITE);
    if (socket->protocol != &tl__sim_tcp)
        return 0;
    socket->tcp.chose_send_buffer |= option == SEND_BUFFER;
    socket->tcp.chose_receive_buffer |= option == RECEIVE_BUFFER;
    if (option == KEEPS_ALIVE || option == KEEP_IDLE)
        tl__sim_tcp_keep_alive(socket);
    if (option == RECEIVE_BUFFER && socket->stream.peer)
        tl__sim_tcp_transmit(socket->stream.peer);
    return 0;
}

/* The values that are not one int. */
union value {
    int number;
    struct linger linger;
    struct ip_mreqn ipv4;
    struct ipv6_mreq ipv6;
    struct group_req any_group;
    char name[sizeof(struct group_req)];
};

static int bind_to_device(struct socket *socket, const char *name)
{
    static const char *const names[] = {
        [ANY_INTERFACE] = "", [LOOPBACK] = "lo", [ETHERNET] = "eth0"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(name, names[i]) == 0) {
            socket->interface = (enum interface)i;
            return 0;
        }
    }
    return -ENODEV;
}

static struct in6_addr group_of(const struct group_req *request)
{
    tl_address address;
    memcpy(&address.as, &request->gr_group, sizeof address.as);
    return address.as.any.sa_family == AF_INET ? mapped(address.as.ipv4.sin_addr)
                                               : address.as.ipv6.sin6_addr;
}

/* Returns 1 if it is not one of them. */
static int set_for_groups(struct socket *socket, bool by_ipv4, int name, const union value *value)
{
    if (name == MCAST_JOIN_GROUP || name == MCAST_LEAVE_GROUP) {
        struct in6_addr group = group_of(&value->any_group);
        return tl__sim_udp_set_membership(socket, &group, name == MCAST_JOIN_GROUP);
    }
    bool joins = name == (by_ipv4 ? IP_ADD_MEMBERSHIP : IPV6_JOIN_GROUP);
    if (joins || name == (by_ipv4 ? IP_DROP_MEMBERSHIP : IPV6_LEAVE_GROUP)) {
        struct in6_addr group =
            by_ipv4 ? mapped(value->ipv4.imr_multiaddr) : value->ipv6.ipv6mr_multiaddr;
        return tl__sim_udp_set_membership(socket, &group, joins);
    }
    if (name != (by_ipv4 ? IP_MULTICAST_IF : IPV6_MULTICAST_IF))
        return 1;
    int index = by_ipv4 ? value->ipv4.imr_ifindex : value->number;
    if (index < 0 || index > ETHERNET)
        return by_ipv4 ? -EADDRNOTAVAIL : -ENODEV;
    socket->udp.group_interface = (enum interface)index;
    return 0;
}

int tl__sim_set_option(struct socket *socket, int level, int name, const void *value,
                       socklen_t size)
{
    int error = check_level(socket, level);
    if (error)
        return error;
    union value given = {.name = {0}};
    if (size)
        memcpy(&given, value, MIN(size, sizeof given - 1));
    enum option option = find_row(level, name);
    if (option != OPTION_COUNT)
        return size < sizeof(int) && level != IPPROTO_IP ? -EINVAL
                                                         : set_number(socket, option, given.number);
    if (level == SOL_SOCKET && name == SO_BINDTODEVICE)
        return bind_to_device(socket, given.name);
    if (level == SOL_SOCKET && name == SO_LINGER) {
        if (size < sizeof given.linger)
            return -EINVAL;
        socket->linger = given.linger;
        return 0;
    }
    if (socket->protocol == &tl__sim_udp && (level == IPPROTO_IP || level == IPPROTO_IPV6) &&
        (error = set_for_groups(socket, level == IPPROTO_IP, name, &given)) <= 0)
        return error;
    return tl__sim_unsupported(socket->file.host, "tl_socket_set_option of level %d and name %d",
                               level, name);
}

/* Getting. */

static int give(void *value, socklen_t *size, const void *own, size_t own_size)
{
    *size = (socklen_t)MIN(*size, own_size);
    memcpy(value, own, *size);
    return 0;
}

static struct tcp_info info_of(const struct socket *socket)
{
    static const uint8_t states[] = {[SOCKET_CLOSED] = TCP_CLOSE,
                                     [SOCKET_LISTENING] = TCP_LISTEN,
                                     [SOCKET_CONNECTING] = TCP_SYN_SENT,
                                     [SOCKET_CONNECTED] = TCP_ESTABLISHED};
    const struct tcp *tcp = &socket->tcp;
    int64_t now = world_of(socket)->now;
    struct tcp_info info = {.tcpi_state = states[socket->state],
                            .tcpi_retransmits = (uint8_t)MIN(tcp->retries, UINT8_MAX),
                            .tcpi_snd_mss = SEGMENT_SIZE,
                            .tcpi_last_data_sent = (uint32_t)((now - tcp->last_sent_at) / TL_MSEC),
                            .tcpi_last_ack_recv = (uint32_t)((now - tcp->last_heard_at) / TL_MSEC)};
    if (socket->state == SOCKET_CONNECTED && tcp->has_peer_ended)
        info.tcpi_state = tcp->fin == FIN_NONE ? TCP_CLOSE_WAIT : TCP_LAST_ACK;
    else if (socket->state == SOCKET_CONNECTED && tcp->fin != FIN_NONE)
        info.tcpi_state = tcp->fin == FIN_ACKNOWLEDGED ? TCP_FIN_WAIT2 : TCP_FIN_WAIT1;
    return info;
}

/* Unlike getpeername, this still knows the peer of a connection that has been reset. */
static int give_peer_name(const struct socket *socket, void *value, socklen_t *size)
{
    tl_address peer = tl__sim_endpoint_address(socket->family, &socket->remote);
    int error = socket->remote.port ? 0 : tl__sim_peer_name(socket, &peer);
    if (error || *size > peer.size)
        return error ? error : -EINVAL;
    return give(value, size, &peer.as, peer.size);
}

/* -1 if it is not one of them. */
static int fact_of(struct socket *socket, int name)
{
    switch (name) {
    case SO_TYPE:
        return socket->protocol->type;
    case SO_DOMAIN:
        return socket->family;
    case SO_PROTOCOL:
        return socket->family == AF_UNIX          ? 0
               : socket->protocol == &tl__sim_tcp ? IPPROTO_TCP
                                                  : IPPROTO_UDP;
    case SO_ACCEPTCONN:
        return socket->state == SOCKET_LISTENING;
    case SO_ERROR:
        return -take_error(socket);
    default:
        return -1;
    }
}

int tl__sim_get_option(struct socket *socket, int level, int name, void *value, socklen_t *size)
{
    int error = check_level(socket, level);
    if (error)
        return error;
    enum option option = find_row(level, name);
    if (option != OPTION_COUNT)
        return give(value, size, &socket->options[option], sizeof(int));
    int fact = level == SOL_SOCKET ? fact_of(socket, name) : -1;
    if (fact >= 0)
        return give(value, size, &fact, sizeof fact);
    if (level == SOL_SOCKET && name == SO_LINGER)
        return give(value, size, &socket->linger, sizeof socket->linger);
    if (level == SOL_SOCKET && name == SO_PEERNAME)
        return give_peer_name(socket, value, size);
    if (level == IPPROTO_TCP && name == TCP_INFO) {
        struct tcp_info info = info_of(socket);
        return give(value, size, &info, sizeof info);
    }
    return tl__sim_unsupported(socket->file.host, "tl_socket_get_option of level %d and name %d",
                               level, name);
}
