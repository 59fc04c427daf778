/* Running inside another loop: an outer epoll, and an outer poll(2). */
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <thinloop/backend.h>

#include "tests/conformance/other_thread.h"
#include "tests/conformance/probe.h"

#define EMBEDDED_TEST(name)                                                                        \
    static void name##_embedded(void);                                                             \
    TEST_EACH(name, 2)                                                                             \
    {                                                                                              \
        embed(_i);                                                                                 \
        name##_embedded();                                                                         \
    }                                                                                              \
    static void name##_embedded(void)

static probe a, b;
static int inner_fd, outer_epoll = -1, done;
static tl_remote *remote;
static tl_task task;

/* If the backend cannot be embedded, checks that it says so, and ends the test. */
static void embed(bool under_epoll)
{
    tl_loop_opts opts = fixture_opts();
    opts.flags = TL_EMBEDDED;
    tl_backend backend;
    MUST(tl_opts_read(&backend, sizeof backend, bare_backend()));
    if (!backend.pollable_fd) {
        ck_assert_int_eq(tl_loop_new(&opts, &fx.loop), -EOPNOTSUPP);
        ck_assert(!backend_is("epoll") && !backend_is("io_uring"));
        not_applicable("the backend cannot be embedded");
    }
    open_loop(opts);
    inner_fd = MUST(tl_loop_fd(fx.loop));
    if (under_epoll) {
        outer_epoll = close_at_end(SYS(epoll_create1(EPOLL_CLOEXEC)));
        SYS(epoll_ctl(outer_epoll, EPOLL_CTL_ADD, inner_fd,
                      &(struct epoll_event){.events = EPOLLIN}));
    }
    task = tl_task_make(tally_task, &done);
}

static int64_t prepare(void)
{
    int64_t timeout_ns = -2;
    MUST(tl_loop_prepare(fx.loop, &timeout_ns));
    EXPECT(timeout_ns >= TL_FOREVER && tl_loop_fd(fx.loop) == inner_fd);
    return timeout_ns;
}

/* Whether the loop's fd became readable in time. */
static bool outer_sleep(int64_t timeout_ns)
{
    int timeout_ms = (int)((timeout_ns + TL_MSEC - 1) / TL_MSEC);
    struct pollfd entry = {.fd = inner_fd, .events = POLLIN};
    struct epoll_event event;
    return SYS(TEMP_FAILURE_RETRY(outer_epoll < 0
                                      ? poll(&entry, 1, timeout_ms)
                                      : epoll_wait(outer_epoll, &event, 1, timeout_ms)));
}

static void outer_turn(void)
{
    int64_t timeout_ns = prepare();
    if (timeout_ns == TL_FOREVER)
        ck_assert_msg(outer_sleep(patience_ns()), "the outer loop was never woken");
    else
        outer_sleep(timeout_ns);
    turn(0);
}

#define OUTER_RUN_UNTIL(condition) REPEAT_UNTIL(condition, outer_turn())

/* Ends with the loop prepared, and the outer one free to sleep for ever. */
static void expect_outer_sleep(void)
{
    for (int turns = 0; prepare() != TL_FOREVER || outer_sleep(2 * TL_MSEC); turns++) {
        ck_assert_msg(turns < 10, "the outer loop spins");
        turn(0);
    }
}

LOOP_TEST(a_loop_that_is_not_embedded_has_no_fd)
{
    int64_t timeout_ns = 0;
    ck_assert_int_eq(tl_loop_fd(fx.loop), -EINVAL);
    ck_assert_int_eq(tl_loop_prepare(fx.loop, &timeout_ns), -EINVAL);
}

static void fire_a(void)
{
    fire(a.fd);
}

EMBEDDED_TEST(an_event_wakes_the_outer_loop_for_as_long_as_its_level_lasts)
{
    probe_add(&a, make_eventfd(), TL_READ);
    expect_outer_sleep();
    pthread_t thread = other_thread_once_asleep(fire_a);
    OUTER_RUN_UNTIL(a.calls == 5);
    other_thread_join(thread);
    drain(a.fd);
    expect_outer_sleep();
}

