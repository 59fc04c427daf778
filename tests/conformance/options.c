/* Options structs: bad values, and callers older or newer than the library. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/backend_wrapper.h"
#include "tests/conformance/probe.h"

static void expect_refusal(tl_loop_opts opts, int error)
{
    tl_loop *loop = NULL;
    ck_assert_int_eq(tl_loop_new(&opts, &loop), error);
    ck_assert_ptr_null(loop);
    ck_assert_ptr_null(tl_current());
    ck_assert_uint_eq(fx.memory.blocks, 0);
}

#define EXPECT_INVALID(change)                                                                     \
    do {                                                                                           \
        tl_loop_opts opts = fixture_opts();                                                        \
        change;                                                                                    \
        mark_point();                                                                              \
        expect_refusal(opts, -EINVAL);                                                             \
    } while (0)

TEST(bad_loop_options_are_refused)
{
    tl_epoll_opts foreign = tl_epoll_defaults();
    foreign.base.backend = "another";
    EXPECT_INVALID(opts.flags = 0x80000000u);
    EXPECT_INVALID(opts.allocator.alloc = NULL);
    EXPECT_INVALID(opts.allocator.free = NULL);
    EXPECT_INVALID(opts.spin_ns = -2);
    EXPECT_INVALID(opts.batch = TL_BATCH_LIMIT + 1);
    EXPECT_INVALID(opts.max_batch = TL_BATCH_LIMIT + 1);
    EXPECT_INVALID(opts.max_workers = TL_WORKERS_LIMIT + 1);
    EXPECT_INVALID(opts.backend_opts = &foreign.base);
    EXPECT_INVALID((opts.backend = NULL, opts.backend_opts = &fx.ring.base));
}

TEST(a_backend_without_a_required_function_is_refused)
{
    tl_loop_opts opts = wrapper_opts();
    wrapper.backend.modify = NULL;
    expect_refusal(opts, -EINVAL);
}

/* Options of every kind, with room for the fields of a later release. */
typedef struct {
    union {
        size_t struct_size;
        tl_loop_opts loop;
        tl_sub_opts sub;
        tl_timer_opts timer;
        tl_hook_opts hook;
        tl_channel_opts channel;
        tl_signal_opts signal;
        tl_child_opts child;
        tl_thread_opts thread;
    };
    uint64_t later[2];
} any_opts;

enum {
    LOOP,
    SUB,
    TIMER,
    HOOK,
    CHANNEL,
    SIGNAL,
    CHILD,
    THREAD,
    KINDS
};

static void never_signalled(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_signal_event *e UNUSED)
{
    ck_abort();
}

static void never_reaped(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_child_event *event UNUSED)
{
    ck_abort();
}

static pid_t zombie(void)
{
    pid_t child = SYS(fork());
    if (child == 0)
        _exit(0);
    return child;
}

static void make_valid(int kind, any_opts *opts)
{
    static tl_loop_opts thread_loop;
    sigset_t all;
    memset(opts, 0, sizeof *opts);
    switch (kind) {
    case LOOP:
        opts->loop = variant_opts();
        opts->loop.flags = TL_SHARE_THREAD;
        break;
    case SUB:
        opts->sub = tl_sub_make(-1, 0, NULL);
        break;
    case TIMER:
        opts->timer = tl_timer_make(trace_tick, "");
        break;
    case HOOK:
        opts->hook = tl_hook_make(TL_PHASE_POLL, trace_hook, "");
        break;
    case CHANNEL:
        opts->channel = tl_channel_make(make_eventfd(), NULL);
        break;
    case SIGNAL:
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
        opts->signal = tl_signal_make(SIGUSR1, never_signalled, NULL);
        break;
    case CHILD:
        opts->child = tl_child_make(zombie(), never_reaped, NULL);
        break;
    default:
        thread_loop = variant_opts();
        opts->thread = tl_thread_make(NULL, NULL);
        opts->thread.loop = &thread_loop;
    }
}

static int use(int kind, const any_opts *opts)
{
    tl_loop *loop = NULL;
    tl_thread *thread = NULL;
    int result = 0;
    switch (kind) {
    case LOOP:
        result = new_loop(&opts->loop, &loop);
        MUST(tl_loop_free(loop));
        return result;
    case SUB:
        return tl_add(fx.ctx, &opts->sub, NULL, NULL);
    case TIMER:
        return tl_timer_after(fx.ctx, &opts->timer, HOUR, NULL);
    case HOOK:
        return tl_hook_add(fx.ctx, &opts->hook, NULL);
    case CHANNEL:
        return tl_channel_add(fx.ctx, &opts->channel, &(tl_channel){0});
    case SIGNAL:
        return tl_signal_add(fx.ctx, &opts->signal, NULL);
    case CHILD:
        return tl_child_add(fx.ctx, &opts->child, NULL);
    default:
        WAIT_UNTIL((result = tl_thread_start(&opts->thread, &thread)) != -ENOMEM);
        MUST(tl_thread_stop(thread));
        return result;
    }
}

LOOP_TEST(options_need_a_size_and_may_be_newer_only_while_the_new_fields_are_zero)
{
    for (int kind = 0; kind < KINDS; kind++) {
        any_opts opts;
        make_valid(kind, &opts);
        opts.struct_size = 0;
        ck_assert_msg(use(kind, &opts) == -EINVAL, "kind %d without a size", kind);
        opts.struct_size = sizeof opts;
        opts.later[1] = 1;
        ck_assert_msg(use(kind, &opts) == -E2BIG, "kind %d with a newer field", kind);
        opts.later[1] = 0;
        ck_assert_msg(use(kind, &opts) == 0, "kind %d with newer fields unset", kind);
    }
    SYS(TEMP_FAILURE_RETRY(wait(NULL)));
}

LOOP_TEST(fields_past_an_older_callers_size_are_not_read)
{
    tl_sub_opts sub = tl_sub_make(-1, 0, NULL);
    sub.struct_size = offsetof(tl_sub_opts, flags);
    sub.flags = UINT64_MAX;
    ck_assert_int_eq(tl_add(fx.ctx, &sub, NULL, NULL), 0);

    close_loop();
    tl_loop_opts loop = fixture_opts();
    loop.struct_size = offsetof(tl_loop_opts, flags);
    loop.flags = loop.batch = UINT32_MAX;
    open_loop(loop);
    settle();
}

LOOP_TEST(counters_fill_only_the_struct_that_the_caller_has)
{
    turn(0);
    tl_stats stats = tl_stats_make();
    stats.struct_size = offsetof(tl_stats, events);
    stats.events = 77;
    MUST(tl_stats_get(fx.ctx, &stats));
    ck_assert_uint_eq(stats.struct_size, offsetof(tl_stats, events));
    ck_assert_uint_eq(stats.turns, 1);
    ck_assert_uint_eq(stats.events, 77);
    stats.struct_size = 0;
    ck_assert_int_eq(tl_stats_get(fx.ctx, &stats), -EINVAL);
}

TEST(functions_past_an_older_backends_size_are_not_called)
{
    static probe reader = {.drains = true};
    tl_loop_opts opts = wrapper_opts();
    wrapper.backend.struct_size = offsetof(tl_backend, clock);
    open_loop(opts);
    probe_add(&reader, make_fired_eventfd(), TL_READ);
    probe_next(&reader);
    ck_assert_int_gt(tl_clock(fx.ctx), 0);
    ck_assert_int_eq(wrapper.clock_reads, 0);
}
