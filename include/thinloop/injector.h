/* The injector, a wrapper that delays steps and events and cuts transfers short.
 *
 * It does only what Linux itself might do, so a correct program gives the same results with the
 * injector as without it.
 *
 * The installed library includes the injector. With Bazel, link //:injector as well as thinloop. */
#ifndef THINLOOP_INJECTOR_H
#define THINLOOP_INJECTOR_H

#include <thinloop/wrapper.h>

TL_BEGIN_DECLS_

/* The injector's options. Pass their address as the `arg` of tl_wrap. Each fraction is from 0 to 1.
 * If any member is out of range, the loop fails to open with -EINVAL. */
typedef struct {
    size_t struct_size;
    /* The seed of the injector's random choices. */
    uint64_t seed;
    /* The fraction of steps that start late. */
    double delayed_steps;
    /* The fraction of waits that return late, among those that have events. Such a delay blocks the
     * whole loop. */
    double delayed_waits;
    /* The longest delay, which may be one second at most. Each delay is random up to this limit. */
    int64_t max_delay_ns;
    /* The fraction of transfers that move only a random part of their bytes. */
    double cut_steps;
    /* No transfer is cut to fewer bytes than this, and none is ever cut to zero bytes. */
    size_t min_bytes;
} tl_injector_opts;

/* Returns the injector's default options.
 *
 * They delay a quarter of the steps by up to 200 us, and cut a quarter of the transfers short. */
static inline tl_injector_opts tl_injector_defaults(void)
{
    tl_injector_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.delayed_steps = opts.cut_steps = 0.25;
    opts.max_delay_ns = 200 * TL_USEC;
    return opts;
}

/* Returns the injector's wrapper, for use with tl_wrap.
 *
 * The wrapper is named "injector". The `arg` of tl_wrap points to a tl_injector_opts, or is NULL
 * for the default options. It may be called from any thread. */
const tl_wrapper *tl_injector(void);

TL_END_DECLS_

#endif
