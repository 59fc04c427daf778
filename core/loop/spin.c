#include "core/loop/spin.h"

#include "core/base/stopwatch.h"

/* The adaptive policy keeps a moving average of the share of spells that were within its limit, and
 * spins while that is high. It is learnt asleep too, so a quiet loop spends nothing on finding out.
 * The threshold is above a half, because a request often brings one short spell and one long. */
enum {
    ALL = 1 << 16,
    WEIGHT = 8, /* so it starts after 8 short spells, and stops after 4 long ones */
    THRESHOLD = ALL / 8 * 5,
    /* A sleep is longer by the wake-ups, the peer's too, and may be over the limit only for that.
     * After so many that were less than NEAR_MISS times as long, a spin is tried. */
    PROBE_AFTER = 16,
    NEAR_MISS = 2,
};

static void learn(struct spin *spin, const tl_idle *last, int64_t limit_ns)
{
    bool was_short = !last->slept || last->duration_ns <= limit_ns;
    spin->short_share += (was_short ? ALL / WEIGHT : 0) - spin->short_share / WEIGHT;
    spin->has_paid = !last->slept;
    if (last->rounds)
        spin->near_misses = 0;
    else if (!was_short && last->duration_ns / NEAR_MISS <= limit_ns)
        spin->near_misses++;
}

static int64_t adapt(tl_ctx *ctx, void *arg, const tl_idle *last)
{
    (void)arg;
    struct spin *spin = &ctx->spin;
    int64_t limit_ns = ctx->opts.spin_ns ? ctx->opts.spin_ns : TL_SPIN_DEFAULT_LIMIT;
    /* Work that was waiting already says nothing about spinning. */
    if (last->slept || last->rounds > 1)
        learn(spin, last, limit_ns);
    bool pays =
        spin->has_paid || spin->short_share >= THRESHOLD || spin->near_misses >= PROBE_AFTER;
    return pays ? limit_ns : 0;
}

static void set_policy(tl_ctx *ctx, tl_spin_fn *policy, void *arg)
{
    ctx->spin = (struct spin){.policy = policy, .arg = arg, .is_new = true};
    ctx->turn_modes &= ~(uint32_t)TURN_SPINS;
    ctx->turn_modes |= policy || ctx->opts.spin_ns ? TURN_SPINS : 0;
}

void tl__spin_init(tl_ctx *ctx)
{
    set_policy(ctx, ctx->opts.flags & TL_ADAPTIVE_SPIN ? adapt : NULL, NULL);
}

int64_t tl__spin_ask(tl_ctx *ctx)
{
    struct spin *spin = &ctx->spin;
    const tl_idle last = spin->last;
    int64_t span = ctx->opts.spin_ns;
    spin->is_new = false;
    if (spin->policy == adapt)
        span = adapt(ctx, NULL, &last);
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
