/* The backend that the suites are given. */
#include "tests/sim/shim/host.h"

const tl_backend *simulated_backend(void);

/* The first call comes before any test is forked, so each has a copy of a new world. */
const tl_backend *simulated_backend(void)
{
    if (!host)
        enter_new_world((uint64_t)env_number("THINLOOP_SEED", 1));
    return tl_runtime_current()->backend;
}
