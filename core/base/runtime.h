/* The calling thread, which may be a runtime's. */
#ifndef THINLOOP_CORE_BASE_RUNTIME_H
#define THINLOOP_CORE_BASE_RUNTIME_H

#include <thinloop/runtime.h>

#define INITIAL_EXEC __attribute__((tls_model("initial-exec")))

/* These three are all of the library's thread-local state, and tl_thread_state_swap changes them.
 */

/* Numbers the threads that have made a loop; 0 in others. Unlike a pthread_t it is never reused. */
extern _Thread_local uint64_t tl__thread INITIAL_EXEC;
extern _Thread_local tl_ctx *tl__current INITIAL_EXEC;
extern _Thread_local tl_runtime *tl__runtime INITIAL_EXEC;

/* A clock that every thread can read: the runtime's, or else the system's. */
int64_t tl__shared_clock(void);

/* aligned_alloc, for memory that tl_free takes back. */
void *tl__aligned_alloc(size_t alignment, size_t size);

#endif
