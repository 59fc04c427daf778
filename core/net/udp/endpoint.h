/* A UDP endpoint, which is its subscriber's payload.
 *
 * Its handler receives in batches when the socket is ready, and a flush hook sends a turn's output
 * in batches. It uses no operation, which on io_uring would cost more and hold the port after a
 * kill. The exception is a backend that plays the kernel and knows nothing else.
 *
 * Callbacks are made only from the subscriber's own handler, task and operations, which keep it in
 * memory whatever they do. */
#ifndef THINLOOP_CORE_NET_UDP_ENDPOINT_H
#define THINLOOP_CORE_NET_UDP_ENDPOINT_H

#include <assert.h>

#include <thinloop/hook.h>
#include <thinloop/sub.h>
#include <thinloop/udp.h>

#include "core/net/conn/net_loop.h"
#include "core/net/udp/message.h"
#include "core/net/udp/opening.h"
#include "core/net/udp/outbox.h"

/* What a loop's endpoints share. It lasts until the loop is freed. */
typedef struct tl__udp_loop {
    tl__net_loop *net;
    struct link unsent;      /* endpoints to send for */
    struct tl__batch *batch; /* NULL until the first receive is started */
    bool delivering;         /* the flush hook is sure to run before the loop sleeps */
} tl__udp_loop;

typedef enum {
    ENDPOINT_NEW, /* it makes no callback yet, and ends with no on_close */
    ENDPOINT_OPEN,
    ENDPOINT_CLOSING,
    ENDPOINT_CLOSED, /* its socket is its own to close, before on_close */
} endpoint_life;

typedef struct {
    tl__udp_loop *loop;
    tl__opening *opening; /* NULL unless it is new, and one of a pool's */
    tl_udp id;
    int fd;
    endpoint_life life;
    int reason;       /* for on_close, once it has closed */
    tl_udp_opts opts; /* with the defaults filled in, and no addresses */
    tl_address bound;
    ip_address peer; /* or none */
    bool is_ipv6_only;

    /* transmit.c */
    tl__outbox outbox;
    struct link place;      /* in the loop's unsent */
    size_t largest_segment; /* that GSO is tried for; 0 without it */
    size_t doubted_segment; /* of a run that was refused, until its first datagram has gone alone */
    bool may_broadcast;
    bool is_busy; /* the task, the handler or `send_op` has taken over from the hook */
    bool awaits_room;
    bool was_full;     /* on_drained is owed */
    bool is_explained; /* ICMP errors have been read since the last try */
    int setback;       /* for the task: what the last try ended with */
    int suspect;       /* an error that the first datagram has met once */
    tl_task task;
    tl_op send_op;
    struct msghdr sending;
    tl__envelope envelope;

    /* receive.c */
    struct tl__receiver *receiver; /* NULL unless it receives by operations */
} tl__endpoint;

static inline tl_ctx *endpoint_ctx(const tl__endpoint *self)
{
    return self->loop->net->ctx;
}

/* Whether callbacks other than on_close may be made. */
static inline bool is_open(const tl__endpoint *self)
{
    return self->life == ENDPOINT_OPEN && tl_get(endpoint_ctx(self), self->id.sub);
}

/* Edges, where the backend has them, spare the kernel a second look at the socket. */
static inline int watch_socket(const tl__endpoint *self, uint32_t conditions)
{
    tl_ctx *ctx = endpoint_ctx(self);
    return tl_modify(ctx, self->id.sub, conditions | (tl_modes(ctx) & TL_EDGE));
}

/* life.c */

/* Kills the id. on_close follows once the operations have ended. */
void tl__endpoint_end(tl__endpoint *self, int reason);

/* setup.c */

/* Checks the user's options and copies them, with the defaults filled in. */
int tl__udp_read_opts(const tl_udp_opts *opts, tl_udp_opts *out);

/* Sets a new socket up, binds it and connects it; or checks the user's, and sets that up. */
int tl__udp_bind(tl__endpoint *self, const tl_udp_opts *opts);
int tl__udp_adopt_socket(tl_ctx *ctx, int fd, const tl_udp_opts *opts);

/* Learns the socket's addresses and whether it has GSO, and asks for ICMP errors if need be. */
int tl__udp_examine(tl__endpoint *self);

/* receive.c */

/* Nothing is delivered while the endpoint is new. */
int tl__udp_start_receiving(tl__endpoint *self);

/* The subscriber's handler, which also tells an endpoint from other subscribers. */
void tl__udp_on_event(tl_ctx *ctx, void *payload, const tl_event *event);

static inline int find_endpoint(tl_ctx *ctx, tl_udp id, tl__endpoint **out)
{
    *out = tl_get_as(ctx, id.sub, tl__udp_on_event);
    return likely(*out) ? 0 : not_found(ctx);
}

/* deliver.c */

/* Calls on_datagram for each datagram of a message whose whole size is `size`. */
void tl__udp_deliver(tl__endpoint *self, struct msghdr *message, tl__arrival *arrival, size_t size);

/* errors.c */

/* Calls on_error. */
void tl__udp_report(tl__endpoint *self, int error, const ip_address *to);

/* Empties the socket's error queue, reports what the network has said, and returns whether it had
 * said anything. */
bool tl__udp_read_errors(tl__endpoint *self);

/* transmit.c */

/* Has the queue sent when the loop next waits, and the endpoint then ended if it is closing. */
void tl__udp_schedule(tl__endpoint *self);

/* The hook that does so. Its `arg` is the UDP loop. */
bool tl__udp_send_all(tl_ctx *ctx, void *arg, tl_phase phase);

/* The socket that was full has room. */
void tl__udp_resume_sending(tl__endpoint *self);

/* Sends what the socket takes at once and discards the rest, with no callback. */
void tl__udp_send_last(tl__endpoint *self);

/* endpoint.c */

/* tl_udp_open in two halves. Between them, tl_delete undoes the first with no callback. */
int tl__endpoint_prepare(tl_ctx *ctx, const tl_udp_opts *opts, tl__endpoint **out);
void tl__endpoint_launch(tl__endpoint *self, tl_udp *id);

#endif
