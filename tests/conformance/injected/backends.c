/* The built-in backends, wrapped in the injector. */
#include <thinloop/injector.h>

#include "tests/support/fixture.h"

const tl_backend *injected_epoll(void), *injected_io_uring(void);

static tl_injector_opts opts;
static tl_wrapped on_epoll, on_io_uring;

/* The suite's short messages stay whole, since it reads each with one receive. */
__attribute__((constructor)) static void wrap(void)
{
    opts = tl_injector_defaults();
    opts.delayed_steps = opts.cut_steps = 0.5;
    opts.delayed_waits = 0.01;
    opts.max_delay_ns = WRAPPER_DELAY_LIMIT / 2;
    opts.seed = (uint64_t)env_number("THINLOOP_SEED", 0);
    opts.min_bytes = 16;
    tl_wrap(tl_backend_find("epoll"), tl_injector(), &opts, &on_epoll);
    tl_wrap(tl_backend_find("io_uring"), tl_injector(), &opts, &on_io_uring);
}

const tl_backend *injected_epoll(void)
{
    return &on_epoll.backend;
}

const tl_backend *injected_io_uring(void)
{
    return &on_io_uring.backend;
}
