/* The backend under test, with its clock and its waits under the test's eye. */
#ifndef TESTS_CONFORMANCE_SPY_H
#define TESTS_CONFORMANCE_SPY_H

#include <thinloop/backend.h>

typedef struct {
    tl_backend backend;
    int64_t frozen_at; /* unless 0, what the clock says: then run only turns that do not wait */
    int clock_reads;
    int wait_error; /* unless 0, the result of the next wait */
} backend_spy;

extern backend_spy spy;

/* Options for a loop on spy.backend, which may be changed until the loop is made. */
tl_loop_opts spy_opts(void);

#endif
