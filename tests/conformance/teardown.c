/* Freeing a loop, in the process that made it and in a forked child. */
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/probe.h"

static probe a, b;

static tl_sub add_named(const char *name)
{
    tl_sub_opts opts = tl_sub_make(make_eventfd(), 0, NULL);
    opts.on_drop = trace_drop;
    opts.size = strlen(name) + 1;
    tl_sub sub;
    void *payload = NULL;
    MUST(tl_add(fx.ctx, &opts, &sub, &payload));
    memcpy(payload, name, opts.size);
    return sub;
}

LOOP_TEST(subscribers_are_dropped_newest_first_even_when_slots_were_reused)
{
    tl_sub first = add_named("1");
    add_named("2");
    tl_sub third = add_named("3");
    add_named("4");
    MUST(tl_delete(fx.ctx, first));
    MUST(tl_delete(fx.ctx, third));
    turn(0);
    add_named("5");
    add_named("6");
    add_named("7");
    close_loop();
    expect_trace("1 3 7 6 5 4 2");
}

/* Leaves one of everything for tl_loop_free to end. */
static void leave_work_pending(void)
{
    static tl_task deferred, posted;
    deferred = posted = tl_task_make(trace_task, "ran");
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_WAIT, trace_hook, "hook");
    tl_timer_opts timer = tl_timer_make(trace_tick, "timer");
    hook.on_drop = timer.on_drop = trace_drop;
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    MUST(tl_timer_after(fx.ctx, &timer, 0, NULL));
    MUST(tl_defer(fx.ctx, tl_no_sub(), &deferred));
    MUST(tl_remote_post(loop_remote(), &posted));
    add_named("sub");
}

LOOP_TEST(tasks_and_timers_are_cancelled_then_hooks_and_subscribers_dropped)
{
    probe_add(&a, make_fired_eventfd(), TL_READ);
    leave_work_pending();
    close_loop();
    expect_trace("cancelled cancelled timer hook sub");
    ck_assert(a.calls == 0 && a.drops == 1);
}

static tl_remote *remote;

static void expect_new_work_refused(probe *self UNUSED)
{
    tl_timer_opts timer = tl_timer_make(trace_tick, "timer");
    tl_hook_opts hook = tl_hook_make(TL_PHASE_POLL, trace_hook, "hook");
    tl_channel_opts channel = tl_channel_make(-1, NULL);
    tl_task task = tl_task_make(trace_task, "task");
    ck_assert_int_eq(probe_try_add(&b, -1, 0), -ESHUTDOWN);
    ck_assert_int_eq(tl_timer_after(fx.ctx, &timer, 0, NULL), -ESHUTDOWN);
    ck_assert_int_eq(tl_hook_add(fx.ctx, &hook, NULL), -ESHUTDOWN);
    ck_assert_int_eq(tl_channel_add(fx.ctx, &channel, &(tl_channel){0}), -ESHUTDOWN);
    ck_assert_int_eq(tl_defer(fx.ctx, tl_no_sub(), &task), -ESHUTDOWN);
    ck_assert_int_eq(tl_remote_post(remote, &task), -EPIPE);
    ck_assert_int_eq(tl_remote_run(remote, &task), -EPIPE);
    trace("refused");
}

static void refused_from_task(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    expect_new_work_refused(NULL);
}

LOOP_TEST(new_work_is_refused_from_the_first_callback_to_the_last)
{
    tl_task task = tl_task_make(refused_from_task, NULL);
    remote = loop_remote();
    MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    a.on_drop = expect_new_work_refused;
    probe_add(&a, -1, 0);
    close_loop();
    expect_trace("refused refused");
}

static void use_and_delete_older(probe *self)
{
    ck_assert_ptr_nonnull(tl_get(fx.ctx, self->other->sub));
    probe_delete_other(self);
}

LOOP_TEST(a_drop_at_teardown_can_still_reach_and_delete_older_subscribers)
{
    a.flags = TL_OWN_FD;
    b = (probe){.on_drop = use_and_delete_older, .other = &a};
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    settle();
    close_loop();
    ck_assert(a.drops == 1 && b.drops == 1 && !is_open(a.fd));
}

static int fds_without_loop;

static int free_inherited_loop(void)
{
    size_t blocks = fx.memory.blocks;
    MUST(tl_loop_free(fx.loop));
    EXPECT(fx.memory.blocks == blocks);
    EXPECT(a.drops == 0 && b.drops == 0);
    EXPECT(!is_open(a.fd) && is_open(b.fd));
    close_marked_fds();
    EXPECT(open_fd_count() == fds_without_loop);
    expect_trace("");
    return 0;
}

TEST(a_child_that_frees_the_loop_only_closes_fds_and_the_parent_goes_on)
{
    fds_without_loop = open_fd_count();
    open_loop(fixture_opts());
    a.flags = TL_OWN_FD;
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    expect_idle();
    MUST(tl_modify(fx.ctx, b.sub, TL_READ | TL_PRIORITY));
    leave_work_pending();
    ck_assert_int_eq(status_of_child(free_inherited_loop), 0);

    turn(0);
    expect_trace("hook timer timer ran ran");
    fire(a.fd);
    fire(b.fd);
    RUN_UNTIL(a.calls >= 2 && b.calls >= 2);
}

static int make_a_loop_afresh(void)
{
    MUST(tl_loop_free(fx.loop));
    EXPECT(tl_current() == NULL);
    fx.loop = NULL;
    open_loop(variant_opts());
    probe_add(&b, make_fired_eventfd(), TL_READ);
    probe_next(&b);
    return -tl_loop_free(fx.loop);
}

LOOP_TEST(a_child_can_make_its_own_loop_once_it_has_freed_the_inherited_one)
{
    probe_add(&a, make_eventfd(), TL_READ);
    settle();
    ck_assert_int_eq(status_of_child(make_a_loop_afresh), 0);
    probe_expect_silence(&a);
}

LOOP_TEST(a_child_that_lives_on_without_the_loop_holds_none_of_its_ports)
{
    a.flags = TL_OWN_FD;
    probe_add(&a, make_private_listener(), TL_READ);
    struct sockaddr_in address = address_of(a.fd);
    int freed = make_eventfd(), done = make_eventfd();
    settle();
    pid_t child = SYS(fork());
    if (child == 0) {
        int result = tl_loop_free(fx.loop);
        fire(freed);
        await_fd(done, POLLIN);
        _exit(-result);
    }
    await_fd(freed, POLLIN);
    close_loop();
    ck_assert(can_bind(address));
    fire(done);
    int status = -1;
    SYS(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)));
    ck_assert_int_eq(status, 0);
}

static int free_and_look(void)
{
    tl_loop_free(fx.loop);
    return is_open(a.fd);
}

static void delete_and_fork(probe *self)
{
    probe_delete(self);
    ck_assert_int_eq(status_of_child(free_and_look), 0);
}

LOOP_TEST(a_forked_child_closes_the_owned_fd_of_a_dying_subscriber)
{
    a.flags = TL_OWN_FD;
    a.on_event = delete_and_fork;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
}
