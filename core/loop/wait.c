#include "core/loop/wait.h"

#include "core/loop/observe/observe.h"
#include "core/loop/spin.h"

/* A backend's own clock may move only while it sleeps. A spin that waits on such a clock gives up
 * after this many rounds. */
enum {
    STILL_ROUNDS = 1000
};

/* How long a round of a spin may stay in the kernel. Leaving it takes a timer, which costs some
 * microseconds in which nothing is polled, so a round is short only for the sake of poll hooks. */
#define LONGEST_ROUND (10 * TL_MSEC)
#define ROUND_BESIDE_HOOKS (10 * TL_USEC)

int64_t tl__next_deadline(tl_ctx *ctx, int64_t limit)
{
    return next_deadline(ctx, limit);
}

int tl__sleep(tl_ctx *ctx, int64_t deadline)
{
    return unlikely(is_timing(ctx)) ? tl__laps_sleep(ctx, deadline) : sleep_until(ctx, deadline);
}

int64_t tl_host_spin_in_kernel(tl_host *host)
{
    tl_ctx *ctx = ctx_of_host(host);
    struct spin *spin = &ctx->spin;
    int64_t left = spin->round_end ? spin->round_end - read_clock(ctx) : 0;
    if (left <= 0 || (ctx->mailbox.remote && !mailbox_sleep(ctx)))
        return 0;
    spin->in_kernel = true;
    int64_t longest = ctx->hooks.phases & TL_PHASE_POLL ? ROUND_BESIDE_HOOKS : LONGEST_ROUND;
    return left < longest ? left : longest;
}

/* The first round submits whatever is queued, and never stays in the kernel. Its time is the
 * backend's, as is that of a round that finds work without having stayed. */
static int spin_once(tl_ctx *ctx, bool is_first, int64_t round_end)
{
    struct spin *spin = &ctx->spin;
    ctx->stats.spins++;
    spin->round_end = is_first ? 0 : round_end;
    int count = ask_backend(ctx, TL_DEADLINE_NOW);
    spin->round_end = 0;
    if (unlikely(spin->in_kernel) && ctx->mailbox.remote)
        mailbox_awake(ctx);
    if (unlikely(tells_phases(ctx))) {
        tl_turn_report *turn = &ctx->instruments.turn;
        bool has_worked = is_first || (!spin->in_kernel && (count || has_work(ctx)));
        (void)lap(ctx, has_worked ? &turn->backend_ns : &turn->idle_ns);
    }
    spin->in_kernel = false;
    return count;
}

/* Their time is idle, unless they find work or make some. */
static bool run_poll_hooks(tl_ctx *ctx)
{
    tl_turn_report *turn = &ctx->instruments.turn;
    if (is_timing(ctx))
        (void)lap(ctx, &turn->idle_ns);
    bool found = tl__hooks_run(ctx, TL_PHASE_POLL);
    if (is_timing(ctx))
        (void)lap(ctx, found || has_work(ctx) ? &turn->hooks_ns : &turn->idle_ns);
    return found;
}

static int64_t end_of_spin(tl_ctx *ctx, int64_t span)
{
    return span == TL_FOREVER ? TL_DEADLINE_NEVER : time_add(read_clock(ctx), span);
}

/* Returns true, with `count` set, if the wait is over; false if it is time to sleep. */
static bool spin(tl_ctx *ctx, int64_t span, int64_t *limit, int *count)
{
    int64_t end = end_of_spin(ctx, span);
    bool is_first = true;
    for (int still = 0; still < STILL_ROUNDS; is_first = false) {
        int64_t before = ctx->latest_time;
        bool starts = ops_can_start(ctx);
        int64_t deadline = get_ready(ctx, *limit);
        PHASE_ENDS(ctx, starts, starts_ns);
        *count = spin_once(ctx, is_first, deadline < end ? deadline : end);
        if (*count || is_over(ctx, deadline, *limit))
            return true;
        if (has_come(ctx, end))
            break;
        if (ctx->backend.clock && ctx->now == before)
            still += ctx->now != 0;
        if (unlikely(ctx->hooks.phases & TL_PHASE_POLL) && run_poll_hooks(ctx))
            *limit = TL_DEADLINE_NOW;
        if (unlikely(ctx->spin.is_new))
            end = end_of_spin(ctx, tl__spin_ask(ctx));
    }
    return false;
}

static bool timed_spin(tl_ctx *ctx, int64_t span, int64_t *limit, int *count)
{
    if (ctx->instruments.metrics)
        tl__metrics_publish(ctx);
    uint64_t rounds_before = ctx->stats.spins;
    int64_t start = lap(ctx, &ctx->instruments.turn.starts_ns);
    bool found = spin(ctx, span, limit, count);
    if (is_timing(ctx)) {
        (void)lap(ctx, &ctx->instruments.turn.idle_ns);
        trace_lap(ctx, RECORD_SPIN, found, start, (int64_t)(ctx->stats.spins - rounds_before));
    }
    return found;
}

static int sleep_for_work(tl_ctx *ctx, int64_t limit)
{
    for (;;) {
        bool found = run_hooks(ctx, TL_PHASE_BEFORE_SLEEP);
        PHASE_ENDS(ctx, ctx->hooks.phases & TL_PHASE_BEFORE_SLEEP, hooks_ns);
        int64_t deadline = get_ready(ctx, found ? TL_DEADLINE_NOW : limit);
        int count = tl__sleep(ctx, deadline);
        if (count || is_over(ctx, deadline, limit))
            return count;
    }
}

int tl__idle(tl_ctx *ctx, int64_t limit)
{
    bool is_timed = ctx->turn_modes & TURN_TIMES_IDLE || ctx->spin.policy;
    int64_t start = is_timed ? read_clock(ctx) : 0;
    uint64_t rounds_before = ctx->stats.spins;
    int64_t span = ctx->turn_modes & TURN_SPINS ? tl__spin_ask(ctx) : 0;
    int count = 0;
    bool sleeps = !span || !(is_timing(ctx) ? timed_spin : spin)(ctx, span, &limit, &count);
    if (sleeps)
        count = sleep_for_work(ctx, limit);
    if (!is_timed)
        return count;
    tl_idle spell = {tl_now(ctx) - start, ctx->stats.spins - rounds_before, sleeps};
    if (!ctx->spin.is_new)
        ctx->spin.last = spell;
    if (ctx->turn_modes & TURN_TIMES_IDLE)
        ctx->stats.idle_ns += spell.duration_ns;
    return count;
}
