/* Background work, and work that asks whether it has been cancelled. */
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b, jobs[32];
static gate barrier;

static int64_t tell_priority(void *arg UNUSED)
{
    const int one_thread = 1, class_shift = 13;
    return syscall(SYS_ioprio_get, one_thread, 0) >> class_shift;
}

LOOP_TEST(only_background_workers_have_the_idle_priority)
{
    const int idle = 3;
    MUST(tl_work(fx.ctx, add_paused(-1), flagged(&a, TL_OP_BACKGROUND), tell_priority, NULL));
    EXPECT_END(&a, 0, idle);
    MUST(tl_work(fx.ctx, add_paused(-1), op_of(&b), tell_priority, NULL));
    EXPECT_END(&b, 0, (size_t)tell_priority(NULL));
}

TEST_EACH(background_work_keeps_to_its_limit_and_delays_no_io, 2)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_background_workers = TL_WORKERS_LIMIT + 1;
    tl_loop *refused;
    ck_assert_int_eq(tl_loop_new(&opts, &refused), -EINVAL);
    opts.max_workers = 1;
    opts.max_background_workers = _i ? 5 : 0;
    open_loop(opts);
    tl_sub sub = add_paused(make_disk_file(0));
    for (int i = 0; i < COUNT_OF(jobs); i++)
        MUST(tl_work(fx.ctx, sub, flagged(&jobs[i], TL_OP_BACKGROUND), wait_at_gate, &barrier));
    RUN_UNTIL(barrier.entered == (_i ? 5 : 2));

    /* The commit has to wait for this one's turn to sync. */
    MUST(tl_fsync(fx.ctx, sub, flagged(&b, TL_OP_BACKGROUND)));
    MUST(tl_pwrite_sync(fx.ctx, sub, op_of(&a), "x", 1, 0));
    EXPECT_END(&a, 0, 1);
    EXPECT_END(&b, 0, 0);
    ck_assert_int_eq(barrier.entered, _i ? 5 : 2);
    barrier.open = true;
    for (int i = 0; i < COUNT_OF(jobs); i++)
        EXPECT_END(&jobs[i], 0, 7);
}

/* A lingering close keeps the one background thread busy until the peer reads. */
TEST(stalled_background_io_takes_no_place_from_other_io_on_its_file)
{
    static recorder reads[2100];
    static char bytes[COUNT_OF(reads)];
    static watched socket;
    tl_loop_opts opts = fixture_opts();
    opts.max_background_workers = 1;
    open_loop(opts);
    fd_pair pair = make_tcp_pair();
    size_t sent = make_slow_to_close(pair.near), received = 0;
    add_watched(&socket, pair.near, 0, TL_OWN_FD);
    tl_sub sub = add_paused(make_disk_file(0));
    MUST(tl_close(fx.ctx, socket.sub, flagged(&b, TL_OP_BACKGROUND)));
    start_operations();
    for (int i = 0; i < COUNT_OF(reads); i++)
        MUST(tl_pread(fx.ctx, sub, flagged(&reads[i], TL_OP_BACKGROUND), &bytes[i], 1, 0));
    MUST(tl_pwrite(fx.ctx, sub, flagged(&a, TL_OP_DSYNC), "x", 1, 0));
    EXPECT_END(&a, 0, 1);
    EXPECT_WAITING(&reads[0]);
    WAIT_UNTIL((received += drain(pair.far)) == sent);
    for (int i = 0; i < COUNT_OF(reads); i++)
        EXPECT_END(&reads[i], 0, 1);
}

static int64_t compact(void *arg)
{
    EXPECT(!tl_work_cancelled(arg) || a.op.deadline);
    barrier.entered++;
    WAIT_UNTIL(tl_work_cancelled(arg));
    return -ECANCELED;
}

LOOP_TEST_EACH(work_learns_of_a_cancel_a_delete_the_end_of_the_loop_and_its_deadline, 4)
{
    tl_sub sub = add_paused(-1);
    a.op.deadline = _i == 3 ? tl_clock(fx.ctx) + 20 * TL_MSEC : 0;
    MUST(tl_work(fx.ctx, sub, flagged(&a, TL_OP_BACKGROUND), compact, &a.op));
    RUN_UNTIL(barrier.entered || a.finals);
    if (_i == 0)
        MUST(tl_op_cancel(fx.ctx, &a.op));
    else if (_i == 1)
        MUST(tl_delete(fx.ctx, sub));
    else if (_i == 2)
        close_loop();
    EXPECT_END(&a, _i == 3 ? -ETIMEDOUT : -ECANCELED, 0);
}
