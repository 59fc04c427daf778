/* The inside of a tl_metrics. Only the loop's thread writes, so it needs no locked instruction. */
#ifndef THINLOOP_CORE_BASE_METRICS_H
#define THINLOOP_CORE_BASE_METRICS_H

#include <stdatomic.h>

#include <thinloop/metrics.h>

enum {
    HISTOGRAM_LIMIT = 64,
    HISTOGRAM_NAME_SIZE = sizeof((tl_histogram *)0)->name,
    STATS_WORDS = sizeof(tl_stats) / sizeof(uint64_t),
};

struct histogram {
    char name[HISTOGRAM_NAME_SIZE];
    _Atomic int64_t sum_ns, max_ns;
    _Atomic uint64_t buckets[TL_HISTOGRAM_BUCKETS];
};

struct tl_metrics {
    _Atomic size_t references;
    _Atomic uint64_t stats[STATS_WORDS];
    struct histogram *by_kind[64]; /* of request; NULL until one has ended */
    _Atomic size_t count;          /* of the histograms that have a name */
    struct histogram histograms[HISTOGRAM_LIMIT];
};

/* Counts a duration. A negative one counts as 0. */
void tl__histogram_add(struct histogram *histogram, int64_t duration_ns);

/* Fills in all of `out` but its size. Any thread. */
void tl__histogram_read(const struct histogram *histogram, tl_histogram *out);

/* The histogram of the operations of that name, which the first call starts. */
struct histogram *tl__histogram_named(tl_metrics *metrics, const char *name);

#endif
