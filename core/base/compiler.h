/* What C lacks. This needs nothing of the core, so the TCP layer and the backends use it too. */
#ifndef THINLOOP_CORE_BASE_COMPILER_H
#define THINLOOP_CORE_BASE_COMPILER_H

#include <stddef.h>

/* Just after a system call the processor knows few branches, and guesses that none is taken. */
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum {
    CACHE_LINE = 64
};

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define PACKED __attribute__((packed)) /* of an enum: it takes one byte */

/* The struct of `type` whose `member` is at `pointer`. */
#define container_of(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Requests and struct msghdr have one pointer for both directions. Nothing writes through this. */
static inline void *writable(const void *source)
{
    union {
        const void *source;
        void *data;
    } pointer = {source};
    return pointer.data;
}

#endif
