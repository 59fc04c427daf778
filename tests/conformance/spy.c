#include "tests/conformance/spy.h"

#include "tests/support/fixture.h"

backend_spy spy;

static int64_t read_clock(tl_driver *driver UNUSED)
{
    spy.clock_reads++;
    return spy.frozen_at ? spy.frozen_at : monotonic_ns();
}

static int wait_or_fail(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    int error = spy.wait_error;
    spy.wait_error = 0;
    return error ? error : variant.backend()->wait(driver, records, capacity, deadline);
}

tl_loop_opts spy_opts(void)
{
    MUST(tl_opts_read(&spy.backend, sizeof spy.backend, variant.backend()));
    spy.backend.struct_size = sizeof spy.backend;
    spy.backend.clock = read_clock;
    spy.backend.wait = wait_or_fail;
    tl_loop_opts opts = fixture_opts();
    opts.backend = &spy.backend;
    return opts;
}
