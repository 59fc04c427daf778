/* Blocking functions on the loop's workers. */
#include <dirent.h>
#include <signal.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b;
static gate barrier;
static watched watch;

static int64_t give_back(void *arg)
{
    EXPECT(!tl_on_loop_thread(fx.ctx) && tl_current() == NULL);
    return *(int64_t *)arg;
}

static void open_loop_with_workers(uint32_t count)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = count;
    open_loop(opts);
}

LOOP_TEST(work_runs_off_the_loop_and_its_result_wakes_it)
{
    int64_t results[] = {INT64_C(1) << 40, -ENOENT, -EAGAIN, -EINTR, 0};
    tl_sub sub = add_paused(-1);
    for (int i = 0; i < COUNT_OF(results); i++) {
        MUST(tl_work(fx.ctx, sub, op_of(&a), give_back, &results[i]));
        while (a.finals == i)
            turn(TL_FOREVER);
        EXPECT_END(&a, results[i] < 0 ? results[i] : 0, results[i] < 0 ? 0 : results[i]);
    }
    expect_idle();
}

static int64_t count_open_signals(void *arg UNUSED)
{
    sigset_t mask, all;
    MUST(-pthread_sigmask(SIG_BLOCK, NULL, &mask));
    SYS(sigfillset(&all));
    int64_t count = 0;
    for (int signo = 1; signo <= SIGRTMAX; signo++)
        count += signo != SIGKILL && signo != SIGSTOP && sigismember(&all, signo) == 1 &&
                 !sigismember(&mask, signo);
    return count;
}

LOOP_TEST(workers_block_every_signal_and_the_loops_thread_keeps_its_mask)
{
    int64_t before = count_open_signals(NULL);
    MUST(tl_work(fx.ctx, add_paused(-1), op_of(&a), count_open_signals, NULL));
    EXPECT_END(&a, 0, 0);
    EXPECT(before > 0 && count_open_signals(NULL) == before);
}

static int thread_count(void)
{
    DIR *threads = opendir("/proc/self/task");
    EXPECT(threads != NULL);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(threads));)
        count += entry->d_name[0] != '.';
    SYS(closedir(threads));
    return count;
}

LOOP_TEST(workers_start_on_first_use_and_end_with_the_loop)
{
    int at_first = thread_count();
    MUST(tl_send(fx.ctx, add_paused(make_socket_pair().near), op_of(&a), "x", 1, 0));
    EXPECT_END(&a, 0, 1);
    ck_assert_int_eq(thread_count(), at_first);
    barrier.open = true;
    MUST(tl_work(fx.ctx, add_paused(-1), &a.op, wait_at_gate, &barrier));
    EXPECT_END(&a, 0, 7);
    int working = thread_count();
    ck_assert_int_gt(working, at_first);
    close_loop();
    WAIT_UNTIL(thread_count() < working);
}

TEST(workers_run_side_by_side_up_to_their_bound)
{
    static recorder records[10];
    open_loop_with_workers(3);
    tl_sub sub = add_paused(-1);
    for (int i = 0; i < COUNT_OF(records); i++)
        MUST(tl_work(fx.ctx, sub, op_of(&records[i]), wait_at_gate, &barrier));
    RUN_UNTIL(barrier.entered >= 3);
    expect_idle();
    ck_assert_int_eq(barrier.entered, 3);
    barrier.open = true;
    for (int i = 0; i < COUNT_OF(records); i++)
        EXPECT_END(&records[i], 0, 7);
}

TEST_EACH(queued_work_can_be_ended_and_begun_work_cannot, 3)
{
    open_loop_with_workers(1);
    add_watched(&watch, -1, 0, 0);
    MUST(tl_work(fx.ctx, watch.sub, op_of(&a), wait_at_gate, &barrier));
    RUN_UNTIL(barrier.entered);
    op_of(&b)->deadline = _i == 0 ? tl_clock(fx.ctx) + TL_MSEC : 0;
    MUST(tl_work(fx.ctx, watch.sub, &b.op, wait_at_gate, &barrier));
    settle();
    MUST(tl_op_cancel(fx.ctx, &a.op));
    if (_i > 0)
        MUST(_i == 1 ? tl_op_cancel(fx.ctx, &b.op) : tl_delete(fx.ctx, watch.sub));
    EXPECT_END(&b, _i ? -ECANCELED : -ETIMEDOUT, 0);
    expect_idle();
    EXPECT(a.calls == 0 && watch.drops == 0);
    barrier.open = true;
    EXPECT_END(&a, 0, 7);
    EXPECT(barrier.entered == 1 && watch.drops == (_i == 2));
}

static void open_gate(recorder *record UNUSED)
{
    barrier.open = true;
}

TEST(freeing_the_loop_cancels_queued_work_and_waits_for_running_work)
{
    open_loop_with_workers(1);
    add_watched(&watch, -1, 0, 0);
    b.then = open_gate;
    MUST(tl_work(fx.ctx, watch.sub, op_of(&a), wait_at_gate, &barrier));
    RUN_UNTIL(barrier.entered);
    MUST(tl_work(fx.ctx, watch.sub, op_of(&b), wait_at_gate, &barrier));
    start_operations();
    close_loop();
    EXPECT(a.last.error == 0 && a.bytes == 7 && b.last.error == -ECANCELED);
    EXPECT(barrier.entered == 1 && a.ended_at < watch.dropped_at);
}

TEST(sockets_go_on_while_every_worker_is_busy)
{
    open_loop_with_workers(1);
    tl_sub sub = add_paused(make_socket_pair().near);
    MUST(tl_work(fx.ctx, sub, op_of(&a), wait_at_gate, &barrier));
    MUST(tl_send(fx.ctx, sub, op_of(&b), "x", 1, 0));
    EXPECT_END(&b, 0, 1);
    barrier.open = true;
    EXPECT_END(&a, 0, 7);
}
