/* Where a pool's loops run, and the workers of a loop that is pinned. */
#include <pthread.h>
#include <sched.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/support/cpus.h"

static cpu_set_t allowed, of_loop[3], of_worker[3];
static _Atomic int workers_seen;

static bool is_only(const cpu_set_t *set, int cpu)
{
    return CPU_COUNT(set) == 1 && CPU_ISSET(cpu, set);
}

static int64_t note_cpus(void *arg)
{
    SYS(sched_getaffinity(0, sizeof(cpu_set_t), arg));
    workers_seen++;
    return 0;
}

static void ignore(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                   const tl_result *result UNUSED)
{
}

/* With an argument, the thread first pins itself. */
static int look_around(tl_ctx *ctx, void *arg, size_t index)
{
    static tl_op ops[3];
    if (arg)
        pin_thread(pthread_self(), nth_cpu(&allowed, 0));
    SYS(sched_getaffinity(0, sizeof *of_loop, &of_loop[index]));
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    tl_sub sub;
    MUST(tl_add(ctx, &opts, &sub, NULL));
    ops[index] = (tl_op){.on_done = ignore, .flags = index == 1 ? TL_OP_BACKGROUND : 0};
    return tl_work(ctx, sub, &ops[index], note_cpus, &of_worker[index]);
}

static void open_on_all_cpus(void)
{
    SYS(sched_getaffinity(0, sizeof allowed, &allowed));
    open_loop(fixture_opts());
}

static void run_pool(tl_thread_opts opts)
{
    tl_pool *pool;
    MUST(tl_pool_start(fx.ctx, 3, &opts, &pool));
    WAIT_UNTIL(workers_seen == 3);
    MUST(tl_pool_stop(pool));
}

TEST_EACH(a_pools_loops_are_pinned_in_turn_and_their_workers_are_not, 3)
{
    open_on_all_cpus();
    const int list[] = {nth_cpu(&allowed, 0), nth_cpu(&allowed, 1), nth_cpu(&allowed, 2)};
    tl_thread_opts opts = tl_thread_make(look_around, _i == 2 ? &allowed : NULL);
    opts.flags = _i == 0 ? TL_THREAD_SPREAD : 0;
    opts.cpus = _i == 1 ? list : NULL;
    opts.cpu_count = _i == 1 ? COUNT_OF(list) : 0;
    run_pool(opts);
    for (int i = 0; i < 3; i++)
        EXPECT(is_only(&of_loop[i], list[_i == 2 ? 0 : i]) && CPU_EQUAL(&of_worker[i], &allowed));
}

TEST(nothing_leaves_a_process_that_is_confined_to_one_cpu)
{
    open_on_all_cpus();
    pin_thread(pthread_self(), nth_cpu(&allowed, 1));
    tl_thread_opts opts = tl_thread_make(look_around, NULL);
    opts.flags = TL_THREAD_SPREAD;
    run_pool(opts);
    for (int i = 0; i < 3; i++)
        EXPECT(is_only(&of_loop[i], nth_cpu(&allowed, 1)) &&
               is_only(&of_worker[i], nth_cpu(&allowed, 1)));
}

TEST(a_pinned_main_thread_can_name_its_workers_cpus)
{
    open_on_all_cpus();
    pin_thread(pthread_self(), nth_cpu(&allowed, 0));
    MUST(tl_set_worker_cpus(fx.ctx, &(int){nth_cpu(&allowed, 1)}, 1));
    ck_assert_int_eq(tl_set_worker_cpus(fx.ctx, &(int){-1}, 1), -EINVAL);
    ck_assert_int_eq(tl_set_worker_cpus(fx.ctx, NULL, 1), -EINVAL);
    MUST(look_around(fx.ctx, NULL, 0));
    RUN_UNTIL(workers_seen);
    EXPECT(is_only(&of_worker[0], nth_cpu(&allowed, 1)));
}

TEST(a_pinned_main_thread_spreads_a_pool_over_its_workers_cpus)
{
    open_on_all_cpus();
    pin_thread(pthread_self(), nth_cpu(&allowed, 0));
    MUST(tl_set_worker_cpus(fx.ctx, (int[]){nth_cpu(&allowed, 0), nth_cpu(&allowed, 1)}, 2));
    tl_thread_opts opts = tl_thread_make(look_around, NULL);
    opts.flags = TL_THREAD_SPREAD;
    run_pool(opts);
    for (int i = 0; i < 3; i++)
        EXPECT(is_only(&of_loop[i], nth_cpu(&allowed, i % 2)));
}

static int choose_no_real_cpu(tl_ctx *ctx, void *arg, size_t index)
{
    MUST(tl_set_worker_cpus(ctx, &(int){CPU_SETSIZE - 1}, 1));
    return look_around(ctx, arg, index);
}

TEST(cpus_that_the_process_lacks_leave_the_default)
{
    open_on_all_cpus();
    tl_thread_opts opts = tl_thread_make(choose_no_real_cpu, NULL);
    opts.flags = TL_THREAD_SPREAD;
    run_pool(opts);
    EXPECT(CPU_EQUAL(&of_worker[0], &allowed));
}

LOOP_TEST(spreading_excludes_a_list)
{
    tl_thread_opts opts = tl_thread_make(NULL, NULL);
    opts.flags = 0x2;
    ck_assert_int_eq(tl_pool_start(fx.ctx, 1, &opts, &(tl_pool *){0}), -EINVAL);
    opts =
        (tl_thread_opts){sizeof opts, .cpus = &(int){0}, .cpu_count = 1, .flags = TL_THREAD_SPREAD};
    ck_assert_int_eq(tl_pool_start(fx.ctx, 1, &opts, &(tl_pool *){0}), -EINVAL);
}
