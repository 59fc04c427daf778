/* Connections on one loop that have the same options. They share one copy of those, and one timer
 * for the idle timeout. */
#ifndef THINLOOP_CORE_NET_CONN_SET_H
#define THINLOOP_CORE_NET_CONN_SET_H

#include <thinloop/conn.h>
#include <thinloop/timer.h>

#include "core/net/conn/net_loop.h"

typedef struct tl__conn tl__conn;
typedef struct tl__group tl__group;
typedef void tl__group_fn(tl__group *group);

struct tl__group {
    tl__hub *hub;
    tl_conn_opts opts; /* with the defaults filled in */
    tl__ring conns;
    tl__ring place; /* in the hub's groups, unless it is a server's */
    tl_timer idle_timer;
    size_t refs;
    tl__group_fn *on_closed;   /* optional: a connection's on_close has returned */
    tl__group_fn *on_released; /* frees the group */
};

/* Checks the user's options and copies them, with the defaults filled in. */
int tl__group_read_opts(const tl_conn_opts *opts, tl_conn_opts *out);

/* Sets up a group with one reference, from options that have been read. */
int tl__group_init(tl_ctx *ctx, const tl_conn_opts *opts, tl__group_fn *on_released,
                   tl__group *group);

/* Gives a new reference to a group with the user's options, an existing one if it can. */
int tl__group_get(tl_ctx *ctx, const tl_conn_opts *opts, tl__group **out);
void tl__group_release(tl__group *group);

/* A connection, which holds a reference meanwhile, joins and leaves. */
void tl__group_join(tl__group *group, tl__conn *conn);
void tl__group_leave(tl__conn *conn);

#endif
