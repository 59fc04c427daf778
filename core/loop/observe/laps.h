/* Timing turns, for slow turns' reports, the histograms and the trace.
 *
 * A timed turn is a series of laps, each added to the phase that has just ended. Only the report of
 * a slow turn tells its phases apart, so without one, only the laps around idleness are taken. */
#ifndef THINLOOP_CORE_LOOP_OBSERVE_LAPS_H
#define THINLOOP_CORE_LOOP_OBSERVE_LAPS_H

#include "core/base/ctx.h"
#include "core/base/track.h"

static inline bool is_timing(const tl_ctx *ctx)
{
    return ctx->instruments.lap_start != 0;
}

static inline bool tells_phases(const tl_ctx *ctx)
{
    return is_timing(ctx) && ctx->instruments.on_slow_turn;
}

/* Adds the time since the last lap to `*phase_ns`, and returns the time now. */
static inline int64_t lap(tl_ctx *ctx, int64_t *phase_ns)
{
    int64_t now = read_clock(ctx);
    *phase_ns += now - ctx->instruments.lap_start;
    return ctx->instruments.lap_start = now;
}

/* Ends a phase, named by its member of tl_turn_report. A constant false `timed` leaves no code. */
#define PHASE_ENDS(ctx, timed, member)                                                             \
    ((timed) && tells_phases(ctx) ? (void)lap(ctx, &(ctx)->instruments.turn.member) : (void)0)

/* Puts what has lasted from `start` until the last lap in the trace, if there is one. */
static inline void trace_lap(const tl_ctx *ctx, enum record_type type, bool detail, int64_t start,
                             int64_t value)
{
    if (!ctx->instruments.track)
        return;
    struct record record = record_of(type, detail, start, ctx->instruments.lap_start);
    record.value = value;
    track_put(ctx->instruments.track, record);
}

/* Starts the laps of a tl_loop_prepare, which count toward the next turn. An outer loop may prepare
 * many times for one turn, so those of the last are dropped, unless they were slow. */
void tl__laps_prepare(tl_ctx *ctx);

/* Ends the timing of a turn that began at `start`, and sees to its report. */
void tl__laps_end(tl_ctx *ctx, int64_t start, uint64_t callbacks);

/* tl__sleep, in a turn that is being timed. */
int tl__laps_sleep(tl_ctx *ctx, int64_t deadline);

#endif
