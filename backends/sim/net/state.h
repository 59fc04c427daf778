/* A host's part of the network. */
#ifndef THINLOOP_BACKENDS_SIM_NET_STATE_H
#define THINLOOP_BACKENDS_SIM_NET_STATE_H

#include <netinet/in.h>

#include "backends/sim/world/basics.h"

enum {
    PORT_BUCKETS = 256
};

/* The way to one other host. */
struct route {
    int64_t latency; /* the least; 0 until the route is first used */
    int64_t blocked_until, clogged_until;
};

struct host_network {
    struct in6_addr address; /* an IPv4 address is always kept in its mapped form */
    struct route *routes;    /* by the other host's index */
    size_t route_count, route_capacity;
    struct link sockets;             /* even those that have no fd */
    struct fifo ports[PORT_BUCKETS]; /* IP sockets that have a port, with listeners first */
    struct link named;               /* Unix sockets that are bound */
    struct link arriving;            /* datagrams on their way here */
    uint16_t last_port;
};

#endif
