/* Pools of receive buffers.
 *
 * Many streams, such as those of tl_recv_stream, can share one pool, so an idle stream holds no
 * buffer. */
#ifndef THINLOOP_BUFPOOL_H
#define THINLOOP_BUFPOOL_H

#include <thinloop/op.h>

TL_BEGIN_DECLS_

/* A pool of receive buffers. It belongs to one loop. */
typedef struct tl_bufpool tl_bufpool;

/* The maximum number of buffers in a pool. */
#define TL_BUFPOOL_COUNT_LIMIT 32768u

/* The maximum size of a pool's buffers, in bytes. */
#define TL_BUFPOOL_SIZE_LIMIT 0x40000000u

/* Makes a pool of receive buffers.
 *
 * The pool has `count` buffers of `size` bytes each. Fails with -EINVAL if either is 0, if `count`
 * exceeds TL_BUFPOOL_COUNT_LIMIT, or if `size` exceeds TL_BUFPOOL_SIZE_LIMIT. */
int tl_bufpool_new(tl_ctx *ctx, size_t count, size_t size, tl_bufpool **out);

/* Frees a pool of receive buffers.
 *
 * `pool` may be NULL. tl_loop_free frees any pools that remain, after the last on_drop.
 *
 * Fails with -EBUSY if a stream is using the pool, or if any buffer has not been returned. */
int tl_bufpool_free(tl_ctx *ctx, tl_bufpool *pool);

/* Returns how many of a pool's buffers the loop knows to be free. */
size_t tl_bufpool_available(const tl_bufpool *pool);

/* Keeps a received buffer after its callback returns.
 *
 * Call it from the callback that was given `buf`. A buffer normally goes back to its pool when that
 * callback returns. A kept buffer is yours until you call tl_buf_release.
 *
 * Fails with -EINVAL if the buffer is not currently being delivered to a callback. */
int tl_buf_keep(tl_ctx *ctx, tl_buf *buf);

/* Returns a kept buffer to its pool.
 *
 * Fails with -EINVAL if the buffer is not being kept by tl_buf_keep. */
int tl_buf_release(tl_ctx *ctx, tl_buf *buf);

TL_END_DECLS_

#endif
