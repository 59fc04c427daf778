/* Worlds, hosts, their clock and their threads. */
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/sim/scene.h"

static int starts, drops, ticks;

static void count_drop(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    drops++;
}

static void count_tick(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    ticks++;
}

static int tick_hourly(tl_loop *loop, void *arg UNUSED)
{
    starts++;
    EXPECT(tl_current() == tl_loop_ctx(loop));
    EXPECT(tl_now(tl_current()) == TL_SIM_EPOCH + tl_sim_elapsed(sim));
    tl_timer_opts timer = tl_timer_make(count_tick, NULL);
    timer.on_drop = count_drop;
    return tl_timer_every(tl_current(), &timer, 3600 * TL_SEC, NULL);
}

TEST(a_year_passes_at_once)
{
    open_world(1);
    add_host("a", tick_hourly, NULL);
    pass(TL_SEC * 365 * 24 * 3600 + 1);
    ck_assert_int_eq(ticks, 365 * 24);
    EXPECT(tl_current() == NULL && tl_sim_current() == sim && !tl_sim_current_host());
}

TEST_EACH(a_crash_runs_no_callback_and_the_host_starts_again_after_its_span, 2)
{
    open_world(1);
    tl_sim_host *a = add_host("a", tick_hourly, NULL);
    pass(TL_SEC);
    MUST(tl_sim_inject(a, _i ? TL_SIM_KILL : TL_SIM_CRASH, NULL, 2 * TL_SEC));
    pass(2 * TL_SEC - 1);
    ck_assert_int_eq(starts, 1);
    pass(2);
    ck_assert_int_eq(starts, 2);
    EXPECT_STORY(_i ? "1.000000 s: a is killed" : "1.000000 s: a crashes");

    MUST(tl_sim_inject(a, TL_SIM_CRASH, NULL, TL_FOREVER));
    pass(7200 * TL_SEC);
    tl_sim_heal(a);
    pass(1);
    EXPECT(starts == 3 && drops == 0 && ticks == 0);
}

static int releases;

static void release(void *memory)
{
    releases += *(char *)memory == 'x';
}

static int keep_memory(tl_loop *loop UNUSED, void *arg UNUSED)
{
    char *kept = tl_malloc(1), *freed = tl_malloc(1);
    *kept = *freed = 'x';
    tl_at_crash(kept, release);
    tl_at_crash(freed, release);
    tl_free(freed);
    return tl_realloc(kept, 1 << 20) ? 0 : -ENOMEM;
}

TEST(a_crash_releases_the_memory_that_is_left_wherever_it_has_moved)
{
    open_world(1);
    tl_sim_host *a = add_host("a", keep_memory, NULL);
    pass(TL_SEC);
    size_t before = bytes_in_use();
    MUST(tl_sim_inject(a, TL_SIM_CRASH, NULL, TL_FOREVER));
    EXPECT(releases == 1 && bytes_in_use() < before - (1 << 20));
}

static int crash_self(tl_loop *loop UNUSED, void *arg UNUSED)
{
    starts++;
    tl_sim_inject(tl_sim_current_host(), TL_SIM_CRASH, NULL, TL_SEC);
    ck_abort_msg("it has outlived its crash");
    return 0;
}

TEST(a_host_may_crash_itself)
{
    open_world(1);
    add_host("a", crash_self, NULL);
    pass(10 * TL_SEC - 1);
    ck_assert_int_eq(starts, 10);
}

static int exit_at_once(tl_loop *loop, void *arg)
{
    MUST(tick_hourly(loop, arg));
    return tl_quit(tl_current());
}

TEST_EACH(a_program_that_exits_is_started_again_unless_it_runs_once, 2)
{
    open_world(1);
    tl_sim_host_opts opts = tl_sim_host_make("a", exit_at_once, NULL);
    opts.flags = _i ? TL_SIM_RUN_ONCE : 0;
    MUST(tl_sim_host_add(sim, &opts, NULL));
    pass(10 * TL_SEC);
    EXPECT(drops == starts && (_i ? starts == 1 : starts >= 20));
}

