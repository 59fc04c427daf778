/* Pools of receive buffers, shared by many streams so that an idle one owns none. */
#ifndef THINLOOP_BUFPOOL_H
#define THINLOOP_BUFPOOL_H

#include <thinloop/op.h>

TL_BEGIN_DECLS_

/* A pool. It belongs to one loop. */
typedef struct tl_bufpool tl_bufpool;

/* The most buffers in a pool, and the largest buffer. */
#define TL_BUFPOOL_COUNT_LIMIT 32768u
#define TL_BUFPOOL_SIZE_LIMIT 0x40000000u

/* Makes a pool of `count` buffers of `size` bytes. -EINVAL: either is 0 or past its limit. */
int tl_bufpool_new(tl_ctx *ctx, size_t count, size_t size, tl_bufpool **out);

/* Frees a pool; NULL is allowed. tl_loop_free frees those that are left, after the last on_drop.
 * -EBUSY: a stream is using it, or a buffer is out. */
int tl_bufpool_free(tl_ctx *ctx, tl_bufpool *pool);

/* How many buffers the loop knows to be free. */
size_t tl_bufpool_available(const tl_bufpool *pool);

/* From the callback that was given `buf`: keeps it, which otherwise goes back on return.
 * -EINVAL: it is not being delivered. */
int tl_buf_keep(tl_ctx *ctx, tl_buf *buf);

/* Gives a kept buffer back to its pool. -EINVAL: it is not kept. */
int tl_buf_release(tl_ctx *ctx, tl_buf *buf);

TL_END_DECLS_

#endif
