/* OpenSSL's allocator, which counts its large blocks and fails when it is told to. */
#ifndef TESTS_TLS_OPENSSL_MEMORY_H
#define TESTS_TLS_OPENSSL_MEMORY_H

#include <stdbool.h>

/* How many of OpenSSL's blocks could hold a whole record. */
int record_buffer_count(void);

typedef struct {
    bool is_counting;
    long count;   /* of the allocations that were asked for while it was counting */
    long failing; /* the one that fails, from 1; or 0 */
} allocation_plan;

/* For tests with one thread. */
extern allocation_plan allocations;

#endif
