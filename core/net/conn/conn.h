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
#include "core/net/conn/unconsumed.h"
#include "core/net/traffic.h"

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
    CONN_DETACHED,  /* its socket and its bytes have left it */
} conn_life;

typedef enum PACKED {
    INPUT_OPEN,
    INPUT_ENDING, /* the peer's FIN or its filter's farewell has come, and on_end is owed */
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

/* A later cause overrides an earlier one. */
typedef enum PACKED {
    NOT_PAUSED,
    PAUSED_BY_USER,
    PAUSED_BY_RELAY, /* from another connection's on_high_water */
    PAUSED_TO_DETACH,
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
    OWES_DRAINED = 0x10, /* unless more has been queued since */
    OWES_DETACHED = 0x20,
    OWES_RELEASES = 0x40, /* of loans that a flush has written, which come before on_drained */
    OWES_STARTED = 0x80,  /* of a filter that tl_conn_start_filter has added */
} conn_callback;

typedef struct tl__output tl__output;
typedef struct tl__filtering tl__filtering;

/* What a connection tells its observers. Only at the last two may they make callbacks. */
typedef enum {
    EVENT_ESTABLISHED,   /* there is no on_open after this if the user has closed it already */
    EVENT_OPENING,       /* on_open is next */
    EVENT_RECEIVED,      /* bytes, if the set is not plain */
    EVENT_QUEUE_WANTED,  /* the user is about to add to it or flush it, if there is a producer */
    EVENT_QUEUE_CHANGED, /* other than by a quiet write, or by a send that has succeeded */
    EVENT_OUTPUT_ENDING, /* this is the last chance to add to the queue */
    EVENT_DEAD,          /* to the user; on_close may yet wait for work in flight */
    EVENT_CLOSING,       /* on_close is next */
    EVENT_CLOSED,        /* it has returned, and the observer must let go if it has not */
} conn_event;

/* The start of the state of a feature that few connections use: a client that is connecting or that
 * stays connected, a producer, a receive timeout or a detach. Its function tells which. */
typedef struct tl__observer tl__observer;
typedef void tl__observer_fn(tl__observer *observer, tl__conn *conn, conn_event event);

struct tl__observer {
    tl__observer *next;
    tl__observer_fn *on_event;
};

/* This is all that an idle connection costs, beside its subscriber. */
struct tl__conn {
    tl__conn_set *set;
    tl_conn id;
    tl_buffer *unconsumed;    /* input that on_data has left or has yet to see; NULL if none */
    tl__output *queued;       /* NULL while there is no output, of the user's or of a filter's */
    tl__filtering *filtering; /* NULL if it has no filter */

    conn_life life;
    input_state input;
    output_state output;
    conn_pause pause;
    conn_monitor monitor;
    uint8_t owed;         /* conn_callbacks */
    uint8_t bulk_credit;  /* small reads until it leaves the bulk pool; 0 on the small one */
    bool fin_counted : 1; /* shutdown(2) succeeded, so the kernel counts a FIN among the output */
    bool seemed_idle : 1; /* to the idle timer, with no traffic since */
    bool is_recalling_input : 1; /* a timeout waits for the end of a stream that it has cancelled */
    bool still_high : 1; /* the queue has emptied since on_high_water, with no on_drained yet */
    bool has_producer : 1;
    bool has_sender : 1;   /* or has had one */
    bool is_undelayed : 1; /* a flush or a filter has turned Nagle's algorithm off */
    bool is_unknown : 1;   /* to the user until on_open, so before that it ends with no on_close */

    int fd;
    int reason; /* for on_close, once it is broken or dead */
    tl__observer *observers;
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

/* A close calls a detach off. */
static inline bool is_detaching(const tl__conn *conn)
{
    return conn->owed & OWES_DETACHED && !is_closing(conn);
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

static inline void input_free(tl__conn *conn)
{
    tl__unconsumed_free(&conn->set->net->spares, conn->unconsumed);
    conn->unconsumed = NULL;
}

/* observer.c */

void tl__observer_add(tl__conn *conn, tl__observer *observer, tl__observer_fn *on_event);
void tl__observer_remove(tl__conn *conn, const tl__observer *observer);

/* The observer that has this function, or NULL. */
tl__observer *tl__observer_find(const tl__conn *conn, tl__observer_fn *on_event);

/* Each observer may remove and free itself. */
void tl__observers_tell(tl__conn *conn, conn_event event);

static inline void tell_observers(tl__conn *conn, conn_event event)
{
    if (unlikely(conn->observers))
        tl__observers_tell(conn, event);
}

/* state.c has the changes of state that several files make. None makes a callback. */

/* The socket is connected. Updating it then calls on_open or begins a handshake, and starts to
 * receive. */
void tl__conn_establish(tl__conn *conn);

/* The peer has ended its direction. */
void tl__conn_end_input(tl__conn *conn);

/* Stops its callbacks for input at once, and its reading soon. */
void tl__conn_pause(tl__conn *conn, conn_pause cause);

/* Our FIN is to follow the queue. With the second, input is to be discarded too. */
void tl__conn_end_output(tl__conn *conn);
void tl__conn_begin_close(tl__conn *conn);

/* Kills a connection, unless an earlier reason has. The caller is to delete it. */
void tl__conn_die(tl__conn *conn, int reason);

/* Kills it likewise, and has it deleted soon. */
void tl__conn_fail(tl__conn *conn, int reason);

/* Kills one that is alive, whatever has happened to it, and has the peer reset. */
void tl__conn_abort(tl__conn *conn, int reason);

/* tl__conn_fail for an error of the socket's, but the input that is readable is delivered first. */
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
    return not_found(ctx);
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

/* How the output has fared over the last `span_ns`. */
tl__flow tl__conn_output_flow(const tl__conn *conn, int64_t span_ns);

/* Whether input that has arrived waits to be read or delivered. */
bool tl__input_is_waiting(tl__conn *conn);

/* For a timeout that is about to close it. A ring may have taken input whose completion is turns
 * away, behind others. Only the stream's final callback rules that out, and then a new stream
 * starts. */
void tl__input_recall(tl__conn *conn);

/* silence.c has the receive timeout. */

/* Makes its state for a connection that is about to be added; or gives NULL, if the set has none.
 */
int tl__silence_new(tl__conn_set *set, tl__observer **out);

/* Hands that to its connection, or with NULL frees it. */
void tl__silence_settle(tl__conn_set *set, tl__observer *observer, tl__conn *conn);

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

/* Calls it with what the filter makes of the input that has waited. */
void tl__input_deliver_filtered(tl__conn *conn);

/* Starts or stops receiving. */
int tl__input_sync_io(tl__conn *conn);

enum {
    TL__LAST_READ_SIZE = 16 * 1024
};

/* Delivers a broken connection's last input, and then deletes it. */
void tl__input_read_last(tl__conn *conn);

/* update.c */

/* Makes the callbacks that are owed, then brings the socket into line with the states. Not from
 * inside the API's calls, which use tl__conn_update_soon. The connection may be gone afterwards. */
void tl__conn_update(tl__conn *conn);

/* detach.c */

/* Stops a detaching connection's reads and writes, and once they have ended, kills it. */
void tl__detach_proceed(tl__conn *conn);

/* conn.c */

/* Adds a connection that owns `fd`, which may be -1. Nothing happens until it is established. */
int tl__conn_new(tl__conn_set *set, int fd, tl__conn **out);

/* Gives a new connection the filter of its options, if they have one. */
int tl__conn_add_filter(tl__conn *conn, const char *name);

/* tl_conn_adopt in two halves, with one that undoes the first. That leaves the socket open and the
 * caller's, and makes no callback. */
int tl__conn_prepare_unfiltered(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl__conn **out);
int tl__conn_prepare(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl__conn **out);
void tl__conn_launch(tl__conn *conn, tl_conn *id, void **self);
void tl__conn_discard(tl__conn *conn);

/* Gives a new connection's id and payload to whichever outputs the user wants. */
void tl__conn_expose(tl__conn *conn, tl_conn *id, void **self);

#endif
