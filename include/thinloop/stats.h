/* Seeing inside a loop: counters, and reports of slow callbacks and slow turns. */
#ifndef THINLOOP_STATS_H
#define THINLOOP_STATS_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* Counts since the loop was made, and gauges. */
typedef struct {
    size_t struct_size;
    uint64_t turns;
    uint64_t events;      /* handler calls */
    uint64_t waits;       /* times the backend was asked for events, other than in a spin */
    uint64_t syscalls;    /* made on the loop's thread to wait, register and run operations */
    uint64_t spins;       /* rounds of busy-polling */
    uint64_t wakeups;     /* system calls made to wake the loop */
    uint64_t overflows;   /* times that a wait filled the batch, or a kernel ring overflowed */
    int64_t idle_ns;      /* spent sleeping and spinning; only with TL_TIME_IDLE */
    uint64_t completions; /* operations' callbacks, final or not */

    /* How many there are now. */
    uint64_t subscribers;
    uint64_t operations;   /* in flight */
    uint64_t queued_work;  /* steps, such as tl_work's, for which no worker is free */
    uint64_t free_buffers; /* in all of the loop's pools */
} tl_stats;

/* Room for tl_stats_get to fill. */
static inline tl_stats tl_stats_make(void)
{
    tl_stats stats = TL_ZERO_;
    stats.struct_size = sizeof stats;
    return stats;
}

/* Reads the counters and gauges. */
int tl_stats_get(tl_ctx *ctx, tl_stats *stats);

/* The kinds of callback. */
typedef enum {
    TL_CALLBACK_EVENT,
    TL_CALLBACK_COMPLETION,
    TL_CALLBACK_TIMER,
    TL_CALLBACK_TASK,
    TL_CALLBACK_HOOK,
    TL_CALLBACK_DROP,
} tl_callback_kind;

/* Any function, to be compared or given to dladdr but not called. */
typedef void tl_any_fn(void);

/* A callback that ran too long. Its time includes any on_drop that it caused, but not the callbacks
 * that it made as a layer: those of a connection, for instance, have their own reports. */
typedef struct {
    tl_sub sub; /* its subscriber or owner, perhaps deleted by now; or the zero id */
    tl_any_fn *function;
    int64_t duration_ns;
    tl_callback_kind kind;
} tl_slow_report;

/* Called just after the slow callback has returned. */
typedef void tl_slow_fn(tl_ctx *ctx, void *arg, const tl_slow_report *report);

/* Reports each callback that takes longer than `threshold_ns`, for two clock reads per callback,
 * from the next turn on at the latest. A NULL `on_slow` stops it. */
int tl_report_slow(tl_ctx *ctx, int64_t threshold_ns, tl_slow_fn *on_slow, void *arg);

/* A turn that took too long. The times of its phases add up to `duration_ns`. */
typedef struct {
    int64_t duration_ns;
    int64_t hooks_ns;   /* of every phase; connections and endpoints write from one */
    int64_t starts_ns;  /* starting operations, with the system calls of emulated ones */
    int64_t backend_ns; /* in the backend and not idle: submitting, reaping, letting go of fds */
    int64_t events_ns;  /* handlers, late quiet sends, and the callbacks of emulated streams */
    int64_t completions_ns; /* the other callbacks of operations */
    int64_t timers_ns;
    int64_t tasks_ns;
    int64_t idle_ns;    /* asleep or spinning, which is no part of the duration */
    uint64_t callbacks; /* as tl_loop_run_once counts them */
} tl_turn_report;

/* Called just after the slow turn. Its own time belongs to no turn. */
typedef void tl_slow_turn_fn(tl_ctx *ctx, void *arg, const tl_turn_report *report);

/* Reports each turn that takes longer than `threshold_ns`, from the next on. That costs a clock
 * read for each phase, and up to three system calls for each sleep. A NULL `on_slow` stops it. */
int tl_report_slow_turns(tl_ctx *ctx, int64_t threshold_ns, tl_slow_turn_fn *on_slow, void *arg);

TL_END_DECLS_

#endif