TEST(bad_hosts_and_faults_are_refused)
{
    open_world(1);
    tl_sim_host *a = add_host("a", tick_hourly, NULL), *b = add_host("b.example", NULL, NULL);
    const struct {
        const char *name, *address;
        int error;
    } cases[] = {{"A", NULL, -EEXIST},         {"", NULL, -EINVAL},
                 {NULL, NULL, -EINVAL},        {"a b", NULL, -EINVAL},
                 {"localhost", NULL, -EINVAL}, {"10.0.0.9", NULL, -EINVAL},
                 {"c", "10.0.0.1", -EEXIST},   {"c", "10.0.0.9:80", -EINVAL},
                 {"c", "127.0.0.1", -EINVAL},  {"c", "fd00::1", 0}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tl_sim_host_opts opts = tl_sim_host_make(cases[i].name, NULL, NULL);
        opts.address = cases[i].address;
        ck_assert_int_eq(tl_sim_host_add(sim, &opts, NULL), cases[i].error);
    }
    ck_assert_int_eq(tl_sim_inject(a, TL_SIM_HOST_FAULTS, NULL, 0), -EINVAL);
    ck_assert_int_eq(tl_sim_inject(a, TL_SIM_PARTITION, a, 0), -EINVAL);
    ck_assert_int_eq(tl_sim_inject(a, TL_SIM_CRASH, b, 0), -EINVAL);
    ck_assert_int_eq(tl_sim_inject(a, TL_SIM_DELAY, b, TL_FOREVER), -EINVAL);
    ck_assert_int_eq(tl_sim_enter(a), -EBUSY);
    tl_sim_opts second = tl_sim_make(2);
    ck_assert_int_eq(tl_sim_new(&second, &(tl_sim *){NULL}), -EEXIST);
}

/* What cannot be simulated. */

static void on_signal(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_signal_event *event UNUSED)
{
}

static void on_event(tl_ctx *ctx UNUSED, void *self UNUSED, const tl_event *event UNUSED)
{
}

TEST(what_cannot_be_simulated_is_refused_by_name)
{
    open_world(1);
    MUST(tl_sim_enter(add_host("a", NULL, NULL)));
    tl_loop *loop = NULL;
    tl_loop_opts real = tl_loop_defaults();
    real.backend = tl_backend_find("epoll");
    ck_assert_int_eq(tl_loop_new(&real, &loop), -EOPNOTSUPP);
    EXPECT_STORY("tl_loop_new on another backend cannot be simulated");
    MUST(tl_loop_new(NULL, &loop));
    tl_ctx *ctx = tl_loop_ctx(loop);

    tl_signal_opts hang_up = tl_signal_make(SIGHUP, on_signal, NULL);
    ck_assert_int_eq(tl_signal_add(ctx, &hang_up, NULL), -EOPNOTSUPP);
    EXPECT_STORY("tl_signal_add of signal 1 cannot be simulated");
    tl_sub_opts output = tl_sub_make(STDOUT_FILENO, TL_WRITE, on_event);
    ck_assert_int_eq(tl_add(ctx, &output, NULL, NULL), -EOPNOTSUPP);
    EXPECT_STORY("the real fd 1 cannot be simulated");
    ck_assert_int_eq(tl_socket_open(ctx, AF_NETLINK, SOCK_RAW, 0), -EOPNOTSUPP);
    EXPECT_STORY("tl_socket_open");

    int fd = MUST(tl_socket_open(ctx, AF_INET, SOCK_STREAM, 0));
    EXPECT(write(fd, "x", 1) < 0 && errno == EBADF);
    ck_assert_int_eq(tl_loop_run(loop), -EDEADLK);
    MUST(tl_loop_free(loop));
}

/* Threads. */

