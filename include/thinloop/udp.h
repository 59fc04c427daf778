/* UDP endpoints, over IPv4 and IPv6.
 *
 * An endpoint belongs to one loop, where all of its callbacks run, none from inside a call declared
 * here. It ends in exactly one on_close. */
#ifndef THINLOOP_UDP_H
#define THINLOOP_UDP_H

#include <thinloop/system.h>
#include <thinloop/thread.h>

TL_BEGIN_DECLS_

/* The id of an endpoint, safe to keep and use after it has gone. `sub` can own timers, hooks, tasks
 * and tl_work, and tl_get_fd gives its socket for setsockopt. Leave the rest to the layer. */
typedef struct {
    tl_sub sub;
} tl_udp;

/* A datagram that has arrived. It and all that it points to last for the callback. A socket on [::]
 * gives IPv4 addresses in their mapped form, as ::ffff:127.0.0.1. */
typedef struct {
    const char *data;
    size_t size;       /* which may be 0 */
    size_t whole_size; /* as it was sent; more than `size` if it has been cut to max_size */
    const tl_address *source;
    const tl_address *destination; /* that it was sent to, which may be a group or a broadcast */
    const tl_address
        *local;         /* for a reply to leave from: mostly the same; [::] for an IPv6 group */
    uint32_t interface; /* the index of the one that it came by; 0 if we are bound to one address */
} tl_datagram;

/* An endpoint's callbacks. */
typedef void tl_udp_fn(tl_ctx *ctx, void *arg, tl_udp udp);
typedef void tl_udp_datagram_fn(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram);

/* A datagram did not get to `to`, and the endpoint goes on. Either the network has said so by ICMP,
 * as with -ECONNREFUSED or -EHOSTUNREACH, or the system refused to send it, as with -ENETUNREACH or
 * -EACCES, or the device's queue was full, -ENOBUFS. `to` is NULL if the kernel did not say. */
typedef void tl_udp_error_fn(tl_ctx *ctx, void *arg, tl_udp udp, int error, const tl_address *to);

/* The final callback. The id is already dead. `reason` is 0 after tl_udp_close, and the port is
 * then free; -ECANCELED if the loop is being freed; or the error that made the socket useless. */
typedef void tl_udp_close_fn(tl_ctx *ctx, void *arg, tl_udp udp, int reason);

/* Endpoint flags. */
#define TL_UDP_REUSEPORT 0x1u /* SO_REUSEPORT: the kernel shares out senders among the sockets */
#define TL_UDP_REUSEADDR 0x2u /* SO_REUSEADDR: each of the sockets gets a group's datagrams */
#define TL_UDP_BROADCAST 0x4u /* it may send to a broadcast address */
#define TL_UDP_IPV6_ONLY 0x8u /* these two as for a server */
#define TL_UDP_DUAL_STACK 0x10u
#define TL_UDP_NO_OFFLOAD 0x20u /* neither GSO nor GRO */

/* The largest datagram over IPv4, and over IPv6. */
#define TL_UDP_IPV4_LIMIT 65507u
#define TL_UDP_IPV6_LIMIT 65527u

/* How to open an endpoint. All of it is copied, every callback is optional, and zero always means
 * the default. It needs `address`, `peer` or both. */
typedef struct {
    size_t struct_size;
    const tl_address *address;       /* to bind to; port 0 picks one */
    const tl_address *peer;          /* to connect to, so that nobody else is heard */
    tl_udp_datagram_fn *on_datagram; /* without it, input is discarded */
    tl_udp_error_fn *on_error;
    tl_udp_fn *on_drained; /* a send has got -ENOBUFS, and the queue is empty again */
    tl_udp_close_fn *on_close;
    tl_socket_fn *on_socket; /* configures the socket before it is bound or connected */
    void *arg;
    size_t max_size;   /* of a datagram that is delivered whole (any) */
    size_t max_output; /* bytes that may be queued, with about 100 for each datagram (4 MiB) */
    uint32_t multicast_interface; /* the index of the one to send to groups by (the route's) */
    uint32_t multicast_hops;      /* how far those go, up to 255 (1) */
    uint64_t flags;               /* endpoint flags */
} tl_udp_opts;

