#include "core/net/conn/queue.h"

static const struct {
    tl__spare_kind spare;
    size_t capacity;
} blocks[] = {
    [SEGMENT_MEDIUM] = {TL__SPARE_MEDIUM_BLOCK, 8192},
    [SEGMENT_LARGE] = {TL__SPARE_LARGE_BLOCK, 65536},
    [SEGMENT_LOAN] = {TL__SPARE_LOAN, 0},
};

enum {
    /* Less is cheap to copy, and not worth a whole buffer. */
    LEAST_LOAN = 8192,
    /* Slow readers must leave the pool to the others: together they get half of it, and one that is
     * this far behind gets no more. */
    MOST_LOANS = TL__BULK_BUFFERS / 2,
    MOST_QUEUED_FOR_LOAN = 512 * 1024,
};

static tl__segment *new_segment(tl__net_loop *net, segment_kind kind)
{
    size_t capacity = blocks[kind].capacity;
    tl__segment *segment =
        tl__spares_take(&net->spares, blocks[kind].spare, sizeof *segment + capacity);
    if (segment)
        *segment = (tl__segment){.data = (char *)(segment + 1), .room = capacity, .kind = kind};
    return segment;
}

static void end_loan(tl__net_loop *net, tl_buf *buf)
{
    net->loans--;
    if (buf == net->delivering)
        net->delivering_is_lent = false;
    else if (buf != net->given_away)
        (void)tl_buf_release(net->ctx, buf);
}

/* Returns the next. */
static tl__segment *free_segment(tl__net_loop *net, tl__segment *segment)
{
    tl__segment *next = segment->next;
    if (segment->kind == SEGMENT_LOAN)
        end_loan(net, segment->loan);
    if (segment->kind != SEGMENT_SHORT)
        spares_give(&net->spares, blocks[segment->kind].spare, segment);
    return next;
}

static tl__segment **end_of(tl__queue *queue)
{
    return queue->last ? &queue->last->next : &queue->first;
}

/* Queues the bytes where they are, if they are in the buffer being delivered and that is wise. */
static bool borrow(tl__net_loop *net, tl__queue *queue, const char *data, size_t size)
{
    tl_buf *buf = net->delivering;
    if (size < LEAST_LOAN || !buf || net->delivering_is_lent || net->loans == MOST_LOANS ||
        queue->size > MOST_QUEUED_FOR_LOAN)
        return false;
    size_t offset = (uintptr_t)data - (uintptr_t)buf->data;
    if (offset > buf->size || size > buf->size - offset)
        return false;
    tl__segment *segment = new_segment(net, SEGMENT_LOAN);
    if (!segment)
        return false;
    net->delivering_is_lent = true;
    net->loans++;
    segment->loan = buf;
    segment->data = (char *)buf->data + offset;
    segment->size = size;
    *end_of(queue) = segment;
    queue->last = segment;
    return true;
}

/* Blocks grow with the queue, so that a long one has few pieces. */
static segment_kind block_for(size_t queued)
{
    return queued <= blocks[SEGMENT_MEDIUM].capacity ? SEGMENT_MEDIUM : SEGMENT_LARGE;
}

/* Hangs empty blocks behind the last until there is room for `size` more bytes. */
static int reserve(tl__net_loop *net, tl__queue *queue, size_t size)
{
    tl__segment **added = end_of(queue);
    size_t room = queue->last ? queue->last->room : 0;
    for (tl__segment **end = added; room < size; end = &(*end)->next) {
        if (!(*end = new_segment(net, block_for(queue->size + size)))) {
            while (*added)
                *added = free_segment(net, *added);
            return -ENOMEM;
        }
        room += (*end)->room;
    }
    return 0;
}

static void fill(tl__queue *queue, const char *data, size_t size)
{
    for (tl__segment *at = queue->last ? queue->last : queue->first; size; at = at->next) {
        assert(at);
        size_t part = size < at->room ? size : at->room;
        memcpy(at->data + at->size, data, part);
        at->size += part;
        at->room -= part;
        data += part;
        size -= part;
        queue->last = at;
    }
}

int tl__queue_push(tl__net_loop *net, tl__queue *queue, const char *data, size_t size)
{
    if (!borrow(net, queue, data, size)) {
        int error = reserve(net, queue, size);
        if (error)
            return error;
        fill(queue, data, size);
    }
    queue->size += size;
    return 0;
}

void tl__queue_pop(tl__net_loop *net, tl__queue *queue, size_t size)
{
    assert(size <= queue->size);
    queue->size -= size;
    while (queue->first && size >= queue->first->size) {
        size -= queue->first->size;
        queue->first = free_segment(net, queue->first);
    }
    if (!queue->first) {
        queue->last = NULL;
        return;
    }
    queue->first->data += size;
    queue->first->size -= size;
}
