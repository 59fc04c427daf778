/* Filters, which transform the bytes between a connection and its socket.
 *
 * TLS and compression are examples. Input passes through the filter's `read` function, and output
 * through its `write` function:
 *
 *     on_data       <--  read   <--  socket
 *     tl_conn_send  -->  write  -->  socket
 *
 * A filter only turns bytes into other bytes, and the connection does everything else. Every call
 * and callback of <thinloop/conn.h> therefore keeps its meaning, and counts the user's bytes, not
 * the bytes on the wire. The timeouts are the exception: they treat any bytes on the wire as
 * traffic.
 *
 * A filter's functions get a `state` that belongs to one connection, starts zeroed and never moves.
 * They run on the connection's thread, which a detach may change. Some of them run inside calls on
 * the connection, so they must not call the loop.
 *
 * If a function returns any error other than -EAGAIN, the connection closes with that error as its
 * reason. Bytes that the filter has already sent are first offered to the socket, unless a write is
 * in progress. */
#ifndef THINLOOP_FILTER_H
#define THINLOOP_FILTER_H

#include <sys/uio.h>

#include <thinloop/conn.h>

TL_BEGIN_DECLS_

/* The socket's side of a connection, as a filter sees it. It is valid during one call of a filter's
 * function. */
typedef struct {
    /* The bytes that have arrived and have not been consumed. Change the buffer only with
     * tl_buffer_consume. It is empty in calls of `write` and `farewell`. */
    tl_buffer input;
    bool has_ended; /* true if the peer's FIN follows `input` */
    /* When the filter returns an error, it may store a sentence here for tl_conn_why. The string
     * must stay valid until the filter's `close`. */
    const char *why;
} tl_wire;

/* The maximum number of input bytes that a filter may leave unconsumed when it asks for more. If it
 * leaves more, the connection closes with -EMSGSIZE. */
#define TL_FILTER_INPUT_LIMIT (1024u * 1024u)

/* Queues a copy of a filter's bytes for the socket.
 *
 * Any function of the filter that is given `wire` may call it.
 *
 * Errors:
 *
 *     -ENOMEM     There is no memory for the copy.
 *     -EPIPE      The filter's farewell has already been sent.
 *     -ENOBUFS    The peer is not reading, and the bytes queued by `handshake` and `read` would
 *                 exceed max_output, or 1 MiB if that is more. */
int tl_wire_send(tl_wire *wire, const void *data, size_t size);

/* A filter's `open` function, which sets up `state` for a new connection. `name` is the host that a
 * client is connecting to, as a name or an IP address, or is NULL. It is valid only during the
 * call. If the function returns an error, the call that makes the connection fails with that error,
 * and `close` is not called. */
typedef int tl_filter_open_fn(void *state, void *arg, const char *name);

/* A filter's `handshake` or `farewell` function. It returns 0 when the handshake or farewell is
 * complete. If it returns -EAGAIN, it is called again when there is more input, and possibly
 * sooner. */
typedef int tl_filter_step_fn(void *state, tl_wire *wire);

/* A filter's `read` function, which decodes input for on_data. Like read(2), it stores up to `room`
 * bytes at `data` and returns how many it stored.
 *
 * It returns -EAGAIN if it needs more input. If the input on the wire has ended, -EAGAIN closes the
 * connection with -ECONNABORTED. It returns 0 if the peer has ended its direction, and must then
 * return 0 from every later call. */
typedef int64_t tl_filter_read_fn(void *state, tl_wire *wire, void *data, size_t room);

/* A filter's `write` function, which encodes the user's output. It passes the encoded form of all
 * the bytes to tl_wire_send, and returns 0. The encoded form must not be empty, and the function
 * must not hold any bytes back.
 *
 * It may instead take none of the bytes and return -EAGAIN. It is then called again once `read` has
 * made progress. */
typedef int tl_filter_write_fn(void *state, tl_wire *wire, const struct iovec *vectors,
                               size_t count);

/* A filter's `close` or on_drop function, which releases whatever `state` or `arg` holds. It may
 * run on any thread. */
typedef void tl_filter_drop_fn(void *self);

