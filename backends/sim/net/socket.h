/* A socket, and the three protocols that it may speak. Each follows Linux's, down to which of two
 * errors comes first. */
#ifndef THINLOOP_BACKENDS_SIM_NET_SOCKET_H
#define THINLOOP_BACKENDS_SIM_NET_SOCKET_H

#include <thinloop/sub.h>

#include "backends/sim/net/bytes.h"
#include "backends/sim/net/net.h"

struct endpoint {
    struct in6_addr address;
    uint16_t port;
};

/* Every host has these two. */
enum interface {
    ANY_INTERFACE,
    LOOPBACK,
    ETHERNET,
};

/* The options that are one int. */
enum option {
    REUSES_ADDRESS,
    REUSES_PORT,
    SEND_BUFFER,
    RECEIVE_BUFFER,
    MAY_BROADCAST,
    KEEPS_ALIVE,
    KEEP_IDLE,
    KEEP_INTERVAL,
    KEEP_COUNT,
    USER_TIMEOUT,
    SYN_RETRIES,
    BINDS_NO_PORT,
    IPV6_ONLY,
    TELLS_IPV4_DESTINATION,
    TELLS_IPV6_DESTINATION,
    QUEUES_IPV4_ERRORS,
    QUEUES_IPV6_ERRORS,
    HEARS_ALL_IPV4_GROUPS,
    HEARS_ALL_IPV6_GROUPS,
    LOOPS_IPV4_GROUPS,
    LOOPS_IPV6_GROUPS,
    /* From here on they are only kept: they change nothing that the simulator models. */
    FIRST_INERT_OPTION,
    OPTION_COUNT = FIRST_INERT_OPTION + 13,
};

enum socket_state {
    SOCKET_CLOSED, /* it is new, or its connection has ended */
    SOCKET_LISTENING,
    SOCKET_CONNECTING,
    SOCKET_CONNECTED,
    SOCKET_RESETTING, /* it has no fd, and its RST is on the way */
};

enum {
    NO_MORE_INPUT = 1,
    NO_MORE_OUTPUT = 2,
    SHUT_DOWN = NO_MORE_INPUT | NO_MORE_OUTPUT,
};

/* What TCP and Unix sockets have. */
struct stream {
    struct socket *peer; /* NULL once that has gone */
    struct bytes input;
    struct link unaccepted; /* of a listener */
    size_t unaccepted_count, backlog;
    struct link in_backlog;
};

enum fin {
    FIN_NONE,
    FIN_QUEUED,
    FIN_IN_FLIGHT,
    FIN_ACKNOWLEDGED,
};

struct tcp {
    tl_sim_host *other_host; /* NULL if none has the address */
    struct bytes output;     /* until it is acknowledged */
    size_t delivered;        /* of that, while acknowledgements are being lost */
    size_t in_flight;        /* the part after that which `alarm` brings */
    enum fin fin;
    bool has_peer_ended;
    bool is_connect_unreported, was_established;
    bool chose_send_buffer, chose_receive_buffer;
    struct alarm alarm, keepalive;
    unsigned retries, probes;
    int64_t first_lost_at, last_sent_at, last_heard_at;
};

struct unix_name {
    tl_address address; /* of size 0 for none */
    uint64_t inode;     /* or 0 for an abstract one */
};

struct udp {
    struct link datagrams, errors;
    size_t charged; /* to its receive buffer */
    struct in6_addr *groups;
    size_t group_count, group_capacity;
    enum interface group_interface;
};

struct socket {
    struct open_file file;
    const struct protocol *protocol;
    struct link of_host, of_port;
    sa_family_t family;
    enum socket_state state;
    unsigned shutdown;
    int error; /* a negative errno that nobody has taken */
    int options[OPTION_COUNT];
    struct linger linger;
    enum interface interface;
    struct endpoint local, remote;
    struct stream stream;
    union {
        struct tcp tcp;
        struct udp udp;
        struct {
            struct unix_name name, peer_name;
        };
    };
};

struct protocol {
    int type;
    int (*bind)(struct socket *socket, const tl_address *address);
    int (*connect)(struct socket *socket, const tl_address *address);
    int (*listen)(struct socket *socket); /* NULL if it cannot */
    int (*shutdown)(struct socket *socket, unsigned directions);
    int64_t (*send)(struct socket *socket, const struct msghdr *message);
    int64_t (*receive)(struct socket *socket, struct msghdr *message, int flags);
    uint32_t (*poll)(const struct socket *socket);
    void (*close)(struct socket *socket);   /* which frees it, now or later */
    void (*release)(struct socket *socket); /* it is being freed */
};

extern const struct protocol tl__sim_tcp, tl__sim_udp, tl__sim_unix;

static inline tl_sim *world_of(const struct socket *socket)
{
    return socket->file.host->sim;
}

static inline int take_error(struct socket *socket)
{
    int error = socket->error;
    socket->error = 0;
    return error;
}

