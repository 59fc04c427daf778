/* What a client that stays connected needs of one that connects once. */
#ifndef THINLOOP_CORE_NET_CLIENT_CLIENT_H
#define THINLOOP_CORE_NET_CLIENT_CLIENT_H

#include <thinloop/client.h>

#include "core/net/conn/conn.h"

/* Checks the user's options and copies them, with the defaults filled in. A backoff_ns of
 * TL_FOREVER stays, but max_backoff_ns becomes a number. */
int tl__client_read_opts(const tl_client_opts *opts, tl_client_opts *out);

/* tl_client_connect, with options that have been read. */
int tl__client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl__conn **out);

/* Gives the next delay of a back-off, and doubles the one after. */
static inline int64_t next_backoff(int64_t *backoff_ns, int64_t max_backoff_ns)
{
    int64_t delay = *backoff_ns < max_backoff_ns ? *backoff_ns : max_backoff_ns;
    *backoff_ns = time_add(delay, delay);
    return delay;
}

#endif
