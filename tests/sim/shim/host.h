/* The host that a test runs on, and what its wrappers of libc are made with. */
#ifndef TESTS_SIM_SHIM_HOST_H
#define TESTS_SIM_SHIM_HOST_H

#include "backends/sim/world/world.h"
#include "tests/support/fds.h"
#include "tests/support/test.h"

extern tl_sim_host *host;

/* Declares the linker's two names for a function, and begins the definition of the wrapper. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

/* Makes the caller the one host of a world that has no faults. Its forked children are tests. */
void enter_new_world(uint64_t seed);

/* False in the process that forks the tests, where Check needs the real calls. */
bool is_in_test(void);

/* From a negative errno to libc's way of failing. */
static inline int64_t with_errno(int64_t result)
{
    if (result < 0)
        errno = (int)-result;
    return MAX(result, -1);
}

/* Whether a call that gave `result` would have blocked. If so, some time has passed. */
bool must_retry(int fd, int64_t result);

#endif
