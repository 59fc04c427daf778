/* Limits that hold across all clients: on records that the log has yet to write, on requests that
 * have yet to run, on replies that have yet to be read, and on the messages of one turn.
 *
 * A client that would pass one is paused, and waits in line for a turn. Where waiting cannot help,
 * because the memory is held by clients that have stopped, the one that holds most is dropped. */
#ifndef KV_BUDGET_H
#define KV_BUDGET_H

#include "tools/examples/kv/log.h"
#include "tools/examples/kv/pace.h"

enum {
    BUDGET_DEFAULT_MIB = 128,
    BUDGET_BATCH_LIMIT = 8 * 1024 * 1024, /* a batch of the log that is this large takes no more */
};

typedef enum {
    REQUESTS,
    REPLIES,
    USES,
} budget_use;

typedef struct share share;
typedef TAILQ_HEAD(share_line, share) share_line;
typedef void share_turn_fn(tl_ctx *ctx, share *one);

/* One client's part. */
struct share {
    tl_conn conn;
    share_turn_fn *on_turn;   /* which must resume the connection */
    const tl_buffer *replies; /* those that the connection has yet to be given */
    const size_t *trailing;   /* how many bytes it has been given after its latest reply */
    size_t bytes[USES];       /* as last counted */
    bool has_turn;
    share_line *line; /* in which it waits, if any */
    LIST_ENTRY(share) member;
    TAILQ_ENTRY(share) place;
};

typedef struct {
    const commit_log *log;
    size_t limit; /* for each use */
    size_t bytes[USES];
    pace messages;
    LIST_HEAD(, share) members;
    share_line runners; /* these wait for room to run a request */
    share_line readers; /* and these to be read as well, which may take much longer */
    tl_task admit;
    share *reader;        /* the one whose input may grow while that of the others may not */
    bool progressed;      /* the reader has, in this turn */
    tl_timer patience;    /* with the reader */
    int grace;            /* how many more checks the replies may fail with nobody dropped */
    int64_t next_grace;   /* there is none before this time */
    const share *dropped; /* until it has closed, which is when its memory comes back */
} budget;

/* `log` may be zeroed. Both it and the budget must outlive the loop. */
void budget_init(budget *all, commit_log *log, size_t limit);

/* Call these from on_open, with the first four fields set, and from on_close. */
void budget_join(tl_ctx *ctx, budget *all, share *one);
void budget_leave(tl_ctx *ctx, budget *all, share *one);

/* Records what a client holds. This may abort any connection, the client's own too. */
void budget_count(tl_ctx *ctx, budget *all, share *one, budget_use use, size_t bytes);

/* At most how many bytes of a client's connection are replies. Any others are messages, which have
 * limits of their own. */
size_t budget_queued_replies(tl_ctx *ctx, const share *one);

/* Whether so many requests wait that clients must be read one at a time. */
bool budget_is_crowded(const budget *all);

/* Whether a client may run a request; and whether it may add to its input. */
bool budget_may_run(const budget *all, const share *one);
bool budget_may_read(const budget *all, const share *one);

/* Pauses a client until its turn. */
void budget_wait(tl_ctx *ctx, budget *all, share *one);

/* Ends a client's turn, if it has one. */
void budget_end_turn(tl_ctx *ctx, budget *all, share *one);

#endif
