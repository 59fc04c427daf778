/* Copying to and from a caller's vectors. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_VECTORS_H
#define THINLOOP_BACKENDS_SIM_WORLD_VECTORS_H

#include <sys/uio.h>

#include "backends/sim/world/basics.h"

/* A place in them. */
struct cursor {
    const struct iovec *vector;
    size_t offset;
};

/* No more than Linux moves in one call. */
static inline size_t size_of_vectors(const struct iovec *vectors, size_t count)
{
    const size_t limit = 0x7ffff000;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += MIN(vectors[i].iov_len, limit - size);
    return size;
}

/* The next bytes that are in one piece, up to `most`. There must be some. */
static inline struct iovec take_piece(struct cursor *cursor, size_t most)
{
    while (cursor->offset == cursor->vector->iov_len)
        *cursor = (struct cursor){.vector = cursor->vector + 1};
    struct iovec piece = {(char *)cursor->vector->iov_base + cursor->offset,
                          MIN(most, cursor->vector->iov_len - cursor->offset)};
    cursor->offset += piece.iov_len;
    return piece;
}

static inline void gather(struct cursor *from, unsigned char *to, size_t size)
{
    for (struct iovec piece; size; to += piece.iov_len, size -= piece.iov_len) {
        piece = take_piece(from, size);
        memcpy(to, piece.iov_base, piece.iov_len);
    }
}

static inline void scatter(struct cursor *to, const unsigned char *from, size_t size)
{
    for (struct iovec piece; size; from += piece.iov_len, size -= piece.iov_len) {
        piece = take_piece(to, size);
        memcpy(piece.iov_base, from, piece.iov_len);
    }
}

#endif
