/* What the files that turn instruments on and off share. */
#ifndef THINLOOP_CORE_LOOP_OBSERVE_OBSERVE_H
#define THINLOOP_CORE_LOOP_OBSERVE_OBSERVE_H

#include "core/io/io.h"

/* After any has been turned on or off: has turns, callbacks and operations timed or not. */
static inline void instruments_changed(tl_ctx *ctx)
{
    const struct instruments *instruments = &ctx->instruments;
    bool records = instruments->metrics || instruments->track;
    ctx->times_callbacks = instruments->on_slow || instruments->track;
    ctx->turn_modes &= ~(uint32_t)TURN_TIMED;
    ctx->turn_modes |= records || instruments->on_slow_turn ? TURN_TIMED : 0;
    tl__ops_set_timed(ctx, records);
}

/* metrics.c: copies the counters and gauges to the loop's metrics. */
void tl__metrics_publish(tl_ctx *ctx);

/* stats.c */

/* The counters and gauges now. */
tl_stats tl__stats_of(tl_ctx *ctx);

/* Copies a struct that begins with its size to a caller's, which may be older or newer. */
int tl__copy_out(void *out, const void *from, size_t size);

#endif
