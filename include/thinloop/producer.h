/* Sending to a connection from other threads, with back-pressure.
 *
 * Any thread that holds a reference to a producer may call these functions, even after the
 * connection and its loop have gone. The exception is tl_producer_acquire, which must be called on
 * the connection's thread.
 *
 * Once a send has returned, its bytes come before those of any later send, including a send that
 * the loop itself makes. */
#ifndef THINLOOP_PRODUCER_H
#define THINLOOP_PRODUCER_H

#include <thinloop/conn.h>

TL_BEGIN_DECLS_

/* A reference-counted handle on a connection's output, allocated with malloc. Bytes that it posts
 * count against max_output and high_water from the moment of the send, together with the bytes that
 * the connection has queued. */
typedef struct tl_producer tl_producer;

/* Gets a new reference to a connection's producer.
 *
 * Call it on the connection's thread. The first call for a connection creates the producer. Release
 * the reference with tl_producer_release. */
int tl_producer_acquire(tl_ctx *ctx, tl_conn conn, tl_producer **out);

/* Adds a reference to a producer, and returns the producer.
 *
 * It may be called from any thread. */
tl_producer *tl_producer_retain(tl_producer *producer);

/* Releases a reference to a producer.
 *
 * `producer` may be NULL. It may be called from any thread. */
void tl_producer_release(tl_producer *producer);

/* A producer's send returns this value if it succeeded and the output is at or above high_water. */
#define TL_HIGH_WATER 1

/* Sends bytes on a connection from any thread.
 *
 * It posts the equivalent of a tl_conn_send to the connection's loop, and never waits for room.
 * Returns TL_HIGH_WATER if the output is now at or above high_water, and 0 if it is below.
 *
 * Bytes that the call accepts are part of the connection's output, so a later close, shutdown or
 * detach on the loop includes them. After an error, nothing is posted and the connection is
 * unaffected.
 *
 * Errors:
 *
 *     -ENOBUFS     The output would exceed max_output at present.
 *     -EMSGSIZE    The bytes would exceed max_output even with nothing queued.
 *     -EPIPE       The connection has been shut down, closed or detached.
 *     -EAGAIN      The loop already has tl_loop_opts.max_posted tasks waiting. */
int tl_producer_send(tl_producer *producer, const void *data, size_t size);

/* Sends several pieces on a connection from any thread.
 *
 * Like tl_producer_send, with the same return values and errors, but it posts the equivalent of a
 * tl_conn_sendv. Unlike tl_conn_sendv, it does not check that a file is open for reading. Fails
 * with -EINVAL if a piece lacks its loan or has a negative offset. */
int tl_producer_sendv(tl_producer *producer, const tl_piece *pieces, size_t count);

/* Blocks until a connection's output has drained.
 *
 * The output has drained when the kernel has taken everything that was posted or queued. A
 * `timeout_ns` of 0 only checks, and TL_FOREVER waits without limit. A thread that must not block
 * can use the connection's on_drained instead.
 *
 * Errors:
 *
 *     -ETIMEDOUT    The output did not drain within `timeout_ns`.
 *     -EPIPE        The connection ended before its output had drained.
 *     -EDEADLK      The call would have to wait, and this is the connection's own thread. */
int tl_producer_wait(tl_producer *producer, int64_t timeout_ns);

/* Returns how many of a connection's bytes are posted, queued or being written.
 *
 * Returns 0 once the connection has ended. It may be called from any thread. */
size_t tl_producer_queued(tl_producer *producer);

/* Closes a connection from any thread.
 *
 * It posts a tl_conn_close, which follows everything that has been sent. It does not release your
 * reference to the producer.
 *
 * Fails with -EPIPE if the connection has ended, and with -EAGAIN if the loop already has
 * tl_loop_opts.max_posted tasks waiting. */
int tl_producer_close(tl_producer *producer);

TL_END_DECLS_

#endif
