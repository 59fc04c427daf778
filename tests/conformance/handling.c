/* Adding and deleting in the middle of a batch, and when drops and frees then come. */
#include <pthread.h>
#include <string.h>

#include "tests/conformance/probe.h"

static probe a, b, c;

/* Makes `a` and `b` ready together, with the same handler: either may be called first. */
static void race(void (*on_event)(probe *self))
{
    a.on_event = b.on_event = on_event;
    a.other = &b;
    b.other = &a;
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    settle();
    fire(a.fd);
    fire(b.fd);
    RUN_UNTIL(a.calls + b.calls > 0);
}

LOOP_TEST(deleted_outside_dispatch_it_is_dropped_at_once_and_its_event_is_lost)
{
    probe_add(&a, make_eventfd(), TL_READ);
    settle();
    fire(a.fd);
    probe_delete(&a);
    ck_assert_int_eq(a.drops, 1);
    probe_expect_silence(&a);
    close_loop();
    ck_assert_int_eq(a.drops, 1);
}

LOOP_TEST(deleted_before_any_turn_it_is_never_called)
{
    int fd = make_fired_eventfd();
    for (int round = 0; round < 100; round++) {
        probe_add(&a, fd, TL_READ);
        probe_delete(&a);
    }
    ck_assert_int_eq(a.drops, 100);
    probe_expect_silence(&a);
}

static void delete_other_then_self(probe *self)
{
    size_t blocks = fx.memory.blocks;
    probe_delete_other(self);
    ck_assert_int_eq(self->other->drops, 1);
    ck_assert_ptr_null(tl_get(fx.ctx, self->other->sub));
    probe_delete(self);
    ck_assert_int_eq(self->drops, 0);
    ck_assert_msg(fx.memory.blocks == blocks, "a box was freed in the middle of a batch");
}

LOOP_TEST(of_two_that_delete_each_other_one_is_called_and_both_are_dropped)
{
    race(delete_other_then_self);
    ck_assert(a.drops == 1 && b.drops == 1);
    settle();
    ck_assert_int_eq(a.calls + b.calls, 1);
}

static void reuse_the_others_number(probe *self)
{
    probe_delete_other(self);
    probe_add(&c, renumber(make_eventfd(), self->other->fd), TL_READ);
    MUST(tl_modify(fx.ctx, self->sub, 0));
}

LOOP_TEST(an_event_for_a_deleted_fd_does_not_reach_the_next_holder_of_its_number)
{
    race(reuse_the_others_number);
    probe_expect_silence(&c);
    ck_assert_int_eq(a.calls + b.calls, 1);
    ck_assert_int_eq(c.calls, 0);
    fire(c.fd);
    probe_next(&c);
}

static void move_the_other(probe *self)
{
    probe *other = self->other;
    other->on_event = NULL;
    MUST(tl_modify(fx.ctx, other->sub, 0));
    MUST(tl_set_fd(fx.ctx, other->sub, other->fd = make_eventfd()));
    MUST(tl_modify(fx.ctx, other->sub, TL_READ));
    probe_delete(self);
}

LOOP_TEST(an_event_for_a_subscribers_old_fd_is_not_reported_for_its_new_one)
{
    race(move_the_other);
    settle();
    ck_assert_int_eq(a.calls + b.calls, 1);
}

static void delete_self_and_use_payload(tl_ctx *ctx, void *self, const tl_event *event)
{
    MUST(tl_delete(ctx, event->sub));
    ck_assert_int_eq(tl_delete(ctx, event->sub), -ENOENT);
    ck_assert_ptr_null(tl_get(ctx, event->sub));
    ck_assert(is_open(event->fd));
    memcpy(self, "drop", sizeof "drop");
    trace("return");
}

LOOP_TEST(deleted_by_its_own_handler_it_is_dropped_as_that_returns)
{
    int fds[2];
    for (int i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = make_eventfd();
        tl_sub_opts opts = tl_sub_make(fds[i], TL_READ, delete_self_and_use_payload);
        opts.size = sizeof "drop";
        opts.on_drop = trace_drop;
        opts.flags = TL_OWN_FD;
        tl_sub sub;
        MUST(tl_add(fx.ctx, &opts, &sub, NULL));
        MUST(tl_call_again(fx.ctx, sub, TL_READ));
    }
    turn(0);
    expect_trace("return drop return drop");
    ck_assert(!is_open(fds[0]) && !is_open(fds[1]));
}

static int readd_result;