static void post(void)
{
    MUST(tl_remote_post(remote, &task));
}

EMBEDDED_TEST(a_post_wakes_the_outer_loop)
{
    remote = loop_remote();
    for (int round = 1; round <= 3; round++) {
        expect_outer_sleep();
        pthread_t thread = other_thread_once_asleep(post);
        OUTER_RUN_UNTIL(done == round);
        other_thread_join(thread);
    }
    post();
    ck_assert_int_eq(prepare(), 0);
    ck_assert_int_eq(turn(0), 1);
}

EMBEDDED_TEST(the_timeout_is_that_of_the_next_timer)
{
    tl_timer timer = timer_after(HOUR, tally_tick, &done);
    int64_t timeout_ns = prepare();
    ck_assert(timeout_ns > HOUR - patience_ns() && timeout_ns <= HOUR);
    MUST(tl_timer_rearm_after(fx.ctx, timer, 3 * TL_MSEC));
    for (int turns = 0; done == 0; turns++) {
        ck_assert_int_lt(turns, 10);
        outer_turn();
    }
    expect_outer_sleep();
}

static void finish(probe *self)
{
    done++;
    MUST(tl_modify(fx.ctx, self->sub, TL_PRIORITY));
}

static bool finish_hook(tl_ctx *ctx, void *hook, tl_phase phase UNUSED)
{
    done++;
    MUST(tl_hook_delete(ctx, *(tl_hook *)hook));
    return true;
}

enum {
    ADD,
    MODIFY,
    CALL_AGAIN,
    TIMER,
    REARM,
    DEFER,
    POST,
    HOOK,
    KINDS
};
static int kind;
static tl_timer distant;

static void make_work(probe *self UNUSED)
{
    static tl_hook hook;
    if (kind == ADD)
        probe_add(&b, make_fired_eventfd(), TL_READ);
    else if (kind == MODIFY)
        MUST(tl_modify(fx.ctx, b.sub, TL_READ));
    else if (kind == CALL_AGAIN)
        MUST(tl_call_again(fx.ctx, b.sub, TL_PRIORITY));
    else if (kind == TIMER)
        timer_after(TL_MSEC, tally_tick, &done);
    else if (kind == REARM)
        MUST(tl_timer_rearm_after(fx.ctx, distant, TL_MSEC));
    else if (kind == DEFER)
        MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    else if (kind == POST)
        MUST(tl_remote_post(loop_remote(), &task));
    else
        hook = hook_at(TL_PHASE_BEFORE_WAIT, finish_hook, &hook);
}

static void get_ready_for_work(void)
{
    b.on_event = finish;
    expect_outer_sleep();
    if (kind == REARM) {
        distant = timer_after(HOUR, tally_tick, &done);
        turn(0);
        prepare();
    }
}

EMBEDDED_TEST(whatever_is_added_after_prepare_makes_the_fd_readable)
{
    for (kind = 0; kind < KINDS; kind++) {
        get_ready_for_work();
        make_work(NULL);
        ck_assert_msg(outer_sleep(patience_ns()), "kind %d left the outer loop asleep", kind);
        turn(0);
        OUTER_RUN_UNTIL(done == kind + 1);
    }
}

EMBEDDED_TEST(whatever_a_handler_adds_is_not_missed)
{
    a = (probe){.on_event = make_work, .drains = true};
    probe_add(&a, make_eventfd(), TL_READ);
    for (kind = 0; kind < KINDS; kind++) {
        get_ready_for_work();
        fire(a.fd);
        OUTER_RUN_UNTIL(done == kind + 1);
    }
}

static bool has_work(tl_ctx *ctx UNUSED, void *answer, tl_phase phase UNUSED)
{
    int64_t timeout_ns = 0;
    ck_assert_int_eq(tl_loop_prepare(fx.loop, &timeout_ns), -EBUSY);
    return *(bool *)answer;
}

