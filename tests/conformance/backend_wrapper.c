#include "tests/conformance/backend_wrapper.h"

#include "tests/support/fixture.h"

backend_wrapper wrapper;

static int64_t read_clock(tl_driver *driver UNUSED)
{
    wrapper.clock_reads++;
    return wrapper.frozen_at ? wrapper.frozen_at : monotonic_ns();
}

static int wait_or_fail(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    int error = wrapper.wait_error;
    wrapper.wait_error = 0;
    return error ? error : bare_backend()->wait(driver, records, capacity, deadline);
}

tl_loop_opts wrapper_opts(void)
{
    MUST(tl_opts_read(&wrapper.backend, sizeof wrapper.backend, bare_backend()));
    wrapper.backend.struct_size = sizeof wrapper.backend;
    wrapper.backend.clock = read_clock;
    wrapper.backend.wait = wait_or_fail;
    tl_loop_opts opts = fixture_opts();
    opts.backend = &wrapper.backend;
    return opts;
}
