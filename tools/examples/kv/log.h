/* Group commit. While one batch of records is being written and synced the next one gathers, so
 * the busier the server, the more writes share a sync. */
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
    int64_t position; /* in the file, that must be durable; 0 while not waiting */
    TAILQ_ENTRY(log_waiter) link;
};

/* Called once if the log cannot be written. Every wait fails from then on. */
typedef void log_failure_fn(void);

typedef struct {
    tl_buffer gathering; /* append records here, then call log_wait */
    int error;           /* the first failure, which is for good and has been told on stderr */
    log_failure_fn *on_failure;
    tl_task *on_room; /* optional: deferred whenever `gathering` has been emptied */
    tl_buffer writing;
    log_file file; /* its size is what is durable */
    tl_sub sub;
    tl_op write;
    tl_task commit;
    TAILQ_HEAD(, log_waiter) waiters; /* by position */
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

#endif
