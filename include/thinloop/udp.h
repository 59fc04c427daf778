/* UDP endpoints, over IPv4 and IPv6.
 *
 * An endpoint is a UDP socket with a send queue and a callback for each datagram that arrives. It
 * belongs to one loop, and all its callbacks run on that loop. Apart from on_socket, no callback
 * runs from inside a function in this header. An endpoint ends in exactly one on_close. */
#ifndef THINLOOP_UDP_H
#define THINLOOP_UDP_H

#include <thinloop/system.h>
#include <thinloop/thread.h>

TL_BEGIN_DECLS_

/* The id of an endpoint. It is safe to keep and use after the endpoint has gone.
 *
 * `sub` is the endpoint's subscriber. It can own timers, hooks, tasks and tl_work operations, and
 * tl_get_fd on it gives the socket, for setsockopt. Leave every other use of the subscriber to the
 * library. */
typedef struct {
    tl_sub sub;
} tl_udp;

/* A datagram that has arrived. The struct and everything that it points to are valid only during
 * the callback. A socket that is bound to [::] reports IPv4 addresses in their mapped form, such as
 * ::ffff:127.0.0.1. */
typedef struct {
    const char *data;
    size_t size;       /* the number of bytes at `data`, which may be 0 */
    size_t whole_size; /* the size as sent; more than `size` if truncated to max_size */
    const tl_address *source;
    /* The address that the datagram was sent to, which may be a group or a broadcast address. */
    const tl_address *destination;
    /* The address that a reply should be sent from. It usually equals `destination`, and is [::] if
     * the destination is an IPv6 group. */
    const tl_address *local;
    /* The index of the interface that the datagram arrived on. It is 0 if the endpoint is bound to
     * one specific address. */
    uint32_t interface;
} tl_datagram;

/* An endpoint's on_drained callback. `arg` is tl_udp_opts.arg. */
typedef void tl_udp_fn(tl_ctx *ctx, void *arg, tl_udp udp);

/* An endpoint's on_datagram callback, which is called for each datagram that arrives. */
typedef void tl_udp_datagram_fn(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram);

/* A callback which reports that a datagram did not reach `to`. The endpoint stays open. `to` is
 * NULL if the kernel did not report the address.
 *
 * The error may come from the network through ICMP, as -ECONNREFUSED and -EHOSTUNREACH do. It may
 * mean that the system refused to send the datagram, as -ENETUNREACH and -EACCES do. -ENOBUFS means
 * that the device's queue was full. */
typedef void tl_udp_error_fn(tl_ctx *ctx, void *arg, tl_udp udp, int error, const tl_address *to);

/* An endpoint's final callback. The id is already dead. After tl_udp_close, `reason` is 0 and the
 * port is already free. Otherwise `reason` is -ECANCELED if the loop is being freed, or is the
 * error that made the socket unusable. */
typedef void tl_udp_close_fn(tl_ctx *ctx, void *arg, tl_udp udp, int reason);

/* An endpoint flag that sets SO_REUSEPORT, so that the kernel distributes senders among the sockets
 * that share the port. */
#define TL_UDP_REUSEPORT 0x1u

/* An endpoint flag that sets SO_REUSEADDR, so that each socket that shares the port gets a
 * multicast group's datagrams. */
#define TL_UDP_REUSEADDR 0x2u

/* An endpoint flag that allows sending to a broadcast address. */
#define TL_UDP_BROADCAST 0x4u

/* An endpoint flag that sets IPV6_V6ONLY, so that an endpoint on [::] uses only IPv6. Without this
 * flag or TL_UDP_DUAL_STACK, the sysctl net.ipv6.bindv6only decides. Setting both flags fails with
 * -EINVAL. Neither has any effect on an IPv4 address. */
#define TL_UDP_IPV6_ONLY 0x8u

/* An endpoint flag that clears IPV6_V6ONLY, so that an endpoint on [::] uses IPv4 too. */
#define TL_UDP_DUAL_STACK 0x10u

/* An endpoint flag that turns off both segmentation offload (GSO) and receive offload (GRO). */
#define TL_UDP_NO_OFFLOAD 0x20u

/* The maximum size of a datagram over IPv4, in bytes. */
#define TL_UDP_IPV4_LIMIT 65507u

/* The maximum size of a datagram over IPv6, in bytes. */
#define TL_UDP_IPV6_LIMIT 65527u

/* Options for opening an endpoint. Everything is copied, every callback is optional, and zero
 * always selects the default. Set `address`, `peer` or both. */
typedef struct {
    size_t struct_size;
    const tl_address *address; /* the address to bind to; with port 0, the kernel picks a port */
    const tl_address *peer;    /* the address to connect to; only its datagrams are received */
    /* Called for each datagram that arrives. Without this callback, input is discarded. */
    tl_udp_datagram_fn *on_datagram;
    /* Called when a datagram did not reach its destination. */
    tl_udp_error_fn *on_error;
    /* Called when the queue is empty again after a send has failed with -ENOBUFS. */
    tl_udp_fn *on_drained;
    /* Called last, when the endpoint has ended. */
    tl_udp_close_fn *on_close;
    tl_socket_fn *on_socket; /* configures the socket before it is bound or connected */
    void *arg;               /* passed to the callbacks in this struct */
    size_t max_size;         /* longer datagrams are truncated on arrival; default: no limit */
    /* The number of bytes that may be queued. Each datagram counts for about 100 bytes more than
     * its size. The default is 4 MiB. */
    size_t max_output;
    /* The index of the interface for sending to multicast groups. By default, the route decides. */
    uint32_t multicast_interface;
    uint32_t multicast_hops; /* the hop limit of multicast datagrams, up to 255; default: 1 */
    uint64_t flags;          /* TL_UDP_ flags */
} tl_udp_opts;

