/* A connection, which is its subscriber's payload. conn.c has its life, input.c and output.c its
 * two directions, client.c the time before it is established, and linger.c the time after its last
 * write. */
#ifndef THINLOOP_CORE_NET_CONN_CONN_H
#define THINLOOP_CORE_NET_CONN_CONN_H

#include <stdalign.h>
#include <sys/types.h>

#include <thinloop/sub.h>

#include "core/net/conn/set.h"

typedef struct tl__output tl__output;
typedef struct tl__connector tl__connector;

/* This is all that an idle connection costs, beside its subscriber. */
struct tl__conn {
    tl__conn_set *set;
    tl_conn id;
    tl_buffer *unconsumed; /* input that on_data has left or has yet to see; NULL if none */
    tl__output *output;    /* NULL while nothing is queued */
    tl__connector
        *connector;      /* a client's state, until it is established and has no file to remove */
    struct link pending; /* in the net loop's pending */
    struct link member;  /* in the set's connections */
    int64_t idle_at;
    int fd;
    int reason; /* for on_close, once it is broken or dead */

    uint8_t bulk_credit; /* small reads until it leaves the bulk pool; 0 on the small one */

    /* What the user has asked for. */
    bool paused : 1;
    bool relayed : 1; /* the pause came from another connection's on_high_water */
    bool shutting : 1;
    bool closing : 1;
    bool aborted : 1;

    /* What has happened. */
    bool established : 1;
    bool receiving : 1;   /* `op` is a stream */
    bool watching : 1;    /* for a reset, because it is not receiving */
    bool at_end : 1;      /* the peer's FIN has come */
    bool shut : 1;        /* we have shut our direction down */
    bool fin_sent : 1;    /* and the kernel agreed to, so it counts a FIN among the output */
    bool lingering : 1;   /* all is over, but for the peer's acknowledgement */
    bool seemed_idle : 1; /* to the idle timer, with no traffic since */
    bool broken : 1;      /* the socket has failed, and only its last input is left to deliver */
    bool dead : 1;        /* dead to the user, and about to be deleted */

    /* Callbacks that are owed. */
    bool open_due : 1;
    bool data_due : 1;
    bool end_due : 1;
    bool high_water_due : 1;
    bool stopping_due : 1;

    tl_op op; /* resolves and connects, and from then on receives */
    alignas(max_align_t) unsigned char payload[];
};

static inline tl_ctx *conn_ctx(const tl__conn *conn)
{
    return conn->set->net->ctx;
}

/* Adds a connection that owns `fd`, which may be -1. Nothing happens until it is established. */
int tl__conn_new(tl__conn_set *set, int fd, tl__conn **out);

/* Gives a new connection's id and payload to whichever outputs the user wants. */
void tl__conn_expose(tl__conn *conn, tl_conn *id, void **self);

/* Notes that the socket is connected. Updating it then calls on_open and starts to receive. */
void tl__conn_establish(tl__conn *conn);

/* Finds the connection of a user's id: -ENOENT or -EPERM. */
int tl__conn_find(tl_ctx *ctx, tl_conn id, tl__conn **out);

/* Makes the callbacks that are owed, then brings the socket into line with what is wanted. Not from
 * inside the API's calls, which use tl__conn_update_soon. The connection may be gone afterwards. */
void tl__conn_update(tl__conn *conn);
void tl__conn_update_soon(tl__conn *conn);

/* Kills a connection, unless an earlier reason has. Calls nothing. */
void tl__conn_fail(tl__conn *conn, int reason);

/* The same for an error of the socket's, but the input that is readable is delivered first. */
void tl__conn_break(tl__conn *conn, int error);

/* idle.c: sees that the set's timer runs, if it needs one, just before a connection joins;
 * restarts a connection's timeout. */
int tl__idle_watch(tl__conn_set *set);
void tl__idle_restart(tl__conn *conn);

/* Notes traffic. */
static inline void tl__conn_touch(tl__conn *conn)
{
    if (conn->set->opts.idle_ns)
        tl__idle_restart(conn);
}

/* linger.c: shuts our direction down, unless it is. */
void tl__conn_send_fin(tl__conn *conn);

/* linger.c: for a connection that has finished. Kills it once the peer has the output. */
void tl__linger(tl__conn *conn);

/* linger.c: readies the socket for its close, and returns the reason that on_close is to get. */
int tl__linger_end(tl__conn *conn, int reason);

/* client.c: gives up connecting, if it still is, and removes the file of a Unix socket. */
void tl__connector_free(tl__conn *conn);

/* input.c: calls on_data with the unconsumed input; starts or stops receiving; frees the unconsumed
 * input. */
void tl__input_deliver(tl__conn *conn);
int tl__input_sync_io(tl__conn *conn);
void tl__input_free(tl__conn *conn);

/* input.c: as tl__socket_peek, but an error breaks the connection. */
ssize_t tl__input_peek(tl__conn *conn);

/* input.c: delivers a broken connection's last input, and then deletes it. */
void tl__input_read_last(tl__conn *conn);

/* input.c: the subscriber's handler. */
void tl__input_on_trouble(tl_ctx *ctx, void *self, const tl_event *event);

/* output.c: has anything queued written when the loop next waits; starts those writes; discards
 * the queue. */
void tl__output_schedule(tl__conn *conn);
void tl__output_flush(tl__net_loop *net);
void tl__output_free(tl__conn *conn);

#endif
