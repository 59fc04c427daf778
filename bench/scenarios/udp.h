/* The load of `udp/bulk`: bursts of datagrams from one socket to another, on one loop. */
#ifndef BENCH_SCENARIOS_UDP_H
#define BENCH_SCENARIOS_UDP_H

#include "bench/scenarios/client.h"

enum {
    DATAGRAM_SIZE = 1200,
    BURST_LENGTH = 64,
    BURST_SIZE = BURST_LENGTH * DATAGRAM_SIZE,
    RUN_SIZE = BURST_SIZE / 2, /* for GSO, since a whole burst is more than one send may carry */
};

/* A subject sends the first burst, and the next whenever one is complete. */
struct burst_load {
    int sender, receiver; /* non-blocking, and the first is connected to the second */
    const char *burst;    /* its datagrams, end to end */

    size_t bursts, received;
    pace pace;
};

/* Checks a datagram. True if it has completed the burst, and `burst` is then the next. */
bool datagram_received(burst_load *load, const char *data, size_t size);

/* Sets UDP_SEGMENT or UDP_GRO, or leaves the subject out. */
void need_offload(int fd, int option, int value);

#endif
