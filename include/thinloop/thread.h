/* Starts threads that each run a loop, alone or in a pool.
 *
 * The threads start with every signal blocked. */
#ifndef THINLOOP_THREAD_H
#define THINLOOP_THREAD_H

#include <thinloop/loop.h>
#include <thinloop/remote.h>

TL_BEGIN_DECLS_

/* The callback that runs on a new loop's thread before its first turn. `index` is the loop's
 * position in its pool, or 0 if the loop is not in a pool. If the callback returns a negative
 * value, the loop is freed, and tl_thread_start or tl_pool_start returns that value. */
typedef int tl_init_fn(tl_ctx *ctx, void *arg, size_t index);

/* Thread flag: thread i is pinned to the i-th of the CPUs that the caller may use, wrapping around
 * after the last CPU. If the caller is itself pinned, the CPUs of its workers are used (see
 * tl_set_worker_cpus). The flag cannot be combined with a list in `cpus`. */
#define TL_THREAD_SPREAD 0x1u

/* The options for starting a thread, or each thread of a pool. */
typedef struct {
    size_t struct_size;
    tl_init_fn *on_init; /* optional */
    void *arg;           /* passed to `on_init` */
    /* An optional name for the thread. A pool appends the thread's index. The name is truncated to
     * fit the kernel's limit of 15 bytes. */
    const char *name;
    const int *cpus; /* optional: thread i is pinned to cpus[i % cpu_count] */
    size_t cpu_count;
    /* The options for each thread's loop. If this is NULL, a single thread uses the defaults, and a
     * pool uses the base loop's options, but with malloc as the allocator and without
     * TL_SHARE_THREAD and TL_EMBEDDED. If a pool's options name no backend, the pool uses the base
     * loop's backend. */
    const tl_loop_opts *loop;
    uint64_t flags; /* 0 or TL_THREAD_SPREAD */
} tl_thread_opts;

/* Returns options for a thread that has no name and is not pinned.
 *
 * `on_init` runs on each new thread before its first turn, and receives `arg`. It may be NULL. */
static inline tl_thread_opts tl_thread_make(tl_init_fn *on_init, void *arg)
{
    tl_thread_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.on_init = on_init;
    opts.arg = arg;
    return opts;
}

/* A thread that runs a loop. When the loop quits, the thread frees the loop and ends. */
typedef struct tl_thread tl_thread;

/* Starts a thread that runs a new loop.
 *
 * The call blocks until the thread's `on_init` has returned. `opts` may be NULL. The thread is
 * stored in `out`, and you free it with tl_thread_stop. It may be called from any thread.
 *
 * Fails with -EINVAL if the thread may not use the CPU that it is to be pinned to. It can also fail
 * with an error from tl_loop_new, pthread_create or `on_init`. */
int tl_thread_start(const tl_thread_opts *opts, tl_thread **out);

/* Returns the remote of a thread's loop.
 *
 * The reference is borrowed, and is valid until tl_thread_stop. It may be called from any
 * thread. */
tl_remote *tl_thread_remote(const tl_thread *thread);

/* Quits a thread's loop, joins the thread and frees it.
 *
 * `thread` may be NULL. Returns the result of the thread's tl_loop_run. It may be called from any
 * thread except the one that is to be stopped, where it fails with -EDEADLK. */
int tl_thread_stop(tl_thread *thread);

/* Sets the CPUs on which a loop's worker and look-up threads run.
 *
 * It affects only the threads that the loop starts after this call. If the process may use none of
 * the CPUs, the list is ignored. A `count` of 0 restores the default.
 *
 * By default the workers use the same CPUs as the loop's thread, unless that thread is pinned to a
 * single CPU. If tl_thread_opts pinned it, the workers use the CPUs that the thread had before it
 * was pinned. If it was pinned in another way, they use the CPUs of the main thread.
 *
 * Fails with -EINVAL if a CPU number is outside the range 0 to 1023. */
int tl_set_worker_cpus(tl_ctx *ctx, const int *cpus, size_t count);

