#include "core/loop/spin.h"

#include "core/base/stopwatch.h"

/* The adaptive policy spins while a moving average says that most spins have found work. Asleep, it
 * watches for a run of spells that a spin would have ended, so a quiet loop spends nothing on
 * finding out. Such a run may only be work that was waiting already, which a sleeping loop cannot
 * tell. So each time that spinning is tried and never pays, the run has to be twice as long. */
enum {
    ALL = 1 << 16,
    WEIGHT = 8,
    THRESHOLD = ALL / 8 * 5, /* so four vain spins in a row always stop it */
    SHORTEST_RUN = 8,
    MOST_DOUBLINGS = 7,
    /* A sleep is longer by the wake-ups, the peer's too, and may be over the limit only for that.
     * After so many that were less than NEAR_MISS times as long, a spin is tried. */
    NEAR_MISSES = 16,
    NEAR_MISS = 2,
};

static void learn_from_sleep(struct adaptive *self, int64_t duration_ns, int64_t limit_ns)
{
    self->run = duration_ns <= limit_ns ? self->run + 1 : 0;
    self->near_misses += duration_ns > limit_ns && duration_ns / NEAR_MISS <= limit_ns;
    bool has_run = self->run >= (uint32_t)SHORTEST_RUN << self->doublings;
    if (has_run || self->near_misses >= NEAR_MISSES)
        *self = (struct adaptive){.paid_share = THRESHOLD,
                                  .doublings = self->doublings +
                                               (has_run && self->doublings < MOST_DOUBLINGS)};
}

static void learn_from_spin(struct adaptive *self, bool has_paid)
{
    self->paid_share += (has_paid ? ALL / WEIGHT : 0) - self->paid_share / WEIGHT;
    if (has_paid)
        self->doublings = 0;
}

static int64_t adapt(tl_ctx *ctx, void *arg, const tl_idle *last)
{
    struct adaptive *self = arg;
    int64_t limit_ns = ctx->opts.spin_ns ? ctx->opts.spin_ns : TL_SPIN_DEFAULT_LIMIT;
    if (last->slept && !last->rounds)
        learn_from_sleep(self, last->duration_ns, limit_ns);
    else if (last->slept || last->rounds > 1) /* or else the work was waiting already */
        learn_from_spin(self, !last->slept);
    return self->paid_share >= THRESHOLD ? limit_ns : 0;
}

static void set_policy(tl_ctx *ctx, tl_spin_fn *policy, void *arg)
{
    ctx->spin = (struct spin){.policy = policy, .arg = arg, .is_new = true};
    ctx->turn_modes &= ~(uint32_t)TURN_SPINS;
    ctx->turn_modes |= policy || ctx->opts.spin_ns ? TURN_SPINS : 0;
}

void tl__spin_init(tl_ctx *ctx)
{
    set_policy(ctx, ctx->opts.flags & TL_ADAPTIVE_SPIN ? adapt : NULL, &ctx->spin.adaptive);
}

int64_t tl__spin_ask(tl_ctx *ctx)
{
    struct spin *spin = &ctx->spin;
    const tl_idle last = spin->last;
    int64_t span = ctx->opts.spin_ns;
    spin->is_new = false;
    if (spin->policy == adapt)
        span = adapt(ctx, spin->arg, &last);
    else if (spin->policy)
        TIMED(ctx, TL_CALLBACK_HOOK, tl_no_sub(), spin->policy,
              span = spin->policy(ctx, spin->arg, &last));
    return span < TL_FOREVER ? 0 : span;
}

/* In the options, so that a pool inherits them. */
static int set_options(tl_ctx *ctx, int64_t spin_ns, uint32_t flag)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (spin_ns < (flag ? 0 : TL_FOREVER))
        return -EINVAL;
    ctx->opts.spin_ns = spin_ns;
    ctx->opts.flags = (ctx->opts.flags & ~TL_ADAPTIVE_SPIN) | flag;
    tl__spin_init(ctx);
    return 0;
}

int tl_spin_fixed(tl_ctx *ctx, int64_t spin_ns)
{
    return set_options(ctx, spin_ns, 0);
}

int tl_spin_adaptive(tl_ctx *ctx, int64_t limit_ns)
{
    return set_options(ctx, limit_ns, TL_ADAPTIVE_SPIN);
}

int tl_spin_by(tl_ctx *ctx, tl_spin_fn *policy, void *arg)
{
    int error = policy ? set_options(ctx, 0, 0) : -EINVAL;
    if (!error)
        set_policy(ctx, policy, arg);
    return error;
}
