/* The figures that a user chooses by: for each kind of work, thinloop beside libuv at its best, or
 * beside libevent where libuv lacks the feature. */
#ifndef BENCH_HARNESS_HEADLINES_H
#define BENCH_HARNESS_HEADLINES_H

#include "bench/harness/base.h"

typedef struct {
    const char *work;   /* NULL past the last */
    const char *column; /* as SCENARIO/COLUMN */
    const char *peer;
    const char *suffix; /* of thinloop's subjects */
} headline;

extern const headline headlines[];

/* The name of thinloop's row for a headline. */
label headline_row(const headline *of, const char *backend);

#endif
