/* Runtimes, which replace real threads with their own, as the simulator does.
 *
 * Programs that only use a loop do not need this header.
 *
 * A backend takes over what one loop does. A runtime takes over what involves no loop: starting a
 * thread, waiting for a thread, and tracking the memory that threads share. A runtime's threads
 * take turns on one real thread. The runtime switches between them only inside its own `sleep` and
 * inside its backend's `wait`. */
#ifndef THINLOOP_RUNTIME_H
#define THINLOOP_RUNTIME_H

#include <thinloop/loop.h>
#include <thinloop/memory.h>

TL_BEGIN_DECLS_

typedef struct tl_runtime tl_runtime;

/* The main function of a thread. The thread ends when the function returns. */
typedef void tl_thread_fn(void *arg);

/* The table of a runtime's functions. Every member is required. */
struct tl_runtime {
    size_t struct_size;
    /* The backend of every loop that the runtime's threads make, with or without wrappers. Making a
     * loop on another backend, or with TL_EMBEDDED, fails with -EOPNOTSUPP. The backend has to run
     * all blocking work itself, because the core's workers are real threads. */
    const tl_backend *backend;

    /* Starts a thread, which does not run until the calling thread next waits. */
    int (*thread_start)(tl_runtime *self, tl_thread_fn *run, void *arg);
    /* Returns the time on the clock that all of the runtime's loops share. */
    int64_t (*clock)(tl_runtime *self);
    /* Suspends the calling thread. Returns 0 after a `wake` with the same key, or -ETIMEDOUT at
     * `deadline`. A deadline of INT64_MAX means that there is no time limit. */
    int (*sleep)(tl_runtime *self, const void *key, int64_t deadline);
    /* Wakes every thread that is in `sleep` with this key. */
    void (*wake)(tl_runtime *self, const void *key);

    /* Reports a change to a block of memory from <thinloop/memory.h>. If `before` is 0, the block
     * at `now` has just been allocated. If `now` is NULL, the block at `before` is about to be
     * freed. Otherwise the block has been reallocated from `before` to `now`. */
    void (*track)(tl_runtime *self, uintptr_t before, void *now);
    /* Implements tl_at_crash. */
    void (*at_crash)(tl_runtime *self, void *memory, tl_crash_fn *release);

    /* Reports that a call is failing with -EOPNOTSUPP because the calling thread has a runtime.
     * `call` describes the call that was refused. */
    void (*on_refusal)(tl_runtime *self, const char *call);
};

/* The library's state for one thread: its runtime, its identity and the value of tl_current. For a
 * new thread, zero the struct and set `runtime`. */
typedef struct {
    tl_runtime *runtime;
    struct {
        uint64_t number;
        tl_ctx *current;
        uint64_t reserved[2];
    } opaque;
} tl_thread_state;

/* Switches the library's thread-local state to that of another thread.
 *
 * It saves the current state in `old`, and then loads `next`. From then on the library treats the
 * caller as the thread that `next` describes. A runtime calls it at each switch between threads. */
void tl_thread_state_swap(const tl_thread_state *next, tl_thread_state *old);

/* Returns the calling thread's runtime, or NULL on a real thread. */
tl_runtime *tl_runtime_current(void);

TL_END_DECLS_

#endif
