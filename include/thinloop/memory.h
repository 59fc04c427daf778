/* Allocates memory that does not belong to any one loop.
 *
 * In a real process these calls are malloc, calloc, realloc and free. On a simulated host, the host
 * also keeps track of the memory, and a simulated crash frees it. The library uses these calls
 * wherever its manual says "malloc". A program that uses them too can be crashed in the simulator
 * any number of times without a leak. They may be called from any thread. */
#ifndef THINLOOP_MEMORY_H
#define THINLOOP_MEMORY_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* Allocates, resizes or frees memory that a simulated crash can reclaim.
 *
 * tl_malloc, tl_calloc, tl_realloc and tl_free behave like malloc, calloc, realloc and free, except
 * that tl_realloc treats a size of 0 as 1. Free the memory with tl_free, never with free. They may
 * be called from any thread. */
void *tl_malloc(size_t size);
void *tl_calloc(size_t count, size_t size);
void *tl_realloc(void *memory, size_t size);
void tl_free(void *memory);

/* A callback for tl_at_crash. It frees whatever `memory` refers to outside the simulated host's
 * heap, such as another library's objects. */
typedef void tl_crash_fn(void *memory);

/* Sets a callback that runs before a simulated crash frees a block.
 *
 * `memory` must have come from tl_malloc, tl_calloc or tl_realloc. If a simulated crash frees it,
 * `release` is called first. At that point all of the host's memory still exists, but the host has
 * no loop. In a real process this call does nothing. It may be called from any thread. */
void tl_at_crash(void *memory, tl_crash_fn *release);

TL_END_DECLS_

#endif
