/* The injector: a wrapper that delays steps and events, and cuts transfers short. It does only what
 * Linux might, so a correct program gives the same results through it.
 *
 * The installed library has it; in Bazel, link //:injector beside thinloop. */
#ifndef THINLOOP_INJECTOR_H
#define THINLOOP_INJECTOR_H

#include <thinloop/wrapper.h>

TL_BEGIN_DECLS_

/* The argument of tl_wrap. Shares are from 0 to 1. Anything out of range makes the loop fail to
 * open with -EINVAL. */
typedef struct {
    size_t struct_size;
    uint64_t seed;
    double delayed_steps; /* the share of steps that start late */
    double delayed_waits; /* and of waits with events that return late, which holds up the loop */
    int64_t max_delay_ns; /* each delay is random, up to this, which is at most a second */
    double cut_steps;     /* the share of transfers that move a random part of their bytes */
    size_t min_bytes;     /* none is cut to fewer than this, or to none */
} tl_injector_opts;

/* Options that delay a quarter of the steps by up to 200 us, and cut a quarter of the transfers. */
static inline tl_injector_opts tl_injector_defaults(void)
{
    tl_injector_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.delayed_steps = opts.cut_steps = 0.25;
    opts.max_delay_ns = 200 * TL_USEC;
    return opts;
}

/* The wrapper, called "injector". With a NULL argument it has the default options. Any thread. */
const tl_wrapper *tl_injector(void);

TL_END_DECLS_

#endif
