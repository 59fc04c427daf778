/* Hooks, and the order of a turn. */
#include "tests/conformance/probe.h"

static probe a;
static tl_hook first, second;

static void trace_event(probe *self UNUSED)
{
    trace("event");
}

static bool trace_phase(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase)
{
    static const char *const names[] = {
        [TL_PHASE_BEFORE_WAIT] = "before-wait",
        [TL_PHASE_POLL] = "poll",
        [TL_PHASE_FLUSH] = "flush",
        [TL_PHASE_BEFORE_SLEEP] = "before-sleep",
        [TL_PHASE_END_OF_TURN] = "end",
    };
    trace(names[phase]);
    return false;
}

static void open_without_spin(void)
{
    tl_loop_opts opts = fixture_opts();
    opts.spin_ns = 0;
    open_loop(opts);
}

static tl_hook add_hook(tl_hook_fn *on_phase, char *name)
{
    tl_hook_opts opts = tl_hook_make(TL_PHASE_END_OF_TURN, on_phase, name);
    opts.on_drop = trace_drop;
    tl_hook hook;
    MUST(tl_hook_add(fx.ctx, &opts, &hook));
    return hook;
}

LOOP_TEST(a_turn_is_hooks_events_timers_tasks_hooks)
{
    tl_task deferred = tl_task_make(trace_task, "task"), posted = deferred;
    MUST(tl_remote_post(loop_remote(), &posted));
    MUST(tl_defer(fx.ctx, tl_no_sub(), &deferred));
    timer_after(0, trace_tick, "timer");
    a.on_event = trace_event;
    probe_add(&a, make_eventfd(), TL_READ);
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    hook_at(TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL | TL_PHASE_BEFORE_SLEEP | TL_PHASE_END_OF_TURN,
            trace_phase, NULL);
    turn(TL_FOREVER);
    expect_trace("before-wait poll event timer task task end");
}

TEST(flush_hooks_follow_the_before_wait_and_poll_hooks_whichever_is_older)
{
    open_without_spin();
    hook_at(TL_PHASE_FLUSH | TL_PHASE_BEFORE_SLEEP, trace_phase, NULL);
    hook_at(TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL, trace_phase, NULL);
    turn(TL_MSEC);
    expect_trace("before-wait poll flush before-sleep");
}

TEST(the_last_check_is_made_only_before_a_sleep)
{
    open_without_spin();
    hook_at(TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL | TL_PHASE_BEFORE_SLEEP | TL_PHASE_END_OF_TURN,
            trace_phase, NULL);
    turn(0);
    expect_trace("before-wait poll end");
    turn(TL_MSEC);
    expect_trace("before-wait poll before-sleep end");
}

static const uint32_t phases[] = {TL_PHASE_BEFORE_WAIT, TL_PHASE_POLL, TL_PHASE_FLUSH,
                                  TL_PHASE_BEFORE_SLEEP, TL_PHASE_END_OF_TURN};
static bool has_work;

static bool report_work(tl_ctx *ctx UNUSED, void *calls, tl_phase phase UNUSED)
{
    ++*(int *)calls;
    return has_work;
}

LOOP_TEST(a_hook_that_has_work_keeps_the_loop_from_sleeping)
{
    for (int i = 0; i < COUNT_OF(phases); i++) {
        int calls = 0;
        has_work = true;
        tl_hook hook = hook_at(phases[i], report_work, &calls);
        turn(0);
        while (calls < 5)
            turn(TL_FOREVER);
        has_work = false;
        expect_idle();
        MUST(tl_hook_delete(fx.ctx, hook));
    }
}

static int done;