/* Returns options for an endpoint that is bound to an address.
 *
 * `address` may be NULL if you then set `peer`. */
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

/* Opens a UDP endpoint.
 *
 * The id is stored in `*udp`, and `udp` may be NULL.
 *
 * Fails with -EAFNOSUPPORT if an address is not IPv4 or IPv6. It can also fail with an error from
 * on_socket, or with the errors of socket(2), bind(2) and connect(2), such as -EADDRINUSE. */
int tl_udp_open(tl_ctx *ctx, const tl_udp_opts *opts, tl_udp *udp);

/* Makes an endpoint from a UDP socket that is already bound.
 *
 * The endpoint takes ownership of `fd`, and makes it non-blocking and close-on-exec. The options
 * `address`, `peer` and on_socket are ignored, and so are the flags that concern binding.
 *
 * The endpoint uses GRO only if the socket already has it on. If there is an on_error, or the
 * socket is connected, the call sets IP_RECVERR on the socket and never clears it.
 *
 * Errors:
 *
 *     -ENOTSOCK, -EPROTOTYPE, -EAFNOSUPPORT    `fd` is not a UDP socket.
 *     -EINVAL                                  The socket is not bound. */
int tl_udp_adopt(tl_ctx *ctx, const tl_udp_opts *opts, int fd, tl_udp *udp);

/* Opens a UDP endpoint on every loop of a pool, all on the same port.
 *
 * The endpoints have TL_UDP_REUSEPORT. If any of them cannot be opened, none is. Each stays open
 * until its own loop closes it or ends.
 *
 * The call stores tl_pool_size ids in `each`, indexed by tl_index_in_pool, and stores the bound
 * address in `*bound`. Either output may be NULL.
 *
 * The call blocks. It may be made from the same threads as tl_pool_call, and can fail with the
 * errors of tl_pool_call and tl_udp_open.
 *
 * Fails with -EINVAL if `address` is NULL or `peer` is set. */
int tl_udp_open_on_pool(tl_pool *pool, const tl_udp_opts *opts, tl_udp *each, tl_address *bound);

/* Gets the address that an endpoint is bound to.
 *
 * If the kernel picked the port, the address has that port. */
int tl_udp_address(tl_ctx *ctx, tl_udp udp, tl_address *out);

/* Queues a datagram to send to an endpoint's connected peer.
 *
 * Like tl_udp_send_to, and with the same errors, but the destination is the peer. Fails with
 * -EDESTADDRREQ if the endpoint has no peer. */
int tl_udp_send(tl_ctx *ctx, tl_udp udp, const void *data, size_t size);

/* Queues a datagram to send to an address.
 *
 * The bytes are copied. `from` is the local address to send from, and may be NULL. Everything that
 * one turn queues is sent together, in order, when the loop next waits. Errors that occur then are
 * reported to on_error.
 *
 * If the call itself fails, nothing is queued and the endpoint is unaffected.
 *
 * Errors:
 *
 *     -ENOBUFS         The queue would exceed max_output. on_drained follows when it is empty.
 *     -EMSGSIZE        The datagram is too large for UDP, or exceeds max_output by itself.
 *     -EDESTADDRREQ    `to` is NULL, and the endpoint has no peer.
 *     -EAFNOSUPPORT    The socket cannot use the family of `to` or `from`.
 *     -EINVAL          `to` has port 0.
 *     -EPIPE           tl_udp_close has been called. */
int tl_udp_send_to(tl_ctx *ctx, tl_udp udp, const void *data, size_t size, const tl_address *to,
                   const tl_address *from);

/* Queues a reply to a datagram that has arrived.
 *
 * Like tl_udp_send_to, and with the same errors, but the reply goes to the datagram's `source`. It
 * is sent from the datagram's `local` address, so that the sender sees it come from the address
 * that it used. */
int tl_udp_reply(tl_ctx *ctx, tl_udp udp, const void *data, size_t size, const tl_datagram *to);

/* Returns how many datagrams an endpoint has queued.
 *
 * Returns 0 for a dead id. */
size_t tl_udp_queued_count(tl_ctx *ctx, tl_udp udp);

/* Makes an endpoint join a multicast group.
 *
 * The port in `group` is ignored. `interface` is the index of the interface to join on, or 0 to let
 * the route decide. The endpoint must be bound to the group's address or to the wildcard address.
 * It receives only the groups that it has joined itself.
 *
 * Fails with the errors of setsockopt(2), such as -ENODEV. */
int tl_udp_join(tl_ctx *ctx, tl_udp udp, const tl_address *group, uint32_t interface);

/* Makes an endpoint leave a multicast group.
 *
 * `group` and `interface` mean the same as for tl_udp_join.
 *
 * Fails with the errors of setsockopt(2). */
int tl_udp_leave(tl_ctx *ctx, tl_udp udp, const tl_address *group, uint32_t interface);

/* Closes an endpoint once its queued datagrams have been sent.
 *
 * Further input is discarded, and on_close is the only callback that follows. If the loop is freed
 * first, tl_loop_free sends as many of the datagrams as the socket takes immediately. */
int tl_udp_close(tl_ctx *ctx, tl_udp udp);

TL_END_DECLS_

#endif
