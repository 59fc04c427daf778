/* A queue of bytes to send: a chain of recycled blocks, and of receive buffers on loan from the
 * pool. Bytes never move once queued, so more can be added while the kernel reads the first. */
#ifndef THINLOOP_CORE_NET_CONN_QUEUE_H
#define THINLOOP_CORE_NET_CONN_QUEUE_H

#include <sys/uio.h>

#include "core/net/conn/net_loop.h"

typedef struct tl__segment tl__segment;

/* Zeroed, it is empty. */
typedef struct {
    tl__segment *first, *last;
    size_t size;
} tl__queue;

/* Adds all of the bytes, of which there must be some, or with -ENOMEM none. */
int tl__queue_push(tl__net_loop *net, tl__queue *queue, const char *data, size_t size);

/* Describes the front of the queue in up to `room` pieces, and returns how many. */
size_t tl__queue_gather(const tl__queue *queue, struct iovec *pieces, size_t room);

/* Removes bytes from the front. */
void tl__queue_pop(tl__net_loop *net, tl__queue *queue, size_t size);

#endif
