/* Echo over UDP, on an endpoint. */
#include "tools/examples/echo/udp.h"

#include <errno.h>

/* tl_udp_reply answers from the address that was asked. On a host with several, a plain send could
 * pick another, and a connected client would never hear it. */
static void on_datagram(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    (void)arg;
    /* A reply that does not fit in the queue is lost, as any datagram may be. */
    (void)tl_udp_reply(ctx, udp, datagram->data, datagram->size, datagram);
}

static void on_close(tl_ctx *ctx, void *arg, tl_udp udp, int reason)
{
    (void)ctx, (void)arg, (void)udp;
    if (reason != -ECANCELED)
        example_check(reason, "the socket failed");
}

void echo_over_udp(example *server)
{
    tl_udp_opts opts = tl_udp_make(&server->address, on_datagram, NULL);
    opts.on_close = on_close;
    tl_udp udp;
    example_check_listening(server, server->given_fd >= 0
                                        ? tl_udp_adopt(server->ctx, &opts, server->given_fd, &udp)
                                        : tl_udp_open(server->ctx, &opts, &udp));
    example_check(tl_udp_address(server->ctx, udp, &server->address), "cannot find the port");
}
