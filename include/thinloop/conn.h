/* Connections, which are buffered byte streams over TCP or Unix sockets.
 *
 * A connection is accepted by a server, made by a client, or created from a socket by
 * tl_conn_adopt. It belongs to one loop, and all its callbacks run on that loop. A connection's
 * callbacks never run from inside a function in this header. A connection ends in exactly one
 * on_close, unless it is detached. */
#ifndef THINLOOP_CONN_H
#define THINLOOP_CONN_H

#include <thinloop/address.h>
#include <thinloop/buffer.h>
#include <thinloop/piece.h>
#include <thinloop/remote.h>

TL_BEGIN_DECLS_

/* The id of a connection. It is safe to keep and use after the connection has gone. The connection
 * functions treat the id of any other kind of subscriber as dead.
 *
 * `sub` is the connection's subscriber. It can own timers, hooks, tasks and tl_work operations, and
 * tl_get_fd on it gives the socket, for setsockopt. Leave every other use of the subscriber to the
 * library.
 *
 * tl_get on `sub` gives the library's record of the connection, not your payload, and so does the
 * `self` of an operation on `sub`. To reach your payload, use tl_conn_get or tl_op.arg. The payload
 * outlives any work in flight, because on_close waits for the work to complete, but tl_conn_get may
 * already return NULL in the work's callback. */
typedef struct {
    tl_sub sub;
} tl_conn;

/* A layer, such as TLS, between a connection and its socket. See <thinloop/filter.h>. */
typedef struct tl_filter tl_filter;

/* A callback of a connection. `self` is the connection's payload, which starts zeroed and never
 * moves. */
typedef void tl_conn_fn(tl_ctx *ctx, void *self, tl_conn conn);

/* A connection's on_open callback. `self` is the payload, and `arg` is tl_conn_opts.arg. */
typedef void tl_conn_open_fn(tl_ctx *ctx, void *self, tl_conn conn, void *arg);

/* A connection's on_data callback. `input` holds all the bytes that have arrived and have not been
 * consumed, and is valid during the call. Bytes that the callback leaves in it are delivered again
 * when more bytes arrive, or after a pause and a resume.
 *
 * To keep the bytes, the callback may move the buffer out of `*input` and put another in its place,
 * such as tl_buffer_make(ctx). You must then free the buffer that you took, and the connection owns
 * the replacement. */
typedef void tl_conn_data_fn(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input);

/* A connection's final callback, which should release whatever `self` holds. The id is already
 * dead. `reason` says why the connection ended:
 *
 *     0             It was closed, or both directions had ended, and the peer's kernel has all
 *                   the output.
 *     -ECANCELED    Its server's deadline for stopping passed, or its loop is being freed.
 *     -ETIMEDOUT    The idle, receive, linger, handshake or connect timeout expired, or TCP
 *                   itself timed out.
 *     -EMSGSIZE     on_data left more than max_input bytes unconsumed.
 *     -ENOBUFS      A send through a tl_sender exceeded max_output.
 *     -ENODATA      A file ended before the end of the range that was being sent.
 *
 * The reason may also be the value given to tl_conn_abort, an error from the connection's filter,
 * or a system error such as -ECONNRESET or -EPIPE. Before a system error is reported, on_data gets
 * the input that is readable by then, unless the connection is paused. */
typedef void tl_conn_close_fn(tl_ctx *ctx, void *self, tl_conn conn, int reason);

/* A connection flag that sets TCP_NODELAY. It has no effect on a Unix socket. */
#define TL_CONN_NODELAY 0x1u

/* A connection flag that calls tl_conn_flush after each of the connection's callbacks. */
#define TL_CONN_FLUSH 0x2u

/* Options for connections. Every callback is optional, and zero always selects the default. For a
 * duration, TL_FOREVER means never. */
