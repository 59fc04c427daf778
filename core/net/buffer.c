#include "core/net/buffer.h"

#include <errno.h>
#include <string.h>

#include <thinloop/loop.h>
#include <thinloop/memory.h>

enum {
    LEAST_CAPACITY = 256
};

static bool holds(const tl_buffer *buffer, const char *data)
{
    return (uintptr_t)data - (uintptr_t)buffer->opaque.memory < buffer->opaque.capacity;
}

/* Moves the bytes to the front, if that leaves room for `size` more. It moves no more than have
 * been consumed, which keeps appending linear. */
static void slide(tl_buffer *buffer, size_t size)
{
    size_t front = tl__buffer_room_in_front(buffer);
    if (front < TL__BUFFER_HEADROOM + buffer->size ||
        size > tl__buffer_room_behind(buffer) + front - TL__BUFFER_HEADROOM)
        return;
    buffer->data = memmove(buffer->opaque.memory + TL__BUFFER_HEADROOM, buffer->data, buffer->size);
}

/* Moves to new memory, adding bytes on the way, so that they may come from the old. */
static int regrow(tl_buffer *buffer, const char *data, size_t size, bool in_front)
{
    if (size > PTRDIFF_MAX / 2 - buffer->size)
        return -ENOMEM;
    size_t total = buffer->size + size;
    size_t spare = buffer->size + LEAST_CAPACITY;
    tl_buffer grown = tl_buffer_make(buffer->opaque.ctx);
    grown.opaque.capacity = TL__BUFFER_HEADROOM + total + spare;
    grown.opaque.memory = grown.opaque.ctx ? tl_alloc(grown.opaque.ctx, grown.opaque.capacity)
                                           : tl_malloc(grown.opaque.capacity);
    if (!grown.opaque.memory)
        return -ENOMEM;
    char *start = grown.opaque.memory + TL__BUFFER_HEADROOM + (in_front ? spare / 2 : 0);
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
    /* A view keeps its end, which is how its owner knows that it has not been moved. */
    if (!buffer->opaque.memory) {
        tl_buffer_consume(buffer, buffer->size);
        return;
    }
    if (buffer->opaque.ctx)
        tl_dealloc(buffer->opaque.ctx, buffer->opaque.memory);
    else
        tl_free(buffer->opaque.memory);
    *buffer = tl_buffer_make(buffer->opaque.ctx);
}

int tl_buffer_append(tl_buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return 0;
    if ((size > tl__buffer_room_behind(buffer) || !buffer->size) && !holds(buffer, data))
        slide(buffer, size);
    if (size > tl__buffer_room_behind(buffer))
        return regrow(buffer, data, size, false);
    memmove(tl__buffer_end(buffer), data, size);
    buffer->size += size;
    return 0;
}

int tl_buffer_prepend(tl_buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return 0;
    if (size > tl__buffer_room_in_front(buffer))
        return regrow(buffer, data, size, true);
    buffer->data =
        memmove(buffer->opaque.memory + tl__buffer_room_in_front(buffer) - size, data, size);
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
    return tl_buffer_find_line_from(buffer, &(size_t){0}, length);
}

size_t tl_buffer_find_line_from(const tl_buffer *buffer, size_t *searched, size_t *length)
{
    size_t from = *searched <= buffer->size ? *searched : 0;
    const char *end =
        from < buffer->size ? memchr(buffer->data + from, '\n', buffer->size - from) : NULL;
    *searched = end ? 0 : buffer->size;
    if (!end)
        return 0;
    size_t before = (size_t)(end - buffer->data);
    if (length)
        *length = before && end[-1] == '\r' ? before - 1 : before;
    return before + 1;
}

static const struct {
    size_t size;
    bool is_little_endian;
} prefixes[] = {
    [TL_PREFIX_8] = {1, false},     [TL_PREFIX_16_BE] = {2, false}, [TL_PREFIX_16_LE] = {2, true},
    [TL_PREFIX_32_BE] = {4, false}, [TL_PREFIX_32_LE] = {4, true},  [TL_PREFIX_64_BE] = {8, false},
    [TL_PREFIX_64_LE] = {8, true},
};

int64_t tl_buffer_find_frame(const tl_buffer *buffer, tl_prefix prefix, size_t limit,
                             tl_frame *frame)
{
    if ((size_t)prefix >= sizeof prefixes / sizeof prefixes[0])
        return -EINVAL;
    size_t size = prefixes[prefix].size;
    if (buffer->size < size)
        return 0;
    size_t length = 0;
    for (size_t i = 0; i < size; i++)
        length = length << 8 |
                 (unsigned char)buffer->data[prefixes[prefix].is_little_endian ? size - 1 - i : i];
    if (length > limit)
        return -EMSGSIZE;
    if (length > buffer->size - size)
        return 0;
    *frame = (tl_frame){.body = buffer->data + size, .length = length};
    return (int64_t)(size + length);
}
