/* Connections on one loop that have the same options. They share one copy of those, and one timer
 * for the idle timeout. */
#ifndef THINLOOP_CORE_NET_CONN_SET_H
#define THINLOOP_CORE_NET_CONN_SET_H

#include <thinloop/conn.h>
#include <thinloop/timer.h>

#include "core/net/conn/net_loop.h"

typedef struct tl__conn tl__conn;
typedef struct tl__conn_set tl__conn_set;
typedef void tl__conn_set_fn(tl__conn_set *set);

struct tl__conn_set {
    tl__net_loop *net;
    tl_conn_opts opts; /* with the defaults filled in */
    struct link conns;
    struct link place; /* in the net loop's sets, unless it is a server's */
    tl_timer idle_timer;
    bool is_plain; /* input has only to go to on_data: no timeout restarts, and no flush follows */
    size_t short_reply_limit; /* the most that fits a short segment and meets no limit of `opts` */
    size_t refs;
    void (*on_closed)(tl__conn *conn); /* optional: its on_close has returned, or it has none */
    tl__conn_set_fn *on_released;      /* frees the set */
};

/* Checks the user's options and copies them, with the defaults filled in. */
int tl__conn_set_read_opts(const tl_conn_opts *opts, tl_conn_opts *out);

/* Sets up a set with one reference, from options that have been read. */
int tl__conn_set_init(tl_ctx *ctx, const tl_conn_opts *opts, tl__conn_set_fn *on_released,
                      tl__conn_set *set);

/* Gives a new reference to a set with the user's options, an existing one if it can. */
int tl__conn_set_get(tl_ctx *ctx, const tl_conn_opts *opts, tl__conn_set **out);
void tl__conn_set_release(tl__conn_set *set);

/* A connection, which holds a reference meanwhile, joins and leaves. */
void tl__conn_set_join(tl__conn_set *set, tl__conn *conn);
void tl__conn_set_leave(tl__conn *conn);

#endif
