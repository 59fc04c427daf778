/* A server is a station on each of its loops, around a record that they share. server.c has the
 * user's handle, station.c a loop's part, and acceptor.c a listening socket.
 *
 * Starts and stops travel as a store to the record and a wake-up, which each loop's end-of-turn
 * hook then sees. Unlike a post, that cannot be refused. Only the listening socket of the loop that
 * is told to stop is closed during the call. */
#ifndef THINLOOP_CORE_NET_SERVER_SERVER_H
#define THINLOOP_CORE_NET_SERVER_SERVER_H

#include <stdatomic.h>

#include <thinloop/server.h>

#include "core/net/conn/set.h"

/* Deadlines that never come: of a server that has not been stopped, and of an endless drain. */
#define TL__SERVING INT64_MAX
#define TL__DRAINING_FOREVER (INT64_MAX - 1)

typedef struct tl__server tl__server;
typedef struct tl__station tl__station;

/* A loop's entry in the record. */
typedef struct {
    tl__server *server;
    tl_remote *remote;
    tl__station *station; /* for that loop's thread only; NULL once its hook has gone */
} tl__seat;

/* The record. It comes from malloc, as any of the loops may be the last to let go of it. */
struct tl__server {
    atomic_size_t refs;
    atomic_size_t stations;
    atomic_size_t conns;   /* counted from the accept */
    atomic_size_t sources; /* of new connections: acceptors, and sockets between two loops */
    atomic_bool started;
    _Atomic int64_t deadline;

    /* These do not change once it has started. */
    tl_server_opts opts; /* its pointers are to the next two */
    tl_address address;
    tl_conn_opts conn;
    size_t seat_count;
    tl__seat seats[]; /* the loop that started it, then the pool's */
};

static inline tl__server *tl__server_retain(tl__server *server)
{
    atomic_fetch_add(&server->refs, 1);
    return server;
}

void tl__server_release(tl__server *server);

/* Counts one source less. After the last, a station that has no connections may end. */
void tl__server_end_source(tl__server *server);

/* Calls on_error. */
void tl__server_report(tl_ctx *ctx, const tl__server *server, int error);

/* Sets up the seat's station on this loop, with a listening socket if `listens`. */
int tl__station_open(tl_ctx *ctx, tl__seat *seat, bool listens);

/* Closes the listening socket of a seat of this loop's, if it has one. Calls nothing. */
void tl__station_stop_listening(tl_ctx *ctx, tl__seat *seat);

/* Makes a connection of a newly accepted socket, here or on another loop, or closes it. */
void tl__station_admit(tl_ctx *ctx, tl__seat *seat, int fd);

/* Adds a subscriber that listens for a station, and holds a reference to its group. */
int tl__acceptor_open(tl__seat *seat, tl__group *group, tl_sub *out);

/* Starts to accept. */
void tl__acceptor_start(tl_ctx *ctx, tl_sub sub);

/* Closes the socket and removes its file, unless that has been done. Returns whether the acceptor
 * may be deleted, which it may not while an accept could still deliver a connection. */
bool tl__acceptor_close(tl_ctx *ctx, tl_sub sub);

#endif
