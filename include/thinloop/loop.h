/* Makes, runs, embeds and frees a loop. */
#ifndef THINLOOP_LOOP_H
#define THINLOOP_LOOP_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A backend is the mechanism by which a loop waits for the kernel, such as epoll or io_uring. The
 * struct is defined in <thinloop/backend.h>. */
typedef struct tl_backend tl_backend;

/* Each backend's own options struct begins with this struct, as a member called `base`. */
typedef struct {
    size_t struct_size;  /* the size of the backend's whole options struct */
    const char *backend; /* the name of the backend that the options are for */
} tl_backend_opts;

/* The source of a loop's memory. Its functions are called only on the loop's thread. */
typedef struct {
    /* Returns memory that is aligned as malloc's is, or NULL on failure. */
    void *(*alloc)(void *arg, size_t size);
    /* Frees memory that came from `alloc`. `memory` is never NULL. */
    void (*free)(void *arg, void *memory);
    void *arg; /* passed to both functions */
} tl_allocator;

/* Loop flag: the loop does not count towards the limit of one loop per thread, and tl_current never
 * returns it. */
#define TL_SHARE_THREAD 0x1u

/* Loop flag: the loop will run inside another event loop. See tl_loop_fd. */
#define TL_EMBEDDED 0x2u

/* Loop flag: the loop measures tl_stats.idle_ns, at a cost of two clock reads per turn. */
#define TL_TIME_IDLE 0x4u

/* Loop flag: the loop spins as tl_spin_adaptive describes, with `spin_ns` as the limit. */
#define TL_ADAPTIVE_SPIN 0x8u

/* The largest allowed value of `max_workers` and `max_background_workers` in tl_loop_opts. */
#define TL_WORKERS_LIMIT 64u

/* The largest allowed value of tl_loop_opts.max_batch. */
#define TL_BATCH_LIMIT 0x100000u

/* The options for tl_loop_new. A field that is zero has its default. */
typedef struct {
    size_t struct_size;
    /* The backend to use. If it is NULL, a backend is chosen as tl_loop_new describes. */
    const tl_backend *backend;
    /* The backend's own options, which are copied. They require `backend` to be set. */
    const tl_backend_opts *backend_opts;
    /* Set both of the allocator's functions, or set neither to use malloc. */
    tl_allocator allocator;
    /* How long the loop busy-polls before it sleeps. With TL_FOREVER it never sleeps. */
    int64_t spin_ns;
    uint32_t flags; /* loop flags, such as TL_EMBEDDED */
    /* How many events the loop takes per turn at first (default: 64, or `max_batch` if that is
     * less). The number doubles whenever a wait fills the batch. */
    uint32_t batch;
    /* The size at which the batch stops doubling (default: 4096, or `batch` if that is more). */
    uint32_t max_batch;
    /* The limit on threads for blocking work (default: 8). The loop may start as many again for
     * sending files. */
    uint32_t max_workers;
    /* How many posted tasks may be waiting to begin before a post fails with -EAGAIN (default: no
     * limit). */
    size_t max_posted;
    /* The limit on threads for tl_work with TL_OP_BACKGROUND (default: 2). The loop may start as
     * many again for I/O with that flag. */
    size_t max_background_workers;
} tl_loop_opts;

/* Returns the default options for tl_loop_new. */
static inline tl_loop_opts tl_loop_defaults(void)
{
    tl_loop_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    return opts;
}

/* Finds a backend by its name.
 *
 * The names are "epoll", "io_uring" and "poll". Returns NULL if no backend of that name is linked
 * into the program. Check for NULL, because a NULL backend in tl_loop_opts lets the loop choose any
 * backend. It may be called from any thread. */
const tl_backend *tl_backend_find(const char *name);

/* Lists the backends that are linked into the program, best first.
 *
 * Returns the backend at `index`, counting from 0, or NULL if `index` is past the last backend. It
 * may be called from any thread. */
const tl_backend *tl_backend_at(size_t index);

/* Returns the name of a backend.
 *
 * It may be called from any thread. */
const char *tl_backend_name(const tl_backend *backend);

/* Makes a loop that belongs to the calling thread.
 *
 * `opts` may be NULL for the defaults. The loop is stored in `out`. Free it with tl_loop_free.
 *
 * The loop uses the backend that `opts` names, or else the backend that the environment variable
 * THINLOOP_BACKEND names. If a named backend does not work, the call fails with the kernel's error
 * and tries no other. If no backend is named, the loop uses the first that works on this system, in
 * the order of tl_backend_at. On a simulated host the backend is always the simulator, and `opts`
 * must not name another.
 *
 * Errors:
 *
 *     -EEXIST      This thread already has a loop, and neither loop has
 *                  TL_SHARE_THREAD.
 *     -ENOENT      THINLOOP_BACKEND names a backend that is not linked.
 *     -EOPNOTSUPP  The backend or the kernel lacks something that `opts`
 *                  asks for.
 *     -EINVAL      An option is invalid or exceeds its limit. */
int tl_loop_new(const tl_loop_opts *opts, tl_loop **out);

/* Runs a loop until tl_quit is called.
 *
 * Returns 0 after tl_quit. If the backend fails to wait, the call returns the backend's error, and
 * the loop may then be run again. Fails with -EBUSY if it is called from a callback. */
