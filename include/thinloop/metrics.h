/* Histograms, and a view of a loop that any thread can read without stopping it. */
#ifndef THINLOOP_METRICS_H
#define THINLOOP_METRICS_H

#include <thinloop/stats.h>

TL_BEGIN_DECLS_

/* A counted handle on a loop's metrics. It comes from malloc, and may outlive the loop. */
typedef struct tl_metrics tl_metrics;

/* Starts measuring, from the next turn on at the latest, unless the loop already is. Gives a new
 * reference to the metrics. */
int tl_metrics_start(tl_ctx *ctx, tl_metrics **out);

/* Stops. The metrics keep their last values, and a later start makes new ones. */
int tl_metrics_stop(tl_ctx *ctx);

/* Gives up a reference, allowing NULL. Any thread. */
void tl_metrics_release(tl_metrics *metrics);

/* The loop's counters and gauges as of its latest wait or end of a turn. They are read one after
 * another, so some may be of the next. Any thread. */
int tl_metrics_stats(const tl_metrics *metrics, tl_stats *stats);

/* A histogram has eight buckets for each doubling, up to 18 minutes. The last takes any more. */
#define TL_HISTOGRAM_BUCKETS 304u

/* How often each duration has been seen since tl_metrics_start. */
typedef struct {
    size_t struct_size;
    char name[32];
    uint64_t count;
    int64_t sum_ns, max_ns;
    uint64_t buckets[TL_HISTOGRAM_BUCKETS];
} tl_histogram;

/* Room for tl_metrics_histogram to fill. */
static inline tl_histogram tl_histogram_make(void)
{
    tl_histogram histogram = TL_ZERO_;
    histogram.struct_size = sizeof histogram;
    return histogram;
}

/* The indices of the histograms. */
enum {
    TL_HISTOGRAM_TURN,  /* "turn": each one's time, without what it spent idle */
    TL_HISTOGRAM_TIMER, /* "timer": from a timer's deadline to its callback */
    TL_HISTOGRAM_TASK,  /* "task": from tl_remote_post to the task's call */
    /* From here on, one for each kind of operation that has ended, such as "pread", in the order
     * of their first. It is the time from submitting to the final callback. Streams and quiet sends
     * that the socket took whole have none. Kinds past the sixtieth share one, "other". */
    TL_HISTOGRAM_OPERATIONS,
};

/* Copies a histogram. -ENOENT: `index` is past the last. Any thread. */
int tl_metrics_histogram(const tl_metrics *metrics, size_t index, tl_histogram *out);

/* The longest duration that a bucket takes. Any thread. */
int64_t tl_histogram_bound(size_t bucket);

/* A duration that a `share` of those seen, such as 0.99, were within: at most an eighth too long,
 * and 0 if there are none. It counts from the buckets, so one reading's may be subtracted from
 * another's. Any thread. */
int64_t tl_histogram_quantile(const tl_histogram *histogram, double share);

TL_END_DECLS_

#endif
