/* Clients: connections that this side makes. */
#ifndef THINLOOP_CLIENT_H
#define THINLOOP_CLIENT_H

#include <thinloop/conn.h>

TL_BEGIN_DECLS_

/* As tl_client_opts.retries: never give up. */
#define TL_RETRY_FOREVER UINT64_MAX

/* How to connect. All of it is copied, and zero always means the default. TL_FOREVER means never:
 * no timeout of ours, no retry, or no end to the doubling. */
typedef struct {
    size_t struct_size;
    const char *to;         /* any form in <thinloop/address.h>; a name is resolved at each try */
    const tl_address *from; /* optional: the local address to bind */
    const tl_conn_opts *conn;
    int64_t timeout_ns;     /* for connecting to each address (the kernel's own) */
    uint64_t retries;       /* further tries after every address has failed (none) */
    int64_t backoff_ns;     /* before the first retry, doubling for each one after (100 ms) */
    int64_t max_backoff_ns; /* where the doubling stops (30 s, or backoff_ns if that is more) */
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
 * on_open follows; or else only on_close, with the last try's error, such as -ECONNREFUSED,
 * -ETIMEDOUT, or one of tl_resolve. A socket that TCP connects to itself counts as refused.
 * To reconnect, call this again from on_close.
 *
 * -EINVAL: `to` is malformed, and tl_address_parse says how. */
int tl_client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl_conn *conn, void **self);

TL_END_DECLS_

#endif
