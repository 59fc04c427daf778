/* Making, running, embedding and freeing a loop. */
#ifndef THINLOOP_LOOP_H
#define THINLOOP_LOOP_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A way of waiting for the kernel. <thinloop/backend.h> has its definition. */
typedef struct tl_backend tl_backend;

/* The first member, `base`, of each backend's own options struct. */
typedef struct {
    size_t struct_size;  /* of the whole struct */
    const char *backend; /* the name of the backend that it is for */
} tl_backend_opts;

/* Where a loop's memory comes from. Called only on the loop's thread. */
typedef struct {
    void *(*alloc)(void *arg, size_t size); /* aligned as by malloc; NULL on failure */
    void (*free)(void *arg, void *memory);  /* never given NULL */
    void *arg;
} tl_allocator;

/* Loop flags. */
#define TL_SHARE_THREAD 0x1u  /* exempt from one loop per thread, and never tl_current */
#define TL_EMBEDDED 0x2u      /* will run inside another loop: see tl_loop_fd */
#define TL_TIME_IDLE 0x4u     /* measure tl_stats.idle_ns, for two clock reads a turn */
#define TL_ADAPTIVE_SPIN 0x8u /* spin as tl_spin_adaptive does, with spin_ns as the limit */

/* The most that the two numbers of workers, and tl_loop_opts.max_batch, may be. */
#define TL_WORKERS_LIMIT 64u
#define TL_BATCH_LIMIT 0x100000u

/* How to make a loop. Zero always means the default. */
typedef struct {
    size_t struct_size;
    const tl_backend *backend;           /* NULL: choose, as tl_loop_new describes */
    const tl_backend_opts *backend_opts; /* needs .backend; copied */
    tl_allocator allocator;              /* both functions, or neither for malloc */
    int64_t spin_ns;      /* busy-poll this long before sleeping; TL_FOREVER: never sleep */
    uint32_t flags;       /* loop flags */
    uint32_t batch;       /* events taken per turn at first (64); doubles when a wait fills it */
    uint32_t max_batch;   /* where the doubling stops (4096, or .batch if that is more) */
    uint32_t max_workers; /* threads for blocking work, and as many for sending files (8) */
    size_t max_posted;    /* posted tasks not yet begun, before -EAGAIN (no bound) */
    /* Threads for tl_work with TL_OP_BACKGROUND, and as many for I/O with it (2). */
    size_t max_background_workers;
} tl_loop_opts;

/* The default options. */
static inline tl_loop_opts tl_loop_defaults(void)
{
    tl_loop_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    return opts;
}

/* The linked backend called "epoll", "io_uring" or "poll", or NULL. Check for that: in
 * tl_loop_opts it would mean any backend. Any thread. */
const tl_backend *tl_backend_find(const char *name);

/* The linked backends, best first; NULL past the last. Any thread. */
const tl_backend *tl_backend_at(size_t index);

/* A backend's name. Any thread. */
const char *tl_backend_name(const tl_backend *backend);

/* Makes a loop that belongs to the calling thread. `opts` may be NULL.
 *
 * A backend that is named, in `opts` or else by the variable THINLOOP_BACKEND, works or fails with
 * the kernel's error. Otherwise the loop takes the first of tl_backend_at that works here. On a
 * simulated host it is always the simulator, and `opts` may name no other.
 *
 * -EEXIST: this thread has a loop. -ENOENT: THINLOOP_BACKEND names no linked backend.
 * -EOPNOTSUPP: the backend or the kernel lacks something that `opts` asks for. */
int tl_loop_new(const tl_loop_opts *opts, tl_loop **out);

/* Runs turns until tl_quit, then returns 0; or returns the error that kept the backend from
 * waiting, after which the loop may be run again. -EBUSY from a callback. */
int tl_loop_run(tl_loop *loop);

/* Runs one turn, waiting up to `timeout_ns` (0: not at all; TL_FOREVER) for something to do.
 * Returns the number of event, completion, timer and task callbacks that it ran. It pays no heed
 * to tl_quit, which stays pending for tl_loop_run. -EBUSY from a callback. */
int tl_loop_run_once(tl_loop *loop, int64_t timeout_ns);

/* Cancels tasks, timers and operations, waits for those that cannot be cancelled, drops hooks and
 * then subscribers, newest first, and frees the loop. NULL is allowed. -EBUSY from a callback.
 * It does not wait for a look-up of a name: see tl_resolve.
 * Should the backend keep failing while operations are in flight, their memory cannot be freed
 * safely: its error is returned, and the only thing left to do with the loop is to free it again.
 *
 * This is the one call that a forked child may make on a loop that it inherited. There it runs no
 * callback and frees no memory; it only closes the loop's fds, owned ones included, and unmaps. */
int tl_loop_free(tl_loop *loop);

/* The narrow handle on `loop`. There is no way back. Any thread. */
tl_ctx *tl_loop_ctx(tl_loop *loop);

/* Makes tl_loop_run return when this turn ends; outside a run, makes the next return at once. */
int tl_quit(tl_ctx *ctx);

/* The backend under a loop, and a sentence on why it was taken. Any thread. */
const tl_backend *tl_backend_of(const tl_ctx *ctx);
const char *tl_backend_reason(const tl_ctx *ctx);

/* The calling thread's loop, or NULL. */
tl_ctx *tl_current(void);

/* Whether the calling thread is the loop's. Any thread. */
bool tl_on_loop_thread(const tl_ctx *ctx);

/* Keeps a pointer of yours with the loop. `on_drop`, unless NULL, gets it back: during the call
 * that replaces it with another, or in tl_loop_free after every other callback. */
int tl_set_user_data(tl_ctx *ctx, void *data, tl_drop_fn *on_drop);

/* That pointer, or NULL. */
void *tl_user_data(tl_ctx *ctx);

/* Memory from the loop's allocator, for layers built on the loop: NULL on failure. Give it back,
 * before tl_loop_free returns, with tl_dealloc, which allows NULL. */
void *tl_alloc(tl_ctx *ctx, size_t size);
void tl_dealloc(tl_ctx *ctx, void *memory);

/* The fd of a TL_EMBEDDED loop (else -EINVAL), the same for all its life. The outer loop repeats:
 *
 *     tl_loop_prepare(loop, &timeout_ns);
 *     sleep until the fd is readable, level-triggered, or the timeout has passed;
 *     tl_loop_run_once(loop, 0); */
int tl_loop_fd(tl_loop *loop);

/* Readies a TL_EMBEDDED loop (else -EINVAL) for the outer loop's sleep: runs the hooks that come
 * before one, hands the kernel what is queued, and sets how long the sleep may last (TL_FOREVER:
 * no limit). Whatever is added after this call makes the fd readable. -EBUSY from a callback. */
int tl_loop_prepare(tl_loop *loop, int64_t *timeout_ns);

/* C only warns when a tl_ctx is passed for a tl_loop. These make it an error. */
#ifndef __cplusplus
#define TL_OWNER_(loop) _Generic((loop), tl_loop * : (loop), void * : (loop))
#define tl_loop_run(loop) tl_loop_run(TL_OWNER_(loop))
#define tl_loop_run_once(loop, timeout_ns) tl_loop_run_once(TL_OWNER_(loop), timeout_ns)
#define tl_loop_prepare(loop, timeout_ns) tl_loop_prepare(TL_OWNER_(loop), timeout_ns)
#define tl_loop_free(loop) tl_loop_free(TL_OWNER_(loop))
#endif

TL_END_DECLS_

#endif
