/* Loop threads and pools. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/conformance/probe.h"
#include "tests/support/cpus.h"

/* What on_init found on each thread. */
typedef struct {
    tl_ctx *ctx;
    char name[16];
    cpu_set_t cpus;
    sigset_t mask;
} thread_record;

static thread_record seen[4];
static size_t started, failing_index = SIZE_MAX;
static atomic_int dropped;

static void count_drop(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    dropped++;
}

static int look_around(tl_ctx *ctx, void *arg, size_t index)
{
    EXPECT(arg == seen && index == started++);
    EXPECT(tl_current() == ctx && tl_on_loop_thread(ctx));
    EXPECT(tl_backend_of(ctx) == variant.backend());
    thread_record *mine = &seen[index];
    mine->ctx = ctx;
    MUST(-pthread_getname_np(pthread_self(), mine->name, sizeof mine->name));
    SYS(sched_getaffinity(0, sizeof mine->cpus, &mine->cpus));
    MUST(-pthread_sigmask(SIG_BLOCK, NULL, &mine->mask));
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.on_drop = count_drop;
    MUST(tl_add(ctx, &opts, NULL, NULL));
    return index == failing_index ? -EDOM : 0;
}

static tl_thread_opts thread_opts(void)
{
    static tl_loop_opts loop;
    fx.ring.sq_entries = 8;
    loop = variant_opts();
    tl_thread_opts opts = tl_thread_make(look_around, seen);
    opts.loop = &loop;
    return opts;
}

#define POOL_TEST(name) TEST_WITH(name, 1, (fx.ring.sq_entries = 8, open_loop(fixture_opts())))

static int64_t index_of_loop(tl_ctx *ctx, void *arg UNUSED)
{
    int64_t index = 0;
    while (seen[index].ctx != ctx)
        index++;
    return index;
}

static int64_t ask(tl_remote *remote, tl_call_fn *question, void *arg)
{
    int64_t result = -1;
    MUST(tl_remote_call(remote, question, arg, TL_FOREVER, &result));
    return result;
}

static int first_allowed_cpu(void)
{
    cpu_set_t cpus;
    SYS(sched_getaffinity(0, sizeof cpus, &cpus));
    return nth_cpu(&cpus, 0);
}

TEST(a_thread_is_named_pinned_masked_and_initialised_when_its_start_returns)
{
    int cpu = first_allowed_cpu();
    tl_thread_opts opts = thread_opts();
    opts.name = "a-name-that-is-too-long";
    opts.cpus = &cpu;
    opts.cpu_count = 1;
    tl_thread *thread = NULL;
    MUST(tl_thread_start(&opts, &thread));
    ck_assert_str_eq(seen[0].name, "a-name-that-is-");
    ck_assert(CPU_COUNT(&seen[0].cpus) == 1 && CPU_ISSET(cpu, &seen[0].cpus));
    ck_assert(sigismember(&seen[0].mask, SIGINT) && sigismember(&seen[0].mask, SIGRTMAX));
    ck_assert(!tl_on_loop_thread(seen[0].ctx));
    ck_assert_int_eq(ask(tl_thread_remote(thread), index_of_loop, NULL), 0);
    ck_assert_int_eq(tl_thread_stop(thread), 0);
    ck_assert_int_eq(dropped, 1);

    sigset_t mine;
    MUST(-pthread_sigmask(SIG_BLOCK, NULL, &mine));
    ck_assert(!sigismember(&mine, SIGRTMAX));
}

TEST(a_thread_needs_no_options_and_stopping_none_is_allowed)
{
    tl_thread *thread = NULL;
    MUST(tl_thread_start(NULL, &thread));
    ck_assert_int_eq(tl_thread_stop(thread), 0);
    ck_assert_int_eq(tl_thread_stop(NULL), 0);
    ck_assert_int_eq(tl_pool_stop(NULL), 0);
}

