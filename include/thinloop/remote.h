/* Lets other threads reach a loop.
 *
 * A remote is a handle on a loop that any thread may use. Get it with tl_remote_acquire, on the
 * loop's thread. Any thread that holds a reference may make the other calls in this header, even
 * after the loop has been freed. Once tl_loop_free has begun, the calls that need the loop fail
 * with -EPIPE. */
#ifndef THINLOOP_REMOTE_H
#define THINLOOP_REMOTE_H

#include <thinloop/task.h>

TL_BEGIN_DECLS_

/* A reference-counted handle on a loop. Its memory comes from malloc, and it owns the fd that wakes
 * the loop. */
typedef struct tl_remote tl_remote;

/* Gets a loop's remote, the handle through which other threads reach it.
 *
 * It stores a new reference in `out`, which you release with tl_remote_release. The first call
 * makes the remote. It must be called on the loop's thread. */
int tl_remote_acquire(tl_ctx *ctx, tl_remote **out);

/* Adds a reference to a remote.
 *
 * Returns `remote`. It may be called from any thread that already holds a reference. */
tl_remote *tl_remote_retain(tl_remote *remote);

/* Releases a reference to a remote.
 *
 * `remote` may be NULL. It may be called from any thread, even after the loop has been freed. */
void tl_remote_release(tl_remote *remote);

/* Queues a task on a loop from any thread.
 *
 * Posting takes no lock and allocates no memory, and it makes a system call only if the loop is
 * asleep. The tasks from one thread run in the order in which that thread posted them. A turn runs
 * at most 4096 posted tasks in total.
 *
 * Errors:
 *
 *     -EAGAIN  As many tasks as tl_loop_opts.max_posted allows are waiting.
 *     -EBUSY   The task is already queued.
 *     -EPIPE   The loop is being freed or has been freed. */
int tl_remote_post(tl_remote *remote, tl_task *task);

/* Runs a task at once on the loop's thread, or posts it from any other.
 *
 * On the loop's thread, the task's callback runs before this call returns. On any other thread, the
 * call is the same as tl_remote_post. It can fail with the errors of tl_remote_post. */
int tl_remote_run(tl_remote *remote, tl_task *task);

/* Wakes a loop from any thread.
 *
 * It ends the loop's current wait, or the next wait if the loop is not waiting. It is safe to call
 * in a signal handler. Fails with -EPIPE once tl_loop_free has begun. */
int tl_remote_wake(tl_remote *remote);

/* Asks a loop to quit, from any thread.
 *
 * The loop calls tl_quit after it has run the tasks that the calling thread has already posted. It
 * is safe to call in a signal handler. Fails with -EPIPE once tl_loop_free has begun. */
int tl_remote_quit(tl_remote *remote);

/* A function that tl_remote_call runs on the loop's thread. */
typedef int64_t tl_call_fn(tl_ctx *ctx, void *arg);

/* Runs a function on a loop's thread, and blocks until it has returned.
 *
 * The value that `fn` returns is stored in `result`, which may be NULL. `timeout_ns` limits only
 * the wait for `fn` to begin, and may be TL_FOREVER for no limit. Once `fn` has begun, the call
 * always waits for it to return, so `arg` may point into the caller's stack.
 *
 * Errors:
 *
 *     -ETIMEDOUT  `fn` did not begin within the timeout, and will never run.
 *     -ECANCELED  The loop was freed while `fn` was waiting to run.
 *     -EPIPE      tl_loop_free had already begun.
 *     -EDEADLK    The calling thread is the loop's thread.
 *     -EAGAIN     As many tasks as tl_loop_opts.max_posted allows are waiting. */
int tl_remote_call(tl_remote *remote, tl_call_fn *fn, void *arg, int64_t timeout_ns,
                   int64_t *result);

TL_END_DECLS_

#endif
