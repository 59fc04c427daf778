/* The framing buffer. One with bytes but no memory is a view of somebody else's, as on_data's input
 * mostly is: it has no room at either end, so the first change copies it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <thinloop/buffer.h>
#include <thinloop/loop.h>

enum {
    HEADROOM = 16,
    LEAST_CAPACITY = 256
};

static size_t room_in_front(const tl_buffer *buffer)
{
    return buffer->opaque.memory ? (size_t)(buffer->data - buffer->opaque.memory) : 0;
}

static size_t room_behind(const tl_buffer *buffer)
{
    return buffer->opaque.memory ? buffer->opaque.capacity - room_in_front(buffer) - buffer->size
                                 : 0;
}

static bool holds(const tl_buffer *buffer, const char *data)
{
    return (uintptr_t)data - (uintptr_t)buffer->opaque.memory < buffer->opaque.capacity;
}

/* Moves the bytes to the front, if that leaves room for `size` more. It moves no more than have
 * been consumed, which keeps appending linear. */
static void slide(tl_buffer *buffer, size_t size)
{
    size_t front = room_in_front(buffer);
    if (front < HEADROOM + buffer->size || size > room_behind(buffer) + front - HEADROOM)
        return;
    buffer->data = memmove(buffer->opaque.memory + HEADROOM, buffer->data, buffer->size);
}

/* Moves to new memory, adding bytes on the way, so that they may come from the old. */
static int regrow(tl_buffer *buffer, const char *data, size_t size, bool in_front)
{
    if (size > PTRDIFF_MAX / 2 - buffer->size)
        return -ENOMEM;
    size_t total = buffer->size + size;
    size_t spare = buffer->size + LEAST_CAPACITY;
    tl_buffer grown = tl_buffer_make(buffer->opaque.ctx);
    grown.opaque.capacity = HEADROOM + total + spare;
    grown.opaque.memory = grown.opaque.ctx ? tl_alloc(grown.opaque.ctx, grown.opaque.capacity)
                                           : malloc(grown.opaque.capacity);
    if (!grown.opaque.memory)
        return -ENOMEM;
    char *start = grown.opaque.memory + HEADROOM + (in_front ? spare / 2 : 0);
    memcpy(in_front ? start : start + buffer->size, data, size);
    if (buffer->size)
        memcpy(in_front ? start + size : start, buffer->data, buffer->size);
    grown.data = start;
    grown.size = total;
    tl_buffer_free(buffer);
    *buffer = grown;
    return 0;
}

void tl_buffer_free(tl_buffer *buffer)
{
    if (buffer->opaque.ctx)
        tl_dealloc(buffer->opaque.ctx, buffer->opaque.memory);
    else
        free(buffer->opaque.memory);
    *buffer = tl_buffer_make(buffer->opaque.ctx);
}

int tl_buffer_append(tl_buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return 0;
    if ((size > room_behind(buffer) || !buffer->size) && !holds(buffer, data))
        slide(buffer, size);
    if (size > room_behind(buffer))
        return regrow(buffer, data, size, false);
    memmove(buffer->opaque.memory + room_in_front(buffer) + buffer->size, data, size);
    buffer->size += size;
    return 0;
}

int tl_buffer_prepend(tl_buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return 0;
    if (size > room_in_front(buffer))
        return regrow(buffer, data, size, true);
    buffer->data = memmove(buffer->opaque.memory + room_in_front(buffer) - size, data, size);
    buffer->size += size;
    return 0;
}

void tl_buffer_consume(tl_buffer *buffer, size_t size)
{
    if (size > buffer->size)
        size = buffer->size;
    if (size)
        buffer->data += size;
    buffer->size -= size;
}

size_t tl_buffer_find_line(const tl_buffer *buffer, size_t *length)
{
    const char *end = buffer->size ? memchr(buffer->data, '\n', buffer->size) : NULL;
    if (!end)
        return 0;
    size_t before = (size_t)(end - buffer->data);
    if (length)
        *length = before && end[-1] == '\r' ? before - 1 : before;
    return before + 1;
}
