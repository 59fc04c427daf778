/* A server is a shard on each of its loops, around a record that they share. server.c has the
 * user's handle, shard.c a loop's part, and acceptor.c a listening socket.
 *
 * Starts, pauses and stops travel as a store to the record and a wake-up, which each loop's
 * end-of-turn hook then sees. Unlike a post, that cannot be refused. Only the listening socket of
 * the loop that is told to stop is closed during the call. */
#ifndef THINLOOP_CORE_NET_SERVER_SERVER_H
#define THINLOOP_CORE_NET_SERVER_SERVER_H

#include <stdatomic.h>

#include <thinloop/server.h>

#include "core/net/conn/set.h"

/* Deadlines that never come: of a server that has not been stopped, and of an endless drain. */
#define TL__SERVING INT64_MAX
#define TL__DRAINING_FOREVER (INT64_MAX - 1)

typedef struct tl__server tl__server;
typedef struct tl__shard tl__shard;

/* A loop's entry in the record. */
typedef struct {
    tl__server *server;
    tl_remote *remote;
    tl__shard *shard; /* for that loop's thread only; NULL once its hook has gone */
} tl__slot;

/* The record. It comes from malloc, as any of the loops may be the last to let go of it. */
struct tl__server {
    atomic_size_t refs;
    atomic_size_t shards;
    atomic_size_t conns;     /* counted from the accept */
    atomic_size_t producers; /* of new connections: acceptors, and sockets between two loops */
    atomic_uint changes;     /* counts the stores to the next three, and listeners given up */
    atomic_bool started;
    atomic_bool paused;
    _Atomic int64_t deadline;

    /* These do not change once it has started. */
    tl_server_opts opts; /* its pointers are to the next two */
    tl_address address;
    tl_conn_opts conn;
    int given_listener; /* that tl_server_adopt was called with, or -1 */
    size_t slot_count;
    tl__slot slots[]; /* the loop that started it, then the pool's */
};

static inline tl__server *tl__server_retain(tl__server *server)
{
    atomic_fetch_add(&server->refs, 1);
    return server;
}

void tl__server_release(tl__server *server);

/* Counts one producer less. After the last, a shard that has no connections may end. */
void tl__server_end_producer(tl__server *server);

/* Calls on_error. */
void tl__server_report(tl_ctx *ctx, const tl__server *server, int error);

/* Sets up the slot's shard on this loop, with a listening socket if `listens`. */
int tl__shard_open(tl_ctx *ctx, tl__slot *slot, bool listens);

/* The acceptor of a slot of this loop's, or the zero id. */
tl_sub tl__shard_acceptor(const tl__slot *slot);

/* Makes a connection of a newly accepted socket, here or on another loop, or closes it. */
void tl__shard_admit(tl_ctx *ctx, tl__slot *slot, int fd);

/* Adds a subscriber that listens for a shard, and holds a reference to its set. */
int tl__acceptor_open(tl__slot *slot, tl__conn_set *set, tl_sub *out);

/* Accepts or not, as the server says. It may open a connection. */
void tl__acceptor_sync(tl_ctx *ctx, tl_sub sub);

/* Stops accepting until the next sync. Calls nothing. */
void tl__acceptor_interrupt(tl_ctx *ctx, tl_sub sub);

/* Gives the socket up and returns it, or -EBADF. Calls nothing. */
int tl__acceptor_take(tl_ctx *ctx, tl_sub sub);

/* Closes the socket and removes its file, unless that has been done. Returns whether the acceptor
 * may be deleted, which it may not while it could still deliver a connection. */
bool tl__acceptor_close(tl_ctx *ctx, tl_sub sub);

#endif
