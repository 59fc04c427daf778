/* Timers and the loop's clock.
 *
 * A timer never fires early, and equal deadlines fire in the order in which they were set. One
 * that a timer callback sets or re-arms fires in a later turn, however soon it is due. */
#ifndef THINLOOP_TIMER_H
#define THINLOOP_TIMER_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* The id of a timer. A one-off timer's dies when its callback returns without re-arming it. */
typedef struct {
    uint64_t bits;
} tl_timer;

/* What a timer's callback is told. */
typedef struct {
    tl_timer timer;
    int64_t deadline; /* that has come; for a periodic timer, the latest that has */
    uint64_t missed;  /* earlier ticks of a periodic timer that this call stands for */
} tl_tick;

/* A timer's callback. `tick` lasts for the call. */
typedef void tl_timer_fn(tl_ctx *ctx, void *arg, const tl_tick *tick);

/* How to set a timer. */
typedef struct {
    size_t struct_size;
    tl_timer_fn *on_tick;
    void *arg;
    tl_drop_fn *on_drop; /* optional: gets `arg` once the timer is over, for whatever reason */
    tl_sub owner;        /* optional: deleting it cancels the timer, before its own on_drop */
} tl_timer_opts;

/* Options for a timer with no owner. */
static inline tl_timer_opts tl_timer_make(tl_timer_fn *on_tick, void *arg)
{
    tl_timer_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.on_tick = on_tick;
    opts.arg = arg;
    return opts;
}

/* Sets a timer for a deadline, for a delay from this call, or for every multiple of a period from
 * this call. `timer` may be NULL. With TL_FOREVER it waits to be re-armed.
 * -EINVAL: any other negative delay, or a period that is not positive. */
int tl_timer_at(tl_ctx *ctx, const tl_timer_opts *opts, int64_t deadline, tl_timer *timer);
int tl_timer_after(tl_ctx *ctx, const tl_timer_opts *opts, int64_t delay_ns, tl_timer *timer);
int tl_timer_every(tl_ctx *ctx, const tl_timer_opts *opts, int64_t period_ns, tl_timer *timer);

/* Moves a timer, also from its own callback or when it is due later in this turn. A periodic timer
 * counts its periods from the new deadline. Never allocates; postponing takes constant time. */
int tl_timer_rearm_at(tl_ctx *ctx, tl_timer timer, int64_t deadline);
int tl_timer_rearm_after(tl_ctx *ctx, tl_timer timer, int64_t delay_ns);

/* Cancels a timer. Its on_drop runs before this returns; or, if its own callback or another
 * on_drop is running, once that has returned. */
int tl_timer_cancel(tl_ctx *ctx, tl_timer timer);

/* The turn's time: the clock as first read after this turn's wait. Deadlines made from it cost no
 * further clock read. Outside a turn it is tl_clock. */
int64_t tl_now(tl_ctx *ctx);

/* Reads the loop's clock: CLOCK_MONOTONIC, unless the backend has its own, as the mock does. */
int64_t tl_clock(tl_ctx *ctx);

TL_END_DECLS_

#endif
