/* A connection, which is its subscriber's payload.
 *
 * It is a state machine: one state for its life, and one for each direction. docs/architecture.md
 * draws them. Calls of the API only change states. update.c then makes the callbacks that are owed,
 * and brings the socket into line. on_data and on_drained alone may come straight from an
 * operation's result. */
#ifndef THINLOOP_CORE_NET_CONN_CONN_H
#define THINLOOP_CORE_NET_CONN_CONN_H

#include <assert.h>
#include <stdalign.h>
#include <sys/types.h>

#include <thinloop/hook.h>
#include <thinloop/sub.h>

#include "core/net/conn/set.h"

/* In each of these three, a connection only ever moves to a later state. */

typedef enum PACKED {
    CONN_CONNECTING,
    CONN_OPEN,
    CONN_BROKEN, /* the socket has failed, and only its last input is left to deliver */
    /* In the rest it is dead to the user, and about to be deleted. */
    CONN_ABANDONED, /* while connecting */
    CONN_CLOSED,    /* while open */
    CONN_FAILED,    /* while broken */
    CONN_ABORTED,   /* by tl_conn_abort */
} conn_life;

typedef enum PACKED {
    INPUT_OPEN,
    INPUT_ENDING, /* the peer's FIN has come, and on_end is owed */
    INPUT_ENDED,
    /* In the rest the connection is closing, and on_close is the only callback left. */
    INPUT_DISCARDING,
    INPUT_DISCARDED, /* the peer's FIN has come */
} input_state;

typedef enum PACKED {
    OUTPUT_OPEN,
    OUTPUT_ENDING,    /* sends are refused, and our FIN follows the queue */
    OUTPUT_ENDED,     /* the socket has been shut down */
    OUTPUT_LINGERING, /* all is over, but for the peer's acknowledgement */
} output_state;

typedef enum PACKED {
    NOT_PAUSED,
    PAUSED_BY_USER,
    PAUSED_BY_RELAY, /* from another connection's on_high_water */
} conn_pause;

/* What would bring news of a reset. */
typedef enum PACKED {
    MONITOR_NONE,
    MONITOR_STREAM, /* `op` is receiving */
    MONITOR_READINESS,
} conn_monitor;

/* The callbacks that may be owed, besides on_end and on_close. */
typedef enum {
    OWES_OPEN = 0x1,
    OWES_DATA = 0x2,
    OWES_HIGH_WATER = 0x4,
    OWES_STOPPING = 0x8,
} conn_callback;

typedef struct tl__output tl__output;

/* The start of a client's state. */
typedef struct {
    void (*free)(tl__conn *conn); /* gives up connecting, and removes a Unix socket's file */
} tl__origin;

/* This is all that an idle connection costs, beside its subscriber. */
struct tl__conn {
    tl__conn_set *set;
    tl_conn id;
    tl_buffer *unconsumed; /* input that on_data has left or has yet to see; NULL if none */
    tl__output *queued;    /* NULL while there is no output */

    conn_life life;
    input_state input;
    output_state output;
    conn_pause pause;
    conn_monitor monitor;
    uint8_t owed;         /* conn_callbacks */
    uint8_t bulk_credit;  /* small reads until it leaves the bulk pool; 0 on the small one */
    bool fin_counted : 1; /* shutdown(2) succeeded, so the kernel counts a FIN among the output */
    bool seemed_idle : 1; /* to the idle timer, with no traffic since */

    int fd;
    int reason;          /* for on_close, once it is broken or dead */
    tl__origin *origin;  /* of a client, until it is established and has no file to remove */
    struct link pending; /* in the net loop's pending */
    struct link member;  /* in the set's connections */
    int64_t idle_at;

    tl_op op; /* resolves and connects, and from then on receives */
    alignas(max_align_t) unsigned char payload[];
};

static inline tl_ctx *conn_ctx(const tl__conn *conn)
{
    return conn->set->net->ctx;
}

static inline bool is_dead(const tl__conn *conn)
{
    return conn->life > CONN_BROKEN;
}

static inline bool is_established(const tl__conn *conn)
{
    return conn->life == CONN_OPEN || conn->life == CONN_BROKEN;
}

static inline bool is_closing(const tl__conn *conn)
{
    return conn->input >= INPUT_DISCARDING;
}

static inline bool has_peer_ended(const tl__conn *conn)
{
    return conn->input != INPUT_OPEN && conn->input != INPUT_DISCARDING;
}