int tl_loop_run(tl_loop *loop);

/* Runs one turn of a loop.
 *
 * The turn waits up to `timeout_ns` for something to do. With 0 it does not wait, and with
 * TL_FOREVER it waits without a limit. This call ignores tl_quit, whose request stays pending for
 * tl_loop_run.
 *
 * Returns the number of event, completion, timer and task callbacks that ran, or a negative errno.
 * Fails with -EBUSY if it is called from a callback. */
int tl_loop_run_once(tl_loop *loop, int64_t timeout_ns);

/* Frees a loop and everything that it still holds.
 *
 * It cancels the loop's tasks, timers and operations, and waits for the operations that cannot be
 * cancelled. It does not wait for a name look-up (see tl_resolve). It then drops the hooks and
 * after them the subscribers, newest first, and frees the loop. `loop` may be NULL.
 *
 * Fails with -EBUSY if it is called from a callback. If the backend keeps failing while operations
 * are in flight, their memory cannot be freed safely, and the call returns the backend's error.
 * After that error, the only thing that you may do with the loop is to call tl_loop_free again.
 *
 * This is the only call that a forked child may make on a loop that it inherited. In the child it
 * runs no callback and frees no memory. It only closes the loop's fds, including those that
 * subscribers own, and removes the loop's memory mappings. */
int tl_loop_free(tl_loop *loop);

/* Returns the tl_ctx of a loop, which is the handle that most calls take.
 *
 * There is no way to get the tl_loop back from a tl_ctx. It may be called from any thread. */
tl_ctx *tl_loop_ctx(tl_loop *loop);

/* Makes tl_loop_run return at the end of the current turn.
 *
 * If tl_loop_run is not running, the next call of tl_loop_run returns at once. */
int tl_quit(tl_ctx *ctx);

/* Returns the backend that a loop uses.
 *
 * It may be called from any thread. */
const tl_backend *tl_backend_of(const tl_ctx *ctx);

/* Returns a sentence that says why a loop's backend was chosen.
 *
 * The string belongs to the loop. It may be called from any thread. */
const char *tl_backend_reason(const tl_ctx *ctx);

/* Returns the calling thread's loop, or NULL if the thread has none.
 *
 * It never returns a loop that was made with TL_SHARE_THREAD. */
tl_ctx *tl_current(void);

/* Returns whether the calling thread is the one that a loop belongs to.
 *
 * It may be called from any thread. */
bool tl_on_loop_thread(const tl_ctx *ctx);

/* Stores a pointer of yours with a loop.
 *
 * tl_user_data returns the pointer. `on_drop` may be NULL. Otherwise it is called with `data`,
 * either during the call that replaces `data` with a different pointer, or in tl_loop_free after
 * every other callback. */
int tl_set_user_data(tl_ctx *ctx, void *data, tl_drop_fn *on_drop);

/* Returns the pointer that tl_set_user_data stored with a loop.
 *
 * Returns NULL if no pointer has been stored. */
void *tl_user_data(tl_ctx *ctx);

/* Allocates memory from a loop's allocator.
 *
 * It is meant for layers that are built on the loop. Returns NULL on failure. You must free the
 * memory with tl_dealloc before tl_loop_free returns. */
void *tl_alloc(tl_ctx *ctx, size_t size);

/* Frees memory that came from tl_alloc.
 *
 * `memory` may be NULL. */
void tl_dealloc(tl_ctx *ctx, void *memory);

/* Returns the fd that an outer event loop watches for an embedded loop.
 *
 * The fd stays the same for the life of the loop. The outer loop repeats these steps:
 *
 *     tl_loop_prepare(loop, &timeout_ns);
 *     sleep until the fd is readable (level-triggered) or the timeout expires;
 *     tl_loop_run_once(loop, 0);
 *
 * Fails with -EINVAL if the loop was not made with TL_EMBEDDED. */
int tl_loop_fd(tl_loop *loop);

/* Prepares an embedded loop for the outer event loop's sleep.
 *
 * It runs the hooks that come before a sleep, submits the queued work to the kernel, and stores in
 * `timeout_ns` how long the outer loop may sleep. TL_FOREVER means that there is no limit. Any work
 * that is added after this call makes the fd from tl_loop_fd readable.
 *
 * Fails with -EINVAL if the loop was not made with TL_EMBEDDED, and with -EBUSY if it is called
 * from a callback. */
int tl_loop_prepare(tl_loop *loop, int64_t *timeout_ns);

/* A C compiler only warns when a tl_ctx is passed where a tl_loop is expected. These macros make
 * that mistake an error. */
#ifndef __cplusplus
#define TL_OWNER_(loop) _Generic((loop), tl_loop * : (loop), void * : (loop))
#define tl_loop_run(loop) tl_loop_run(TL_OWNER_(loop))
#define tl_loop_run_once(loop, timeout_ns) tl_loop_run_once(TL_OWNER_(loop), timeout_ns)
#define tl_loop_prepare(loop, timeout_ns) tl_loop_prepare(TL_OWNER_(loop), timeout_ns)
#define tl_loop_free(loop) tl_loop_free(TL_OWNER_(loop))
#endif

TL_END_DECLS_

#endif
