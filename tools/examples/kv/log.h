/* Group commit. While one batch of records is being written and synced the next one gathers, so
 * the busier the server, the more writes share a sync.
 *
 * Each batch begins with a mark, which vouches for those before it. When the log falls idle, the
 * next batch's mark is written ahead of time, as a seal for the last. */
#ifndef KV_LOG_H
#define KV_LOG_H

#include <sys/queue.h>

#include <thinloop/thinloop.h>

#include "tools/examples/kv/recover.h"

typedef struct log_waiter log_waiter;

/* With 0, all that was in the log when the wait began is durable. Otherwise it never will be. */
typedef void log_synced_fn(tl_ctx *ctx, log_waiter *waiter, int error);

struct log_waiter {
    log_synced_fn *on_synced;
    int64_t position; /* that `synced` must reach; 0 while not waiting */
    TAILQ_ENTRY(log_waiter) link;
};

/* Called once if the log cannot be written. Every wait fails from then on. */
typedef void log_failure_fn(void);

/* Told whenever a batch has ended, well or not. */
typedef struct log_watcher log_watcher;
struct log_watcher {
    void (*on_batch)(tl_ctx *ctx, log_watcher *self);
};

typedef struct {
    tl_buffer gathering; /* append records here, then call log_wait */
    int error;           /* the first failure, which is for good and has been told on stderr */
    log_failure_fn *on_failure;
    tl_task *on_room; /* optional: deferred whenever `gathering` has been emptied */
    tl_buffer writing;
    log_file file;  /* its size is what is durable */
    int64_t synced; /* grows by the records of each batch, and a rewrite leaves it as it is */
    tl_sub sub;     /* owns the tasks, and outlives any one file */
    tl_sub file_sub;
    tl_op write; /* of a batch, or of the seal */
    struct iovec batch[2];
    tl_op cut; /* of a batch that has failed */
    tl_timer idle;
    bool quits_once_sealed;
    tl_task commit;
    bool has_just_replied;
    TAILQ_HEAD(, log_waiter) waiters; /* by position */

    log_watcher *watcher; /* optional */
    int64_t pause_at;     /* no batch begins once `synced` has reached this */
    bool shares_disk;     /* with a rewrite */
    bool batch_shared_disk;
    bool needs_room; /* that batch found the disk full, and waits for log_have_disk */
} commit_log;

/* Takes over `file`, even if it fails. `log` must outlive the loop, which releases what it holds.
 */
int log_start(tl_ctx *ctx, commit_log *log, log_file file, log_failure_fn *on_failure);

/* Whether every record so far is durable. A zeroed log, which never gets any, always is. */
bool log_is_synced(const commit_log *log);

/* Whether, besides, nobody waits. Just after a sync some still do, until each has been called. */
bool log_is_idle(const commit_log *log);

/* Has the waiter called, never from in here, once every record so far is durable. Waiters are
 * called in the order that they came. */
void log_wait(tl_ctx *ctx, commit_log *log, log_waiter *waiter);

/* Ends a wait, if there is one, with no call. */
void log_cancel(commit_log *log, log_waiter *waiter);

/* Has the loop quit, once the log is sealed. It does not wait for records that are not durable. */
void log_seal_and_quit(tl_ctx *ctx, commit_log *log);

/* For rewriting. */

/* Between these two a full disk is no failure of the log's, but sets `needs_room`. The second also
 * ends a pause. */
void log_share_disk(commit_log *log);
void log_have_disk(tl_ctx *ctx, commit_log *log);

/* What `synced` will be once every record so far is durable. */
int64_t log_end(const commit_log *log);

/* Has no batch begin once `synced` has reached `position`; and whether it has. */
void log_pause_at(tl_ctx *ctx, commit_log *log, int64_t position);
bool log_is_paused(const commit_log *log);

/* Ends a pause. From now on the log is in `file`, whose `size` bytes are durable and have all that
 * the old one has. Returns the old one's subscriber, which is then the caller's. */
tl_sub log_move(tl_ctx *ctx, commit_log *log, tl_sub file, int64_t size);

/* Says on stderr that `action` has failed, and fails the log for good. */
void log_fail(tl_ctx *ctx, commit_log *log, const char *action, int error);

#endif
