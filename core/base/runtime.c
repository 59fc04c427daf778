/* What the library knows of the calling thread, and the memory that threads share. */
#include "core/base/runtime.h"

#include <stdlib.h>

#include "core/base/ctx.h"

_Thread_local uint64_t tl__thread INITIAL_EXEC;
_Thread_local tl_ctx *tl__current INITIAL_EXEC;
_Thread_local tl_runtime *tl__runtime INITIAL_EXEC;

bool tl_on_loop_thread(const tl_ctx *ctx)
{
    return on_thread(ctx);
}

tl_ctx *tl_current(void)
{
    return tl__current;
}

tl_runtime *tl_runtime_current(void)
{
    return tl__runtime;
}

void tl_thread_state_swap(const tl_thread_state *next, tl_thread_state *old)
{
    old->runtime = tl__runtime;
    old->opaque.number = tl__thread;
    old->opaque.current = tl__current;
    tl__runtime = next->runtime;
    tl__thread = next->opaque.number;
    tl__current = next->opaque.current;
}

int64_t tl__shared_clock(void)
{
    return tl__runtime ? tl__runtime->clock(tl__runtime) : tl__monotonic_ns();
}

static void *tracked(uintptr_t before, void *now)
{
    if (unlikely(tl__runtime) && now)
        tl__runtime->track(tl__runtime, before, now);
    return now;
}

void *tl_malloc(size_t size)
{
    return tracked(0, malloc(size));
}

void *tl_calloc(size_t count, size_t size)
{
    return tracked(0, calloc(count, size));
}

void *tl__aligned_alloc(size_t alignment, size_t size)
{
    return tracked(0, aligned_alloc(alignment, size));
}

/* With a size of 0, some libcs would free the memory and others not. */
void *tl_realloc(void *memory, size_t size)
{
    volatile uintptr_t before = (uintptr_t)memory; /* or gcc 12 takes it for a use after free */
    void *now = realloc(memory, size ? size : 1);
    return tracked(before, now);
}

void tl_free(void *memory)
{
    if (unlikely(tl__runtime) && memory)
        tl__runtime->track(tl__runtime, (uintptr_t)memory, NULL);
    free(memory);
}

void tl_at_crash(void *memory, tl_crash_fn *release)
{
    if (tl__runtime)
        tl__runtime->at_crash(tl__runtime, memory, release);
}
