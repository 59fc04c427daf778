/* What a loop holds for its spin. See loop/spin.c and loop/wait.c. */
#ifndef THINLOOP_CORE_BASE_SPIN_H
#define THINLOOP_CORE_BASE_SPIN_H

#include <thinloop/spin.h>

struct adaptive {
    uint32_t paid_share; /* of recent spins, in fixed point */
    uint32_t run;        /* of short sleeps */
    uint32_t doublings;  /* of the run that it takes to start */
    uint32_t near_misses;
};

struct spin {
    tl_spin_fn *policy; /* NULL: opts.spin_ns, every time */
    void *arg;
    tl_idle last;
    bool is_new; /* the policy has yet to be asked */

    /* The round that is under way. */
    int64_t round_end; /* the latest, or 0 if it must not stay in the kernel */
    bool in_kernel;    /* it has been told that it may */

    struct adaptive adaptive;
};

#endif
