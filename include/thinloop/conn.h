/* Connections: buffered byte streams over TCP or Unix sockets, which a server accepts, a client
 * makes, or tl_conn_adopt takes over.
 *
 * A connection belongs to one loop, where all of its callbacks run, none from inside a call
 * declared here. It ends in exactly one on_close, unless it is detached. */
#ifndef THINLOOP_CONN_H
#define THINLOOP_CONN_H

#include <thinloop/address.h>
#include <thinloop/buffer.h>
#include <thinloop/piece.h>
#include <thinloop/remote.h>

TL_BEGIN_DECLS_

/* The id of a connection, safe to keep and use after it has gone. `sub` can own timers, hooks,
 * tasks and tl_work, and tl_get_fd gives its socket for setsockopt. Leave the rest to the layer.
 *
 * tl_get on `sub`, and the `self` of an operation on it, give the layer's record and not your
 * payload: use tl_conn_get, or tl_op.arg. The payload outlives work in flight, since on_close waits
 * for its completion, though tl_conn_get may be NULL by then.
 *
 * The id of any other kind of subscriber counts as dead here. */
typedef struct {
    tl_sub sub;
} tl_conn;

/* A layer such as TLS between a connection and its socket: see <thinloop/filter.h>. */
typedef struct tl_filter tl_filter;

/* A connection's callbacks. `self` is its payload, which starts zeroed and never moves. */
typedef void tl_conn_fn(tl_ctx *ctx, void *self, tl_conn conn);
typedef void tl_conn_open_fn(tl_ctx *ctx, void *self, tl_conn conn, void *arg);

/* `input` is all that has arrived and has not been consumed, and lasts for the call. What the
 * callback leaves in it comes again with the next bytes, or after a pause and a resume.
 *
 * To keep the bytes, the callback may move the buffer out and put another in its place, such as
 * tl_buffer_make(ctx). The one that it took is then its own to free, and the other the
 * connection's. */
typedef void tl_conn_data_fn(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input);

/* The final callback: release what `self` holds. The id is already dead. `reason` is
 *     0           it was closed or both directions had ended, and the peer's kernel has all output
 *     -ECANCELED  its server's deadline passed, or its loop is being freed
 *     -ETIMEDOUT  the idle, receive, linger, handshake or connect timeout passed, or TCP gave up
 *     -EMSGSIZE   on_data left more than max_input
 *     -ENOBUFS    a tl_sender passed max_output
 *     -ENODATA    a file ended before the range that was being sent
 * or what tl_conn_abort was given, or an error of its filter's, or the system's error, such as
 * -ECONNRESET or -EPIPE. Before the system's error, on_data gets the input that is readable by
 * then, unless the connection is paused. */
typedef void tl_conn_close_fn(tl_ctx *ctx, void *self, tl_conn conn, int reason);

/* Connection flag: set TCP_NODELAY. Like keepalive_ns, it means nothing to a Unix socket. */
#define TL_CONN_NODELAY 0x1u

/* Connection flag: each of its callbacks is followed by a tl_conn_flush. */
#define TL_CONN_FLUSH 0x2u

/* How connections behave. Every callback is optional, and zero always means the default. As a
 * span, TL_FOREVER means never. */
typedef struct {
    size_t struct_size;
    tl_conn_open_fn *on_open; /* it is established, and no input has been delivered yet */
    tl_conn_data_fn *on_data; /* without it, input is discarded */
    /* The peer will send no more, and on_data has seen all of it. Sending goes on until
     * tl_conn_shutdown or tl_conn_close. Without it, the end of input is a tl_conn_close. */
    tl_conn_fn *on_end;
    tl_conn_fn *on_high_water; /* queued output has reached high_water; not again until drained */
    tl_conn_fn *on_drained;    /* the kernel has taken all queued output */
    tl_conn_fn *on_stopping;   /* its server has begun to drain: finish and close */
    tl_conn_close_fn *on_close;
    void *arg;            /* for on_open */
    size_t size;          /* of the payload, which is aligned as by malloc; may be 0 */
    size_t max_input;     /* bytes that on_data may leave unconsumed, unless it pauses (1 MiB) */
    size_t max_output;    /* bytes that may be queued (64 MiB) */
    size_t high_water;    /* (256 KiB) */
    int64_t idle_ns;      /* close after this long with nothing sent, received or waiting (never) */
    int64_t keepalive_ns; /* TCP probes after this much silence, rounded up to seconds (none) */
    uint64_t flags;       /* connection flags */
    int64_t linger_ns;    /* how long a close on TCP waits without progress (30 s) */
    int64_t receive_ns;   /* close after this long with no input, whatever we send (never) */
    /* Optional, and implies TL_CONN_NODELAY. on_open follows its handshake. Until then the
     * connection is like a client that is connecting, and a server's is not the user's yet. */
    tl_filter *filter;
    int64_t handshake_ns; /* how long a filter's handshake may take (10 s) */
} tl_conn_opts;

