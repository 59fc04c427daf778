/* What a loop holds for seeing what it does. All of it is off in a zeroed loop. */
#ifndef THINLOOP_CORE_BASE_INSTRUMENTS_H
#define THINLOOP_CORE_BASE_INSTRUMENTS_H

#include <thinloop/metrics.h>
#include <thinloop/trace.h>

struct instruments {
    /* stopwatch.h */
    tl_slow_fn *on_slow;
    void *slow_arg;
    int64_t slow_ns;
    int64_t layers_ns; /* spent so far in the calls that layers have timed */

    /* loop/observe/laps.h */
    tl_slow_turn_fn *on_slow_turn;
    void *slow_turn_arg;
    int64_t slow_turn_ns;
    int64_t lap_start; /* 0 unless a turn is being timed */
    tl_turn_report turn;

    tl_metrics *metrics; /* metrics.h */
    struct track *track; /* track.h */
    tl_trace *trace;     /* that the track is in */
    bool is_saving;
};

#endif
