/* What the kernel knows of the bytes in a connected socket. */
#ifndef THINLOOP_CORE_NET_TRAFFIC_H
#define THINLOOP_CORE_NET_TRAFFIC_H

#include <sys/types.h>

#include <thinloop/base.h>

bool tl__socket_is_tcp(tl_ctx *ctx, int fd);

/* How many bytes of a TCP socket's output the peer has not acknowledged. The last `ignored` do not
 * count, such as the one that stands for a FIN. */
size_t tl__socket_unacknowledged(tl_ctx *ctx, int fd, size_t ignored);

typedef enum {
    TL__FLOW_UNKNOWN, /* it is not TCP */
    TL__FLOW_DONE,    /* all has been acknowledged */
    TL__FLOW_MOVING,  /* some is left, and the peer has lately made room */
    TL__FLOW_STALLED,
} tl__flow;

/* How the output that the kernel holds has fared over the last `span_ns`. */
tl__flow tl__socket_output_flow(tl_ctx *ctx, int fd, size_t ignored, int64_t span_ns);

/* Looks at one byte, which stays in the socket: 1, 0 at the end of input, -EAGAIN or an error. */
ssize_t tl__socket_peek(tl_ctx *ctx, int fd);

/* At least as many bytes as are waiting to be read. Reading no more than this ends even while the
 * peer keeps sending. */
size_t tl__socket_input_bound(tl_ctx *ctx, int fd);

/* Drops the input that is waiting, which would turn a close into a reset. */
void tl__socket_discard_input(tl_ctx *ctx, int fd);

#endif