/* Options for connections with no payload. */
static inline tl_conn_opts tl_conn_make(tl_conn_data_fn *on_data, void *arg)
{
    tl_conn_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.on_data = on_data;
    opts.arg = arg;
    return opts;
}

/* Makes a connection of a connected stream socket, which it then owns and makes non-blocking and
 * close-on-exec. Gives the id and the payload; either output may be NULL. `opts` is copied.
 * -ENOTSOCK, -EPROTOTYPE: not a stream socket. Other errors as for tl_add and a filter's `open`. */
int tl_conn_adopt(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl_conn *conn, void **self);

/* Queues bytes, which the caller may reuse at once. What one turn queues leaves in one write, of
 * up to about 1 MiB, when the loop next waits; more follows in further writes. Passing on a large
 * part of on_data's input usually copies nothing.
 *
 * After an error none of the bytes is queued and the connection goes on.
 * -ENOBUFS: they would pass max_output. -EPIPE: after tl_conn_shutdown or tl_conn_close. */
int tl_conn_send(tl_ctx *ctx, tl_conn conn, const void *data, size_t size);

/* The same for several pieces, which are queued together or not at all. -EINVAL: a piece lacks its
 * loan, or has a negative offset. -EBADF: a file's fd is not open for reading. */
int tl_conn_sendv(tl_ctx *ctx, tl_conn conn, const tl_piece *pieces, size_t count);

/* tl_conn_sendv of one tl_piece_lent. */
int tl_conn_lend(tl_ctx *ctx, tl_conn conn, const void *data, size_t size, tl_loan *loan);

/* As the size for tl_conn_send_file: up to where a regular file now ends, by fstat(2). */
#define TL_TO_END SIZE_MAX

/* tl_conn_sendv of one tl_piece_of_file, which goes by tl_sendfile, or is read for a filter. Its
 * bytes count toward high_water and tl_conn_queued, but only TL_FILE_PIECE_COST toward max_output.
 * If the file cannot be read, or has shrunk, the connection closes with that error and resets the
 * peer. -EINVAL: it is open with O_DIRECT. With TL_TO_END, -EISDIR or -EINVAL: it is not a regular
 * file, or ends before `offset`. */
int tl_conn_send_file(tl_ctx *ctx, tl_conn conn, int fd, int64_t offset, size_t size,
                      tl_loan *loan);

/* Writes what the socket takes at once, and returns how many bytes are still queued. It stops at a
 * file, and writes nothing while the connection is being made or an earlier write is under way. The
 * rest leaves as usual. on_drained, the release of a loan and an error of the socket's all come
 * later, as callbacks. The first flush that writes sets TCP_NODELAY. */
int64_t tl_conn_flush(tl_ctx *ctx, tl_conn conn);

/* How many bytes are queued or being written; 0 for a dead id. Those that other threads have posted
 * count only once the loop has taken them. */
size_t tl_conn_queued(tl_ctx *ctx, tl_conn conn);

/* Stops on_data and on_end at once, and soon stops reading, so that the peer is held back; and
 * starts again with whatever input is waiting. Calls do not nest. A reset still closes a paused
 * connection, unless both FINs have passed or its filter has said farewell, when its input waits
 * for the resume. Until reading stops, up to max_input bytes and one more read may be taken in. */
int tl_conn_pause(tl_ctx *ctx, tl_conn conn);
int tl_conn_resume(tl_ctx *ctx, tl_conn conn);

/* Ends our direction: the FIN follows the queued output. Input goes on, and at its end the
 * connection closes as by tl_conn_close. If it is paused with no input unread, it does so without
 * an on_end, unless another connection's on_high_water paused it. */
