/* Closing and locking files. */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder closer, a, b;
static watched file;
static gate barrier;

static int open_file(int dir, int flags)
{
    return SYS(openat(dir, "f", flags | O_CREAT | O_CLOEXEC, 0600));
}

static void never_ticks(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    ck_abort();
}

LOOP_TEST(a_close_lets_operations_finish_and_then_drops_the_subscriber)
{
    static recorder writes[600], opener;
    const unsigned char *bytes = make_pattern(COUNT_OF(writes));
    int dir = make_folder().fd;
    add_watched(&file, open_file(dir, O_RDWR), 0, TL_OWN_FD);
    for (int i = 0; i < COUNT_OF(writes); i++)
        MUST((i % 100 ? tl_pwrite : tl_pwrite_sync)(fx.ctx, file.sub, op_of(&writes[i]), bytes + i,
                                                    1, i));
    MUST(tl_work(fx.ctx, file.sub, op_of(&a), wait_at_gate, &barrier));
    MUST(tl_open(fx.ctx, file.sub, op_of(&opener), dir, "f", O_RDONLY, 0, NULL));
    tl_timer_opts timer = tl_timer_make(never_ticks, NULL);
    timer.owner = file.sub;
    MUST(tl_timer_after(fx.ctx, &timer, 0, NULL));
    MUST(tl_close(fx.ctx, file.sub, op_of(&closer)));
    ck_assert_int_eq(tl_fsync(fx.ctx, file.sub, op_of(&b)), -ENOENT);
    ck_assert_int_eq(tl_delete(fx.ctx, file.sub), -ENOENT);

    for (int i = 0; i < COUNT_OF(writes); i++)
        EXPECT_END(&writes[i], 0, 1);
    EXPECT_END(&opener, 0, 0);
    EXPECT_WAITING(&closer);
    EXPECT(is_open(file.fd));
    barrier.open = true;
    EXPECT_END(&closer, 0, 0);
    EXPECT(a.last.bytes == 7 && a.ended_at < closer.ended_at && closer.self == file.payload);
    EXPECT(file.drops == 1 && closer.ended_at < file.dropped_at && !file.open_at_drop);

    unsigned char *back = make_zeroes(COUNT_OF(writes));
    MUST(tl_pread(fx.ctx, opener.last.sub, &a.op, back, 2 * COUNT_OF(writes), 0));
    EXPECT_END(&a, 0, COUNT_OF(writes));
    EXPECT(is_pattern(back, COUNT_OF(writes), 0));
}

LOOP_TEST(a_close_needs_an_owned_fd_with_nothing_waiting_for_readiness)
{
    static char byte;
    ck_assert_int_eq(tl_close(fx.ctx, add_paused(-1), op_of(&closer)), -EBADF);
    ck_assert_int_eq(tl_close(fx.ctx, add_paused(make_file()), &closer.op), -EBADF);
    fd_pair pair = make_socket_pair();
    add_watched(&file, SYS(dup(pair.near)), TL_READ, TL_OWN_FD);
    MUST(tl_recv(fx.ctx, file.sub, op_of(&a), &byte, 1, 0));
    ck_assert_int_eq(tl_close(fx.ctx, file.sub, &closer.op), -EBUSY);
    put(pair.far, "xy");
    EXPECT_END(&a, 0, 1);
    int events = file.events;
    MUST(tl_close(fx.ctx, file.sub, &closer.op));
    EXPECT_END(&closer, 0, 0);
    EXPECT(file.events == events && file.drops == 1);
    expect_idle();
}

static int64_t run_until_cancelled(void *arg)
{
    barrier.entered++;
    WAIT_UNTIL(tl_work_cancelled(arg));
    return -ECANCELED;
}

LOOP_TEST_EACH(a_close_that_is_ended_early_is_a_delete, 6)
{
    bool has_work = _i % 2;
    add_watched(&file, open_file(make_folder().fd, O_RDWR), 0, TL_OWN_FD);
    if (has_work) {
        MUST(tl_work(fx.ctx, file.sub, op_of(&a), run_until_cancelled, &a.op));
        RUN_UNTIL(barrier.entered);
    }
    closer.op.deadline = _i / 2 == 1;
    MUST(tl_close(fx.ctx, file.sub, op_of(&closer)));
    if (_i / 2 == 0)
        MUST(tl_op_cancel(fx.ctx, &closer.op));
    if (_i / 2 == 2)
        close_loop();
    else
        RUN_UNTIL(file.drops);
    ck_assert_int_eq(closer.last.error, _i / 2 == 1 ? -ETIMEDOUT : -ECANCELED);
    EXPECT(!has_work || a.last.error == -ECANCELED);
    EXPECT(file.drops == 1 && file.open_at_drop && !is_open(file.fd));
}