static bool make_work(tl_ctx *ctx, void *kind, tl_phase phase UNUSED)
{
    static tl_task task;
    task = tl_task_make(tally_task, &done);
    MUST(tl_hook_delete(ctx, first));
    if (*(int *)kind == 0)
        MUST(tl_defer(ctx, tl_no_sub(), &task));
    else if (*(int *)kind == 1)
        MUST(tl_remote_post(loop_remote(), &task));
    else if (*(int *)kind == 2)
        timer_after(TL_USEC, tally_tick, &done);
    else if (*(int *)kind == 3)
        MUST(tl_call_again(ctx, a.sub, TL_READ));
    else
        MUST(tl_modify(ctx, a.sub, TL_WRITE));
    return false;
}

static void finish(probe *self)
{
    done++;
    MUST(tl_modify(fx.ctx, self->sub, TL_READ));
}

LOOP_TEST_EACH(work_that_a_hook_makes_is_never_slept_through, COUNT_OF(phases))
{
    a.on_event = finish;
    probe_add(&a, make_eventfd(), TL_READ);
    for (int kind = 0; kind < 5; kind++) {
        first = hook_at(phases[_i], make_work, &kind);
        turn(0);
        while (done == kind)
            turn(TL_FOREVER);
    }
    ck_assert_int_eq(done, 5);
}

static bool quit(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    MUST(tl_quit(ctx));
    return false;
}

LOOP_TEST(a_hook_can_quit_from_any_phase)
{
    for (int i = 0; i < COUNT_OF(phases); i++) {
        tl_hook hook = hook_at(phases[i], quit, NULL);
        if (phases[i] == TL_PHASE_END_OF_TURN)
            MUST(tl_remote_wake(loop_remote()));
        ck_assert_int_eq(tl_loop_run(fx.loop), 0);
        MUST(tl_hook_delete(fx.ctx, hook));
    }
}

LOOP_TEST(hooks_run_oldest_first_even_when_slots_were_reused)
{
    first = add_hook(trace_hook, "1");
    add_hook(trace_hook, "2");
    MUST(tl_hook_delete(fx.ctx, first));
    expect_trace("1");
    add_hook(trace_hook, "3");
    ck_assert_int_eq(tl_hook_delete(fx.ctx, first), -ENOENT);
    ck_assert_int_eq(tl_hook_delete(fx.ctx, (tl_hook){0}), -ENOENT);
    turn(0);
    expect_trace("2 3");
}

static bool replace_self(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    MUST(tl_hook_delete(ctx, first));
    ck_assert_int_eq(tl_hook_delete(ctx, first), -ENOENT);
    add_hook(trace_hook, "new");
    trace("return");
    return false;
}

LOOP_TEST(a_hook_that_replaces_itself_is_dropped_on_return_and_the_new_one_waits)
{
    first = add_hook(replace_self, "dropped");
    add_hook(trace_hook, "old");
    turn(0);
    expect_trace("return dropped old");
    turn(0);
    expect_trace("old new");
}

static bool delete_second(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    MUST(tl_hook_delete(ctx, second));
    trace("return");
    return false;
}

LOOP_TEST(a_hook_can_delete_the_next)
{
    add_hook(delete_second, "");
    second = add_hook(trace_phase, "dropped");
    add_hook(trace_hook, "third");
    turn(0);
    expect_trace("dropped return third");
}

static void delete_second_in_drop(probe *self UNUSED)
{
    delete_second(fx.ctx, NULL, TL_PHASE_POLL);
}

LOOP_TEST(a_hook_deleted_from_a_drop_is_dropped_after_that_returns)
{
    second = add_hook(trace_phase, "dropped");
    a.on_drop = delete_second_in_drop;
    probe_add(&a, -1, 0);
    probe_delete(&a);
    expect_trace("return dropped");
}

LOOP_TEST(bad_hooks_are_refused)
{
    tl_hook_opts bad[] = {
        tl_hook_make(0, trace_hook, ""),
        tl_hook_make(TL_PHASE_POLL | 0x10, trace_hook, ""),
        tl_hook_make(TL_PHASE_POLL, NULL, NULL),
    };
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_int_eq(tl_hook_add(fx.ctx, &bad[i], NULL), -EINVAL);
}
