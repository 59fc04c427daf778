/* Connecting to whichever of several addresses answers first, as RFC 8305 describes.
 *
 * Each attempt is a subscriber that owns its socket. The connection has no socket until it is given
 * the winner's, so none of its output can reach a loser. */
#ifndef THINLOOP_CORE_NET_CLIENT_RACE_H
#define THINLOOP_CORE_NET_CLIENT_RACE_H

#include <thinloop/conn.h>
#include <thinloop/timer.h>

#include "core/net/socket.h"
#include "core/net/socket_file.h"

typedef struct tl__race tl__race;

/* Gets the winner's fd, which the connection's subscriber owns by then, or else the most telling of
 * the errors. It may free the race or start it again. */
typedef void tl__race_fn(tl_ctx *ctx, tl__race *race, int result);

/* How to connect to each address. */
typedef struct {
    const tl_address *from;     /* may be NULL */
    tl__socket_file *from_file; /* gets the file that binding to that makes */
    const tl_conn_opts *conn;
    tl__socket_hook on_socket;
    int64_t timeout_ns; /* 0 for none */
    int64_t delay_ns;   /* between the starts of two attempts, or TL_FOREVER */
} tl__race_opts;

struct tl__race {
    /* The caller fills these in. */
    tl__race_opts opts;
    tl__race_fn *on_end;
    tl_conn conn;

    const tl_resolved *to;              /* NULL until the first start */
    tl_sub attempts[TL_RESOLVED_LIMIT]; /* by address; those that have ended are dead ids */
    size_t started;                     /* addresses whose turn has come */
    size_t connecting;
    tl_timer pacer; /* starts the next attempt */
    int error;      /* the most telling so far */
    int reset;      /* the winner's, as tl__socket_connect_result gives it */
};

/* Returns a socket that is ready to connect to `to`, or an error. */
int tl__race_open_socket(tl_ctx *ctx, const tl__race_opts *opts, const tl_address *to);

/* Reorders the addresses and races them. `to` must last until the end, and on_end may be called
 * before this returns. */
void tl__race_start(tl_ctx *ctx, tl__race *race, tl_resolved *to);

/* Closes every attempt without calling on_end. The race's memory may go at once. */
void tl__race_cancel(tl_ctx *ctx, tl__race *race);

#endif
