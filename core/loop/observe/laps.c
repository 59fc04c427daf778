#include "core/loop/observe/laps.h"

#include "core/base/metrics.h"
#include "core/loop/observe/observe.h"
#include "core/loop/wait.h"

/* The kernel may end poll's timeout later by up to this fraction of it. */
enum {
    SLACK_DIVISOR = 200
};

static int64_t duration_of(const tl_turn_report *turn)
{
    return turn->hooks_ns + turn->starts_ns + turn->backend_ns + turn->events_ns +
           turn->completions_ns + turn->timers_ns + turn->tasks_ns;
}

static bool has_been_slow(const struct instruments *instruments)
{
    return instruments->on_slow_turn && duration_of(&instruments->turn) > instruments->slow_turn_ns;
}

void tl__laps_prepare(tl_ctx *ctx)
{
    if (!has_been_slow(&ctx->instruments))
        ctx->instruments.turn = (tl_turn_report){0};
    ctx->instruments.lap_start = read_clock(ctx);
}

void tl__laps_end(tl_ctx *ctx, int64_t start, uint64_t callbacks)
{
    struct instruments *instruments = &ctx->instruments;
    (void)lap(ctx, &instruments->turn.backend_ns);
    tl_turn_report report = instruments->turn;
    report.duration_ns = duration_of(&report);
    report.callbacks = callbacks;
    bool is_slow = has_been_slow(instruments);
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

/* Most of what io_uring brings is not records, but operations to report. */
static int64_t count_due(const tl_ctx *ctx)
{
    int64_t count = 0;
    for (const struct link *link = ctx->ops.due.next; link != &ctx->ops.due; link = link->next)
        count++;
    return count;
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
    if (ctx->instruments.track)
        trace_lap(ctx, RECORD_WAIT, may_sleep, start, count < 0 ? count : count + count_due(ctx));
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
    if (is_real_time && late_ns > 0)
        late_ns -= (turn->idle_ns - idle_before) / SLACK_DIVISOR;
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
