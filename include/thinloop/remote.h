/* Reaching a loop from other threads.
 *
 * Apart from tl_remote_acquire, any thread that holds a reference may make these calls, even after
 * the loop has gone. Once tl_loop_free has begun they get -EPIPE. */
#ifndef THINLOOP_REMOTE_H
#define THINLOOP_REMOTE_H

#include <thinloop/task.h>

TL_BEGIN_DECLS_

/* A counted handle on a loop. It comes from malloc, and owns the fd that wakes the loop. */
typedef struct tl_remote tl_remote;

/* Gives a new reference to the loop's remote, which the first call makes. */
int tl_remote_acquire(tl_ctx *ctx, tl_remote **out);

/* Adds a reference and returns `remote`; gives one up, allowing NULL. */
tl_remote *tl_remote_retain(tl_remote *remote);
void tl_remote_release(tl_remote *remote);

/* Queues a task, with no lock and no allocation, and with a system call only if the loop is
 * asleep. One thread's tasks run in the order posted, and a turn runs at most 4096 of all.
 * -EAGAIN: tl_loop_opts.max_posted are waiting. -EBUSY: the task is already queued. */
int tl_remote_post(tl_remote *remote, tl_task *task);

/* Runs the task at once if this is the loop's thread, and otherwise posts it. */
int tl_remote_run(tl_remote *remote, tl_task *task);

/* Ends the loop's wait, or its next one. Safe in a signal handler. */
int tl_remote_wake(tl_remote *remote);

/* Has the loop call tl_quit, after the tasks that this thread has posted. Safe in a signal
 * handler. */
int tl_remote_quit(tl_remote *remote);

/* A function for tl_remote_call. */
typedef int64_t tl_call_fn(tl_ctx *ctx, void *arg);

/* Runs `fn` on the loop's thread and blocks until it has returned; `result` may be NULL.
 *
 * -ETIMEDOUT: it had not begun within `timeout_ns` (TL_FOREVER: no limit) and now never will. Once
 * begun it is always waited for, so `arg` may point into the caller's stack.
 * -ECANCELED: the loop was freed first. -EDEADLK: this is the loop's thread. -EAGAIN: as above. */
int tl_remote_call(tl_remote *remote, tl_call_fn *fn, void *arg, int64_t timeout_ns,
                   int64_t *result);

TL_END_DECLS_

#endif
