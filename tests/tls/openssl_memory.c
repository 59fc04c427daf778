#include "tests/tls/openssl_memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <openssl/crypto.h>
#include <openssl/ssl.h>

allocation_plan allocations;
static atomic_int large_blocks;

int record_buffer_count(void)
{
    return large_blocks;
}

/* It is relaxed, so that it hides no race from TSan. */
static void *tally(void *block, int change)
{
    if (block && malloc_usable_size(block) >= SSL3_RT_MAX_PLAIN_LENGTH)
        atomic_fetch_add_explicit(&large_blocks, change, memory_order_relaxed);
    return block;
}

static void release(void *block, const char *file, int line)
{
    (void)file, (void)line;
    free(tally(block, -1));
}

static void *resize(void *block, size_t size, const char *file, int line)
{
    if (!size) {
        release(block, file, line);
        return NULL;
    }
    if (allocations.is_counting && ++allocations.count == allocations.failing)
        return NULL;
    return tally(realloc(tally(block, -1), size), 1);
}

static void *allocate(size_t size, const char *file, int line)
{
    return resize(NULL, size, file, line);
}

/* OpenSSL takes an allocator only before its first allocation. */
__attribute__((constructor(101))) static void install(void)
{
    if (!CRYPTO_set_mem_functions(allocate, resize, release))
        abort();
}