typedef struct {
    size_t struct_size;
    /* Called when the connection is established, before any input is delivered. */
    tl_conn_open_fn *on_open;
    /* Called when there is input. Without this callback, input is discarded. */
    tl_conn_data_fn *on_data;
    /* Called when the peer will send no more and on_data has seen all the input. You can still send
     * until you call tl_conn_shutdown or tl_conn_close. Without this callback, the end of input
     * acts as a tl_conn_close. */
    tl_conn_fn *on_end;
    /* Called when queued output reaches high_water, and not again until the output has drained. */
    tl_conn_fn *on_high_water;
    /* Called when the kernel has taken all queued output. */
    tl_conn_fn *on_drained;
    /* Called when the connection's server has begun to stop. Finish your work and close. */
    tl_conn_fn *on_stopping;
    /* Called last, when the connection has ended. */
    tl_conn_close_fn *on_close;
    void *arg;        /* passed to on_open */
    size_t size;      /* the size of the payload, which is aligned as by malloc; may be 0 */
    size_t max_input; /* bytes that on_data may leave unconsumed unless it pauses; default: 1 MiB */
    size_t max_output; /* bytes that may be queued; default: 64 MiB */
    size_t high_water; /* queued bytes that trigger on_high_water; default: 256 KiB */
    /* The connection closes after this long with nothing sent, received or waiting to be read. The
     * default is never. */
    int64_t idle_ns;
    /* TCP sends keepalive probes after this much silence, rounded up to seconds. The default is no
     * probes. It has no effect on a Unix socket. */
    int64_t keepalive_ns;
    uint64_t flags;    /* TL_CONN_ flags */
    int64_t linger_ns; /* how long a close on TCP waits without progress; default: 30 s */
    /* The connection closes after this long with no input, regardless of what it sends. The default
     * is never. */
    int64_t receive_ns;
    /* A filter is optional, and implies TL_CONN_NODELAY. on_open follows the filter's handshake.
     * Until then the connection behaves like a client that is still connecting, and a connection
     * that a server has accepted gets no callbacks. */
    tl_filter *filter;
    int64_t handshake_ns; /* how long a filter's handshake may take; default: 10 s */
} tl_conn_opts;

/* Returns options for connections that have no payload. */
static inline tl_conn_opts tl_conn_make(tl_conn_data_fn *on_data, void *arg)
{
    tl_conn_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.on_data = on_data;
    opts.arg = arg;
    return opts;
}

/* Makes a connection from a stream socket that is already connected.
 *
 * The connection takes ownership of `fd`, and makes it non-blocking and close-on-exec. `opts` is
 * copied. The call stores the id in `*conn` and the payload's address in `*self`. Either output may
 * be NULL.
 *
 * Fails with -ENOTSOCK or -EPROTOTYPE if `fd` is not a stream socket. It can also fail with the
 * errors of tl_add and of the filter's `open`. */
int tl_conn_adopt(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl_conn *conn, void **self);

/* Queues bytes to send on a connection.
 *
 * The caller may reuse `data` as soon as the call returns. Everything that one turn queues is sent
 * in one write when the loop next waits. A write takes up to about 1 MiB, and any more follows in
 * further writes. Forwarding a large part of on_data's input usually copies nothing.
 *
 * Fails with -ENOBUFS if the queued output would exceed max_output, and with -EPIPE after
 * tl_conn_shutdown or tl_conn_close. After an error, none of the bytes is queued and the connection
 * is unaffected. */
int tl_conn_send(tl_ctx *ctx, tl_conn conn, const void *data, size_t size);

/* Queues several pieces to send on a connection.
 *
 * Like tl_conn_send, but it takes the pieces described in <thinloop/piece.h>. It queues either all
 * of them or none.
 *
 * Errors:
 *
 *     -ENOBUFS    The queued output would exceed max_output.
 *     -EPIPE      tl_conn_shutdown or tl_conn_close has been called.
 *     -EINVAL     A piece lacks its loan or has a negative offset, or a file is open with
 *                 O_DIRECT.
 *     -EBADF      A file's fd is not open for reading. */
int tl_conn_sendv(tl_ctx *ctx, tl_conn conn, const tl_piece *pieces, size_t count);

/* Queues bytes to send on a connection without copying them.
 *
 * It is tl_conn_sendv with a single tl_piece_lent. The bytes must stay in place and unchanged until
 * the loan's on_release is called. */
int tl_conn_lend(tl_ctx *ctx, tl_conn conn, const void *data, size_t size, tl_loan *loan);

/* Pass this as the size to tl_conn_send_file to send up to the current end of a regular file, as
 * fstat(2) reports it. */
#define TL_TO_END SIZE_MAX

