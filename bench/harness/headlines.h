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

/* The backends that a headline has a figure for, up to a NULL. */
extern const char *const headline_backends[];

/* The name of thinloop's row for a headline. */
label headline_row(const headline *of, const char *backend);

/* The subject that a headline compares this row with, or NULL. The two must take turns with each
 * other: a quotient of their ratios to a third subject can be far from the truth. */
const char *headline_peer(const char *row_name);

#endif
