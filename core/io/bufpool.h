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
    uint32_t index;
};

struct tl_bufpool {
    tl_group group;
    tl_ctx *ctx;
    struct buffer *spare; /* a stack of the free ones, unless the backend has them */
    size_t available;
    size_t streams;
    struct link waiting; /* streams that need a buffer, in the order in which they are to resume */
    struct link overtaken; /* those that resumed and lost the buffer to another: they go first */
    struct link link;
    struct buffer buffers[];
};

static inline tl_bufpool *pool_of(const struct op *op)
{
    return container_of(op->request.group, tl_bufpool, group);
}

/* Whether the backend has the free buffers, as it does if it runs the streams. */
static inline bool has_groups(const tl_ctx *ctx)
{
    return is_native(ctx, TL_REQ_RECV_STREAM);
}

/* A stream has received some bytes into a free buffer. */
static inline void buffer_filled(tl_ctx *ctx, struct op *op, struct buffer *buffer, size_t size)
{
    assert(buffer->stage == BUFFER_FREE && size > 0 && size <= buffer->pool->group.size);
    pool_of(op)->available--;
    buffer->buf = (tl_buf){.data = buffer->memory, .size = size};
    buffer->stage = BUFFER_FILLED;
    buffer->next = NULL;
    *(op->received.first ? &op->received.last->next : &op->received.first) = buffer;
    op->received.last = buffer;
    op->flags &= (uint16_t)~OP_RESUMED;
    op_mark_due(ctx, op);
}

/* Makes a buffer free. */
static inline void buffer_give(tl_ctx *ctx, struct buffer *buffer)
{
    tl_bufpool *pool = buffer->pool;
    buffer->stage = BUFFER_FREE;
    pool->available++;
    if (has_groups(ctx)) {
        ctx->backend.group_give(ctx->driver, &pool->group, buffer->index, buffer->memory);
    } else {
        buffer->next = pool->spare;
        pool->spare = buffer;
    }
}

/* A stream has found its pool empty. */
void tl__bufpool_await(tl_ctx *ctx, struct op *op);

/* Restarts as many waiting streams as there are buffers for. */
void tl__bufpools_resume(tl_ctx *ctx);

#endif
