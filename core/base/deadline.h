/* Arithmetic on times. */
#ifndef THINLOOP_CORE_BASE_DEADLINE_H
#define THINLOOP_CORE_BASE_DEADLINE_H

#include <stdint.h>

/* A time and a span that is not negative added, stopping at the end of time. */
static inline int64_t time_add(int64_t time, int64_t span)
{
    int64_t sum;
    return __builtin_add_overflow(time, span, &sum) ? INT64_MAX : sum;
}

#endif
