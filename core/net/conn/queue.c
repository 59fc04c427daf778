#include "core/net/conn/queue.h"

#include <stdalign.h>

#include "core/net/conn/loan.h"

/* Memory for copied bytes, which follow it. When other segments come between them, as bodies do
 * between headers, each run of bytes starts with a segment of its own in the same block. */
typedef struct tl__block {
    tl__spare_kind spare;
    unsigned segments;
    tl__segment first;
} tl__block;

enum {
    MEDIUM_BLOCK_SIZE = 8192,
    LARGE_BLOCK_SIZE = 65536,
    /* Less is cheap to copy, and not worth a whole buffer. */
    LEAST_UNCOPIED_INPUT = 8192,
    /* Slow readers must leave the pool to the others: together they get half of it, and one that is
     * this far behind gets no more. */
    MOST_QUEUED_BUFFERS = TL__BULK_BUFFERS / 2,
    MOST_QUEUED_AHEAD = 512 * 1024,
};

static void unqueue_buffer(tl__net_loop *net, tl_buf *buf)
{
    net->queued_buffers--;
    if (buf == net->delivering)
        net->delivering_is_queued = false;
    else if (buf != net->given_away)
        (void)tl_buf_release(net->ctx, buf);
}

/* Takes bytes off the front of a segment. */
static void trim(tl__queue *queue, tl__segment *segment, size_t size)
{
    queue->size -= size;
    segment->size -= size;
    if (segment->kind == SEGMENT_FILE) {
        queue->file_bytes -= size;
        segment->offset += (int64_t)size;
    } else {
        queue->lent_bytes -= segment->kind == SEGMENT_LENT ? size : 0;
        segment->data += size;
    }
}

/* Returns the next. */
static tl__segment *free_segment(tl__net_loop *net, tl__queue *queue, tl__segment *segment)
{
    tl__segment *next = segment->next;
    trim(queue, segment, segment->size);
    if (segment == queue->with_room)
        queue->with_room = NULL;
    switch (segment->kind) {
    case SEGMENT_COPIED:
        if (segment->block && !--segment->block->segments)
            spares_give(&net->spares, segment->block->spare, segment->block);
        return next;
    case SEGMENT_RECEIVED:
        unqueue_buffer(net, segment->buf);
        break;
    case SEGMENT_LENT:
    case SEGMENT_FILE:
        queue->files -= segment->kind == SEGMENT_FILE;
        tl__loan_release_soon(net, segment->loan);
        break;
    }
    spares_give(&net->spares, TL__SPARE_SEGMENT, segment);
    return next;
}

static tl__segment **end_of(tl__queue *queue)
{
    return queue->last ? &queue->last->next : &queue->first;
}

static void append(tl__queue *queue, tl__segment *segment)
{
    *end_of(queue) = segment;
    queue->last = segment;
    queue->size += segment->size;
}

/* Adds a segment whose bytes are elsewhere. False if there is no memory. */
static bool append_uncopied(tl__net_loop *net, tl__queue *queue, tl__segment like)
{
    tl__segment *segment = tl__spares_take(&net->spares, TL__SPARE_SEGMENT, sizeof *segment);
    if (!segment)
        return false;
    if (queue->last && queue->last->kind == SEGMENT_COPIED)
        queue->with_room = queue->last;
    *segment = like;
    append(queue, segment);
    return true;
}

static int push_loan(tl__net_loop *net, tl__queue *queue, const tl_piece *piece)
{
    bool is_file = piece->kind == TL_PIECE_FILE;
    tl__segment segment = {.size = piece->size,
                           .loan = piece->loan,
                           .kind = is_file ? SEGMENT_FILE : SEGMENT_LENT,
                           .fd = piece->fd};
    if (is_file)
        segment.offset = piece->offset;
    else
        segment.data = writable(piece->data);
    if (!append_uncopied(net, queue, segment))
        return -ENOMEM;
    tl_loan_retain(piece->loan);
    queue->files += is_file;
    *(is_file ? &queue->file_bytes : &queue->lent_bytes) += piece->size;
    return 0;
}

/* Queues the bytes where they are, if they are in the buffer being delivered and that is wise. */
static bool push_in_place(tl__net_loop *net, tl__queue *queue, const char *data, size_t size)
{
    tl_buf *buf = net->delivering;
    if (size < LEAST_UNCOPIED_INPUT || !buf || net->delivering_is_queued ||
        net->queued_buffers == MOST_QUEUED_BUFFERS || queue->size > MOST_QUEUED_AHEAD)
        return false;
    size_t offset = (uintptr_t)data - (uintptr_t)buf->data;
    if (offset > buf->size || size > buf->size - offset ||
        !append_uncopied(net, queue,
                         (tl__segment){.data = (char *)buf->data + offset,
                                       .size = size,
                                       .buf = buf,
                                       .kind = SEGMENT_RECEIVED}))
        return false;
    net->delivering_is_queued = true;
    net->queued_buffers++;
    return true;
}