EMBEDDED_TEST(prepare_runs_the_hooks_that_come_before_a_sleep)
{
    static bool answer;
    hook_at(TL_PHASE_BEFORE_SLEEP, trace_hook, "before-sleep");
    hook_at(TL_PHASE_BEFORE_WAIT, trace_hook, "before-wait");
    hook_at(TL_PHASE_END_OF_TURN, trace_hook, "end");
    prepare();
    expect_trace("before-wait before-sleep");
    hook_at(TL_PHASE_BEFORE_SLEEP, has_work, &answer);
    expect_outer_sleep();
    turn(0);
    answer = true;
    ck_assert_int_eq(prepare(), 0);
}

EMBEDDED_TEST(levels_that_outlast_large_batches_keep_the_outer_loop_awake)
{
    static probe crowd[100];
    for (int i = 0; i < COUNT_OF(crowd); i++)
        probe_add(&crowd[i], make_fired_eventfd(), TL_READ);
    for (int i = 0; i < COUNT_OF(crowd); i++)
        OUTER_RUN_UNTIL(crowd[i].calls >= 10);
    for (int i = 1; i < COUNT_OF(crowd); i++)
        drain(crowd[i].fd);
    for (int until = crowd[0].calls + 10; crowd[0].calls < until;)
        outer_turn();
    drain(crowd[0].fd);
    expect_outer_sleep();
}

EMBEDDED_TEST(an_fd_closed_before_its_delete_does_the_outer_loop_no_harm)
{
    int duplicate = make_eventfd();
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_dup(duplicate), TL_READ);
    expect_outer_sleep();
    SYS(close(b.fd));
    probe_delete(&b);
    fire(duplicate);
    expect_outer_sleep();
    fire(a.fd);
    OUTER_RUN_UNTIL(a.calls == 2);
    ck_assert_int_eq(b.calls, 0);
}

EMBEDDED_TEST(deleting_after_prepare_frees_the_port_and_misses_no_other_event)
{
    a.flags = TL_OWN_FD;
    probe_add(&a, make_private_listener(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    struct sockaddr_in address = address_of(a.fd);
    expect_outer_sleep();
    fire(b.fd);
    probe_delete(&a);
    ck_assert(can_bind(address));
    ck_assert(outer_sleep(patience_ns()));
    OUTER_RUN_UNTIL(b.calls == 1);
}

/* On io_uring the overflow ends the poll on the wake-up fd, and the delete takes in every event. */
TEST(deleting_after_prepare_misses_nothing_even_when_the_ring_has_overflowed)
{
    static probe crowd[16];
    fx.ring.sq_entries = fx.ring.cq_entries = 2;
    embed(true);
    probe_add(&a, make_eventfd(), TL_READ);
    for (int i = 0; i < COUNT_OF(crowd); i++)
        probe_add(&crowd[i], make_eventfd(), TL_READ);
    expect_outer_sleep();
    for (int i = 0; i < COUNT_OF(crowd); i++)
        fire(crowd[i].fd);
    MUST(tl_remote_post(loop_remote(), &task));
    probe_delete(&a);
    ck_assert(outer_sleep(patience_ns()));
    OUTER_RUN_UNTIL(done == 1);
}

/* On io_uring, the first watch of a listener allocates. */
EMBEDDED_TEST(a_delete_while_the_outer_loop_sleeps_allocates_nothing)
{
    probe_add(&a, make_listener(), 0);
    probe_add(&b, make_eventfd(), TL_READ);
    prepare();
    MUST(tl_modify(fx.ctx, a.sub, TL_READ));
    size_t calls = fx.memory.calls;
    MUST(tl_delete(fx.ctx, b.sub));
    ck_assert_uint_eq(fx.memory.calls, calls);
    connect_to(address_of(a.fd));
    await_fd(inner_fd, POLLIN);
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}
