/* Histograms. A bucket's number is a small float: the exponent, and then three bits of mantissa. */
#include <string.h>

#include "core/base/deadline.h"
#include "core/base/metrics.h"

enum {
    MANTISSA_BITS = 3,
    PER_DOUBLING = 1 << MANTISSA_BITS,
    LAST_BUCKET = TL_HISTOGRAM_BUCKETS - 1,
};

#define LOAD(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define STORE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

static size_t bucket_of(uint64_t duration_ns)
{
    size_t shift = (size_t)(63 - MANTISSA_BITS - __builtin_clzll(duration_ns | PER_DOUBLING));
    size_t bucket = shift * PER_DOUBLING + (duration_ns >> shift);
    return bucket < LAST_BUCKET ? bucket : LAST_BUCKET;
}

int64_t tl_histogram_bound(size_t bucket)
{
    if (bucket >= LAST_BUCKET)
        return INT64_MAX;
    size_t shift = bucket < PER_DOUBLING ? 0 : bucket / PER_DOUBLING - 1;
    return (int64_t)((bucket - shift * PER_DOUBLING + 1) << shift) - 1;
}

void tl__histogram_add(struct histogram *histogram, int64_t duration_ns)
{
    if (duration_ns < 0)
        duration_ns = 0;
    STORE(histogram->sum_ns, time_add(LOAD(histogram->sum_ns), duration_ns));
    if (duration_ns > LOAD(histogram->max_ns))
        STORE(histogram->max_ns, duration_ns);
    /* Last, so that a reader's maximum covers all that it has counted. */
    _Atomic uint64_t *bucket = &histogram->buckets[bucket_of((uint64_t)duration_ns)];
    atomic_store_explicit(bucket, LOAD(*bucket) + 1, memory_order_release);
}

void tl__histogram_read(const struct histogram *histogram, tl_histogram *out)
{
    memcpy(out->name, histogram->name, sizeof out->name);
    out->count = 0;
    for (size_t i = 0; i < TL_HISTOGRAM_BUCKETS; i++) {
        out->buckets[i] = atomic_load_explicit(&histogram->buckets[i], memory_order_acquire);
        out->count += out->buckets[i];
    }
    out->sum_ns = LOAD(histogram->sum_ns);
    out->max_ns = LOAD(histogram->max_ns);
}

int64_t tl_histogram_quantile(const tl_histogram *histogram, double share)
{
    uint64_t count = 0, within = 0;
    for (size_t i = 0; i < TL_HISTOGRAM_BUCKETS; i++)
        count += histogram->buckets[i];
    for (size_t i = 0; i < TL_HISTOGRAM_BUCKETS; i++) {
        within += histogram->buckets[i];
        if (within && (double)within >= share * (double)count) {
            int64_t bound = tl_histogram_bound(i);
            return bound < histogram->max_ns ? bound : histogram->max_ns;
        }
    }
    return count ? histogram->max_ns : 0;
}

struct histogram *tl__histogram_named(tl_metrics *metrics, const char *name)
{
    size_t count = LOAD(metrics->count);
    for (size_t i = TL_HISTOGRAM_OPERATIONS; i < count; i++)
        if (i == HISTOGRAM_LIMIT - 1 || strcmp(metrics->histograms[i].name, name) == 0)
            return &metrics->histograms[i];
    if (count == HISTOGRAM_LIMIT - 1)
        name = "other";
    memcpy(metrics->histograms[count].name, name, strnlen(name, HISTOGRAM_NAME_SIZE - 1));
    atomic_store_explicit(&metrics->count, count + 1, memory_order_release);
    return &metrics->histograms[count];
}