int tl_conn_shutdown(tl_ctx *ctx, tl_conn conn);

/* Closes once the queued output is sent. Input is discarded, and on_close is the only callback
 * left. On TCP the close lingers once the kernel has all output: the FIN follows, and the socket
 * stays open until the peer has acknowledged every byte. After linger_ns with no progress, it
 * closes with -ETIMEDOUT and no reset. While output is queued, only idle_ns limits the wait,
 * and on TCP receive_ns too, once the peer has stopped reading. */
int tl_conn_close(tl_ctx *ctx, tl_conn conn);

/* Kills the id, discards the output and resets the peer. on_close follows with `reason`.
 * -EINVAL: it is not negative. */
int tl_conn_abort(tl_ctx *ctx, tl_conn conn, int reason);

/* The payload, or NULL for a dead id. */
void *tl_conn_get(tl_ctx *ctx, tl_conn conn);

/* Ask the kernel for our address and for the peer's. -ENOTCONN: not established, or reset. */
int tl_conn_local(tl_ctx *ctx, tl_conn conn, tl_address *out);
int tl_conn_peer(tl_ctx *ctx, tl_conn conn, tl_address *out);

/* A connection that belongs to no loop: its socket, its filter, its unconsumed input and its unsent
 * output. It comes from malloc, and may be passed to any thread. */
typedef struct tl_detached tl_detached;

/* The final callback of a connection that has been detached, in place of on_close. The id is
 * already dead, and `self` ends with the call, so move what it holds. `detached` is now yours. */
typedef void tl_conn_detach_fn(tl_ctx *ctx, void *self, tl_conn conn, tl_detached *detached,
                               void *arg);

/* Takes a connection off its loop. Reading and writing stop, and on_detached follows once the
 * kernel has let go. Until then the id works and sends are taken along, but the only other callback
 * is an on_open that is still owed. Should it be closed, aborted or timed out first, or memory be
 * short, it ends in on_close after all. -ENOTCONN: it is connecting, or in a handshake. -EPIPE: it
 * is closing. -EALREADY: it is being detached. -EAGAIN: it has had a tl_sender, whose earlier
 * messages are waited for, and tl_loop_opts.max_posted tasks are waiting. -EBUSY: it is sending a
 * file whose loan is in its payload; bytes lent from there are copied. */
int tl_conn_detach(tl_ctx *ctx, tl_conn conn, tl_conn_detach_fn *on_detached, void *arg);

/* tl_conn_adopt of a detached connection, which it frees. The new one has another id and payload,
 * and is not paused. After on_open, on_data gets the input that was unconsumed, and the output goes
 * on where it stopped, even if it is more than max_output. A shutdown stays in force, and the
 * peer's FIN or an error is reported anew. It keeps the filter that it had, whatever `opts` says.
 * -EINVAL: it had none, and `opts` has one. */
int tl_conn_adopt_detached(tl_ctx *ctx, const tl_conn_opts *opts, tl_detached *detached,
                           tl_conn *conn, void **self);

/* Resets the peer and frees a detached connection, on the thread of any loop; NULL is allowed. It
 * gives up its loans as tl_loan_release does. */
int tl_detached_free(tl_ctx *ctx, tl_detached *detached);

/* A connection as other threads see it. It may outlive both the connection and the loop. Nothing
 * bounds what is on its way to the loop: for that, use <thinloop/producer.h>. */
typedef struct {
    tl_remote *remote; /* a reference, which tl_sender_release gives up */
    tl_conn conn;
} tl_sender;

/* Makes a sender, on the connection's thread; and ends it, on any. */
int tl_sender_acquire(tl_ctx *ctx, tl_conn conn, tl_sender *out);
void tl_sender_release(tl_sender *sender);

/* Post a tl_conn_send of a copy of the bytes, and a tl_conn_close. Any thread; each thread's calls
 * keep their order. Bytes for a connection that has closed, shut down or left by an earlier
 * tl_conn_detach are dropped, and a send that fails otherwise aborts it with that error. -ENOMEM,
 * and errors as for tl_remote_post. */
int tl_sender_send(const tl_sender *sender, const void *data, size_t size);
int tl_sender_close(const tl_sender *sender);

TL_END_DECLS_

#endif