static void readd_own_fd(probe *self)
{
    probe_delete(self);
    readd_result = probe_try_add(&c, self->fd, TL_READ);
}

LOOP_TEST(a_handler_cannot_add_again_the_fd_that_it_owned)
{
    a = (probe){.on_event = readd_own_fd, .flags = TL_OWN_FD};
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
    ck_assert_int_eq(readd_result, -EEXIST);
    probe_add(&c, renumber(make_fired_eventfd(), a.fd), TL_READ);
    probe_next(&c);
}

LOOP_TEST(a_handler_can_add_again_the_fd_that_it_borrowed)
{
    a.on_event = readd_own_fd;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
    ck_assert_int_eq(readd_result, 0);
    ck_assert_int_eq(c.calls, 0);
    ck_assert_uint_eq(tl_find(fx.ctx, a.fd).bits, c.sub.bits);
    RUN_UNTIL(c.calls == 2);
    ck_assert_int_eq(a.calls, 1);
}

static void reconnect(probe *self)
{
    probe_delete(self);
    probe_add(&c, renumber(make_eventfd(), self->fd), TL_READ);
}

LOOP_TEST(a_handler_can_reconnect_on_the_same_number)
{
    a.on_event = reconnect;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    int old_file = make_dup(a.fd);
    probe_next(&a);
    fire(old_file);
    probe_expect_silence(&c);
    fire(c.fd);
    probe_next(&c);
}

static void add_a_crowd(probe *self)
{
    static probe crowd[300];
    for (int i = 0; i < COUNT_OF(crowd); i++) {
        crowd[i].drains = true;
        probe_add(&crowd[i], make_fired_eventfd(), TL_READ);
    }
    MUST(tl_call_again(fx.ctx, crowd[0].sub, TL_READ));
    probe_delete(self);
}

LOOP_TEST(subscribers_added_by_a_handler_fire_in_a_later_turn)
{
    a.on_event = add_a_crowd;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
    ck_assert_uint_eq(loop_stats().events, 1);
    RUN_UNTIL(loop_stats().events >= 301);
}

static void delete_other_in_drop(probe *self)
{
    trace("enter");
    ck_assert_int_eq(tl_delete(fx.ctx, self->sub), -ENOENT);
    if (tl_delete(fx.ctx, self->other->sub) == 0)
        ck_assert_int_eq(self->other->drops, 0);
    trace("leave");
}

LOOP_TEST(deleted_from_a_drop_it_is_dropped_after_that_returns)
{
    a = (probe){.on_drop = delete_other_in_drop, .other = &b};
    b = (probe){.on_drop = delete_other_in_drop, .other = &a};
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    probe_delete(&a);
    expect_trace("enter leave enter leave");
}

static void delete_b_whose_drop_deletes_us(probe *self)
{
    probe_delete(&b);
    ck_assert_ptr_null(tl_get(fx.ctx, self->sub));
    ck_assert_int_eq(self->drops, 0);
}

LOOP_TEST(a_running_handler_is_not_dropped_by_a_drop_that_it_caused)
{
    a.on_event = delete_b_whose_drop_deletes_us;
    b = (probe){.on_drop = probe_delete_other, .other = &a};
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_add(&b, -1, 0);
    probe_next(&a);
    ck_assert(a.drops == 1 && b.drops == 1);
}

static void hand_fd_on(probe *self)
{
    readd_result = probe_try_add(&c, self->fd, TL_READ);
}

LOOP_TEST_EACH(a_drop_can_add_its_fd_again_unless_it_is_about_to_be_closed, 2)
{
    a = (probe){.on_drop = hand_fd_on, .flags = _i ? TL_OWN_FD : 0};
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_next(&a);
    probe_delete(&a);
    ck_assert_int_eq(readd_result, _i ? -EEXIST : 0);
    if (readd_result == 0)
        probe_next(&c);
}

enum {
    CASCADE = 100000
};
static int cascaded;

static void delete_next_in_chain(tl_ctx *ctx, void *self)
{
    tl_sub next = *(tl_sub *)self;
    cascaded++;
    if (next.bits)
        MUST(tl_delete(ctx, next));
}

static void *run_cascade(void *arg UNUSED)
{
    open_loop(fixture_opts());
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.size = sizeof(tl_sub);
    opts.on_drop = delete_next_in_chain;
    tl_sub head = tl_no_sub();
    for (int i = 0; i < CASCADE; i++) {
        tl_sub next = head;
        void *payload = NULL;
        MUST(tl_add(fx.ctx, &opts, &head, &payload));
        *(tl_sub *)payload = next;
    }
    MUST(tl_delete(fx.ctx, head));
    ck_assert_int_eq(cascaded, CASCADE);
    close_loop();
    return NULL;
}

