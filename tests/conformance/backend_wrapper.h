/* A backend that wraps the one under test, so that a test controls its clock and its waits. */
#ifndef TESTS_CONFORMANCE_BACKEND_WRAPPER_H
#define TESTS_CONFORMANCE_BACKEND_WRAPPER_H

#include <thinloop/backend.h>

typedef struct {
    tl_backend backend;
    int64_t frozen_at; /* unless 0, what the clock says: then run only turns that do not wait */
    int clock_reads;
    int wait_error; /* unless 0, the result of the next wait */
} backend_wrapper;

extern backend_wrapper wrapper;

/* Options for a loop on wrapper.backend, which may be changed until the loop is made. */
tl_loop_opts wrapper_opts(void);

#endif
