/* Reads a loop's counters, and reports slow callbacks and slow turns. */
#ifndef THINLOOP_STATS_H
#define THINLOOP_STATS_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A loop's counters and gauges. The counters, from `turns` to `completions`, are totals since the
 * loop was made. The gauges, from `subscribers` on, are current values. */
typedef struct {
    size_t struct_size;
    uint64_t turns;
    uint64_t events;      /* calls of subscribers' handlers */
    uint64_t waits;       /* times that the backend was asked for events, other than in a spin */
    uint64_t syscalls;    /* system calls on the loop's thread to wait, register, run operations */
    uint64_t spins;       /* rounds of busy-polling */
    uint64_t wakeups;     /* system calls made to wake the loop */
    uint64_t overflows;   /* times that a wait filled the batch, or a kernel ring overflowed */
    int64_t idle_ns;      /* time spent sleeping and spinning; measured only with TL_TIME_IDLE */
    uint64_t completions; /* calls of operations' callbacks, whether final or not */

    uint64_t subscribers;  /* live subscribers */
    uint64_t operations;   /* operations in flight */
    uint64_t queued_work;  /* blocking jobs, such as tl_work's, that are waiting for a worker */
    uint64_t free_buffers; /* free buffers in all of the loop's buffer pools */
} tl_stats;

/* Returns an empty tl_stats for tl_stats_get or tl_metrics_stats to fill. */
static inline tl_stats tl_stats_make(void)
{
    tl_stats stats = TL_ZERO_;
    stats.struct_size = sizeof stats;
    return stats;
}

/* Reads a loop's counters and gauges.
 *
 * `stats` must have come from tl_stats_make. To read them from another thread, use
 * tl_metrics_stats. */
int tl_stats_get(tl_ctx *ctx, tl_stats *stats);

/* The kinds of callback that a report can name. */
typedef enum {
    TL_CALLBACK_EVENT,
    TL_CALLBACK_COMPLETION,
    TL_CALLBACK_TIMER,
    TL_CALLBACK_TASK,
    TL_CALLBACK_HOOK,
    TL_CALLBACK_DROP,
} tl_callback_kind;

/* Stands for a function of any type. You may compare a pointer to it or pass the pointer to dladdr,
 * but you must not call it. */
typedef void tl_any_fn(void);

/* The report of a callback that ran for too long.
 *
 * The duration includes any `on_drop` that the callback caused. If the callback belongs to a layer,
 * the duration excludes the user's callbacks that the layer made. For example, a connection's
 * callbacks have reports of their own. */
typedef struct {
    /* The callback's subscriber or owner, which may have been deleted since. It is the zero id if
     * the callback has neither. */
    tl_sub sub;
    tl_any_fn *function;
    int64_t duration_ns;
    tl_callback_kind kind;
} tl_slow_report;

/* Receives the report of a slow callback, just after that callback has returned. */
typedef void tl_slow_fn(tl_ctx *ctx, void *arg, const tl_slow_report *report);

/* Reports each callback that runs for longer than a threshold.
 *
 * The loop calls `on_slow` for each callback that takes more than `threshold_ns`. Reporting starts
 * no later than the next turn, and costs two clock reads per callback. Pass NULL as `on_slow` to
 * stop it.
 *
 * Fails with -EINVAL if `threshold_ns` is negative. */
int tl_report_slow(tl_ctx *ctx, int64_t threshold_ns, tl_slow_fn *on_slow, void *arg);

/* The report of a turn that took too long. The times of its phases, from `hooks_ns` to `tasks_ns`,
 * add up to `duration_ns`. */
typedef struct {
    int64_t duration_ns;
    /* The time in hooks of every phase. Connections and UDP endpoints write from a hook. */
    int64_t hooks_ns;
    /* The time spent starting operations, including the system calls of emulated operations. */
    int64_t starts_ns;
    /* The time that the backend spent working, not idle: submitting requests, collecting
     * completions and releasing fds. */
    int64_t backend_ns;
    /* The time in subscribers' handlers, in the late callbacks of tl_send_quietly, and in the
     * callbacks of emulated streams. */
    int64_t events_ns;
    int64_t completions_ns; /* the time in all other callbacks of operations */
    int64_t timers_ns;
    int64_t tasks_ns;
    int64_t idle_ns;    /* the time asleep or spinning, which is not part of `duration_ns` */
    uint64_t callbacks; /* the number of callbacks, as tl_loop_run_once counts them */
} tl_turn_report;

/* Receives the report of a slow turn, just after that turn. The time that this callback takes is
 * not counted in any turn. */
typedef void tl_slow_turn_fn(tl_ctx *ctx, void *arg, const tl_turn_report *report);

/* Reports each turn that takes longer than a threshold.
 *
 * The loop calls `on_slow` for each turn that takes more than `threshold_ns`, not counting the time
 * that it was idle. Reporting starts with the next turn. It costs one clock read per phase, and up
 * to three system calls per sleep. Pass NULL as `on_slow` to stop it.
 *
 * Fails with -EINVAL if `threshold_ns` is negative. */
int tl_report_slow_turns(tl_ctx *ctx, int64_t threshold_ns, tl_slow_turn_fn *on_slow, void *arg);

TL_END_DECLS_

#endif