/* This close lasts until the peer has read everything, so it shows who waits for it. */
LOOP_TEST(the_loop_goes_on_during_a_slow_close_and_may_use_its_number_again)
{
    fd_pair pair = make_tcp_pair();
    int number = pair.near;
    size_t sent = make_slow_to_close(number);
    int other = make_file();
    add_watched(&file, number, 0, TL_OWN_FD);
    MUST(tl_close(fx.ctx, file.sub, op_of(&closer)));
    RUN_UNTIL(!is_open(number));
    tl_sub successor = add_paused(renumber(other, number));
    EXPECT_WAITING(&closer);
    size_t received = 0;
    WAIT_UNTIL((received += drain(pair.far)) == sent);
    EXPECT_END(&closer, 0, 0);
    EXPECT(is_open(number) && tl_find(fx.ctx, number).bits == successor.bits);
}

LOOP_TEST_EACH(a_lock_is_free_by_the_time_that_its_file_has_closed, 2)
{
    int dir = make_folder().fd;
    int rival = close_at_end(open_file(dir, O_RDWR));
    for (int round = 0; round < 2; round++) {
        add_watched(&file, open_file(dir, _i ? O_RDONLY : O_RDWR), 0, TL_OWN_FD);
        MUST(tl_flock(fx.ctx, file.sub, op_of(&a), LOCK_EX | LOCK_NB));
        EXPECT_END(&a, 0, 0);
        EXPECT(flock(rival, LOCK_SH | LOCK_NB) < 0);
        make_dup(file.fd);
        MUST(tl_close(fx.ctx, file.sub, &a.op));
        EXPECT_END(&a, 0, 0);
        SYS(flock(rival, LOCK_EX | LOCK_NB));
        SYS(flock(rival, LOCK_UN));
    }
}

LOOP_TEST(any_number_that_wait_for_a_lock_leave_room_for_other_operations)
{
    static recorder waiters[300];
    int dir = make_folder().fd;
    SYS(flock(close_at_end(open_file(dir, O_RDWR)), LOCK_EX));
    tl_sub sub = add_paused(close_at_end(open_file(dir, O_RDWR)));
    for (int i = 0; i < COUNT_OF(waiters); i++)
        MUST(tl_flock(fx.ctx, sub, op_of(&waiters[i]), LOCK_SH));
    MUST(tl_pwrite(fx.ctx, sub, op_of(&a), "x", 1, 0));
    EXPECT_END(&a, 0, 1);
}

static int free_inherited_loop(void)
{
    return tl_loop_free(fx.loop) || is_open(file.fd);
}

TEST(a_forked_child_closes_the_fd_of_a_close_that_has_yet_to_run)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    add_watched(&file, open_file(make_folder().fd, O_RDWR), 0, TL_OWN_FD);
    MUST(tl_work(fx.ctx, add_paused(-1), op_of(&a), wait_at_gate, &barrier));
    start_operations();
    MUST(tl_close(fx.ctx, file.sub, op_of(&closer)));
    ck_assert_int_eq(status_of_child(free_inherited_loop), 0);
    EXPECT_WAITING(&closer);
    ck_assert_int_eq(status_of_child(free_inherited_loop), 0);
    barrier.open = true;
    EXPECT_END(&closer, 0, 0);
}

TEST(waiting_for_a_lock_holds_no_worker_and_can_be_ended)
{
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    int dir = make_folder().fd;
    int rival = close_at_end(open_file(dir, O_RDWR));
    tl_sub sub = add_paused(close_at_end(open_file(dir, O_RDWR)));
    SYS(flock(rival, LOCK_SH));
    ck_assert_int_eq(tl_flock(fx.ctx, sub, op_of(&a), LOCK_NB), -EINVAL);
    MUST(tl_flock(fx.ctx, sub, &a.op, LOCK_EX | LOCK_NB));
    EXPECT_END(&a, -EAGAIN, 0);

    a.op.deadline = tl_clock(fx.ctx) + 10 * TL_MSEC;
    MUST(tl_flock(fx.ctx, sub, &a.op, LOCK_EX));
    MUST(tl_flock(fx.ctx, sub, op_of(&b), LOCK_EX));
    EXPECT_END(&a, -ETIMEDOUT, 0);
    MUST(tl_op_cancel(fx.ctx, &b.op));
    EXPECT_END(&b, -ECANCELED, 0);

    MUST(tl_flock(fx.ctx, sub, &b.op, LOCK_EX));
    barrier.open = true;
    MUST(tl_work(fx.ctx, sub, op_of(&closer), wait_at_gate, &barrier));
    EXPECT_END(&closer, 0, 7);
    EXPECT_WAITING(&b);
    SYS(flock(rival, LOCK_UN));
    EXPECT_END(&b, 0, 0);
    EXPECT(flock(rival, LOCK_SH | LOCK_NB) < 0);
}
