/* Starting after trouble that only a simulated disk can be made to have. */
#include <thinloop/sim.h>

#include "tests/support/test.h"
#include "tools/examples/common/blocking.h"
#include "tools/examples/kv/recover.h"

static int runs, shown;
static bool is_shown;

/* A batch's sync fails, and kv is killed before it has cut the batch off. */
static void leave_a_failed_batch(const log_file *file)
{
    blocker io;
    tl_sub sub;
    tl_buffer batch = {0};
    tl_sub_opts opts = tl_sub_make(file->fd, 0, NULL);
    must_append(&batch, span_of_mark(&file->mark));
    record_set(&batch, span_of("k"), span_of("v"));
    MUST(blocker_open(&io, NULL));
    MUST(tl_add(io.ctx, &opts, &sub, NULL));
    MUST(tl_sim_inject(tl_sim_current_host(), TL_SIM_FAILED_SYNC, NULL, 0));
    EXPECT(BLOCK_WITH(&io, tl_pwrite_sync, sub, batch.data, batch.size, file->size) == -EIO);
    tl_sim_inject(tl_sim_current_host(), TL_SIM_KILL, NULL, 0);
}

static int start(tl_loop *loop UNUSED, void *arg UNUSED)
{
    table keys = {0};
    log_file file;
    EXPECT(recover_log_on(NULL, "log", &keys, &file));
    if (++runs == 1)
        leave_a_failed_batch(&file);
    EXPECT(runs == 2 || keys.count == is_shown);
    shown += is_shown = keys.count;
    return runs == 2 ? tl_sim_inject(tl_sim_current_host(), TL_SIM_CRASH, NULL, 0) : 0;
}

TEST(what_a_failed_sync_has_left_is_durable_once_it_has_been_replayed)
{
    for (uint64_t seed = 0; seed < 10; seed++, runs = 0) {
        tl_sim *sim = NULL;
        tl_sim_opts world = tl_sim_make(seed);
        tl_sim_host_opts host = tl_sim_host_make("kv", start, NULL);
        world.without = TL_SIM_ALL_FAULTS;
        MUST(tl_sim_new(&world, &sim));
        MUST(tl_sim_host_add(sim, &host, NULL));
        MUST(tl_sim_run(sim, TL_SEC));
        MUST(tl_sim_free(sim));
        ck_assert_int_eq(runs, 3);
    }
    EXPECT(shown > 0);
}
