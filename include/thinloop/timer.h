/* Sets timers and reads the loop's clock.
 *
 * A timer never fires early. Timers with equal deadlines fire in the order in which they were set.
 * If a timer's callback sets or re-arms a timer, that timer fires in a later turn, however soon it
 * is due. */
#ifndef THINLOOP_TIMER_H
#define THINLOOP_TIMER_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* The id of a timer. The id of a one-off timer becomes invalid when the timer's callback returns
 * without having re-armed it. */
typedef struct {
    uint64_t bits;
} tl_timer;

/* The details that are passed to a timer's callback. */
typedef struct {
    tl_timer timer;
    /* The deadline that has passed. For a periodic timer, it is the latest that has passed. */
    int64_t deadline;
    /* How many earlier ticks of a periodic timer were missed. They have no calls of their own. */
    uint64_t missed;
} tl_tick;

/* A timer's callback. `tick` is valid only during the call. */
typedef void tl_timer_fn(tl_ctx *ctx, void *arg, const tl_tick *tick);

/* The options for tl_timer_at, tl_timer_after and tl_timer_every. */
typedef struct {
    size_t struct_size;
    tl_timer_fn *on_tick;
    void *arg;
    /* An optional final callback. It receives `arg` when the timer has ended, for any reason. */
    tl_drop_fn *on_drop;
    /* An optional subscriber that owns the timer. Deleting the owner cancels the timer, whose
     * `on_drop` runs before the owner's. */
    tl_sub owner;
} tl_timer_opts;

/* Returns options for a timer that has no owner. */
static inline tl_timer_opts tl_timer_make(tl_timer_fn *on_tick, void *arg)
{
    tl_timer_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.on_tick = on_tick;
    opts.arg = arg;
    return opts;
}

/* Sets a timer that fires once, at a deadline.
 *
 * `deadline` is a time on the loop's clock (see tl_now and tl_clock). If it is TL_FOREVER, the
 * timer does not fire until it is re-armed. The timer's id is stored in `timer`, which may be
 * NULL. */
int tl_timer_at(tl_ctx *ctx, const tl_timer_opts *opts, int64_t deadline, tl_timer *timer);

/* Sets a timer that fires once, after a delay.
 *
 * The delay counts from this call. If `delay_ns` is TL_FOREVER, the timer does not fire until it is
 * re-armed. The timer's id is stored in `timer`, which may be NULL.
 *
 * Fails with -EINVAL if `delay_ns` is negative and is not TL_FOREVER. */
int tl_timer_after(tl_ctx *ctx, const tl_timer_opts *opts, int64_t delay_ns, tl_timer *timer);

/* Sets a timer that fires periodically.
 *
 * The timer is due at every multiple of `period_ns` after this call. If the loop falls behind, the
 * callback runs once, and tl_tick.missed counts the ticks that were skipped. The timer's id is
 * stored in `timer`, which may be NULL.
 *
 * Fails with -EINVAL if `period_ns` is not positive. */
int tl_timer_every(tl_ctx *ctx, const tl_timer_opts *opts, int64_t period_ns, tl_timer *timer);

/* Moves a timer to a new deadline.
 *
 * It also works from the timer's own callback, and on a timer that is due later in the current
 * turn. A periodic timer counts its periods from the new deadline. With TL_FOREVER, the timer does
 * not fire until it is re-armed again. The call never allocates memory, and postponing a timer
 * takes constant time. */
int tl_timer_rearm_at(tl_ctx *ctx, tl_timer timer, int64_t deadline);

/* Moves a timer so that it fires after a new delay.
 *
 * Like tl_timer_rearm_at, but the new deadline is `delay_ns` after this call. Fails with -EINVAL if
 * `delay_ns` is negative and is not TL_FOREVER. */
int tl_timer_rearm_after(tl_ctx *ctx, tl_timer timer, int64_t delay_ns);

/* Cancels a timer.
 *
 * The timer's `on_drop` runs before this call returns. However, if the timer's own callback or
 * another `on_drop` is running, it runs after that callback has returned. */
int tl_timer_cancel(tl_ctx *ctx, tl_timer timer);

/* Returns the time of the current turn.
 *
 * This is the first reading of the loop's clock after the turn's wait. The loop keeps that reading,
 * so deadlines that are computed from it cost no further clock read. Outside a turn, the call reads
 * the clock as tl_clock does. */
int64_t tl_now(tl_ctx *ctx);

/* Reads the loop's clock, and returns the time in nanoseconds.
 *
 * The clock is CLOCK_MONOTONIC, unless the backend has a clock of its own, as the mock backend
 * does. */
int64_t tl_clock(tl_ctx *ctx);

TL_END_DECLS_

#endif
