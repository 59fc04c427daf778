#include "core/loop/wait.h"

/* A backend's own clock may move only while it sleeps. A spin that waits on such a clock gives up
 * after this many rounds. */
enum {
    STILL_ROUNDS = 1000
};

int64_t tl__next_deadline(tl_ctx *ctx, int64_t limit)
{
    return next_deadline(ctx, limit);
}

int tl__sleep(tl_ctx *ctx, int64_t deadline)
{
    return sleep_until(ctx, deadline);
}

/* Returns true, with `count` set, if the wait is over; false if it is time to sleep. */
static bool spin(tl_ctx *ctx, int64_t limit, int *count)
{
    int64_t span = ctx->opts.spin_ns;
    int64_t end = span == TL_FOREVER ? TL_DEADLINE_NEVER : time_add(tl_clock(ctx), span);
    for (int still = 0; still < STILL_ROUNDS;) {
        int64_t before = ctx->latest_time;
        ctx->stats.spins++;
        int64_t deadline = get_ready(ctx, limit);
        *count = ask_backend(ctx, TL_DEADLINE_NOW);
        if (*count || is_over(ctx, deadline, limit))
            return true;
        if (has_come(ctx, end))
            break;
        if (ctx->backend.clock && ctx->now == before)
            still += ctx->now != 0;
        if (run_hooks(ctx, TL_PHASE_POLL))
            limit = TL_DEADLINE_NOW;
    }
    return false;
}

static int spin_then_sleep(tl_ctx *ctx, int64_t limit)
{
    int count = 0;
    if (ctx->opts.spin_ns && spin(ctx, limit, &count))
        return count;
    for (;;) {
        int64_t deadline =
            get_ready(ctx, run_hooks(ctx, TL_PHASE_BEFORE_SLEEP) ? TL_DEADLINE_NOW : limit);
        count = tl__sleep(ctx, deadline);
        if (count || is_over(ctx, deadline, limit))
            return count;
    }
}

int tl__idle(tl_ctx *ctx, int64_t limit)
{
    bool is_timed = ctx->opts.flags & TL_TIME_IDLE;
    int64_t start = is_timed ? tl_clock(ctx) : 0;
    int count = spin_then_sleep(ctx, limit);
    if (is_timed)
        ctx->stats.idle_ns += tl_now(ctx) - start;
    return count;
}
