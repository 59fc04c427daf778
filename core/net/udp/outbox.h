/* An endpoint's queue of datagrams.
 *
 * Those that follow each other between the same addresses, and have one size, lie end to end as a
 * run. With GSO the kernel takes a run as one buffer, and cuts it up as late as it can. */
#ifndef THINLOOP_CORE_NET_UDP_OUTBOX_H
#define THINLOOP_CORE_NET_UDP_OUTBOX_H

#include "core/net/conn/spares.h"
#include "core/net/udp/ip.h"

typedef struct {
    ip_address to, from; /* either may be none */
} tl__route;

typedef struct tl__run {
    struct tl__run *next;
    char *block; /* that it lies in, with others; its bytes follow it there */
    char *data;  /* of the first datagram that is left */
    tl__route route;
    uint32_t size;    /* of all that are left */
    uint16_t segment; /* the size of each; the last may be shorter */
    uint8_t count;
    bool is_split : 1;        /* the kernel has refused it whole */
    unsigned block_class : 2; /* which gives the block's size */
} tl__run;

typedef struct {
    tl__run *first, *last;
    size_t count; /* of datagrams */
    size_t bytes;
    size_t peak, last_peak; /* of its cost, since it was last empty and in the spell before */
} tl__outbox;

/* What max_output bounds. A datagram costs the same whether or not it has a run to itself. */
static inline size_t outbox_cost(size_t count, size_t bytes)
{
    return count * sizeof(tl__run) + bytes;
}

/* Adds a datagram that UDP can carry. -ENOMEM. */
int tl__outbox_push(tl__spares *spares, tl__outbox *outbox, const tl__route *route,
                    const char *data, size_t size);

/* Removes datagrams from the front, all of the first run. */
void tl__outbox_pop(tl__spares *spares, tl__outbox *outbox, size_t count);

#endif
