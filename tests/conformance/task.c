/* Tasks deferred on the loop's own thread. */
#include <stdlib.h>

#include "tests/conformance/probe.h"

static probe a;
static tl_task tasks[3];

static void defer(tl_task *task, tl_sub owner, tl_task_fn *run, void *arg)
{
    *task = tl_task_make(run, arg);
    MUST(tl_defer(fx.ctx, owner, task));
}

LOOP_TEST(deferred_tasks_run_in_order_and_keep_the_loop_from_sleeping)
{
    defer(&tasks[0], tl_no_sub(), trace_task, "1");
    defer(&tasks[1], add_paused(-1), trace_task, "2");
    defer(&tasks[2], tl_no_sub(), trace_task, "3");
    expect_trace("");
    ck_assert_int_eq(turn(TL_FOREVER), 3);
    expect_trace("1 2 3");
    expect_idle();
}

static void defer_from_handler(probe *self)
{
    defer(&tasks[0], self->sub, trace_task, "task");
    trace("handler");
}

LOOP_TEST(a_task_deferred_by_a_handler_runs_in_the_same_turn)
{
    a.on_event = defer_from_handler;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
    expect_trace("handler task");
}

LOOP_TEST(a_queued_task_cannot_be_queued_again_until_it_has_run)
{
    defer(&tasks[0], tl_no_sub(), trace_task, "task");
    ck_assert_int_eq(tl_defer(fx.ctx, tl_no_sub(), &tasks[0]), -EBUSY);
    ck_assert_int_eq(tl_remote_post(loop_remote(), &tasks[0]), -EBUSY);
    turn(0);
    MUST(tl_remote_post(loop_remote(), &tasks[0]));
    ck_assert_int_eq(tl_remote_post(loop_remote(), &tasks[0]), -EBUSY);
    ck_assert_int_eq(tl_defer(fx.ctx, tl_no_sub(), &tasks[0]), -EBUSY);
    turn(0);
    expect_trace("task task");
}

LOOP_TEST(a_task_without_a_function_is_refused)
{
    tl_task empty = tl_task_make(NULL, NULL);
    ck_assert_int_eq(tl_defer(fx.ctx, tl_no_sub(), &empty), -EINVAL);
    ck_assert_int_eq(tl_remote_post(loop_remote(), &empty), -EINVAL);
}

static void defer_again(tl_ctx *ctx, tl_task *task, int status)
{
    tally_task(ctx, task, status);
    EXPECT(tl_defer(ctx, tl_no_sub(), task) == (status ? -ESHUTDOWN : 0));
}

static void post_again(tl_ctx *ctx, tl_task *task, int status)
{
    tally_task(ctx, task, status);
    if (status == 0)
        MUST(tl_remote_post(loop_remote(), task));
}

LOOP_TEST_EACH(a_task_that_queues_itself_runs_once_a_turn_and_starves_no_io, 2)
{
    static int runs;
    defer(&tasks[0], tl_no_sub(), _i ? post_again : defer_again, &runs);
    for (int turns = 1; turns <= 10; turns++) {
        turn(TL_FOREVER);
        ck_assert_int_eq(runs, turns);
    }
    probe_add(&a, make_fired_eventfd(), TL_READ);
    WAIT_UNTIL(turn(TL_FOREVER) == 2);
}

static void free_self(tl_ctx *ctx, tl_task *task, int status)
{
    tally_task(ctx, task, status);
    free(task);
}

LOOP_TEST(a_task_may_free_itself_whether_run_or_cancelled)
{
    static int runs;
    tl_sub owner = add_paused(-1);
    for (int i = 0; i < 12; i++) {
        tl_task *task = malloc(sizeof *task);
        EXPECT(task != NULL);
        *task = tl_task_make(free_self, &runs);
        MUST(i % 2 ? tl_remote_post(loop_remote(), task) : tl_defer(fx.ctx, owner, task));
        if (i == 5)
            turn(0);
    }
    close_loop();
    ck_assert_int_eq(runs, 12);
}

static void delete_a(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    probe_delete(&a);
}

LOOP_TEST(a_task_whose_owner_dies_earlier_in_the_same_snapshot_is_cancelled)
{
    probe_add(&a, -1, 0);
    defer(&tasks[0], tl_no_sub(), delete_a, NULL);
    defer(&tasks[1], a.sub, trace_task, "dependant");
    defer(&tasks[2], tl_no_sub(), trace_task, "other");
    turn(0);
    expect_trace("cancelled other");
}

static void expect_cancelled(tl_ctx *ctx, tl_task *task, int status)
{
    ck_assert_int_eq(status, -ECANCELED);
    ck_assert_ptr_eq(task->arg, task);
    trace_drop(ctx, "cancelled");
}

LOOP_TEST(a_task_may_live_in_its_owners_payload)
{
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.size = sizeof(tl_task);
    tl_sub owner;
    void *payload = NULL;
    MUST(tl_add(fx.ctx, &opts, &owner, &payload));
    defer(payload, owner, expect_cancelled, payload);
    MUST(tl_delete(fx.ctx, owner));
    expect_trace("cancelled");
    expect_idle();
}