/* What holds of a connection that is alive, whatever has happened to it. */
static inline bool is_consistent(const tl__conn *conn)
{
    if (is_closing(conn) && conn->output == OUTPUT_OPEN)
        return false;
    if (conn->output >= OUTPUT_ENDED && conn->queued)
        return false;
    if (conn->life == CONN_CONNECTING)
        return !has_peer_ended(conn) && conn->output <= OUTPUT_ENDING && !conn->unconsumed &&
               conn->monitor == MONITOR_NONE;
    return (conn->monitor == MONITOR_STREAM) == tl_op_in_flight(&conn->op);
}

/* Whether the callback was owed. Afterwards it is not. */
static inline bool take_owed(tl__conn *conn, conn_callback callback)
{
    bool owed = conn->owed & callback;
    conn->owed &= (uint8_t)~callback;
    return owed;
}

/* state.c has the changes of state that several files make. None makes a callback. */

/* The socket is connected. Updating it then calls on_open and starts to receive. */
void tl__conn_establish(tl__conn *conn);

/* The peer's FIN has come. */
void tl__conn_end_input(tl__conn *conn);

/* Our FIN is to follow the queue. With the second, input is to be discarded too. */
void tl__conn_end_output(tl__conn *conn);
void tl__conn_begin_close(tl__conn *conn);

/* Kills a connection, unless an earlier reason has. The caller is to delete it. */
void tl__conn_die(tl__conn *conn, int reason);

/* Kills it likewise, and has it deleted soon. */
void tl__conn_fail(tl__conn *conn, int reason);

/* The same for an error of the socket's, but the input that is readable is delivered first. */
void tl__conn_break(tl__conn *conn, int error);

/* Has tl__conn_update called from a task. */
void tl__conn_update_soon(tl__conn *conn);

/* trouble.c finds a socket's errors while no stream is receiving. */

/* Starts and ends watching for them by readiness. */
int tl__trouble_watch(tl_ctx *ctx, tl__conn *conn);
int tl__trouble_unwatch(tl_ctx *ctx, tl__conn *conn);

/* The subscriber's handler, which also tells a connection from other subscribers. */
void tl__trouble_on_event(tl_ctx *ctx, void *self, const tl_event *event);

/* As tl__socket_peek, but an error breaks the connection. */
ssize_t tl__trouble_peek(tl__conn *conn);

/* Finds the connection of a user's id: -ENOENT or -EPERM. */
static inline int find_conn(tl_ctx *ctx, tl_conn id, tl__conn **out)
{
    *out = tl_get_as(ctx, id.sub, tl__trouble_on_event);
    if (likely(*out && !is_dead(*out)))
        return 0;
    return tl_on_loop_thread(ctx) ? -ENOENT : -EPERM;
}

/* idle.c */

/* Sees that the set's timer runs, if it needs one, just before a connection joins. */
int tl__idle_watch(tl__conn_set *set);

/* Restarts a connection's timeout. */
void tl__idle_restart(tl__conn *conn);

static inline void note_traffic(tl__conn *conn)
{
    if (unlikely(conn->set->opts.idle_ns))
        tl__idle_restart(conn);
}

/* linger.c */

/* Shuts the socket down, for a connection whose output is ending and has all been written. */
void tl__conn_send_fin(tl__conn *conn);

/* For a connection that has finished: kills it once the peer has the output. */
void tl__linger(tl__conn *conn);

/* Readies a dead connection's socket for its close, and returns the reason for on_close. */
int tl__linger_end(tl__conn *conn);

/* input.c */

/* Calls on_data with the unconsumed input. */
void tl__input_deliver(tl__conn *conn);

/* Starts or stops receiving. */
int tl__input_sync_io(tl__conn *conn);

/* Delivers a broken connection's last input, and then deletes it. */
void tl__input_read_last(tl__conn *conn);

/* Discards the unconsumed input. */
void tl__input_free(tl__conn *conn);

/* output.c */

/* Has anything queued written when the loop next waits. */
void tl__output_schedule(tl__conn *conn);

/* The hook that starts those writes. Its `arg` is the net loop. */
bool tl__output_flush(tl_ctx *ctx, void *arg, tl_phase phase);

/* Discards the queue. */
void tl__output_free(tl__conn *conn);

/* update.c */

/* Makes the callbacks that are owed, then brings the socket into line with the states. Not from
 * inside the API's calls, which use tl__conn_update_soon. The connection may be gone afterwards. */
void tl__conn_update(tl__conn *conn);

/* conn.c */

/* Adds a connection that owns `fd`, which may be -1. Nothing happens until it is established. */
int tl__conn_new(tl__conn_set *set, int fd, tl__conn **out);

/* Gives a new connection's id and payload to whichever outputs the user wants. */
void tl__conn_expose(tl__conn *conn, tl_conn *id, void **self);

#endif