/* The conditions that every protocol derives in the same way. */
static inline uint32_t ended_conditions(const struct socket *socket)
{
    return (socket->error ? TL_ERROR : 0) | (socket->shutdown == SHUT_DOWN ? TL_HANGUP : 0) |
           (socket->shutdown & NO_MORE_INPUT ? TL_READ | TL_READ_CLOSED : 0);
}

/* socket.c */

struct socket *tl__sim_socket_new(tl_sim_host *host, const struct protocol *protocol,
                                  sa_family_t family);
void tl__sim_socket_free(struct socket *socket);

/* stream.c */

/* Makes the other end of `client`, and leaves it in the listener's backlog. */
struct socket *tl__sim_stream_join(struct socket *listener, struct socket *client);

static inline bool is_backlog_full(const struct socket *listener)
{
    return listener->stream.unaccepted_count > listener->stream.backlog;
}

/* Takes the first connection out of a backlog, or returns NULL. */
struct socket *tl__sim_stream_take(struct socket *listener);

/* Receives from input that is not empty. */
int64_t tl__sim_stream_read(struct socket *socket, struct msghdr *message, int flags);

/* options.c */
void tl__sim_options_init(struct socket *socket);

/* ports.c, for TCP and UDP. */

int tl__sim_endpoint_read(const struct socket *socket, const tl_address *address,
                          struct endpoint *out);
tl_address tl__sim_endpoint_address(sa_family_t family, const struct endpoint *endpoint);

/* Whether the socket is bound to that address, or to a wildcard that takes it in. */
bool tl__sim_covers(const struct socket *socket, const struct in6_addr *address);

static inline bool is_own_address(const tl_sim_host *host, const struct in6_addr *address)
{
    return is_loopback(address) || is_same_address(address, &host->network.address);
}

/* The host that the address means to this one, or NULL. */
static inline tl_sim_host *host_at(tl_sim_host *host, const struct in6_addr *address)
{
    return is_own_address(host, address) ? host : tl__sim_host_at(host->sim, address);
}

static inline struct fifo *bucket_of(tl_sim_host *host, uint16_t port)
{
    return &host->network.ports[port % PORT_BUCKETS];
}

/* Iterates over the sockets of a protocol that have a port, from NULL and back to NULL. */
struct socket *tl__sim_next_on_port(tl_sim_host *host, const struct protocol *protocol,
                                    uint16_t port, const struct socket *after);

int tl__sim_port_bind(struct socket *socket, const tl_address *address);

/* Gives it a port, unless it has one. False if all are taken. */
bool tl__sim_port_pick(struct socket *socket);

/* Whether its address and port are another socket's, and may not be shared. */
bool tl__sim_port_is_taken(const struct socket *socket);

/* Reads where a packet is to go, and chooses the address that it is from. */
int tl__sim_aim(const struct socket *socket, struct endpoint *to, struct in6_addr *from);

/* The socket that a packet is for, or NULL: the listener, for TCP. */
struct socket *tl__sim_addressee(tl_sim_host *host, const struct protocol *protocol,
                                 const struct endpoint *to, const struct endpoint *from);

static inline bool is_same_endpoint(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && is_same_address(&a->address, &b->address);
}

/* Whether a packet from there may reach the socket, by the interface that it is bound to. */
static inline bool admits(const struct socket *socket, const struct endpoint *from)
{
    return socket->interface != LOOPBACK || is_own_address(socket->file.host, &from->address);
}

/* routes.c */

/* How long a packet takes that leaves now for another host. It may be given a delay. */
int64_t tl__sim_travel_time(tl_sim_host *from, const tl_sim_host *to);

/* For a packet that is due now: when it does arrive, or NEVER. `to` may be NULL. */
int64_t tl__sim_arrival_time(tl_sim_host *from, const tl_sim_host *to);

/* tcp_wire.c */

void tl__sim_tcp_send_syn(struct socket *socket);

/* Sends what output there is, and the FIN, as far as it can. This may free an orphan. */
void tl__sim_tcp_transmit(struct socket *socket);

/* Ends the connection here, with `error`, and tells nobody. It frees an orphan. */
void tl__sim_tcp_end(struct socket *socket, int error);

/* Stops its timers and has its peer forget it, with no packet. */
void tl__sim_tcp_part(struct socket *socket);

/* Resets the peer of a socket that has no fd, and frees it. */
void tl__sim_tcp_abort(struct socket *socket);

/* Starts or stops the probes, as its options say. */
void tl__sim_tcp_keep_alive(struct socket *socket);

static inline bool has_room_for_output(const struct socket *socket)
{
    size_t queued = socket->tcp.output.size;
    return queued + queued / 2 <= (size_t)socket->options[SEND_BUFFER];
}

/* udp.c */
int tl__sim_udp_set_membership(struct socket *socket, const struct in6_addr *group, bool joins);

#endif
