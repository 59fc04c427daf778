/* Busy-polling: how long a loop with nothing to do spins before it sleeps.
 *
 * A loop starts with the policy of its tl_loop_opts. Each call here replaces the policy, from any
 * callback or between turns, and applies to a spin that is under way too. */
#ifndef THINLOOP_SPIN_H
#define THINLOOP_SPIN_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* Spins for `spin_ns` before each sleep. 0: not at all. TL_FOREVER: never sleeps. */
int tl_spin_fixed(tl_ctx *ctx, int64_t spin_ns);

/* What an adaptive spin lasts at most, unless it is told otherwise. */
#define TL_SPIN_DEFAULT_LIMIT (50 * TL_USEC)

/* Spins for up to `limit_ns` (0: the default) while work has lately come within that time, and
 * otherwise sleeps at once. -EINVAL: the limit is negative, as TL_FOREVER is. */
int tl_spin_adaptive(tl_ctx *ctx, int64_t limit_ns);

/* One spell of idleness, from when the loop ran out of work until it had some again. */
typedef struct {
    int64_t duration_ns; /* with the time that it took to wake up, if it slept */
    uint64_t rounds;     /* of its spin. One round and no sleep means that work was waiting. */
    bool slept;
} tl_idle;

/* A policy. It is called whenever the loop runs out of work, and returns how long to spin, or
 * TL_FOREVER. `last` is the spell before this one, and all zero for a new policy. */
typedef int64_t tl_spin_fn(tl_ctx *ctx, void *arg, const tl_idle *last);

/* Has `policy` decide, for two clock reads a spell. `arg` must last until the policy is replaced or
 * tl_loop_free begins. A pool's loops inherit the two policies above, but not this one. */
int tl_spin_by(tl_ctx *ctx, tl_spin_fn *policy, void *arg);

TL_END_DECLS_

#endif
