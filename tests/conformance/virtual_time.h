/* A wrapper whose clock moves only when the test or a wait moves it, so that times are exact. */
#ifndef TESTS_CONFORMANCE_VIRTUAL_TIME_H
#define TESTS_CONFORMANCE_VIRTUAL_TIME_H

#include "tests/support/fixture.h"

typedef struct {
    int64_t now;
    int64_t wait_ns; /* what a wait that may not sleep takes; one that may goes to its deadline */
    int64_t late_ns; /* and so far past it */
} virtual_clock;

extern virtual_clock virtual_time;

/* Options for a loop on the backend under test, wrapped in that, with no spin. */
tl_loop_opts virtual_time_opts(void);

#define VIRTUAL_TEST(name) TEST_WITH(name, 1, open_loop(virtual_time_opts()))

#endif
