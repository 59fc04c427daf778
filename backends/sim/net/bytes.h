/* A socket's buffer. */
#ifndef THINLOOP_BACKENDS_SIM_NET_BYTES_H
#define THINLOOP_BACKENDS_SIM_NET_BYTES_H

#include "backends/sim/world/basics.h"

/* Zeroed, it is empty. */
struct bytes {
    unsigned char *memory;
    size_t start, size, capacity;
};

static inline const unsigned char *bytes_front(const struct bytes *bytes)
{
    return bytes->memory + bytes->start;
}

/* Makes it `size` longer, which is not 0, and returns the new part. Bytes move to the front only
 * once as many have been dropped, so each moves about once. */
static inline unsigned char *bytes_extend(struct bytes *bytes, size_t size)
{
    if (bytes->start && bytes->start >= bytes->size) {
        memmove(bytes->memory, bytes_front(bytes), bytes->size);
        bytes->start = 0;
    }
    RESERVE(bytes->memory, bytes->capacity, bytes->start + bytes->size + size);
    bytes->size += size;
    return bytes->memory + bytes->start + bytes->size - size;
}

static inline void bytes_drop(struct bytes *bytes, size_t size)
{
    bytes->size -= size;
    bytes->start = bytes->size ? bytes->start + size : 0;
}

#endif
