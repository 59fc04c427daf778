/* Threads that each run a loop, alone or in a pool. They start with every signal blocked. */
#ifndef THINLOOP_THREAD_H
#define THINLOOP_THREAD_H

#include <thinloop/loop.h>
#include <thinloop/remote.h>

TL_BEGIN_DECLS_

/* Called on a new loop's thread before its first turn; `index` is its place in the pool, or 0. A
 * negative result frees the loop and becomes the result of the start. */
typedef int tl_init_fn(tl_ctx *ctx, void *arg, size_t index);

/* Thread flag, in place of a list of CPUs: thread i is pinned to the i-th of the CPUs that the
 * caller may use, starting over after the last. A pinned caller has those of its workers. */
#define TL_THREAD_SPREAD 0x1u

/* How to start a thread, or each thread of a pool. */
typedef struct {
    size_t struct_size;
    tl_init_fn *on_init; /* optional */
    void *arg;
    const char *name; /* optional; a pool appends the index; cut to the kernel's 15 bytes */
    const int *cpus;  /* optional: thread i is pinned to cpus[i % cpu_count] */
    size_t cpu_count;
    /* NULL: the defaults for a lone thread. For a pool, the base loop's options, but with malloc
     * and without TL_SHARE_THREAD and TL_EMBEDDED. A pool that is given no backend has the base
     * loop's. */
    const tl_loop_opts *loop;
    uint64_t flags; /* thread flags */
} tl_thread_opts;

/* Options for an unnamed, unpinned thread. */
static inline tl_thread_opts tl_thread_make(tl_init_fn *on_init, void *arg)
{
    tl_thread_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.on_init = on_init;
    opts.arg = arg;
    return opts;
}

/* A thread with a loop. It frees the loop, and ends, when the loop quits. */
typedef struct tl_thread tl_thread;

/* Starts a thread and waits until its on_init has returned. Any thread; `opts` may be NULL.
 * Errors: those of tl_loop_new, pthread_create and on_init; -EINVAL for a CPU it may not use. */
int tl_thread_start(const tl_thread_opts *opts, tl_thread **out);

/* The thread's remote, borrowed until tl_thread_stop. Any thread. */
tl_remote *tl_thread_remote(const tl_thread *thread);

/* Quits the loop, joins the thread and frees it; NULL is allowed. Returns what tl_loop_run did.
 * Any thread but its own, which gets -EDEADLK. */
int tl_thread_stop(tl_thread *thread);

/* Sets the CPUs of the workers and look-up threads that the loop starts from now on; a count of 0
 * restores the default. That is the CPUs of the loop's thread, unless it is pinned to one. Then it
 * is those that it had before tl_thread_opts pinned it, or else those of the main thread.
 * -EINVAL: a CPU is not from 0 to 1023. If the process may use none of them, they are ignored. */
int tl_set_worker_cpus(tl_ctx *ctx, const int *cpus, size_t count);

/* Loops that share out the work of a base loop. */
typedef struct tl_pool tl_pool;

/* The most threads in a pool. */
#define TL_POOL_LIMIT 4096u

/* Starts `threads` threads, one after another; `opts` may be NULL. With none, the pool's one loop
 * is `base`, and on_init runs on it before this returns. This and tl_pool_stop block the
 * caller, so meanwhile no thread of the pool may wait on it with tl_remote_call. */
int tl_pool_start(tl_ctx *base, size_t threads, const tl_thread_opts *opts, tl_pool **out);

/* The number of loops, at least 1. Any thread. */
size_t tl_pool_size(const tl_pool *pool);

/* Each loop's remote in turn, and the remote of loop `hash % size`: borrowed until tl_pool_stop.
 * Any thread. */
tl_remote *tl_pool_next(tl_pool *pool);
tl_remote *tl_pool_by_hash(const tl_pool *pool, uint64_t hash);

/* A loop's place in its pool, from 0; and 0 for any other loop. Any thread. */
size_t tl_index_in_pool(const tl_ctx *ctx);

/* Runs `fn` on each loop in order, one at a time, and blocks until all have. So it may gather into
 * `arg` with no lock. A negative result ends the round and is returned; other errors as for
 * tl_remote_call. Any thread but the pool's own, which get -EDEADLK; in a pool of no threads, its
 * loop's thread runs `fn` during the call. */
int tl_pool_call(tl_pool *pool, tl_init_fn *fn, void *arg);

/* The end of a tl_pool_post. `error` is 0, or else one that `fn` gave or that kept a loop from
 * running it, as -ECANCELED. */
typedef void tl_pool_done_fn(tl_ctx *ctx, void *arg, int error);

/* Has each loop run `fn`, all at once, and waits for none. `on_done`, unless NULL, follows on one
 * of them when the last has finished. Any thread, the pool's own too; on each loop it keeps its
 * place among that thread's other posts. Errors: -ENOMEM, and those of tl_remote_post if no loop
 * took it. */
int tl_pool_post(tl_pool *pool, tl_init_fn *fn, tl_pool_done_fn *on_done, void *arg);

/* Stops every thread and frees the pool, before or after its base loop; NULL is allowed. Returns
 * the first error of a tl_loop_run. Any thread but the pool's own, which get -EDEADLK. */
int tl_pool_stop(tl_pool *pool);

TL_END_DECLS_

#endif
