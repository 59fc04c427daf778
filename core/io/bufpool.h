/* The inside of a buffer pool. */
#ifndef THINLOOP_CORE_IO_BUFPOOL_H
#define THINLOOP_CORE_IO_BUFPOOL_H

#include <thinloop/bufpool.h>

#include "core/io/op.h"

enum buffer_stage {
    BUFFER_FREE,   /* spare, or the backend's */
    BUFFER_FILLED, /* waiting in a stream for its callback */
    BUFFER_LENT,   /* that callback is running */
    BUFFER_KEPT,
};

struct buffer {
    tl_buf buf; /* the user's to change */
    unsigned char *memory;
    tl_bufpool *pool;
    struct buffer *next;
    enum buffer_stage stage;
};

struct tl_bufpool {
    tl_group group;
    tl_ctx *ctx;
    struct buffer *spare; /* a stack of the free ones, unless the backend has them */
    size_t available;
    size_t streams;
    struct link waiting; /* streams that need a buffer, in the order in which they are to resume */
    struct link
        overtaken; /* those that resumed, only for others to take the buffer: they go first */
    struct link link;
    struct buffer buffers[];
};

static inline tl_bufpool *pool_of(const struct op *op)
{
    return container_of(op->request.group, tl_bufpool, group);
}

/* A stream has received into a free buffer. */
void tl__buffer_filled(tl_ctx *ctx, struct op *op, struct buffer *buffer, size_t size);

/* Makes a buffer free. */
void tl__buffer_give(tl_ctx *ctx, struct buffer *buffer);

/* A stream has found its pool empty. */
void tl__bufpool_await(tl_ctx *ctx, struct op *op);

/* Restarts as many waiting streams as there are buffers for; and whether there are any such. */
void tl__bufpools_resume(tl_ctx *ctx);
bool tl__bufpools_can_resume(const tl_ctx *ctx);

#endif
