/* A loop's index and user data, and functions that run on every loop of a pool. */
#include <stdatomic.h>

#include "tests/support/fixture.h"

enum {
    THREADS = 3
};

typedef struct {
    int visits, drops;
} loop_state;

static loop_state states[THREADS];
static tl_pool *pool;
static atomic_int dones, outcome;

static void drop_state(tl_ctx *ctx, void *data)
{
    EXPECT(tl_user_data(ctx) != data);
    ((loop_state *)data)->drops++;
}

static int init_state(tl_ctx *ctx, void *arg UNUSED, size_t index)
{
    EXPECT(tl_index_in_pool(ctx) == index && !tl_user_data(ctx));
    return tl_set_user_data(ctx, &states[index], drop_state);
}

static void start_pool(size_t threads)
{
    tl_thread_opts opts = tl_thread_make(init_state, NULL);
    WAIT_UNTIL(tl_pool_start(fx.ctx, threads, &opts, &pool) != -ENOMEM);
}

/* Fails on the loop that `arg` points to the index of. */
static int visit(tl_ctx *ctx, void *arg, size_t index)
{
    EXPECT(tl_user_data(ctx) == &states[index] && tl_index_in_pool(ctx) == index);
    states[index].visits++;
    return arg && *(size_t *)arg == index ? -EPROTO : 1;
}

static void on_done(tl_ctx *ctx UNUSED, void *arg UNUSED, int error)
{
    for (size_t i = 0; i < tl_pool_size(pool); i++)
        EXPECT(states[i].visits == 1);
    outcome = error;
    dones++;
}

static void expect_state_at_drop(tl_ctx *ctx, void *self UNUSED)
{
    EXPECT(tl_user_data(ctx) == &states[1] && !states[1].drops);
    EXPECT(tl_set_user_data(ctx, NULL, NULL) == -ESHUTDOWN);
}

LOOP_TEST(user_data_comes_back_when_replaced_and_after_all_else)
{
    MUST(tl_set_user_data(fx.ctx, &states[0], drop_state));
    MUST(tl_set_user_data(fx.ctx, &states[0], drop_state));
    ck_assert_int_eq(states[0].drops, 0);
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.on_drop = expect_state_at_drop;
    MUST(tl_add(fx.ctx, &opts, NULL, NULL));
    MUST(tl_set_user_data(fx.ctx, &states[1], drop_state));
    ck_assert_int_eq(states[0].drops, 1);
    close_loop();
    ck_assert(states[0].drops == 1 && states[1].drops == 1);
}

LOOP_TEST_EACH(a_call_visits_each_loop_until_one_fails, 2)
{
    start_pool(_i ? THREADS : 0);
    MUST(tl_pool_call(pool, visit, NULL));
    ck_assert_int_eq(tl_pool_call(pool, visit, &(size_t){0}), -EPROTO);
    ck_assert_int_eq(tl_pool_call(pool, NULL, NULL), -EINVAL);
    MUST(tl_pool_stop(pool));
    close_loop();
    for (int i = 0; i < (_i ? THREADS : 1); i++)
        ck_assert(states[i].visits == (i ? 1 : 2) && states[i].drops == 1);
}

static int64_t post_from_inside(tl_ctx *ctx UNUSED, void *failing)
{
    EXPECT(tl_pool_call(pool, visit, NULL) == -EDEADLK);
    return tl_pool_post(pool, visit, on_done, failing);
}

LOOP_TEST_EACH(a_post_runs_everywhere_and_then_says_so_once, 3)
{
    static size_t failing = 1;
    start_pool(_i ? THREADS : 0);
    int64_t result = 0;
    MUST(_i == 2 ? tl_remote_call(tl_pool_by_hash(pool, 2), post_from_inside, &failing, TL_FOREVER,
                                  &result)
                 : tl_pool_post(pool, visit, on_done, NULL));
    MUST(result);
    RUN_UNTIL(dones);
    MUST(tl_pool_stop(pool));
    ck_assert(dones == 1 && outcome == (_i == 2 ? -EPROTO : 0));
}

static void note_outcome(tl_ctx *ctx UNUSED, void *arg UNUSED, int error)
{
    outcome = error;
}

LOOP_TEST(a_post_to_a_loop_that_ends_first_is_cancelled)
{
    start_pool(0);
    MUST(tl_pool_post(pool, visit, note_outcome, NULL));
    close_loop();
    ck_assert(outcome == -ECANCELED && !states[0].visits);
    ck_assert_int_eq(tl_pool_post(pool, visit, note_outcome, NULL), -EPIPE);
    MUST(tl_pool_stop(pool));
}

static atomic_bool is_held, may_go;

static void hold_loop(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    is_held = true;
    WAIT_UNTIL(may_go);
}

static int count_visit(tl_ctx *ctx UNUSED, void *arg UNUSED, size_t index UNUSED)
{
    dones++;
    return 0;
}

/* With `_i`, the busy loop's mailbox is full too. */
LOOP_TEST_EACH(a_busy_loop_keeps_a_post_from_no_other_and_a_stop_follows_it, 2)
{
    tl_loop_opts loop = tl_loop_defaults();
    loop.max_posted = (uint32_t)_i;
    tl_thread_opts opts = tl_thread_make(init_state, NULL);
    opts.loop = &loop;
    WAIT_UNTIL(tl_pool_start(fx.ctx, THREADS, &opts, &pool) != -ENOMEM);
    tl_task hold = tl_task_make(hold_loop, NULL), filler = hold;
    MUST(tl_remote_post(tl_pool_by_hash(pool, 0), &hold));
    WAIT_UNTIL(is_held);
    MUST(tl_remote_post(tl_pool_by_hash(pool, 0), &filler));
    outcome = 1;
    MUST(tl_pool_post(pool, count_visit, note_outcome, NULL));
    WAIT_UNTIL(dones == THREADS - 1);
    may_go = true;
    MUST(tl_pool_stop(pool));
    ck_assert(dones == THREADS - _i && outcome == (_i ? -EAGAIN : 0));
}