/* Makes a segment in the room that is left behind an earlier one, or returns NULL. */
static tl__segment *reuse_room(tl__queue *queue)
{
    tl__segment *earlier = queue->with_room;
    queue->with_room = NULL;
    if (!earlier)
        return NULL;
    char *end = earlier->data + earlier->size;
    size_t padding = -(uintptr_t)end % alignof(tl__segment);
    if (earlier->room <= padding + sizeof(tl__segment))
        return NULL;
    tl__segment *segment = (void *)(end + padding);
    *segment = (tl__segment){.data = (char *)(segment + 1),
                             .room = earlier->room - padding - sizeof *segment,
                             .block = earlier->block};
    earlier->room = 0;
    if (segment->block)
        segment->block->segments++;
    return segment;
}

/* Blocks grow with the copied bytes, so that a long queue has few of them. */
static tl__segment *new_block(tl__net_loop *net, const tl__queue *queue, size_t coming)
{
    bool is_large =
        queue->size - queue->lent_bytes - queue->file_bytes + coming > MEDIUM_BLOCK_SIZE;
    tl__spare_kind spare = is_large ? TL__SPARE_LARGE_BLOCK : TL__SPARE_MEDIUM_BLOCK;
    size_t room = is_large ? LARGE_BLOCK_SIZE : MEDIUM_BLOCK_SIZE;
    tl__block *block = tl__spares_take(&net->spares, spare, sizeof *block + room);
    if (!block)
        return NULL;
    *block = (tl__block){spare, 1, {.data = (char *)(block + 1), .room = room, .block = block}};
    return &block->first;
}

int tl__queue_copy(tl__net_loop *net, tl__queue *queue, const char *data, size_t size)
{
    if (!queue->first && size && size <= SHORT_SEGMENT_SIZE) {
        queue_init_short(queue, data, size);
        return 0;
    }
    while (size) {
        tl__segment *last = queue->last;
        if (!last || !last->room) {
            if (!(last = reuse_room(queue)) && !(last = new_block(net, queue, size)))
                return -ENOMEM;
            append(queue, last);
        }
        size_t part = size < last->room ? size : last->room;
        memcpy(last->data + last->size, data, part);
        last->size += part;
        last->room -= part;
        queue->size += part;
        data += part;
        size -= part;
    }
    return 0;
}

/* Takes back all that has been added since `last`, which may be NULL, was the last and had `size`.
 */
static void roll_back(tl__net_loop *net, tl__queue *queue, tl__segment *last, size_t size)
{
    queue->last = last;
    for (tl__segment **added = end_of(queue); *added;)
        *added = free_segment(net, queue, *added);
    queue->with_room = NULL;
    if (!last)
        return;
    queue->size -= last->size - size;
    last->room += last->size - size;
    last->size = size;
}

int tl__queue_push(tl__net_loop *net, tl__queue *queue, const tl_piece *pieces, size_t count)
{
    tl__segment *last = queue->last;
    size_t last_size = last ? last->size : 0;
    int error = 0;
    for (const tl_piece *piece = pieces; piece < pieces + count && !error; piece++) {
        if (holds_loan(piece))
            error = push_loan(net, queue, piece);
        else if (!push_in_place(net, queue, piece->data, piece->size))
            error = tl__queue_copy(net, queue, piece->data, piece->size);
    }
    if (error)
        roll_back(net, queue, last, last_size);
    return error;
}

tl_piece tl__segment_piece(const tl__segment *segment)
{
    if (segment->kind == SEGMENT_FILE)
        return tl_piece_of_file(segment->fd, segment->offset, segment->size, segment->loan);
    return segment->kind == SEGMENT_LENT
               ? tl_piece_lent(segment->data, segment->size, segment->loan)
               : tl_piece_copied(segment->data, segment->size);
}

tl__gathered tl__queue_gather(const tl__queue *queue, struct iovec *vectors, size_t room)
{
    tl__gathered front = {0};
    for (const tl__segment *at = queue->first; at && front.size < WRITE_SIZE; at = at->next) {
        front.file_follows = at->kind == SEGMENT_FILE;
        front.lacks_vectors = !front.file_follows && front.count == room;
        if (front.file_follows || front.lacks_vectors)
            break;
        size_t size = at->size < WRITE_SIZE ? at->size : WRITE_SIZE;
        vectors[front.count++] = (struct iovec){.iov_base = at->data, .iov_len = size};
        front.size += size;
    }
    return front;
}

void tl__queue_pop(tl__net_loop *net, tl__queue *queue, size_t size)
{
    assert(size <= queue->size);
    while (queue->first && size >= queue->first->size) {
        size -= queue->first->size;
        queue->first = free_segment(net, queue, queue->first);
    }
    if (queue->first)
        trim(queue, queue->first, size);
    else
        queue->last = NULL;
}
