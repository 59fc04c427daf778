/* A queue of segments to send. Bytes never move once queued, so more can be added while the kernel
 * reads the first. */
#ifndef THINLOOP_CORE_NET_CONN_QUEUE_H
#define THINLOOP_CORE_NET_CONN_QUEUE_H

#include <assert.h>
#include <sys/uio.h>

#include "core/net/conn/load.h"
#include "core/net/conn/net_loop.h"

typedef enum {
    SEGMENT_COPIED,   /* into a block, or into the queue itself */
    SEGMENT_RECEIVED, /* still in the buffer that they were received into */
    SEGMENT_LENT,
    SEGMENT_FILE,
} segment_kind;

typedef struct tl__segment {
    struct tl__segment *next;
    union {
        char *data;
        int64_t offset; /* in the file */
    };
    size_t size;
    size_t room; /* behind the data */
    union {
        struct tl__block *block; /* that holds both the segment and its bytes; NULL for the queue */
        tl_buf *buf;
        tl_loan *loan;
    };
    segment_kind kind;
    int fd;
} tl__segment;

enum {
    SHORT_SEGMENT_SIZE = 256
};

typedef struct {
    tl__segment *first, *last;
    size_t size;
    /* These are all zero in a queue that is empty, or that holds only copied bytes. */
    size_t lent_bytes, file_bytes, files;
    tl__segment *with_room; /* the last copied segment, if others have come behind it */

    tl__segment short_segment;
    char short_bytes[SHORT_SEGMENT_SIZE];
} tl__queue;

static inline void queue_init(tl__queue *queue)
{
    memset(queue, 0, offsetof(tl__queue, short_segment));
}

static inline tl__load queue_load(const tl__queue *queue)
{
    return (tl__load){queue->size,
                      queue->size - queue->file_bytes + queue->files * TL_FILE_PIECE_COST};
}

/* Starts a queue that is empty, or has been freed, with bytes that fit its short segment. */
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

/* Adds all of the pieces, or with -ENOMEM none. */
int tl__queue_push(tl__net_loop *net, tl__queue *queue, const tl_piece *pieces, size_t count);

/* Adds a copy of the bytes, or with -ENOMEM of only some. */
int tl__queue_copy(tl__net_loop *net, tl__queue *queue, const char *data, size_t size);

/* A segment's bytes, as a piece that lasts as long as it does. */
tl_piece tl__segment_piece(const tl__segment *segment);

/* Describes the front of a queue of copied and received bytes, which is not empty, in up to `room`
 * vectors, and returns how many. */
static inline size_t queue_gather_plain(const tl__queue *queue, struct iovec *vectors, size_t room)
{
    const tl__segment *at = queue->first;
    vectors[0] = (struct iovec){.iov_base = at->data, .iov_len = at->size};
    size_t count = 1;
    while (unlikely(at = at->next) && count < room)
        vectors[count++] = (struct iovec){.iov_base = at->data, .iov_len = at->size};
    return count;
}

/* One write takes about this much at most, so a long queue is seen to shrink. */
enum {
    WRITE_SIZE = 1 << 20
};

/* The front of a queue, up to its first file, as one write. */
typedef struct {
    size_t count; /* of the vectors */
    size_t size;
    bool lacks_vectors; /* with more of them it would be larger */
    bool file_follows;
} tl__gathered;

tl__gathered tl__queue_gather(const tl__queue *queue, struct iovec *vectors, size_t room);

/* Removes bytes from the front. */
void tl__queue_pop(tl__net_loop *net, tl__queue *queue, size_t size);

/* Gives back all that it holds, and leaves it to be started again. */
static inline void queue_free(tl__net_loop *net, tl__queue *queue)
{
    if (queue->last != &queue->short_segment)
        tl__queue_pop(net, queue, queue->size);
}

#endif