/* A filter flag that makes a simulated crash call `close` and on_drop, which must then do nothing
 * but free memory. Set it if the filter's memory does not come from <thinloop/memory.h>. */
#define TL_FILTER_CLOSE_AT_CRASH 0x1u

/* The functions and settings of a filter. Only `read` and `write` are required. */
typedef struct {
    size_t struct_size;
    tl_filter_open_fn *open;
    tl_filter_step_fn *handshake; /* runs before on_open, `read` and `write` */
    tl_filter_read_fn *read;
    tl_filter_write_fn *write;
    /* Sends the filter's closing message. It follows the last `write` of a close or shutdown. */
    tl_filter_step_fn *farewell;
    tl_filter_drop_fn *close;   /* called with `state` after the connection's on_close */
    tl_filter_drop_fn *on_drop; /* called with `arg` when the last reference has been released */
    void *arg;                  /* passed to `open` and on_drop */
    size_t size;                /* the size of `state`, which comes from malloc; may be 0 */
    uint64_t flags;             /* TL_FILTER_ flags */
} tl_filter_opts;

/* Returns options for a filter with no state, no handshake and no farewell. */
static inline tl_filter_opts tl_filter_make(tl_filter_read_fn *read, tl_filter_write_fn *write)
{
    tl_filter_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.read = read;
    opts.write = write;
    return opts;
}

/* Makes a filter, for use as tl_conn_opts.filter.
 *
 * The filter starts with one reference, which belongs to the caller. It can serve any number of
 * connections on any loops. Connections, servers and clients take references of their own. `opts`
 * is copied. The function may be called from any thread.
 *
 * Fails with -EINVAL if the options are invalid, as when `read` or `write` is missing, and with
 * -ENOMEM if memory runs out. */
int tl_filter_new(const tl_filter_opts *opts, tl_filter **out);

/* Adds a reference to a filter, and returns the filter.
 *
 * `filter` may be NULL. It may be called from any thread. */
tl_filter *tl_filter_retain(tl_filter *filter);

/* Releases a reference to a filter.
 *
 * `filter` may be NULL. It may be called from any thread. */
void tl_filter_release(tl_filter *filter);

/* Starts a filter on an open connection, as STARTTLS requires.
 *
 * `name` is passed to the filter's `open`, and may be NULL.
 *
 * Output that is already queued is sent unfiltered, and later output waits for the handshake.
 * handshake_ns is measured from this call, so it includes the time to send the earlier output.
 *
 * All unconsumed input goes to the filter, and never reaches on_data unfiltered. Inside on_data the
 * call empties `input`, so consume the protocol's command first.
 *
 * on_started, which may be NULL, is called after the handshake and before any further input is
 * delivered. If the handshake fails, on_close is called instead.
 *
 * Besides the errors below, the call can fail with an error of the filter's `open`.
 *
 * Errors:
 *
 *     -EALREADY    The connection already has a filter.
 *     -ENOTCONN    The connection is not established.
 *     -EPIPE       The connection's input or output has ended.
 *     -EBUSY       The connection is being detached.
 *     -EINVAL      `filter` is NULL.
 *     -ENOMEM      Memory ran out. */
int tl_conn_start_filter(tl_ctx *ctx, tl_conn conn, tl_filter *filter, const char *name,
                         tl_conn_fn *on_started);

/* Returns the state that a filter keeps for a connection.
 *
 * `read` identifies the kind of filter. Returns NULL unless the connection is alive and has a
 * filter with that `read` function. */
void *tl_conn_filter_state(tl_ctx *ctx, tl_conn conn, tl_filter_read_fn *read);

/* Returns a sentence that says why a connection's filter or handshake failed.
 *
 * Call it inside the connection's on_close, or inside the server's on_error or the client's
 * on_retry that reports the connection's end. The string is valid until that callback returns.
 * Returns NULL anywhere else, or if there is no such failure to explain.
 *
 * It stores the peer's address in `*peer`, or an address of size 0 if the peer is not known. `peer`
 * may be NULL. */
const char *tl_conn_why(tl_ctx *ctx, tl_address *peer);

TL_END_DECLS_

#endif
