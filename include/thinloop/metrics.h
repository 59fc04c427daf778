/* Lets any thread read a loop's counters and latency histograms.
 *
 * Reading the metrics never stops the loop. */
#ifndef THINLOOP_METRICS_H
#define THINLOOP_METRICS_H

#include <thinloop/stats.h>

TL_BEGIN_DECLS_

/* A reference-counted handle on a loop's metrics. Its memory comes from malloc, and it may outlive
 * the loop. */
typedef struct tl_metrics tl_metrics;

/* Starts measuring a loop, and gets a handle on its metrics.
 *
 * Measuring starts no later than the next turn. If the loop is already being measured, the call
 * gets the existing metrics. Either way it stores a new reference in `out`, which you release with
 * tl_metrics_release. */
int tl_metrics_start(tl_ctx *ctx, tl_metrics **out);

/* Stops measuring a loop.
 *
 * The existing metrics keep their last values. A later tl_metrics_start makes new metrics. */
int tl_metrics_stop(tl_ctx *ctx);

/* Releases a reference to a loop's metrics.
 *
 * `metrics` may be NULL. It may be called from any thread. */
void tl_metrics_release(tl_metrics *metrics);

/* Reads a loop's counters and gauges from any thread.
 *
 * `stats` must have come from tl_stats_make. The values are those that the loop published at its
 * latest wait or at the end of its latest turn. They are read one after another, so some of them
 * may come from the loop's next update. */
int tl_metrics_stats(const tl_metrics *metrics, tl_stats *stats);

/* The number of buckets in a histogram. There are eight buckets for each doubling of the duration,
 * up to 18 minutes. The last bucket also counts all longer durations. */
#define TL_HISTOGRAM_BUCKETS 304u

/* A histogram, which counts how often each duration has occurred since tl_metrics_start. */
typedef struct {
    size_t struct_size;
    char name[32];
    uint64_t count;
    int64_t sum_ns, max_ns;
    uint64_t buckets[TL_HISTOGRAM_BUCKETS];
} tl_histogram;

/* Returns an empty tl_histogram for tl_metrics_histogram to fill. */
static inline tl_histogram tl_histogram_make(void)
{
    tl_histogram histogram = TL_ZERO_;
    histogram.struct_size = sizeof histogram;
    return histogram;
}

/* The indices of the histograms, for tl_metrics_histogram. */
enum {
    TL_HISTOGRAM_TURN,  /* "turn": the duration of each turn, without its idle time */
    TL_HISTOGRAM_TIMER, /* "timer": the time from a timer's deadline to its callback */
    TL_HISTOGRAM_TASK,  /* "task": the time from tl_remote_post to the task's callback */
    /* From this index on, there is one histogram for each kind of operation, such as "pread". These
     * histograms are in the order in which the first operation of each kind ended. Each measures
     * the time from submission to the final callback. Streams are not measured, and nor is a
     * tl_send_quietly whose bytes the socket accepted all at once. Any kinds after the first sixty
     * share one histogram, called "other". */
    TL_HISTOGRAM_OPERATIONS,
};

/* Copies one of a loop's histograms.
 *
 * `out` must have come from tl_histogram_make. `index` counts from 0, and the first indices are
 * TL_HISTOGRAM_TURN, TL_HISTOGRAM_TIMER and TL_HISTOGRAM_TASK. It may be called from any thread.
 *
 * Fails with -ENOENT if `index` is past the last histogram. */
int tl_metrics_histogram(const tl_metrics *metrics, size_t index, tl_histogram *out);

/* Returns the longest duration that a histogram's bucket counts.
 *
 * The result is in nanoseconds, and is INT64_MAX for the last bucket. It may be called from any
 * thread. */
int64_t tl_histogram_bound(size_t bucket);

/* Estimates a quantile of a histogram, such as the 99th percentile.
 *
 * Returns a duration that the fraction `share`, such as 0.99, of the recorded durations did not
 * exceed. The result is at most one eighth too long, and is 0 if the histogram is empty.
 *
 * The call takes its counts from `buckets`, not from `count`. To get the quantile of an interval,
 * you can therefore subtract the buckets of an earlier reading from those of a later reading. It
 * may be called from any thread. */
int64_t tl_histogram_quantile(const tl_histogram *histogram, double share);

TL_END_DECLS_

#endif
