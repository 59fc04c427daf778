/* The built-in backends' own options. Loopback has no NAPI, so polling is left to tests/napi. */
#include <sched.h>
#include <string.h>
#include <sys/utsname.h>

#include "tests/conformance/probe.h"

static bool kernel_is_at_least(const char *release)
{
    struct utsname name;
    SYS(uname(&name));
    return strverscmp(name.release, release) >= 0;
}

/* Makes a loop with these options, and if that works has it deliver an event and sleep. */
static int try_loop(const tl_backend_opts *backend_opts)
{
    probe reader = {.drains = true};
    tl_loop_opts opts = fixture_opts();
    opts.backend_opts = backend_opts;
    int result = new_loop(&opts, &fx.loop);
    if (result == 0) {
        fx.ctx = tl_loop_ctx(fx.loop);
        fd_pair pair = make_tcp_pair();
        probe_add(&reader, pair.near, TL_READ);
        put(pair.far, "x");
        probe_next(&reader);
        settle();
        expect_idle();
    }
    close_loop();
    return result;
}

/* An older kernel may have the feature all the same, from its distribution. */
static void expect_busy_polling_or_refusal(int result)
{
    ck_assert_msg(result == 0 || result == -EOPNOTSUPP, "unclear error %d", result);
    ck_assert(result == 0 || !kernel_is_at_least("6.9"));
}

TEST(epoll_sets_up_busy_polling_or_refuses_it_clearly)
{
    only_on_backend("epoll");
    tl_epoll_opts opts = tl_epoll_defaults();
    ck_assert_int_eq(try_loop(&opts.base), 0);
    opts.busy_poll_us = 50;
    opts.busy_poll_budget = 8;
    opts.prefer_busy_poll = 1;
    expect_busy_polling_or_refusal(try_loop(&opts.base));
    opts.busy_poll_budget = 65;
    int result = try_loop(&opts.base);
    if (result != -EPERM)
        expect_busy_polling_or_refusal(result);
    opts.prefer_busy_poll = 2;
    ck_assert_int_lt(try_loop(&opts.base), 0);
}

TEST(io_uring_sets_up_napi_or_refuses_it_clearly)
{
    only_on_backend("io_uring");
    fx.ring.napi_us = 50;
    expect_busy_polling_or_refusal(try_loop(&fx.ring.base));
    fx.ring.flags |= TL_IO_URING_PREFER_NAPI;
    expect_busy_polling_or_refusal(try_loop(&fx.ring.base));
}

TEST(the_sqpoll_thread_can_be_pinned_but_only_to_a_cpu_that_exists)
{
    only_on_backend("io_uring");
    fx.ring.flags = TL_IO_URING_SQPOLL | TL_IO_URING_PIN_SQPOLL;
    fx.ring.sqpoll_idle_ms = 1;
    fx.ring.sqpoll_cpu = (uint32_t)SYS(sched_getcpu());
    ck_assert_int_eq(try_loop(&fx.ring.base), 0);
    fx.ring.sqpoll_cpu = 1 << 20;
    ck_assert_int_eq(try_loop(&fx.ring.base), -EINVAL);
}

TEST(ring_sizes_work_from_the_smallest_and_are_refused_past_their_limits)
{
    static const struct {
        uint32_t sq, cq;
        int result;
    } sizes[] = {{1, 0, 0},           {1, 1, 0},           {3, 5, 0},
                 {32769, 0, -EINVAL}, {8, 65537, -EINVAL}, {64, 8, -EINVAL}};
    only_on_backend("io_uring");
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        fx.ring.sq_entries = sizes[i].sq;
        fx.ring.cq_entries = sizes[i].cq;
        ck_assert_msg(try_loop(&fx.ring.base) == sizes[i].result, "case %d", i);
    }
}

TEST(ring_options_follow_the_rules_for_all_options)
{
    only_on_backend("io_uring");
    struct {
        tl_io_uring_opts known;
        uint64_t later;
    } opts = {fx.ring, 0};
    opts.known.base.struct_size = sizeof opts;
    ck_assert_int_eq(try_loop(&opts.known.base), 0);
    opts.later = 1;
    ck_assert_int_eq(try_loop(&opts.known.base), -E2BIG);
    opts.known.base.struct_size = 0;
    ck_assert_int_eq(try_loop(&opts.known.base), -EINVAL);
    fx.ring.flags |= 0x80000000u;
    ck_assert_int_eq(try_loop(&fx.ring.base), -EINVAL);
}