TEST(a_failed_init_frees_the_loop_and_is_the_result_of_the_start)
{
    tl_thread_opts opts = thread_opts();
    tl_thread *thread = NULL;
    failing_index = 0;
    ck_assert_int_eq(tl_thread_start(&opts, &thread), -EDOM);
    ck_assert_int_eq(dropped, 1);
}

TEST(a_bad_cpu_or_bad_loop_options_fail_the_start)
{
    static const int cpus[] = {-1, CPU_SETSIZE - 1, 1 << 30};
    tl_thread_opts opts = thread_opts();
    tl_thread *thread = NULL;
    opts.cpu_count = 1;
    for (int i = 0; i < COUNT_OF(cpus); i++) {
        opts.cpus = &cpus[i];
        ck_assert_int_eq(tl_thread_start(&opts, &thread), -EINVAL);
    }
    tl_loop_opts loop = variant_opts();
    loop.flags = 0x80000000u;
    opts = thread_opts();
    opts.loop = &loop;
    ck_assert_int_eq(tl_thread_start(&opts, &thread), -EINVAL);
    ck_assert_uint_eq(started, 0);
}

static int64_t quit(tl_ctx *ctx, void *arg UNUSED)
{
    return tl_quit(ctx);
}

TEST(a_thread_whose_loop_quits_frees_it_and_can_still_be_stopped)
{
    tl_thread_opts opts = thread_opts();
    tl_thread *thread = NULL;
    MUST(tl_thread_start(&opts, &thread));
    ask(tl_thread_remote(thread), quit, NULL);
    WAIT_UNTIL(dropped == 1);
    ck_assert_int_eq(tl_remote_wake(tl_thread_remote(thread)), -EPIPE);
    ck_assert_int_eq(tl_thread_stop(thread), 0);
}

static int64_t stop_own_thread(tl_ctx *ctx UNUSED, void *thread)
{
    return tl_thread_stop(thread);
}

static int64_t stop_own_pool(tl_ctx *ctx UNUSED, void *pool)
{
    return tl_pool_stop(pool);
}

POOL_TEST(a_thread_cannot_stop_itself_or_its_pool)
{
    tl_thread *thread = NULL;
    tl_pool *pool = NULL;
    tl_thread_opts opts = thread_opts();
    MUST(tl_thread_start(&opts, &thread));
    MUST(tl_pool_start(fx.ctx, 2, NULL, &pool));
    ck_assert_int_eq(ask(tl_thread_remote(thread), stop_own_thread, thread), -EDEADLK);
    ck_assert_int_eq(ask(tl_pool_by_hash(pool, 1), stop_own_pool, pool), -EDEADLK);
    MUST(tl_remote_wake(tl_pool_by_hash(pool, 0)));
    MUST(tl_thread_stop(thread));
    MUST(tl_pool_stop(pool));
}

POOL_TEST(a_pool_inherits_the_backend_and_hands_out_loops_in_turn_or_by_hash)
{
    tl_thread_opts opts = tl_thread_make(look_around, seen);
    opts.name = "io";
    tl_pool *pool = NULL;
    MUST(tl_pool_start(fx.ctx, 3, &opts, &pool));
    ck_assert_uint_eq(started, 3);
    ck_assert_uint_eq(tl_pool_size(pool), 3);
    ck_assert_str_eq(seen[2].name, "io2");
    for (uint64_t i = 0; i < 7; i++) {
        ck_assert_int_eq(ask(tl_pool_next(pool), index_of_loop, NULL), i % 3);
        ck_assert_int_eq(ask(tl_pool_by_hash(pool, ~i), index_of_loop, NULL), ~i % 3);
    }
    ck_assert_int_eq(tl_pool_stop(pool), 0);
    ck_assert_int_eq(dropped, 3);
}