/* Queues a range of a file to send on a connection.
 *
 * It is tl_conn_sendv with a single tl_piece_of_file. The file must stay open until the loan's
 * on_release is called. The range is sent with tl_sendfile, or is read into memory if the
 * connection has a filter. All its bytes count toward high_water and tl_conn_queued, but it counts
 * as only TL_FILE_PIECE_COST toward max_output.
 *
 * If the file later cannot be read, or has shrunk, the connection closes with the read's error or
 * with -ENODATA, and resets the peer. The call itself can fail with the errors of tl_conn_sendv as
 * well as those below.
 *
 * Errors:
 *
 *     -EISDIR    `size` is TL_TO_END, and the fd is a directory.
 *     -EINVAL    The file is open with O_DIRECT. Or `size` is TL_TO_END, and the file is not a
 *                regular file or ends before `offset`. */
int tl_conn_send_file(tl_ctx *ctx, tl_conn conn, int fd, int64_t offset, size_t size,
                      tl_loan *loan);

/* Writes as much queued output as the socket will take immediately.
 *
 * Returns the number of bytes that are still queued, which are sent later as usual. The flush stops
 * when it reaches a file. It writes nothing while the connection is still being established or an
 * earlier write is in progress. The first flush that writes anything sets TCP_NODELAY.
 *
 * It runs no callback: on_drained, the release of a loan and the report of a socket error all come
 * later. */
int64_t tl_conn_flush(tl_ctx *ctx, tl_conn conn);

/* Returns how many of a connection's bytes are queued or being written.
 *
 * Returns 0 for a dead id. Bytes that other threads have posted count only once the loop has taken
 * them. */
size_t tl_conn_queued(tl_ctx *ctx, tl_conn conn);

/* Pauses a connection's input.
 *
 * on_data and on_end stop at once. Reading from the socket stops soon afterwards, which holds the
 * peer back. Until reading stops, the connection may take in up to max_input bytes and one more
 * read. Calls do not nest: one tl_conn_resume undoes any number of pauses.
 *
 * A reset still closes a paused connection, unless both sides have sent their FINs or the
 * connection's filter has sent its farewell. In those two cases the input is kept until the
 * connection is resumed. */
int tl_conn_pause(tl_ctx *ctx, tl_conn conn);

/* Resumes a connection's input after tl_conn_pause.
 *
 * Delivery starts again with whatever input is waiting. One call undoes any number of pauses. */
int tl_conn_resume(tl_ctx *ctx, tl_conn conn);

/* Ends a connection's output, and leaves its input open.
 *
 * The FIN follows the queued output. When the input ends too, the connection closes as if by
 * tl_conn_close.
 *
 * If the connection is paused at that point and has no unread input, it closes without calling
 * on_end. The exception is a connection that was paused from another connection's on_high_water,
 * which does get on_end, so that a relay can pass the FIN on. */
int tl_conn_shutdown(tl_ctx *ctx, tl_conn conn);

/* Closes a connection once its queued output has been sent.
 *
 * Further input is discarded, and on_close is the only callback that follows.
 *
 * While output is still queued, only idle_ns limits the wait. On TCP, receive_ns also limits it
 * once the peer has stopped reading.
 *
 * When the kernel has taken all the output, a TCP connection lingers: it sends its FIN, and keeps
 * the socket open until the peer has acknowledged every byte. After linger_ns with no progress, it
 * closes with -ETIMEDOUT and does not reset the peer. */
int tl_conn_close(tl_ctx *ctx, tl_conn conn);

/* Aborts a connection, discarding its output and resetting the peer.
 *
 * The id dies at once, and on_close follows with `reason`. Fails with -EINVAL if `reason` is not
 * negative. */
int tl_conn_abort(tl_ctx *ctx, tl_conn conn, int reason);

/* Returns a connection's payload, or NULL if the id is dead. */
void *tl_conn_get(tl_ctx *ctx, tl_conn conn);

/* Gets a connection's local address from the kernel.
 *
 * Fails with -ENOTCONN if the connection is not established. */
int tl_conn_local(tl_ctx *ctx, tl_conn conn, tl_address *out);

/* Gets the address of a connection's peer from the kernel.
 *
 * Fails with -ENOTCONN if the connection is not established or has been reset. */
int tl_conn_peer(tl_ctx *ctx, tl_conn conn, tl_address *out);

