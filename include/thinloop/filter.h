/* Filters: a layer between a connection's callbacks and its socket, such as TLS or compression.
 *
 *     on_data       <--  read   <--  socket
 *     tl_conn_send  -->  write  -->  socket
 *
 * A filter only turns bytes into bytes. The connection does the rest, so every call and callback of
 * <thinloop/conn.h> keeps its meaning, and counts the user's bytes and not those on the wire. To
 * the timeouts, though, any bytes on the wire are traffic. */
#ifndef THINLOOP_FILTER_H
#define THINLOOP_FILTER_H

#include <sys/uio.h>

#include <thinloop/conn.h>

TL_BEGIN_DECLS_

/* The socket's side of a connection, for the length of one call of a filter's function. */
typedef struct {
    /* What has arrived and has not been consumed. Only tl_buffer_consume may change it. It is empty
     * for `write` and `farewell`. */
    tl_buffer input;
    bool has_ended; /* the peer's FIN follows that input */
    /* With an error, the filter may put a sentence for tl_conn_why here. It must last until the
     * filter's `close`. */
    const char *why;
} tl_wire;

/* How much input a filter may leave unconsumed when it asks for more. Past that, the connection
 * closes with -EMSGSIZE. */
#define TL_FILTER_INPUT_LIMIT (1024u * 1024u)

/* Queues a copy of bytes for the socket. Any function that is given the wire may call it.
 * -ENOMEM. -EPIPE: the farewell has been sent. -ENOBUFS: the peer is not reading, and `handshake`
 * and `read` have queued max_output bytes, or 1 MiB if that is more. */
int tl_wire_send(tl_wire *wire, const void *data, size_t size);

/* A filter's functions. `state` belongs to one connection, starts zeroed and never moves. They run
 * on the connection's thread, which a detach may change, and some run inside the connection's
 * calls. So they must not call the loop. Any error but -EAGAIN closes the connection with it as the
 * reason. What they have sent is first offered to the socket, unless a write is under way. */

/* `name` is the host that a client is connecting to, as a name or an IP address, or NULL. It lasts
 * for the call. An error fails the call that makes the connection, and `close` does not follow. */
typedef int tl_filter_open_fn(void *state, void *arg, const char *name);

/* Returns 0 when the step is complete, or -EAGAIN to be called again when there is more input, if
 * not before. */
typedef int tl_filter_step_fn(void *state, tl_wire *wire);

/* As read(2): puts up to `room` bytes for on_data at `data`, and returns how many. -EAGAIN: it
 * needs more input, which at the end of the wire closes the connection with -ECONNABORTED. 0: the
 * peer has ended its direction, which any later call must say again. */
typedef int64_t tl_filter_read_fn(void *state, tl_wire *wire, void *data, size_t room);

/* Sends all of the user's bytes in their form for the wire, which must not be empty, and returns 0.
 * It may keep none back. -EAGAIN: it has taken none, and is asked again once `read` has got
 * further. */
typedef int tl_filter_write_fn(void *state, tl_wire *wire, const struct iovec *vectors,
                               size_t count);

/* Gives up what `state` or `arg` holds. It may run on any thread. */
typedef void tl_filter_drop_fn(void *self);

/* Filter flag: a simulated crash calls `close` and on_drop, which must do nothing but free memory.
 * It is for a filter whose memory is not from <thinloop/memory.h>. */
#define TL_FILTER_CLOSE_AT_CRASH 0x1u

/* What a filter is made of. Only `read` and `write` are required. */
typedef struct {
    size_t struct_size;
    tl_filter_open_fn *open;
    tl_filter_step_fn *handshake; /* comes before on_open, `read` and `write` */
    tl_filter_read_fn *read;
    tl_filter_write_fn *write;
    tl_filter_step_fn *farewell; /* follows the last `write` of a close or a shutdown */
    tl_filter_drop_fn *close;    /* gets `state`, and follows the connection's on_close */
    tl_filter_drop_fn *on_drop;  /* gets `arg`, when the last reference has gone */
    void *arg;
    size_t size;    /* of `state`, which comes from malloc; may be 0 */
    uint64_t flags; /* filter flags */
} tl_filter_opts;

/* Options for a filter with no state, no handshake and no farewell. */
static inline tl_filter_opts tl_filter_make(tl_filter_read_fn *read, tl_filter_write_fn *write)
{
    tl_filter_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.read = read;
    opts.write = write;
    return opts;
}

/* Makes a filter for tl_conn_opts.filter, with one reference, which is the caller's. It serves any
 * number of connections on any loops. Those, and servers and clients, take references of their own.
 * Any thread. `opts` is copied. -EINVAL, -ENOMEM. */
int tl_filter_new(const tl_filter_opts *opts, tl_filter **out);

/* Add a reference, and give one up. Any thread; NULL is allowed. */
tl_filter *tl_filter_retain(tl_filter *filter);
void tl_filter_release(tl_filter *filter);

/* Puts a filter on a connection that is open, as a protocol's STARTTLS does. `name` is for the
 * filter's `open`, and may be NULL.
 *
 * Output that has been queued so far leaves as it is, and later output waits for the handshake.
 * handshake_ns runs from the call, so it covers that earlier output too.
 * All input that has not been consumed goes to the filter, and never to on_data. Inside on_data the
 * call empties `input`, so consume the command first. on_started, unless it is NULL, follows the
 * handshake and comes before any more input. If the handshake fails, on_close comes instead.
 *
 * -EALREADY: it has a filter. -ENOTCONN: it is not established. -EPIPE: either direction has ended.
 * -EBUSY: it is being detached. -EINVAL, -ENOMEM, and the errors of the filter's `open`. */
int tl_conn_start_filter(tl_ctx *ctx, tl_conn conn, tl_filter *filter, const char *name,
                         tl_conn_fn *on_started);

/* The connection's `state`, if it has a filter with this `read`. Otherwise NULL. */
void *tl_conn_filter_state(tl_ctx *ctx, tl_conn conn, tl_filter_read_fn *read);

/* Inside a connection's on_close, or the on_error or on_retry that reports its end: a sentence on
 * why its filter or its handshake failed, which lasts until the callback returns. Otherwise NULL.
 * `peer`, unless it is NULL, gets the peer's address, or one of size 0 if that is not known. */
const char *tl_conn_why(tl_ctx *ctx, tl_address *peer);

TL_END_DECLS_

#endif
