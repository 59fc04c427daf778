/* Spin policies, reports, metrics and the trace, turned on and off at any moment. None may change
 * what the rest of the model sees. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tests/model/model.h"

static tl_trace *trace;
static tl_metrics *metrics;
static bool is_tracing, reports_turns;
static uint64_t turns_before, last_reported;

static int64_t alternate(tl_ctx *ctx, void *arg, const tl_idle *last)
{
    REQUIRE(ctx == world.ctx && arg == &world && !world.depth && !world.freeing);
    REQUIRE(last->duration_ns >= 0 && (last->slept || last->rounds || !last->duration_ns));
    return last->slept ? 20 * TL_USEC : 0;
}

void change_spin(void)
{
    size_t choice = below(5);
    note("spin policy %zu", choice);
    if (choice == 0)
        EXPECT(tl_spin_adaptive(world.ctx, 0), 0);
    else if (choice == 1)
        EXPECT(tl_spin_by(world.ctx, alternate, &world), 0);
    else
        EXPECT(tl_spin_fixed(world.ctx, choice == 2 ? 30 * TL_USEC : 0), 0);
}

static void on_slow_turn(tl_ctx *ctx, void *arg, const tl_turn_report *report)
{
    const int64_t phases[] = {report->hooks_ns,  report->starts_ns,      report->backend_ns,
                              report->events_ns, report->completions_ns, report->timers_ns,
                              report->tasks_ns};
    int64_t sum = 0;
    for (size_t i = 0; i < COUNT(phases); i++) {
        REQUIRE(phases[i] >= 0);
        sum += phases[i];
    }
    REQUIRE(ctx == world.ctx && arg == &world && reports_turns && !world.depth);
    REQUIRE(sum == report->duration_ns && report->idle_ns >= 0);
    REQUIRE(world.embedded || sum + report->idle_ns <= tl_clock(ctx) - world.turn_began);
    REQUIRE(report->callbacks >= (uint64_t)world.calls && last_reported != world.turn);
    last_reported = world.turn;
}

static tl_stats stats_now(void)
{
    tl_stats stats = tl_stats_make();
    EXPECT(tl_stats_get(world.ctx, &stats), 0);
    return stats;
}

static void toggle_metrics(void)
{
    if (metrics) {
        EXPECT(tl_metrics_stop(world.ctx), 0);
        tl_metrics_release(metrics);
        metrics = NULL;
    } else {
        EXPECT(tl_metrics_start(world.ctx, &metrics), expected_error(NULL));
        turns_before = stats_now().turns;
    }
}

static void toggle_trace(void)
{
    if (!trace)
        EXPECT(tl_trace_new(64, &trace), 0);
    if (is_tracing)
        EXPECT(tl_trace_leave(world.ctx), 0);
    else
        EXPECT(tl_trace_join(world.ctx, trace, NULL), expected_error(NULL));
    is_tracing = !is_tracing && !world.freeing;
}

void change_instruments(void)
{
    size_t choice = below(3);
    note("toggle instrument %zu", choice);
    if (choice == 0) {
        toggle_metrics();
    } else if (choice == 1) {
        toggle_trace();
    } else {
        reports_turns = !reports_turns;
        EXPECT(tl_report_slow_turns(world.ctx, 0, reports_turns ? on_slow_turn : NULL, &world), 0);
    }
}

void add_span(void)
{
    char name[TL_TRACE_NAME_LIMIT + 2] = "";
    size_t size = below(sizeof name);
    memset(name, '"', size);
    int error = is_tracing && size > TL_TRACE_NAME_LIMIT ? -ENAMETOOLONG : 0;
    WITHOUT_ALLOCATING(EXPECT(tl_trace_span(world.ctx, name, world.turn_began), error));
}

/* The TCP layer and operations on paths have subscribers and operations of their own. */
void check_instruments(void)
{
    tl_stats stats = stats_now();
    uint64_t subscribers = 0, operations = 0;
    foreach (struct sub, sub, world.subs) {
        subscribers += sub->life.state == LIVE;
        operations += (uint64_t)sub->ops;
    }
    if (!world.networked && !world.uses_paths) {
        REQUIRE(stats.subscribers == subscribers && stats.operations == operations);
        REQUIRE(stats.free_buffers <= POOL_BUFFERS);
    }
    REQUIRE(stats.queued_work <= stats.operations);
    static tl_histogram turns = {.struct_size = sizeof turns};
    if (!metrics || !one_in(10))
        return;
    EXPECT(tl_metrics_histogram(metrics, TL_HISTOGRAM_TURN, &turns), 0);
    REQUIRE(turns.count <= stats.turns - turns_before + 1);
}

/* Once the loop has gone. */
void close_instruments(void)
{
    if (trace && one_in(4)) {
        FILE *nowhere = fopen("/dev/null", "we");
        EXPECT(tl_trace_write(trace, nowhere), 0);
        EXPECT(fclose(nowhere), 0);
    }
    tl_trace_release(trace);
    tl_metrics_release(metrics);
    trace = NULL;
    metrics = NULL;
    is_tracing = reports_turns = false;
    last_reported = 0;
}
