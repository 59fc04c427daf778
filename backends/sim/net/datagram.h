/* A datagram, or the ICMP error that one has caused. */
#ifndef THINLOOP_BACKENDS_SIM_NET_DATAGRAM_H
#define THINLOOP_BACKENDS_SIM_NET_DATAGRAM_H

#include "backends/sim/net/socket.h"

struct datagram {
    struct link link; /* on a host's `arriving`, and then in a socket */
    struct alarm alarm;
    tl_sim_host *sender, *receiver;
    struct endpoint from, to; /* of an error too, these are the datagram's own */
    bool is_refusal;
    size_t size;
    unsigned char bytes[];
};

static inline void datagram_free(tl_sim *sim, struct datagram *datagram)
{
    tl__sim_alarm_cancel(sim, &datagram->alarm);
    list_leave(&datagram->link);
    free(datagram);
}

/* What it takes of a receive buffer, with about the overhead that Linux has. */
static inline size_t charge_for(const struct datagram *datagram)
{
    return datagram->size + 768;
}

/* Sends it to every host that it is for, and takes it over. */
void tl__sim_datagram_send(const struct socket *socket, struct datagram *datagram);

#endif
