/* An operation whose deadline has passed never starts. */
#include <unistd.h>

#include "tests/conformance/ops/kinds.h"

static recorder a, b;

static void outwait(int64_t deadline)
{
    WAIT_UNTIL(monotonic_ns() > deadline);
}

static void expect_never_started(recorder *record, const subject *it)
{
    EXPECT_END(record, -ETIMEDOUT, 0);
    settle();
    ck_assert_msg(record->calls == 1 && is_untouched(it), "kind %d ran", it->kind);
}

LOOP_TEST(no_kind_starts_after_its_deadline)
{
    static recorder records[KIND_COUNT];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        make_completable(&it);
        op_of(&records[kind])->deadline = tl_clock(fx.ctx);
        MUST(submit_to(&it, &records[kind].op));
        expect_never_started(&records[kind], &it);
    }
}

static bool submit_and_dawdle(tl_ctx *ctx, void *arg, tl_phase phase UNUSED)
{
    if (a.op.deadline)
        return false;
    op_of(&a)->deadline = tl_now(ctx) + TL_MSEC;
    MUST(submit_to(arg, &a.op));
    outwait(a.op.deadline);
    return false;
}

LOOP_TEST_EACH(a_deadline_that_passes_during_a_callback_counts, 3)
{
    static subject it;
    it = make_subject((int[]){SEND, PWRITE, WORK}[_i]);
    make_completable(&it);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_WAIT, submit_and_dawdle, &it);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    expect_never_started(&a, &it);
}

static void outwait_b(recorder *record UNUSED)
{
    outwait(b.op.deadline);
}

LOOP_TEST(a_deadline_that_passes_behind_another_in_the_lane_counts)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    a.then = outwait_b;
    op_of(&b)->deadline = tl_clock(fx.ctx) + 20 * TL_MSEC;
    MUST(tl_send(fx.ctx, sub, op_of(&a), "a", 1, 0));
    MUST(tl_send(fx.ctx, sub, &b.op, "b", 1, 0));
    EXPECT_END(&b, -ETIMEDOUT, 0);
    EXPECT_END(&a, 0, 1);
    ck_assert_uint_eq(drain(pair.far), 1);
}

/* The loop does not run between the deadline and the moment when the worker is free. */
TEST(a_deadline_that_passes_in_the_workers_queue_counts)
{
    static gate first, last = {.open = true};
    static recorder c;
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    subject it = make_subject(WORK);
    MUST(tl_work(fx.ctx, it.watch->sub, op_of(&a), wait_at_gate, &first));
    RUN_UNTIL(first.entered);
    op_of(&b)->deadline = tl_clock(fx.ctx) + 20 * TL_MSEC;
    MUST(submit_to(&it, &b.op));
    MUST(tl_work(fx.ctx, it.watch->sub, op_of(&c), wait_at_gate, &last));
    start_operations();
    outwait(b.op.deadline);
    first.open = true;
    WAIT_UNTIL(last.entered);
    expect_never_started(&b, &it);
}
