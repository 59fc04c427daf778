/* An allocator that counts, fails on demand, and checks that only one thread calls it. */
#ifndef TESTS_SUPPORT_MEMORY_H
#define TESTS_SUPPORT_MEMORY_H

#include <pthread.h>

#include <thinloop/loop.h>

/* Start it zeroed. */
typedef struct {
    size_t blocks, bytes; /* now allocated */
    size_t calls;         /* to allocate, refused ones included */
    size_t refused;
    size_t fail_at;   /* refuse the call that brings `calls` to this */
    bool fail_all;    /* refuse every call */
    pthread_t thread; /* that made the first call */
} counted_memory;

/* New memory is filled with a pattern that is not zero. */
tl_allocator counting_allocator(counted_memory *memory);

#endif
