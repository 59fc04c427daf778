/* The bytes that the loads send and check. */
#ifndef BENCH_SCENARIOS_PATTERN_H
#define BENCH_SCENARIOS_PATTERN_H

#include <stddef.h>

enum {
    PATTERN_SIZE = 128 * 1024
};

/* PATTERN_SIZE random bytes, the same in every process. Neighbouring numbers get different ones, so
 * that a mix-up shows. */
const char *pattern(size_t number);

#endif
