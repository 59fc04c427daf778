#include "bench/scenarios/pattern.h"

#include "bench/harness/base.h"

enum {
    PATTERNS = 251
};

const char *pattern(size_t number)
{
    static char bytes[PATTERN_SIZE + PATTERNS];
    static uint64_t random;
    if (random == 0)
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)random_below(&random, 256);
    return bytes + number % PATTERNS;
}
