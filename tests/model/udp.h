/* The model of UDP endpoints.
 *
 * Each endpoint has a partner, which is a socket that the program drives itself. Neither side sends
 * more than the other's buffer holds, so on loopback no datagram may be lost or reordered. */
#ifndef TESTS_MODEL_UDP_H
#define TESTS_MODEL_UDP_H

#include "tests/model/net.h"

#define MOST_ON_THE_WAY 128

/* Numbered datagrams in one direction. A datagram's number decides its bytes. */
struct flow {
    uint64_t sent, received;
    size_t sizes[MOST_ON_THE_WAY]; /* of the latest, by number */
    size_t salt;
};

struct endpoint {
    enum {
        NO_ENDPOINT,
        SERVING,
        CLOSING
    } state;
    enum {
        UNCONNECTED,
        TO_PARTNER,
        TO_NOBODY
    } peer;
    tl_udp id;
    tl_address address, partner_address;
    tl_address nobody; /* a port of the program's that refuses the endpoint's datagrams */
    int partner, nobody_fd;
    size_t max_size, max_output;
    struct flow inbound, outbound;
    struct flow queue;  /* all that it has accepted, whether for the partner or for nobody */
    int strays, errors; /* datagrams for nobody, and reports of them */
    bool error_owed, was_full;
};

/* datagrams.c */
bool is_same_address(const tl_address *a, const tl_address *b);
void check_datagram(struct flow *flow, const char *data, size_t size, size_t whole_size);
void send_datagram(struct endpoint *endpoint, const tl_datagram *in_reply_to);
void partner_sends(struct endpoint *endpoint);
void drain_partner(struct endpoint *endpoint), await_datagrams(struct endpoint *endpoint);

/* endpoints.c */
int endpoint_number(const struct endpoint *endpoint);

#endif
