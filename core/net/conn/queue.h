/* A queue of segments to send. Bytes never move once queued, so more can be added while the kernel
 * reads the first. */
#ifndef THINLOOP_CORE_NET_CONN_QUEUE_H
#define THINLOOP_CORE_NET_CONN_QUEUE_H

#include <assert.h>
#include <sys/uio.h>

#include "core/net/conn/net_loop.h"

typedef enum {
    SEGMENT_SHORT,  /* copied into the queue itself, which was empty */
    SEGMENT_MEDIUM, /* copied into a block that follows the segment */
    SEGMENT_LARGE,
    SEGMENT_LOAN, /* still in the buffer that they were received into */
} segment_kind;

typedef struct tl__segment {
    struct tl__segment *next;
    char *data;
    size_t size;
    size_t room; /* behind the data */
    tl_buf *loan;
    segment_kind kind;
} tl__segment;

enum {
    SHORT_SEGMENT_SIZE = 256
};

typedef struct {
    tl__segment *first, *last;
    size_t size;
    tl__segment short_segment;
    char short_bytes[SHORT_SEGMENT_SIZE];
} tl__queue;

static inline void queue_init(tl__queue *queue)
{
    queue->first = queue->last = NULL;
    queue->size = 0;
}

/* Starts a queue, in place of queue_init, with bytes that fit its short segment. */
static inline void queue_init_short(tl__queue *queue, const char *data, size_t size)
{
    assert(size > 0 && size <= SHORT_SEGMENT_SIZE);
    queue->first = queue->last = &queue->short_segment;
    queue->size = size;
    queue->short_segment =
        (tl__segment){.data = queue->short_bytes, .size = size, .room = SHORT_SEGMENT_SIZE - size};
    /* A compiler that knows the bound would use a string instruction, which is slow to start. */
    memmove(queue->short_bytes, data, size);
}

/* Adds all of the bytes, of which there must be some, or with -ENOMEM none. */
int tl__queue_push(tl__net_loop *net, tl__queue *queue, const char *data, size_t size);

/* Describes the front of a queue that is not empty in up to `room` pieces, and returns how many. */
static inline size_t queue_gather(const tl__queue *queue, struct iovec *pieces, size_t room)
{
    const tl__segment *at = queue->first;
    pieces[0] = (struct iovec){.iov_base = at->data, .iov_len = at->size};
    size_t count = 1;
    while (unlikely(at = at->next) && count < room)
        pieces[count++] = (struct iovec){.iov_base = at->data, .iov_len = at->size};
    return count;
}

/* Removes bytes from the front. */
void tl__queue_pop(tl__net_loop *net, tl__queue *queue, size_t size);

/* Gives back all that it holds, and leaves it unusable. */
static inline void queue_free(tl__net_loop *net, tl__queue *queue)
{
    if (queue->last != &queue->short_segment)
        tl__queue_pop(net, queue, queue->size);
}

#endif
