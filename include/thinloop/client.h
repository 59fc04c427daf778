/* Clients, which make outgoing connections.
 *
 * tl_client_connect makes a single connection. tl_client_start makes a client that stays connected,
 * by reconnecting whenever its connection ends.
 *
 * In this header, a try is one pass over all the addresses of the destination, and an attempt is a
 * connect to one of those addresses. */
#ifndef THINLOOP_CLIENT_H
#define THINLOOP_CLIENT_H

#include <thinloop/conn.h>
#include <thinloop/system.h>

TL_BEGIN_DECLS_

/* Set tl_client_opts.retries to this value to retry without limit. */
#define TL_RETRY_FOREVER UINT64_MAX

/* The id of a client from tl_client_start. The id dies just before on_drop. */
typedef struct {
    uint64_t bits;
} tl_client;

/* Why a client from tl_client_start is about to try again. */
typedef struct {
    tl_client client;
    bool was_open;     /* true if a connection was lost, and false if a try failed */
    int error;         /* the reason as on_close gives it, so 0 after an orderly close */
    uint64_t failures; /* tries and connections that have ended since the last stable connection */
    int64_t delay_ns;  /* how long the client will wait before the next try */
} tl_retry;

/* A callback that runs after each failed try, and after the on_close of each connection. It may
 * stop the client. */
typedef void tl_client_retry_fn(tl_ctx *ctx, void *arg, const tl_retry *retry);

/* Options for connecting. Everything is copied, and zero always selects the default. */
typedef struct {
    size_t struct_size;
    /* The destination, in any form that <thinloop/address.h> lists. A name is resolved again for
     * each try. */
    const char *to;
    /* An optional local address. If it is set, only addresses of its family are tried. */
    const tl_address *from;
    const tl_conn_opts *conn; /* the options for the connection */
    /* The time limit for connecting to each address. By default, or with TL_FOREVER, only the
     * kernel's own timeout applies. */
    int64_t timeout_ns;
    uint64_t retries; /* further tries after every address has failed; default: none */
    /* The delay before the first retry, which doubles for each later retry. The default is 100 ms,
     * and TL_FOREVER means no retry. */
    int64_t backoff_ns;
    /* The delay stops doubling at this value. The default is 30 s, or backoff_ns if that is more.
     * TL_FOREVER means no limit. */
    int64_t max_backoff_ns;
    /* How long an attempt runs before an attempt on the next address starts alongside it. The
     * default is 250 ms and the minimum is 10 ms. TL_FOREVER tries one address at a time. */
    int64_t attempt_delay_ns;
    tl_socket_fn *on_socket;      /* optional; configures the socket of each attempt */
    void *arg;                    /* passed to the callbacks in this struct */
    tl_client_retry_fn *on_retry; /* optional; used only by tl_client_start */
    /* This optional final callback follows the last on_close. Only tl_client_start uses it. */
    tl_drop_fn *on_drop;
    /* A connection that lasts this long is stable, and resets the back-off. The default is 10 s,
     * and TL_FOREVER means never. Only tl_client_start uses it. */
    int64_t stable_ns;
} tl_client_opts;

/* Returns options for a client that tries to connect once. */
static inline tl_client_opts tl_client_make(const char *to, const tl_conn_opts *conn)
{
    tl_client_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.to = to;
    opts.conn = conn;
    return opts;
}

/* Starts to make an outgoing connection.
 *
 * The call stores the id in `*conn` and the payload's address in `*self`. Either output may be
 * NULL. The id works at once, and output that you send waits until the connection is established.
 * To stop connecting, call tl_conn_abort, or call tl_conn_close with nothing queued.
 *
 * If a name has several addresses, they race as described in RFC 8305. IPv6 and IPv4 addresses
 * alternate, and each attempt starts after attempt_delay_ns or as soon as another attempt fails.
 * The first to connect wins, and the others are reset. A filter's handshake follows the connect,
 * and is not retried if it fails.
 *
 * If the connection succeeds, on_open follows. Otherwise only on_close follows, with an error from
 * the last try. That error is either an error of tl_resolve, or the first in this list that
 * occurred for any address:
 *
 *     -EMFILE, -ENFILE, -ENOMEM, -ENOBUFS or -ENOSPC, which mean a local shortage
 *     -ECONNREFUSED, which includes a socket that TCP connected to itself
 *     -ETIMEDOUT
 *     any error that is not listed here, such as -EACCES or -EADDRINUSE
 *     -EHOSTUNREACH, -ENETUNREACH, -EADDRNOTAVAIL and -EINVAL, in that order
 *     -EAFNOSUPPORT, which includes `to` having no address in the family of `from`
 *
 * If `from` is a Unix path, its file must not exist yet. The client removes the file after each
 * failed try and before on_close.
 *
 * The call itself fails with -EINVAL if `to` is malformed, and tl_address_parse can tell you why.
 * It fails with -EINVAL too if `on_retry` or `on_drop` is set, because those are for
 * tl_client_start. It can also fail with an error of the filter's `open`. */
int tl_client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl_conn *conn, void **self);

/* Starts a client that stays connected until it is stopped.
 *
 * The client's id is stored in `*client`, and `client` may be NULL. The client connects as
 * tl_client_connect does. Whenever a try fails or the connection ends, even through tl_conn_close,
 * the client calls on_retry, waits, and tries again.
 *
 * Each connection has its own id and payload, from on_open to on_close, so output that one
 * connection leaves unsent is never sent on the next. A try that fails gets neither on_open nor
 * on_close.
 *
 * Each wait is a random time between half the current back-off and all of it. The back-off doubles
 * after a failed try, and also after a connection that lasted less than stable_ns, so the client
 * also backs off from a server that accepts and then closes.
 *
 * Fails with -EINVAL if `to` is malformed, if `retries` is neither 0 nor TL_RETRY_FOREVER, or if
 * backoff_ns is TL_FOREVER. */
int tl_client_start(tl_ctx *ctx, const tl_client_opts *opts, tl_client *client);

/* Gets the current connection of a client that stays connected.
 *
 * Fails with -ENOTCONN if the client has no open connection at the moment. */
int tl_client_conn(tl_ctx *ctx, tl_client client, tl_conn *out);

/* Stops a client that stays connected.
 *
 * If the client has an open connection, the connection is closed with tl_conn_close. Otherwise the
 * client stops trying to connect. on_retry is not called again, and on_drop follows the last
 * on_close. */
int tl_client_stop(tl_ctx *ctx, tl_client client);

TL_END_DECLS_

#endif
