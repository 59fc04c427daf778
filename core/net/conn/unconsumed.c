/* on_data may have put any buffer of its own in the place of the one that it was given, so nothing
 * here takes the memory to be the loop's, or of a size that it chose. */
#include "core/net/conn/unconsumed.h"

#include <errno.h>
#include <string.h>

#include <thinloop/loop.h>

#include "core/net/buffer.h"

#define LEAST_CAPACITY ((size_t)1 << TL__LEAST_INPUT_SHIFT)

/* A quarter more than it holds, so that the moves of a growing buffer take linear time in all. */
static size_t capacity_for(size_t held, size_t added)
{
    size_t capacity = LEAST_CAPACITY;
    while (capacity < TL__BUFFER_HEADROOM + held + held / 4 + added)
        capacity *= 2;
    return capacity;
}

/* TL__SPARE_KINDS if memory of that size is not kept. */
static tl__spare_kind kind_of(size_t capacity)
{
    tl__spare_kind kind = TL__SPARE_INPUT;
    for (size_t size = LEAST_CAPACITY; size != capacity && kind < TL__SPARE_KINDS; size *= 2)
        kind++;
    return kind;
}

static void free_memory(tl__spares *spares, tl_buffer *buffer)
{
    tl__spare_kind kind = kind_of(buffer->opaque.capacity);
    if (buffer->opaque.memory && kind < TL__SPARE_KINDS && buffer->opaque.ctx == spares->ctx)
        spares_give(spares, kind, buffer->opaque.memory);
    else
        tl_buffer_free(buffer);
}

static int move_to(tl__spares *spares, tl_buffer *buffer, size_t capacity)
{
    tl__spare_kind kind = kind_of(capacity);
    char *memory = kind < TL__SPARE_KINDS ? tl__spares_take(spares, kind, capacity)
                                          : tl_alloc(spares->ctx, capacity);
    if (!memory)
        return -ENOMEM;
    tl_buffer moved = {.data = memory + TL__BUFFER_HEADROOM,
                       .size = buffer->size,
                       .opaque = {.ctx = spares->ctx, .memory = memory, .capacity = capacity}};
    if (buffer->size) {
        memcpy(memory + TL__BUFFER_HEADROOM, buffer->data, buffer->size);
        free_memory(spares, buffer);
    }
    *buffer = moved;
    return 0;
}

int tl__unconsumed_reserve(tl__spares *spares, tl_buffer **unconsumed, size_t size)
{
    tl_buffer *buffer = *unconsumed;
    if (!buffer) {
        if (!(buffer = tl__spares_take(spares, TL__SPARE_BUFFER, sizeof *buffer)))
            return -ENOMEM;
        *buffer = tl_buffer_make(spares->ctx);
    }
    if (size > tl__buffer_room_behind(buffer) &&
        move_to(spares, buffer, capacity_for(buffer->size, size))) {
        if (!*unconsumed)
            tl__unconsumed_free(spares, buffer);
        return -ENOMEM;
    }
    *unconsumed = buffer;
    return 0;
}

int tl__unconsumed_append(tl__spares *spares, tl_buffer **unconsumed, const char *data, size_t size)
{
    int error = tl__unconsumed_reserve(spares, unconsumed, size);
    return error ? error : tl_buffer_append(*unconsumed, data, size);
}

void tl__unconsumed_shrink(tl__spares *spares, tl_buffer *unconsumed)
{
    size_t capacity = capacity_for(unconsumed->size, 0);
    /* With no memory to move to, the bytes are safe where they are. */
    if (capacity <= unconsumed->opaque.capacity / 4)
        (void)move_to(spares, unconsumed, capacity);
}

void tl__unconsumed_free(tl__spares *spares, tl_buffer *unconsumed)
{
    if (!unconsumed)
        return;
    free_memory(spares, unconsumed);
    spares_give(spares, TL__SPARE_BUFFER, unconsumed);
}
