/* Starting and stopping a loop's metrics, and reading them from any thread. */
#include "core/base/metrics.h"

#include <string.h>

#include <thinloop/memory.h>

#include "core/loop/observe/observe.h"
#include "core/thread/remote.h"

void tl__metrics_publish(tl_ctx *ctx)
{
    tl_stats now = tl__stats_of(ctx);
    uint64_t words[STATS_WORDS];
    memcpy(words, &now, sizeof now);
    for (size_t i = 0; i < STATS_WORDS; i++)
        atomic_store_explicit(&ctx->instruments.metrics->stats[i], words[i], memory_order_relaxed);
}

static void set_metrics(tl_ctx *ctx, tl_metrics *metrics)
{
    ctx->instruments.metrics = metrics;
    if (ctx->mailbox.remote)
        atomic_store(&ctx->mailbox.remote->times_posts, metrics != NULL);
    instruments_changed(ctx);
}

static int open_metrics(tl_ctx *ctx)
{
    static const char names[TL_HISTOGRAM_OPERATIONS][HISTOGRAM_NAME_SIZE] = {
        [TL_HISTOGRAM_TURN] = "turn", [TL_HISTOGRAM_TIMER] = "timer", [TL_HISTOGRAM_TASK] = "task"};
    tl_metrics *metrics = tl_calloc(1, sizeof *metrics);
    if (!metrics)
        return -ENOMEM;
    for (size_t i = 0; i < TL_HISTOGRAM_OPERATIONS; i++)
        memcpy(metrics->histograms[i].name, names[i], sizeof names[i]);
    metrics->count = TL_HISTOGRAM_OPERATIONS;
    metrics->references = 1;
    set_metrics(ctx, metrics);
    tl__metrics_publish(ctx);
    return 0;
}

int tl_metrics_start(tl_ctx *ctx, tl_metrics **out)
{
    int error = check_open(ctx);
    if (error || (!ctx->instruments.metrics && (error = open_metrics(ctx))))
        return error;
    *out = ctx->instruments.metrics;
    (*out)->references++;
    return 0;
}

int tl_metrics_stop(tl_ctx *ctx)
{
    if (!on_thread(ctx))
        return -EPERM;
    tl_metrics *metrics = ctx->instruments.metrics;
    if (metrics)
        tl__metrics_publish(ctx);
    set_metrics(ctx, NULL);
    tl_metrics_release(metrics);
    return 0;
}

void tl_metrics_release(tl_metrics *metrics)
{
    if (metrics && atomic_fetch_sub(&metrics->references, 1) == 1)
        tl_free(metrics);
}

int tl_metrics_stats(const tl_metrics *metrics, tl_stats *stats)
{
    uint64_t words[STATS_WORDS];
    for (size_t i = 0; i < STATS_WORDS; i++)
        words[i] = atomic_load_explicit(&metrics->stats[i], memory_order_relaxed);
    return tl__copy_out(stats, words, sizeof words);
}

int tl_metrics_histogram(const tl_metrics *metrics, size_t index, tl_histogram *out)
{
    if (index >= atomic_load_explicit(&metrics->count, memory_order_acquire))
        return -ENOENT;
    tl_histogram now = tl_histogram_make();
    tl__histogram_read(&metrics->histograms[index], &now);
    return tl__copy_out(out, &now, sizeof now);
}
