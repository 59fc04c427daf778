/* Sending to a connection from other threads, under its back-pressure.
 *
 * Apart from tl_producer_acquire, any thread that holds a reference may make these calls, even
 * after the connection and its loop have gone. A send that has returned comes before any later one,
 * the loop's own too. */
#ifndef THINLOOP_PRODUCER_H
#define THINLOOP_PRODUCER_H

#include <thinloop/conn.h>

TL_BEGIN_DECLS_

/* A counted handle on a connection's output. What it has posted counts against max_output and
 * high_water from the moment of the send, together with what the connection has queued. It comes
 * from malloc. */
typedef struct tl_producer tl_producer;

/* Gives a new reference to the connection's producer, which the first call makes. */
int tl_producer_acquire(tl_ctx *ctx, tl_conn conn, tl_producer **out);

/* Adds a reference and returns `producer`; gives one up, allowing NULL. */
tl_producer *tl_producer_retain(tl_producer *producer);
void tl_producer_release(tl_producer *producer);

/* What a send returns when it has succeeded, and the output is at or above high_water. */
#define TL_HIGH_WATER 1

/* Post a tl_conn_send or a tl_conn_sendv, and return 0 or TL_HIGH_WATER. Neither waits for room, or
 * checks that a file is open for reading. What they accept is part of the connection's output: a
 * close, a shutdown or a detach that comes later on the loop takes it along.
 *
 * After an error nothing is posted and the connection goes on.
 * -ENOBUFS: it would pass max_output for now. -EMSGSIZE: it would even with nothing queued.
 * -EPIPE: the connection has been shut down, closed or detached. -EAGAIN as for tl_remote_post. */
int tl_producer_send(tl_producer *producer, const void *data, size_t size);
int tl_producer_sendv(tl_producer *producer, const tl_piece *pieces, size_t count);

/* Blocks until the output drains: the kernel has taken all that was posted or queued. A thread that
 * must not block can hear of the same from the connection's on_drained.
 * -ETIMEDOUT: not within `timeout_ns` (0: now; TL_FOREVER: no limit). -EPIPE: the connection has
 * ended without that. -EDEADLK: it would have to wait, and this is the connection's thread. */
int tl_producer_wait(tl_producer *producer, int64_t timeout_ns);

/* How many bytes are posted, queued or being written; 0 once the connection has ended. */
size_t tl_producer_queued(tl_producer *producer);

/* Posts a tl_conn_close, which follows all that has been sent. -EPIPE: the connection has ended.
 * -EAGAIN as above. */
int tl_producer_close(tl_producer *producer);

TL_END_DECLS_

#endif
