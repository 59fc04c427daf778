/* Controls how long an idle loop busy-polls, or spins, before it sleeps.
 *
 * A loop starts with the spin policy that its tl_loop_opts set. Each call in this header replaces
 * the policy. The calls may be made from any callback or between turns, and the new policy also
 * applies to a spin that is under way. */
#ifndef THINLOOP_SPIN_H
#define THINLOOP_SPIN_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* Makes a loop busy-poll for a fixed time before each sleep.
 *
 * If `spin_ns` is 0, the loop does not spin. If it is TL_FOREVER, the loop never sleeps. The call
 * replaces the loop's spin policy, and fails with -EINVAL for any other negative time. */
int tl_spin_fixed(tl_ctx *ctx, int64_t spin_ns);

/* The default limit on the length of an adaptive spin. */
#define TL_SPIN_DEFAULT_LIMIT (50 * TL_USEC)

/* Makes a loop busy-poll only while work keeps arriving quickly.
 *
 * The loop spins for up to `limit_ns` before a sleep, as long as work has recently been arriving
 * within that time. Otherwise it sleeps at once. A limit of 0 means TL_SPIN_DEFAULT_LIMIT. The call
 * replaces the loop's spin policy.
 *
 * Fails with -EINVAL if `limit_ns` is negative, which includes TL_FOREVER. */
int tl_spin_adaptive(tl_ctx *ctx, int64_t limit_ns);

/* One idle period, from when the loop ran out of work until it had work again. */
typedef struct {
    int64_t duration_ns; /* includes the time that the loop took to wake up, if it slept */
    /* How many rounds the loop spun for. One round and no sleep means that work was already
     * waiting. */
    uint64_t rounds;
    bool slept;
} tl_idle;

/* A spin policy. It is called whenever the loop runs out of work, and returns how long to spin, in
 * nanoseconds, or TL_FOREVER. `last` describes the previous idle period, and is all zero in the
 * first call of a new policy. */
typedef int64_t tl_spin_fn(tl_ctx *ctx, void *arg, const tl_idle *last);

/* Lets a function of yours decide how long a loop busy-polls.
 *
 * The call replaces the loop's spin policy with `policy`, which costs two clock reads per idle
 * period. `arg` must stay valid until the policy is replaced or tl_loop_free begins. A pool's loops
 * inherit a policy from tl_spin_fixed or tl_spin_adaptive, but not a policy from this call.
 *
 * Fails with -EINVAL if `policy` is NULL. */
int tl_spin_by(tl_ctx *ctx, tl_spin_fn *policy, void *arg);

TL_END_DECLS_

#endif
