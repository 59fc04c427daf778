#include "tests/support/fixture.h"

#include <stdio.h>
#include <string.h>

#include <thinloop/wrapper.h>

fixture fx;

const tl_backend *bare_backend(void)
{
    return tl_unwrap(variant.backend());
}

static bool is_wrapped(void)
{
    return bare_backend() != variant.backend();
}

bool backend_is(const char *name)
{
    return strcmp(tl_backend_name(bare_backend()), name) == 0;
}

void only_on_backend(const char *name)
{
    char why[64];
    SYS(snprintf(why, sizeof why, "it is for the %s backend", name));
    if (!backend_is(name))
        not_applicable(why);
}

tl_loop_opts variant_opts(void)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = variant.backend();
    opts.spin_ns = variant.spin_ns;
    if (backend_is("io_uring"))
        opts.backend_opts = &fx.ring.base;
    return opts;
}

tl_loop_opts fixture_opts(void)
{
    tl_loop_opts opts = variant_opts();
    opts.allocator = counting_allocator(&fx.memory);
    return opts;
}

int new_loop(const tl_loop_opts *opts, tl_loop **out)
{
    int result;
    WAIT_UNTIL((result = tl_loop_new(opts, out)) != -ENOMEM);
    return result;
}

void open_loop(tl_loop_opts opts)
{
    EXPECT(fx.loop == NULL);
    MUST(new_loop(&opts, &fx.loop));
    fx.ctx = tl_loop_ctx(fx.loop);
}

void close_loop(void)
{
    MUST(tl_loop_free(fx.loop));
    fx.loop = NULL;
    fx.ctx = NULL;
    ck_assert_msg(fx.memory.blocks == 0, "the loop leaks %zu bytes in %zu blocks", fx.memory.bytes,
                  fx.memory.blocks);
}

int turn(int64_t timeout_ns)
{
    return MUST(tl_loop_run_once(fx.loop, timeout_ns));
}

void start_operations(void)
{
    turn(0);
    if (!is_wrapped())
        return;
    for (int64_t end = monotonic_ns() + WRAPPER_DELAY_LIMIT; monotonic_ns() < end;)
        turn(0);
    turn(0); /* in which the last delay ends */
    turn(0);
}

void only_unwrapped(void)
{
    if (is_wrapped())
        not_applicable("it counts what a wrapper may add to");
}

static void on_marker(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    MUST(tl_delete(ctx, event->sub));
}

void settle(void)
{
    if (is_wrapped())
        start_operations();
    /* The second marker is behind whatever the turn that delivered the first one queued. */
    for (int round = 0; round < 2; round++) {
        tl_sub_opts opts = tl_sub_make(make_fired_eventfd(), TL_READ, on_marker);
        opts.flags = TL_OWN_FD;
        tl_sub marker;
        MUST(tl_add(fx.ctx, &opts, &marker, NULL));
        for (int fd; tl_get_fd(fx.ctx, marker, &fd) == 0;)
            turn(TL_FOREVER);
    }
}

/* A wait may end early, and a backlog may take many turns, but a loop that spins never sleeps. */
void expect_idle(void)
{
    const int64_t timeout_ns = 2 * TL_MSEC + variant.spin_ns;
    for (int attempt = 0; attempt < 200; attempt++) {
        tl_stats before = loop_stats();
        int64_t start = monotonic_ns();
        ck_assert_msg(turn(timeout_ns) == 0, "an idle loop ran a callback");
        bool slept = monotonic_ns() - start >= timeout_ns;
        if (slept && loop_stats().waits - before.waits <= 3)
            return;
    }
    ck_abort_msg("the loop spins instead of sleeping");
}

tl_sub add_paused(int fd)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    tl_sub sub;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    return sub;
}

tl_stats loop_stats(void)
{
    tl_stats stats = tl_stats_make();
    MUST(tl_stats_get(fx.ctx, &stats));
    return stats;
}

static void check_variant(void)
{
    EXPECT(variant.backend() != NULL);
    fx.ring = tl_io_uring_defaults();
    if (variant.sqpoll) {
        fx.ring.flags = TL_IO_URING_SQPOLL;
        fx.ring.sqpoll_idle_ms = 1; /* so that the kernel's thread is met both awake and asleep */
    }
    tl_loop_opts opts = variant_opts();
    tl_loop *loop = NULL;
    int opened = new_loop(&opts, &loop);
    if (backend_is("io_uring"))
        skip_if_no_io_uring(opened);
    MUST(opened);
    MUST(tl_loop_free(loop));
}

__attribute__((constructor)) static void register_loop_fixture(void)
{
    register_fixture(check_variant, close_loop);
}
