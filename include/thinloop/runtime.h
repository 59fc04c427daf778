/* Running threads of your own making, as the simulator does. Programs that only use a loop do not
 * need it.
 *
 * A backend takes over what one loop does. A runtime takes over what has no loop at hand: starting
 * a thread, waiting for one, and the memory that threads share. Its threads take turns on one real
 * thread, and change places only inside `sleep` and inside the backend's `wait`. */
#ifndef THINLOOP_RUNTIME_H
#define THINLOOP_RUNTIME_H

#include <thinloop/loop.h>
#include <thinloop/memory.h>

TL_BEGIN_DECLS_

typedef struct tl_runtime tl_runtime;

/* All that a thread runs. */
typedef void tl_thread_fn(void *arg);

/* Every member is required. */
struct tl_runtime {
    size_t struct_size;
    /* Of every loop that its threads make, bare or wrapped. Naming another, or TL_EMBEDDED, gets
     * -EOPNOTSUPP. It has to run all blocking work itself, since the core's workers are real
     * threads. */
    const tl_backend *backend;

    /* Starts a thread, which does not run until the caller next waits. */
    int (*thread_start)(tl_runtime *self, tl_thread_fn *run, void *arg);
    /* The clock of all its loops. */
    int64_t (*clock)(tl_runtime *self);
    /* Waits for a `wake` with the same key and returns 0, or until `deadline` and returns
     * -ETIMEDOUT. INT64_MAX is no deadline. */
    int (*sleep)(tl_runtime *self, const void *key, int64_t deadline);
    void (*wake)(tl_runtime *self, const void *key);

    /* A block of <thinloop/memory.h> has been made, if `before` is 0; is about to be freed, if
     * `now` is NULL; or has moved. */
    void (*track)(tl_runtime *self, uintptr_t before, void *now);
    void (*at_crash)(tl_runtime *self, void *memory, tl_crash_fn *release);

    /* A call gets -EOPNOTSUPP because this thread has a runtime. */
    void (*on_refusal)(tl_runtime *self, const char *call);
};

/* What the library knows of a thread: which one it is, and tl_current. A new thread's is zeroed,
 * apart from its runtime. */
typedef struct {
    tl_runtime *runtime;
    struct {
        uint64_t number;
        tl_ctx *current;
        uint64_t reserved[2];
    } opaque;
} tl_thread_state;

/* Saves the calling thread's state in `old`, and makes it the thread that `next` describes. */
void tl_thread_state_swap(const tl_thread_state *next, tl_thread_state *old);

/* The calling thread's runtime, or NULL for a real thread. */
tl_runtime *tl_runtime_current(void);

TL_END_DECLS_

#endif