/* A connection that belongs to no loop. It holds the socket, the filter, the unconsumed input and
 * the unsent output. It is allocated with malloc, and may be passed to any thread. */
typedef struct tl_detached tl_detached;

/* The final callback of a detached connection, which replaces on_close. The id is already dead.
 * `self` is valid only during the call, so move out whatever it holds. You now own `detached`, and
 * must pass it to tl_conn_adopt_detached or tl_detached_free. */
typedef void tl_conn_detach_fn(tl_ctx *ctx, void *self, tl_conn conn, tl_detached *detached,
                               void *arg);

/* Takes a connection off its loop, so that another loop can adopt it.
 *
 * Reading and writing stop, and on_detached is called once the kernel has finished the reads and
 * writes that were in flight. Until then the id still works, and anything that you send goes with
 * the detached connection. The only other callback that can come in the meantime is an on_open that
 * is still due. Bytes that were lent from the connection's payload are copied.
 *
 * If the connection is closed, aborted or timed out first, or if memory runs out, it ends in
 * on_close instead of on_detached.
 *
 * Errors:
 *
 *     -ENOTCONN    The connection is still connecting, or is in a handshake.
 *     -EPIPE       The connection is closing.
 *     -EALREADY    The connection is already being detached.
 *     -EAGAIN      The connection has had a tl_sender, so the detach must post a task to wait for
 *                  the sender's earlier messages, but tl_loop_opts.max_posted tasks are waiting.
 *     -EBUSY       The connection is sending a file whose loan is in the connection's payload. */
int tl_conn_detach(tl_ctx *ctx, tl_conn conn, tl_conn_detach_fn *on_detached, void *arg);

/* Makes a connection on this loop from a detached connection.
 *
 * Like tl_conn_adopt, but it takes `detached`, which it frees on success. The new connection has a
 * new id and a new payload, and is not paused. It keeps the filter that it had, whatever `opts`
 * says.
 *
 * After on_open, on_data gets the input that was unconsumed. Output continues where it stopped,
 * even if it exceeds max_output. A shutdown stays in force, and the peer's FIN or an error is
 * reported again.
 *
 * Fails with -EINVAL if `opts` has a filter and the detached connection has none. */
int tl_conn_adopt_detached(tl_ctx *ctx, const tl_conn_opts *opts, tl_detached *detached,
                           tl_conn *conn, void **self);

/* Frees a detached connection and resets its peer.
 *
 * `ctx` may be any loop of the calling thread, and `detached` may be NULL. The connection's loans
 * are released as if by tl_loan_release, so an on_release may run during the call. */
int tl_detached_free(tl_ctx *ctx, tl_detached *detached);

/* A handle through which other threads can send on a connection. It may outlive both the connection
 * and the loop. Nothing limits how many bytes are on their way to the loop. If you need a limit,
 * use <thinloop/producer.h>. */
typedef struct {
    tl_remote *remote; /* a reference, which tl_sender_release releases */
    tl_conn conn;
} tl_sender;

/* Makes a sender, through which other threads can send on a connection.
 *
 * Call it on the connection's thread. Release the sender with tl_sender_release. */
int tl_sender_acquire(tl_ctx *ctx, tl_conn conn, tl_sender *out);

/* Releases a sender.
 *
 * It may be called from any thread. */
void tl_sender_release(tl_sender *sender);

/* Sends bytes on a connection from any thread, with no back-pressure.
 *
 * It copies the bytes and posts a tl_conn_send to the connection's loop. Each thread's sends and
 * closes take effect in the order of its calls.
 *
 * The bytes are dropped if the connection has been closed, shut down or detached when they reach
 * the loop. A detach waits only for bytes that were posted before tl_conn_detach was called. If the
 * posted send fails for any other reason, the connection is aborted with that error.
 *
 * The call itself fails with -ENOMEM if it cannot allocate the copy, or with an error of
 * tl_remote_post. */
int tl_sender_send(const tl_sender *sender, const void *data, size_t size);

/* Closes a connection from any thread, through a sender.
 *
 * It posts a tl_conn_close to the connection's loop, which follows the calling thread's earlier
 * sends. Fails with -ENOMEM, or with an error of tl_remote_post. */
int tl_sender_close(const tl_sender *sender);

TL_END_DECLS_

#endif