POOL_TEST(a_pool_given_options_without_a_backend_has_the_base_loops)
{
    int cpu = first_allowed_cpu();
    tl_loop_opts loop = tl_loop_defaults();
    tl_thread_opts opts = tl_thread_make(look_around, seen);
    opts.loop = &loop;
    opts.cpus = &cpu;
    opts.cpu_count = 1;
    tl_pool *pool = NULL;
    MUST(tl_pool_start(fx.ctx, 2, &opts, &pool));
    ck_assert(CPU_COUNT(&seen[1].cpus) == 1 && CPU_ISSET(cpu, &seen[1].cpus));
    close_loop();
    ck_assert_int_eq(ask(tl_pool_by_hash(pool, 1), index_of_loop, NULL), 1);
    ck_assert_int_eq(tl_pool_stop(pool), 0);
}

TEST(a_pools_loops_do_not_inherit_a_shared_thread)
{
    tl_loop_opts base = fixture_opts();
    base.flags = TL_SHARE_THREAD;
    open_loop(base);
    tl_thread_opts opts = tl_thread_make(look_around, seen);
    tl_pool *pool = NULL;
    MUST(tl_pool_start(fx.ctx, 1, &opts, &pool));
    ck_assert_uint_eq(started, 1);
    MUST(tl_pool_stop(pool));
}

POOL_TEST(a_pool_of_no_threads_is_the_base_loop)
{
    tl_thread_opts opts = tl_thread_make(look_around, seen);
    tl_pool *pool = NULL;
    MUST(tl_pool_start(fx.ctx, 0, &opts, &pool));
    ck_assert_ptr_eq(seen[0].ctx, fx.ctx);
    ck_assert_uint_eq(tl_pool_size(pool), 1);
    ck_assert_ptr_eq(tl_pool_next(pool), loop_remote());
    ck_assert_ptr_eq(tl_pool_by_hash(pool, 12345), loop_remote());
    ck_assert_int_eq(tl_pool_stop(pool), 0);
    ck_assert_int_eq(dropped, 0);
    expect_idle();
}

POOL_TEST(a_pool_that_fails_part_way_stops_what_it_started)
{
    tl_thread_opts opts = tl_thread_make(look_around, seen);
    tl_pool *pool = NULL;
    failing_index = 2;
    ck_assert_int_eq(tl_pool_start(fx.ctx, 4, &opts, &pool), -EDOM);
    ck_assert(started == 3 && dropped == 3);
    ck_assert_int_eq(tl_pool_start(fx.ctx, TL_POOL_LIMIT + 1, &opts, &pool), -EINVAL);
}

POOL_TEST(starting_and_at_once_stopping_a_pool_never_hangs)
{
    for (int round = 0; round < 20; round++) {
        tl_pool *pool = NULL;
        MUST(tl_pool_start(fx.ctx, 3, NULL, &pool));
        ck_assert_int_eq(tl_pool_stop(pool), 0);
    }
}

/* The threads take turns by relaxed atomics, which TSan does not count as an order between them. */
static atomic_int round_now;

static void *open_loops_in_turn(void *first_round)
{
    tl_loop_opts opts = variant_opts();
    for (int round = *(int *)first_round; round < 8; round += 2) {
        WAIT_UNTIL(atomic_load_explicit(&round_now, memory_order_relaxed) == round);
        tl_loop *loop = NULL;
        MUST(new_loop(&opts, &loop));
        MUST(tl_loop_run_once(loop, TL_USEC));
        MUST(tl_loop_free(loop));
        atomic_store_explicit(&round_now, round + 1, memory_order_relaxed);
    }
    return NULL;
}

/* It is TSan that makes this fail, if it takes two rings at one address for the same memory. */
POOL_TEST(a_loop_may_get_the_addresses_that_another_threads_loop_has_left)
{
    pthread_t threads[2];
    int first_rounds[] = {0, 1};
    for (int i = 0; i < 2; i++)
        MUST(-pthread_create(&threads[i], NULL, open_loops_in_turn, &first_rounds[i]));
    for (int i = 0; i < 2; i++)
        MUST(-pthread_join(threads[i], NULL));
    ck_assert_int_eq(round_now, 8);
}