/* Options for an endpoint that is bound to `address`, which may be NULL if `peer` is to be set. */
static inline tl_udp_opts tl_udp_make(const tl_address *address, tl_udp_datagram_fn *on_datagram,
                                      void *arg)
{
    tl_udp_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.address = address;
    opts.on_datagram = on_datagram;
    opts.arg = arg;
    return opts;
}

/* Opens an endpoint; `udp` may be NULL. -EAFNOSUPPORT: an address is not IPv4 or IPv6. Other
 * errors: on_socket's, and those of socket, bind and connect, as -EADDRINUSE. */
int tl_udp_open(tl_ctx *ctx, const tl_udp_opts *opts, tl_udp *udp);

/* Makes an endpoint of a UDP socket that is bound already, which it then owns and makes
 * non-blocking and close-on-exec. It ignores `address`, `peer`, on_socket and the flags that
 * concern binding. It uses GRO only if the socket has that on. With an on_error or a connected
 * socket it sets IP_RECVERR for good. -ENOTSOCK, -EPROTOTYPE, -EAFNOSUPPORT: not a UDP socket.
 * -EINVAL: it is not bound. */
int tl_udp_adopt(tl_ctx *ctx, const tl_udp_opts *opts, int fd, tl_udp *udp);

/* Opens an endpoint on every loop of a pool or on none, all with TL_UDP_REUSEPORT on one port. Each
 * lasts until its own loop closes it or ends. `each` gets tl_pool_size ids, by tl_index_in_pool,
 * and `bound` the address; either may be NULL. It blocks, with the threads and errors of
 * tl_pool_call. -EINVAL: `peer` is set. */
int tl_udp_open_on_pool(tl_pool *pool, const tl_udp_opts *opts, tl_udp *each, tl_address *bound);

/* The address that it is bound to, with the port that was picked. */
int tl_udp_address(tl_ctx *ctx, tl_udp udp, tl_address *out);

/* Queue a copy of a datagram: for the peer; for `to`, from our address `from` unless that is NULL;
 * and for the source of one that has arrived, from the address that it asked. What one turn queues
 * leaves together, in order, when the loop next waits. What goes wrong then goes to on_error.
 *
 * After an error nothing is queued and the endpoint goes on. -ENOBUFS: the queue would pass
 * max_output, and on_drained follows. -EMSGSIZE: it is too large for UDP, or for max_output alone.
 * -EDESTADDRREQ: there is no peer. -EAFNOSUPPORT: the socket cannot use an address. -EINVAL: `to`
 * has port 0. -EPIPE: after tl_udp_close. */
int tl_udp_send(tl_ctx *ctx, tl_udp udp, const void *data, size_t size);
int tl_udp_send_to(tl_ctx *ctx, tl_udp udp, const void *data, size_t size, const tl_address *to,
                   const tl_address *from);
int tl_udp_reply(tl_ctx *ctx, tl_udp udp, const void *data, size_t size, const tl_datagram *to);

/* How many datagrams are queued; 0 for a dead id. */
size_t tl_udp_queued(tl_ctx *ctx, tl_udp udp);

/* Join and leave a multicast group, whose port is ignored, on the interface with that index or with
 * 0 on the route's. An endpoint gets only the groups that it has joined itself, and must be bound
 * to the group or to every address. Errors: those of setsockopt, as -ENODEV. */
int tl_udp_join(tl_ctx *ctx, tl_udp udp, const tl_address *group, uint32_t interface);
int tl_udp_leave(tl_ctx *ctx, tl_udp udp, const tl_address *group, uint32_t interface);

/* Closes once the queued datagrams have been sent. Input is discarded, and on_close is the only
 * callback left. tl_loop_free sends as many as the socket takes at once. */
int tl_udp_close(tl_ctx *ctx, tl_udp udp);

TL_END_DECLS_

#endif
