/* A filter on a connection.
 *
 * The connection's queue holds the user's bytes, as ever. When a write is due, a batch from its
 * front goes through the filter into a second queue, the wire. The batch leaves the first queue
 * only once the kernel has all that it became, so the caps, the water mark, on_drained and the
 * loans need not know of filters. Input goes through the filter only while somebody can take it,
 * and waits in its wire form otherwise. */
#ifndef THINLOOP_CORE_NET_CONN_FILTER_H
#define THINLOOP_CORE_NET_CONN_FILTER_H

#include <stdatomic.h>

#include <thinloop/filter.h>

#include "core/net/conn/output.h"

struct tl_filter {
    atomic_size_t refs;
    tl_filter_opts opts;
};

/* A filter only ever moves to a later stage. */
typedef enum PACKED {
    FILTER_WAITING, /* for the socket, or for earlier output to leave */
    FILTER_HANDSHAKING,
    FILTER_OPEN,
    FILTER_FINISHED, /* its farewell has been queued, or a close has called its handshake off */
} filter_stage;

/* It comes from malloc, because a detach takes it along. */
struct tl__filtering {
    tl_filter *filter;
    filter_stage stage;
    bool is_late : 1;       /* tl_conn_start_filter has added it */
    bool has_fin : 1;       /* the peer's FIN follows `undecoded` */
    bool needs_input : 1;   /* `write` or `farewell` waits for `read` to make progress */
    bool is_starved : 1;    /* its last `read` asked for more, so it holds nothing of use */
    bool has_backlog : 1;   /* decoding has used up its share of the turn */
    bool has_farewell : 1;  /* that has bytes, and has been queued */
    bool has_read_last : 1; /* from a socket that has failed */
    bool seemed_stuck : 1;  /* at the last tick of the farewell's timer */
    int reset;              /* that has followed the farewell, or 0 */
    tl_timer timer;         /* of the handshake, and then of the farewell */
    size_t undelivered;     /* bytes, at that tick */
    tl_conn_fn *on_started;
    const char *why;
    tl_buffer undecoded; /* from malloc */

    tl__queue *wire;   /* NULL while it is empty */
    char *file_block;  /* that a read of a file is filling, or NULL */
    size_t unfiltered; /* bytes at the front of the queue that were there before the filter */
    size_t batch;      /* bytes at the front of the queue that the wire stands for */
    size_t batch_left; /* of the wire, up to the end of those */
    size_t trailing;   /* the filter's own bytes since the last batch, written or not */
    alignas(max_align_t) unsigned char state[];
};

/* A tl_wire, as the connection sees it. */
typedef struct {
    tl_wire wire;
    tl__conn *conn;
    bool is_batch;
} tl__wire_call;

static inline bool is_filter_starting(const tl__conn *conn)
{
    return unlikely(conn->filtering) && conn->filtering->stage < FILTER_OPEN;
}

static inline bool has_wire(const tl__conn *conn)
{
    return unlikely(conn->filtering) && conn->filtering->wire;
}

/* With no more input to come, it is asked again all the same, and a refusal is then an error. */
static inline bool may_write(const tl__conn *conn)
{
    return !conn->filtering->needs_input || has_peer_ended(conn);
}

/* Whether output cannot go on until the peer sends something. */
static inline bool is_output_held(const tl__conn *conn)
{
    const tl__filtering *self = conn->filtering;
    return self && !self->wire && !self->unfiltered &&
           (self->needs_input || (self->stage < FILTER_OPEN && conn->queued));
}

/* How many of the last bytes that the kernel has been given are not the user's. It counts a FIN as
 * one. */
static inline size_t trailer_size(const tl__conn *conn)
{
    return conn->fin_counted + (conn->filtering && !conn->queued ? conn->filtering->trailing : 0);
}

/* Whether the filter's `read` should run now. A paused connection reads on until it has something
 * for on_data, or it would never learn that its peer has said farewell. */
static inline bool wants_decoding(const tl__conn *conn)
{
    const tl__filtering *self = conn->filtering;
    if (self->stage < FILTER_OPEN || !is_established(conn) || has_peer_ended(conn))
        return false;
    if (is_closing(conn))
        return self->stage == FILTER_OPEN;
    if (conn->owed & (OWES_OPEN | OWES_STARTED | OWES_DETACHED))
        return false;
    return !conn->pause || !conn->unconsumed ||
           (self->needs_input && conn->unconsumed->size <= conn->set->opts.max_input);
}

/* Whether the socket should be read. */
static inline bool filter_wants_input(const tl__conn *conn)
{
    const tl__filtering *self = conn->filtering;
    if (self->stage == FILTER_WAITING || self->has_fin || has_peer_ended(conn))
        return false;
    return self->stage == FILTER_HANDSHAKING || is_closing(conn) || wants_decoding(conn);
}

/* filter.c */

/* Opens the filter for a connection that has none. Nothing happens until that is updated. */
int tl__filter_attach(tl__conn *conn, tl_filter *filter, const char *name);

/* For one that has let go of the loop's memory. NULL is allowed. */
void tl__filtering_free(tl__filtering *self);

/* stages.c */

/* Takes the filter through its stages, as far as it can go. It makes no callback. */
void tl__filter_proceed(tl__conn *conn);

/* decode.c */

/* Keeps bytes from the socket for the filter. */
void tl__filter_keep(tl__conn *conn, const char *data, size_t size);

/* Runs the filter's handshake on the input that has been kept. */
int tl__filter_shake_hands(tl__conn *conn);

/* Has the filter add to the unconsumed input, from `source`, and returns whether it has. `total`
 * starts at 0 and counts what a run of calls has added. Once that is large, the rest is left to a
 * later update, so that a filter which expands its input cannot hold up the loop. */
bool tl__filter_decode(tl__conn *conn, tl_buffer *source, size_t *total);

/* Keeps all that a failed socket still has, once. Returns whether another update has input to work
 * on. */
bool tl__filter_read_last(tl__conn *conn);

/* wire.c */

/* Gives the wire, after adding a batch if it has none and the queue begins with bytes that may go;
 * or NULL if it is empty. The connection may fail. */
tl__queue *tl__wire_fill(tl__conn *conn);

/* Whether the next batch has to be read from a file. The second starts that, with the output's
 * operation, and the third adds what has been read, which may be nothing. */
bool tl__wire_needs_file(const tl__conn *conn);
int tl__wire_read_file(tl__conn *conn);
void tl__wire_end_read(tl__conn *conn, size_t size);

/* Accounts for bytes that the kernel has taken, and returns how many of the user's have gone. */
size_t tl__wire_pop(tl__conn *conn, size_t size);

/* Adds the filter's farewell behind the user's last bytes, unless it needs input first. */
void tl__wire_say_farewell(tl__conn *conn);

/* Adds bytes that are in their wire form. -ENOMEM. */
int tl__wire_add(tl__conn *conn, const char *data, size_t size);

/* Discards the wire's bytes, but remembers the batch, as a detach needs. */
void tl__wire_free(tl__conn *conn);

/* Kills the connection for an error of its filter's, whose last words the peer may yet get. */
void tl__filter_fail(tl__conn *conn, int error, const char *why);

#endif
