/* The inside of a tl_buffer. One with bytes but no memory is a view of somebody else's, as
 * on_data's input mostly is: it has no room at either end, so the first change copies it. */
#ifndef THINLOOP_CORE_NET_BUFFER_H
#define THINLOOP_CORE_NET_BUFFER_H

#include <thinloop/buffer.h>

/* Left free in front of the bytes, for a header. */
enum {
    TL__BUFFER_HEADROOM = 16
};

static inline size_t tl__buffer_room_in_front(const tl_buffer *buffer)
{
    return buffer->opaque.memory ? (size_t)(buffer->data - buffer->opaque.memory) : 0;
}

static inline size_t tl__buffer_room_behind(const tl_buffer *buffer)
{
    return buffer->opaque.memory
               ? buffer->opaque.capacity - tl__buffer_room_in_front(buffer) - buffer->size
               : 0;
}

/* Where that room begins. */
static inline char *tl__buffer_end(const tl_buffer *buffer)
{
    return buffer->opaque.memory + tl__buffer_room_in_front(buffer) + buffer->size;
}

#endif
