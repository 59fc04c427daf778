#include "tests/support/memory.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/test.h"

typedef union {
    size_t size;
    max_align_t align;
} prefix;

static void *counted_alloc(void *arg, size_t size)
{
    counted_memory *memory = arg;
    if (memory->calls++ == 0)
        memory->thread = pthread_self();
    EXPECT(pthread_equal(memory->thread, pthread_self()));
    if (memory->fail_all || memory->calls == memory->fail_at) {
        memory->refused++;
        return NULL;
    }
    prefix *block = malloc(sizeof *block + size);
    EXPECT(block != NULL);
    block->size = size;
    memory->blocks++;
    memory->bytes += size;
    return memset(block + 1, 0xa5, size);
}

static void counted_free(void *arg, void *data)
{
    counted_memory *memory = arg;
    EXPECT(data != NULL);
    EXPECT(pthread_equal(memory->thread, pthread_self()));
    prefix *block = (prefix *)data - 1;
    memory->blocks--;
    memory->bytes -= block->size;
    /* So that a late read goes wrong even without a sanitizer. */
    explicit_bzero(data, block->size);
    free(block);
}

tl_allocator counting_allocator(counted_memory *memory)
{
    return (tl_allocator){counted_alloc, counted_free, memory};
}
