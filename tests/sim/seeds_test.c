/* The examples on a few seeds. tests/sim/run tries many more, and compares builds. */
#include "tests/sim/scene.h"
#include "tools/examples/kv/simulation/scenario.h"
#include "tools/examples/replog/scenario.h"

static tl_sim_search_opts (*const examples[])(void) = {kv_search, replog_search};

TEST_EACH(each_seed_passes_and_gives_the_same_run_twice, COUNT_OF(examples))
{
    tl_sim_search_opts search = examples[_i]();
    search.seeds = 50;
    search.flags = TL_SIM_TWICE;
    ck_assert_int_eq(tl_sim_search(&search, NULL), 0);
}

TEST_EACH(many_runs_leave_no_memory_behind, COUNT_OF(examples))
{
    tl_sim_search_opts search = examples[_i]();
    size_t before = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        open_stormy_world(seed);
        search.scenario(sim, search.arg);
        close_world();
        before = seed < 10 ? bytes_in_use() : before;
    }
    ck_assert_uint_le(bytes_in_use(), before);
}
