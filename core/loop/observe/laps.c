#include "core/loop/observe/laps.h"

#include "core/base/metrics.h"
#include "core/loop/observe/observe.h"
#include "core/loop/wait.h"

void tl__laps_end(tl_ctx *ctx, int64_t start, uint64_t callbacks)
{
    struct instruments *instruments = &ctx->instruments;
    (void)lap(ctx, &instruments->turn.backend_ns);
    tl_turn_report report = instruments->turn;
    report.duration_ns = report.hooks_ns + report.starts_ns + report.backend_ns + report.events_ns +
                         report.completions_ns + report.timers_ns + report.tasks_ns;
    report.callbacks = callbacks;
    bool is_slow = instruments->on_slow_turn && report.duration_ns > instruments->slow_turn_ns;
    trace_lap(ctx, RECORD_TURN, is_slow, start, (int64_t)callbacks);
    if (instruments->metrics) {
        tl__histogram_add(&instruments->metrics->histograms[TL_HISTOGRAM_TURN], report.duration_ns);
        tl__metrics_publish(ctx);
    }
    instruments->turn = (tl_turn_report){0};
    instruments->lap_start = 0;
    if (is_slow)
        instruments->on_slow_turn(ctx, instruments->slow_turn_arg, &report);
}

static int timed_wait(tl_ctx *ctx, int64_t deadline)
{
    tl_turn_report *turn = &ctx->instruments.turn;
    bool may_sleep = deadline != TL_DEADLINE_NOW;
    if (may_sleep && ctx->instruments.metrics)
        tl__metrics_publish(ctx);
    int64_t start = lap(ctx, &turn->starts_ns);
    int count = sleep_until(ctx, deadline);
    (void)lap(ctx, may_sleep ? &turn->idle_ns : &turn->backend_ns);
    trace_lap(ctx, RECORD_WAIT, may_sleep, start, count);
    return count;
}

/* A backend may work and sleep in one system call. So it is first asked not to sleep, which submits
 * all that it has. Of the wait that follows, its part is the time that the thread ran, or else the
 * time by which it missed the deadline. */
static int wait_in_two_parts(tl_ctx *ctx, int64_t deadline)
{
    int count = timed_wait(ctx, TL_DEADLINE_NOW);
    if (count || has_work(ctx))
        return count;
    tl_turn_report *turn = &ctx->instruments.turn;
    bool is_real_time = !ctx->backend.clock;
    int64_t idle_before = turn->idle_ns;
    int64_t cpu_before = is_real_time ? tl__thread_cpu_ns() : 0;
    count = timed_wait(ctx, deadline);
    int64_t ran_ns = is_real_time ? tl__thread_cpu_ns() - cpu_before : 0;
    int64_t late_ns = ctx->instruments.lap_start - deadline;
    int64_t busy_ns = ran_ns > late_ns ? ran_ns : late_ns;
    if (busy_ns > turn->idle_ns - idle_before)
        busy_ns = turn->idle_ns - idle_before;
    turn->idle_ns -= busy_ns;
    turn->backend_ns += busy_ns;
    return count;
}

int tl__laps_sleep(tl_ctx *ctx, int64_t deadline)
{
    return deadline != TL_DEADLINE_NOW && tells_phases(ctx) ? wait_in_two_parts(ctx, deadline)
                                                            : timed_wait(ctx, deadline);
}