static tl_pool *pool;
static uint64_t order;

static int note_index(tl_ctx *ctx, void *host, size_t index)
{
    EXPECT(tl_current() == ctx && tl_on_loop_thread(ctx) && tl_sim_current_host() == host);
    order = order * 10 + index + 1;
    return 0;
}

static int post_to_pool(tl_loop *loop, void *arg UNUSED)
{
    MUST(tl_pool_start(tl_loop_ctx(loop), 3, NULL, &pool));
    MUST(tl_sim_run(sim, TL_MSEC));
    return tl_pool_post(pool, note_index, NULL, tl_sim_current_host());
}

static uint64_t order_of_pool(uint64_t seed)
{
    open_world(seed);
    order = 0;
    add_host("a", post_to_pool, NULL);
    pass(TL_SEC);
    EXPECT(order >= 123 && order <= 321);
    return order;
}

TEST(the_seed_decides_the_order_of_a_pools_loops)
{
    bool varies = false;
    for (uint64_t seed = 0; seed < 20; seed++) {
        uint64_t first = order_of_pool(seed);
        ck_assert_uint_eq(order_of_pool(seed), first);
        varies |= first != order_of_pool(0);
    }
    EXPECT(varies);
}

/* Users' own chance. */

static int hits;

static int meet_points(tl_loop *loop UNUSED, void *arg UNUSED)
{
    for (int i = 0; i < 100; i++)
        hits += tl_sim_point("drop the cache");
    return 0;
}

TEST(a_point_is_hit_by_some_seeds_and_by_a_script_and_never_outside_a_world)
{
    EXPECT(!tl_sim_point("drop the cache") && tl_sim_random(0) == 0);
    int seeds_with_hits = 0;
    for (uint64_t seed = 0; seed < 100; seed++, hits = 0) {
        open_stormy_world(seed);
        add_host("a", meet_points, NULL);
        pass(1);
        seeds_with_hits += hits > 0;
    }
    EXPECT(seeds_with_hits > 10 && seeds_with_hits < 90);

    open_world(1);
    MUST(tl_sim_inject(add_host("a", meet_points, NULL), TL_SIM_POINT, NULL, 0));
    pass(1);
    ck_assert_int_eq(hits, 1);
    EXPECT_STORY("a meets its own fault \"drop the cache\"");
}

TEST(random_numbers_come_from_the_seed)
{
    uint64_t numbers[3];
    for (int i = 0; i < 3; i++) {
        open_world(i / 2);
        numbers[i] = tl_sim_random(0);
        EXPECT(tl_sim_random(10) < 10);
    }
    EXPECT(numbers[0] == numbers[1] && numbers[1] != numbers[2]);
}

TEST(no_fault_is_drawn_once_the_world_is_calm)
{
    int restarts = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        open_stormy_world(seed);
        add_host("a", tick_hourly, NULL);
        starts = 0;
        pass(10 * TL_SEC);
        tl_sim_calm(sim);
        pass(1);
        restarts += starts - 1;
        starts = ticks = 0;
        pass(3600 * TL_SEC);
        EXPECT(starts == 0 && ticks == 1);
    }
    EXPECT(restarts > 20);
}

TEST(a_drawn_crash_does_not_bring_back_a_host_that_a_script_has_killed)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        open_stormy_world(seed);
        tl_sim_host *a = add_host("a", tick_hourly, NULL);
        add_host("b", tick_hourly, NULL);
        pass(1);
        MUST(tl_sim_inject(a, TL_SIM_KILL, NULL, TL_FOREVER));
        pass(20 * TL_SEC);
        EXPECT(!strstr(story(), "a starts again"));
    }
}

TEST(a_note_stays_one_line_of_text)
{
    open_world(1);
    tl_sim_note("%s", "one\ntwo\033[2J");
    ck_assert_str_eq(story(), "   0.000000 s: one\\x0atwo\\x1b[2J\n");
}
