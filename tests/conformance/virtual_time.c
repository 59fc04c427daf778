#include "tests/conformance/virtual_time.h"

#include <thinloop/wrapper.h>

virtual_clock virtual_time = {.now = TL_SEC};

static int64_t read_clock(tl_driver *driver UNUSED)
{
    return virtual_time.now;
}

static int wait_in_no_time(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    int count = tl_inner_wait(driver, records, capacity,
                              deadline == TL_DEADLINE_NEVER ? deadline : TL_DEADLINE_NOW);
    if (deadline == TL_DEADLINE_NOW)
        virtual_time.now += virtual_time.wait_ns;
    else if (!count && deadline != TL_DEADLINE_NEVER)
        virtual_time.now = deadline + virtual_time.late_ns;
    return count;
}

tl_loop_opts virtual_time_opts(void)
{
    static const tl_wrapper wrapper = {.struct_size = sizeof wrapper,
                                       .name = "virtual",
                                       .wait = wait_in_no_time,
                                       .clock = read_clock};
    static tl_wrapped room;
    tl_loop_opts opts = fixture_opts();
    opts.backend = tl_wrap(bare_backend(), &wrapper, NULL, &room);
    opts.spin_ns = 0;
    return opts;
}
