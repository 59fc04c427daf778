/* Scenarios for what is done on every loop of a pool. */
#include <stdatomic.h>

#include "tests/faults/sweep.h"

enum {
    LOOPS = 2
};

static tl_pool *pool;
static atomic_int visits, ends;
static atomic_int post_error;

static bool start_pool(void)
{
    visits = ends = 0;
    return ok(tl_pool_start(fx.ctx, LOOPS, NULL, &pool));
}

static void stop_pool(void)
{
    ok(tl_pool_stop(pool));
    pool = NULL;
}

static int keep_data(tl_ctx *ctx, void *arg, size_t index)
{
    CHECK(index == tl_index_in_pool(ctx));
    int result = tl_set_user_data(ctx, arg, finished_on_drop);
    CHECK(tl_user_data(ctx) == (started(result) ? arg : NULL));
    return result;
}

static int visit(tl_ctx *ctx, void *arg, size_t index UNUSED)
{
    CHECK(tl_user_data(ctx) == arg);
    visits++;
    return 0;
}

static void on_done(tl_ctx *ctx UNUSED, void *arg UNUSED, int error)
{
    post_error = error;
    ends++;
}

/* A pool's loop ends when one of its turns fails. What was asked of it then fails for that reason,
 * and the fault's own error comes from tl_pool_stop. */
static bool call_and_post(void)
{
    static char data;
    if (!start_pool() || !ok(tl_pool_call(pool, keep_data, &data)))
        return false;
    bool posted = ok(tl_pool_post(pool, visit, on_done, &data));
    WAIT_UNTIL(ends == posted);
    stop_pool();
    CHECK(ends == posted);
    bool reached = posted && ok(post_error);
    CHECK(reached ? visits == LOOPS : posted || visits == 0);
    return reached;
}

SWEEP(calling_and_posting_to_every_loop, call_and_post, stop_pool)

static void count_close(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_udp udp UNUSED, int reason UNUSED)
{
    ends++;
}

static bool open_udp_on_every_loop(void)
{
    tl_address address, bound = {0};
    MUST(tl_address_parse("127.0.0.1:0", &address, NULL));
    tl_udp_opts opts = tl_udp_make(&address, NULL, NULL);
    opts.on_close = count_close;
    bool opened = start_pool() && ok(tl_udp_open_on_pool(pool, &opts, NULL, &bound));
    CHECK((tl_address_port(&bound) != 0) == opened);
    stop_pool();
    CHECK(ends == (opened ? LOOPS : 0));
    return opened;
}

SWEEP(udp_on_every_loop, open_udp_on_every_loop)
