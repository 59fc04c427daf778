/* Memory that belongs to no one loop. Any thread may make these calls.
 *
 * In a real process they are malloc, calloc, realloc and free. On a simulated host the memory is
 * also the host's, and a crash frees it. The library uses them wherever its manual says "malloc",
 * and a program that does the same can be crashed any number of times without a leak. */
#ifndef THINLOOP_MEMORY_H
#define THINLOOP_MEMORY_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* As the functions of libc. Give the memory back with tl_free, and never with free. */
void *tl_malloc(size_t size);
void *tl_calloc(size_t count, size_t size);
void *tl_realloc(void *memory, size_t size);
void tl_free(void *memory);

/* Frees what `memory` refers to outside the host's heap, such as another library's objects. */
typedef void tl_crash_fn(void *memory);

/* If a simulated crash frees `memory`, which came from the calls above, `release` is called first.
 * All of the host's memory is still there, but it has no loop. In a real process this does nothing.
 */
void tl_at_crash(void *memory, tl_crash_fn *release);

TL_END_DECLS_

#endif
