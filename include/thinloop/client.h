/* Clients: connections that this side makes. */
#ifndef THINLOOP_CLIENT_H
#define THINLOOP_CLIENT_H

#include <thinloop/conn.h>
#include <thinloop/system.h>

TL_BEGIN_DECLS_

/* As tl_client_opts.retries: never give up. */
#define TL_RETRY_FOREVER UINT64_MAX

/* The id of a client that stays connected. It dies just before on_drop. */
typedef struct {
    uint64_t bits;
} tl_client;

/* Why such a client is about to try again. */
typedef struct {
    tl_client client;
    bool was_open;     /* a connection has been lost; otherwise a try has failed */
    int error;         /* as on_close gives it, so 0 for a connection that ended in order */
    uint64_t failures; /* tries and connections that have ended since the last stable one */
    int64_t delay_ns;  /* before the next try */
} tl_retry;

/* Follows each failed try, and the on_close of each connection. It may stop the client. */
typedef void tl_client_retry_fn(tl_ctx *ctx, void *arg, const tl_retry *retry);

/* How to connect. All of it is copied, and zero always means the default. TL_FOREVER means never:
 * no timeout of ours, no retry, no end to the doubling, or no two addresses at once. */
typedef struct {
    size_t struct_size;
    const char *to;         /* any form in <thinloop/address.h>; a name is resolved at each try */
    const tl_address *from; /* optional: the local address, so only its family is tried */
    const tl_conn_opts *conn;
    int64_t timeout_ns;       /* for connecting to each address (the kernel's own) */
    uint64_t retries;         /* further tries after every address has failed (none) */
    int64_t backoff_ns;       /* before the first retry, doubling for each one after (100 ms) */
    int64_t max_backoff_ns;   /* where the doubling stops (30 s, or backoff_ns if that is more) */
    int64_t attempt_delay_ns; /* before the next address is tried too (250 ms; at least 10 ms) */
    tl_socket_fn *on_socket;  /* optional: configures the socket of each attempt */
    void *arg;                /* for the callbacks here */
    /* Only tl_client_start reads these. */
    tl_client_retry_fn *on_retry; /* optional */
    tl_drop_fn *on_drop;          /* optional, and final: it follows the last on_close */
    int64_t stable_ns; /* a connection that lasts this long starts the back-off afresh (10 s) */
} tl_client_opts;

/* Options for one try. */
static inline tl_client_opts tl_client_make(const char *to, const tl_conn_opts *conn)
{
    tl_client_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.to = to;
    opts.conn = conn;
    return opts;
}

/* Starts to connect, and gives the id and the payload; either output may be NULL. The id works at
 * once: output waits for the connection, and tl_conn_abort gives up, as does tl_conn_close with
 * nothing queued.
 *
 * A name's addresses race, as in RFC 8305. IPv6 and IPv4 alternate, and each attempt starts after
 * attempt_delay_ns or as soon as another fails. The first to connect wins, and the rest are reset.
 *
 * on_open follows; or else only on_close, with an error of the last try. That is one of tl_resolve,
 * or the first of these that any address met:
 *
 *     -EMFILE, -ENFILE, -ENOMEM, -ENOBUFS or -ENOSPC, a shortage on this machine
 *     -ECONNREFUSED, which includes a socket that TCP connected to itself
 *     -ETIMEDOUT
 *     any error that is not listed here, such as -EACCES or -EADDRINUSE
 *     -EHOSTUNREACH, -ENETUNREACH, -EADDRNOTAVAIL and -EINVAL, in that order
 *     -EAFNOSUPPORT, which includes `to` having no address of the family of `from`
 *
 * If `from` is a Unix path, its file must not exist,
 * and is removed after each failed try and before on_close.
 *
 * A filter's handshake follows the connect, and is not tried again if it fails.
 *
 * -EINVAL: `to` is malformed, and tl_address_parse says how. Other errors are those of the filter's
 * `open`. */
int tl_client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl_conn *conn, void **self);

/* Starts a client that stays connected until it is stopped; `client` may be NULL. Whenever a try
 * fails or its connection ends, even by tl_conn_close, it tells on_retry, waits and tries again.
 *
 * Each connection has an id and a payload of its own, from on_open to on_close, so none gets the
 * output that another left. A try that fails has neither callback.
 *
 * Each wait is drawn at random from the upper half of the back-off. That doubles after a failure,
 * and after a connection that was not stable, so a server that accepts and closes is spared too.
 * -EINVAL: as above, or `retries` is set to a limit, or backoff_ns is TL_FOREVER. */
int tl_client_start(tl_ctx *ctx, const tl_client_opts *opts, tl_client *client);

/* Its connection. -ENOTCONN: none is open now. */
int tl_client_conn(tl_ctx *ctx, tl_client client, tl_conn *out);

/* Gives up connecting, or calls tl_conn_close on the connection that is open. No on_retry follows.
 */
int tl_client_stop(tl_ctx *ctx, tl_client client);

TL_END_DECLS_

#endif