TEST(a_cascade_of_100000_drops_fits_a_small_stack)
{
    pthread_attr_t small;
    pthread_t thread;
    MUST(-pthread_attr_init(&small));
    MUST(-pthread_attr_setstacksize(&small, 128 << 10));
    MUST(-pthread_create(&thread, &small, run_cascade, NULL));
    MUST(-pthread_join(thread, NULL));
    MUST(-pthread_attr_destroy(&small));
}

LOOP_TEST(a_deleted_box_is_freed_without_waiting_for_the_loops_end)
{
    a.on_event = probe_delete;
    size_t blocks = 0;
    for (int round = 0; round < 3; round++) {
        probe_add(&a, make_fired_eventfd(), TL_READ);
        probe_add(&b, make_eventfd(), TL_READ);
        probe_next(&a);
        probe_delete(&b);
        turn(0);
        if (round == 0)
            blocks = fx.memory.blocks;
    }
    RUN_UNTIL(fx.memory.blocks <= blocks);
}

LOOP_TEST(deleting_an_owner_ends_its_timers_hooks_and_tasks_before_its_drop)
{
    static int ended;
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.on_drop = trace_drop;
    opts.size = sizeof "owner";
    tl_sub owner;
    void *payload = NULL;
    MUST(tl_add(fx.ctx, &opts, &owner, &payload));
    memcpy(payload, "owner", sizeof "owner");

    tl_timer_opts timer = tl_timer_make(trace_tick, "cancelled");
    tl_hook_opts hook = tl_hook_make(TL_PHASE_POLL, trace_hook, "cancelled");
    tl_task task = tl_task_make(trace_task, "ran"), unowned = tl_task_make(tally_task, &ended);
    timer.on_drop = hook.on_drop = trace_drop;
    timer.owner = hook.owner = owner;
    MUST(tl_timer_after(fx.ctx, &timer, 0, NULL));
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    MUST(tl_defer(fx.ctx, owner, &task));
    MUST(tl_defer(fx.ctx, tl_no_sub(), &unowned));
    MUST(tl_delete(fx.ctx, owner));
    expect_trace("cancelled cancelled cancelled owner");

    ck_assert_int_eq(tl_timer_after(fx.ctx, &timer, 0, NULL), -ENOENT);
    ck_assert_int_eq(tl_hook_add(fx.ctx, &hook, NULL), -ENOENT);
    ck_assert_int_eq(tl_defer(fx.ctx, owner, &task), -ENOENT);
    ck_assert_int_eq(turn(0), 1);
    expect_trace("");
}

static void delete_owner(void)
{
    probe_delete(&a);
    ck_assert_msg(a.drops == 0, "an owner was dropped under a running callback of its own");
}

static void dependant_tick(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    delete_owner();
}

static bool dependant_hook(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    delete_owner();
    return false;
}

static void dependant_task(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    delete_owner();
}

LOOP_TEST(a_timer_hook_or_task_that_deletes_its_owner_keeps_the_payload_until_it_returns)
{
    tl_timer_opts timer = tl_timer_make(dependant_tick, NULL);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_WAIT, dependant_hook, NULL);
    tl_task task = tl_task_make(dependant_task, NULL);
    for (int kind = 0; kind < 3; kind++) {
        a = (probe){0};
        probe_add(&a, make_eventfd(), TL_READ);
        timer.owner = hook.owner = a.sub;
        if (kind == 0)
            MUST(tl_timer_every(fx.ctx, &timer, 1, NULL));
        else if (kind == 1)
            MUST(tl_hook_add(fx.ctx, &hook, NULL));
        else
            MUST(tl_defer(fx.ctx, a.sub, &task));
        RUN_UNTIL(a.drops == 1);
        expect_idle();
    }
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

static void expect_others_payload_poisoned(probe *self)
{
    void *payload = tl_get(fx.ctx, self->other->sub);
    ck_assert(!__asan_address_is_poisoned(payload));
    delete_other_then_self(self);
    ck_assert(__asan_address_is_poisoned(payload));
}

LOOP_TEST(a_dropped_payload_is_poisoned_while_its_box_waits_to_be_freed)
{
    race(expect_others_payload_poisoned);
}
#else
TEST(a_dropped_payload_is_poisoned_while_its_box_waits_to_be_freed)
{
    not_applicable("it is for the build with ASan");
}
#endif