/* A set of loops that share the work of a base loop. */
typedef struct tl_pool tl_pool;

/* The largest number of threads that a pool may have. */
#define TL_POOL_LIMIT 4096u

/* Starts a pool of threads that each run a loop.
 *
 * It starts `threads` threads, one after another. `opts` may be NULL. If `threads` is 0, the pool's
 * only loop is `base`, and `on_init` runs on `base` before this call returns. The pool is stored in
 * `out`, and you free it with tl_pool_stop.
 *
 * The call blocks until every thread's `on_init` has returned. During that time, no thread of the
 * pool may wait for the caller's loop with tl_remote_call.
 *
 * Fails with -EINVAL if `threads` exceeds TL_POOL_LIMIT. It can also fail with the errors of
 * tl_thread_start. */
int tl_pool_start(tl_ctx *base, size_t threads, const tl_thread_opts *opts, tl_pool **out);

/* Returns the number of loops in a pool, which is at least 1.
 *
 * It may be called from any thread. */
size_t tl_pool_size(const tl_pool *pool);

/* Returns the remote of a pool's next loop, in round-robin order.
 *
 * The reference is borrowed, and is valid until tl_pool_stop. It may be called from any thread. */
tl_remote *tl_pool_next(tl_pool *pool);

/* Returns the remote of the loop in a pool that a hash selects.
 *
 * The loop's index is `hash % tl_pool_size(pool)`. The reference is borrowed, and is valid until
 * tl_pool_stop. It may be called from any thread. */
tl_remote *tl_pool_by_hash(const tl_pool *pool, uint64_t hash);

/* Returns a loop's position in its pool, counting from 0.
 *
 * Returns 0 for a loop that is not in a pool. It may be called from any thread. */
size_t tl_index_in_pool(const tl_ctx *ctx);

/* A function that each loop of a pool runs on its own thread. `index` is the loop's position in the
 * pool. It returns 0, or a negative errno value. */
typedef int tl_pool_fn(tl_ctx *ctx, void *arg, size_t index);

/* Runs a function on each loop of a pool, and blocks until all are done.
 *
 * The loops run `fn` one at a time, in the order of their indices, so `fn` can collect results in
 * `arg` without a lock. If `fn` returns a negative value, the remaining loops are skipped and the
 * call returns that value. The call can also fail with the errors of tl_remote_call.
 *
 * It may be called from any thread except the pool's own threads, where it fails with -EDEADLK. If
 * the pool has no threads and the caller is the base loop's thread, that thread runs `fn` itself.
 */
int tl_pool_call(tl_pool *pool, tl_pool_fn *fn, void *arg);

/* The callback that ends a tl_pool_post. `error` is 0 if every loop ran `fn` successfully.
 * Otherwise it is an error that `fn` returned, or an error that kept a loop from running `fn`, such
 * as -ECANCELED. */
typedef void tl_pool_done_fn(tl_ctx *ctx, void *arg, int error);

/* Asks every loop of a pool to run a function, and does not wait.
 *
 * The loops run `fn` concurrently. When the last has finished, `on_done` runs on one of the loops.
 * `on_done` may be NULL. The call may be made from any thread, including the pool's own threads. On
 * each loop, `fn` runs in order with the other tasks that the calling thread posts to that loop.
 *
 * Fails with -ENOMEM if it cannot allocate memory, and with an error from tl_remote_post if no loop
 * accepted the function. */
int tl_pool_post(tl_pool *pool, tl_pool_fn *fn, tl_pool_done_fn *on_done, void *arg);

/* Stops every thread of a pool, and frees the pool.
 *
 * It may be called before or after the base loop is freed. `pool` may be NULL. The call blocks
 * until the threads have ended. During that time, no thread of the pool may wait for the caller's
 * loop with tl_remote_call.
 *
 * Returns 0, or the first error from a thread's tl_loop_run. It may be called from any thread
 * except the pool's own threads, where it fails with -EDEADLK. */
int tl_pool_stop(tl_pool *pool);

TL_END_DECLS_

#endif
