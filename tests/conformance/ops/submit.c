/* What submitting does and refuses, whatever the operation. */
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/ops/kinds.h"

static recorder a, b;
static char text[16];

LOOP_TEST_EACH(every_kind_ends_once_and_never_inside_the_call, KIND_COUNT)
{
    subject it = make_subject(_i);
    make_completable(&it);
    MUST(submit_to(&it, op_of(&a)));
    EXPECT(a.calls == 0 && tl_op_in_flight(&a.op));
    AWAIT(&a);
    ck_assert_int_eq(a.last.error, it.final_error);
    ck_assert_ptr_eq(a.self, it.watch->payload);
    settle();
    ck_assert_int_eq(a.finals, 1);
}

LOOP_TEST(no_kind_allocates_when_submitted)
{
    static recorder records[KIND_COUNT];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        make_completable(&it);
        size_t calls = fx.memory.calls;
        op_of(&records[kind])->deadline = tl_clock(fx.ctx) + 3600 * TL_SEC;
        MUST(submit_to(&it, &records[kind].op));
        ck_assert_uint_eq(fx.memory.calls, calls);
        AWAIT(&records[kind]);
    }
}

LOOP_TEST(every_kind_refuses_an_operation_in_flight_or_a_stale_id)
{
    static recorder records[KIND_COUNT];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        MUST(submit_to(&it, op_of(&records[kind])));
        ck_assert_int_eq(submit_to(&it, &records[kind].op), -EBUSY);
        MUST(tl_delete(fx.ctx, it.watch->sub));
        ck_assert_int_eq(submit_to(&it, op_of(&a)), -ENOENT);
        EXPECT_END(&records[kind], -ECANCELED, 0);
    }
    EXPECT(a.calls == 0 && !tl_op_in_flight(&a.op));
}

LOOP_TEST(only_work_goes_without_an_fd)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        it.watch->sub = add_paused(-1);
        ck_assert_int_eq(submit_to(&it, op_of(&a)), kind == WORK ? 0 : -EBADF);
    }
    EXPECT_END(&a, 0, SUBJECT_BYTES);
    ck_assert_int_eq(a.calls, 1);
}

static const uint32_t modes[] = {TL_EDGE, TL_ONESHOT, TL_EXCLUSIVE};

LOOP_TEST(edge_oneshot_and_exclusive_subscribers_take_no_operations)
{
    static watched watches[COUNT_OF(modes)];
    for (int i = 0; i < COUNT_OF(modes); i++) {
        if (!(tl_modes(fx.ctx) & modes[i]))
            continue;
        add_watched(&watches[i], make_socket_pair().near, TL_READ | modes[i], 0);
        ck_assert_int_eq(tl_read(fx.ctx, watches[i].sub, op_of(&a), text, 1), -EINVAL);
        ck_assert_int_eq(tl_send(fx.ctx, watches[i].sub, op_of(&a), "x", 1, 0), -EINVAL);
    }
    expect_idle();
}

LOOP_TEST(a_subscriber_with_operations_cannot_take_a_mode)
{
    static watched watch;
    fd_pair pair = make_socket_pair();
    add_watched(&watch, pair.near, 0, 0);
    MUST(tl_read(fx.ctx, watch.sub, op_of(&a), text, sizeof text));
    uint32_t mode = tl_modes(fx.ctx) & TL_ONESHOT ? TL_ONESHOT : tl_modes(fx.ctx) & TL_EDGE;
    if (mode)
        ck_assert_int_eq(tl_modify(fx.ctx, watch.sub, TL_WRITE | mode), -EINVAL);
    put(pair.far, "x");
    EXPECT_END(&a, 0, 1);
    MUST(tl_modify(fx.ctx, watch.sub, TL_WRITE | mode));
}

LOOP_TEST(bad_socket_arguments_are_refused_at_the_call)
{
    static struct iovec iov[IOV_MAX + 1];
    struct msghdr message = {.msg_iov = iov, .msg_iovlen = 1};
    tl_sub sub = add_paused(make_socket_pair().near);
    ck_assert_int_eq(tl_read(fx.ctx, sub, op_of(&a), text, 0), -EINVAL);
    ck_assert_int_eq(tl_recv(fx.ctx, sub, &a.op, text, 0, 0), -EINVAL);
    ck_assert_int_eq(tl_recv(fx.ctx, sub, &a.op, text, 1, MSG_WAITALL), -EINVAL);
    ck_assert_int_eq(tl_recvmsg(fx.ctx, sub, &a.op, &message, MSG_WAITALL), -EINVAL);
    ck_assert_int_eq(tl_send(fx.ctx, sub, &a.op, text, 1, MSG_ZEROCOPY), -EINVAL);
    ck_assert_int_eq(tl_sendv(fx.ctx, sub, &a.op, iov, 1, MSG_PEEK), -EINVAL);
    ck_assert_int_eq(tl_sendv(fx.ctx, sub, &a.op, iov, IOV_MAX + 1, 0), -EINVAL);
    ck_assert_int_eq(tl_recv_stream(fx.ctx, sub, &a.op, NULL), -EINVAL);
    EXPECT(!tl_op_in_flight(&a.op));
    expect_idle();
}

LOOP_TEST(an_unknown_flag_or_a_missing_callback_is_refused)
{
    tl_sub sub = add_paused(make_socket_pair().near);
    ck_assert_int_eq(tl_send(fx.ctx, sub, &a.op, "x", 1, 0), -EINVAL);
    op_of(&a)->flags = UINT64_C(1) << 40;
    ck_assert_int_eq(tl_send(fx.ctx, sub, &a.op, "x", 1, 0), -EINVAL);
}

static void *call_from_another_thread(void *arg)
{
    tl_bufpool *pool = arg;
    EXPECT(tl_send(fx.ctx, a.sub, op_of(&b), "x", 1, 0) == -EPERM);
    EXPECT(tl_work(fx.ctx, a.sub, &b.op, wait_at_gate, NULL) == -EPERM);
    EXPECT(tl_op_cancel(fx.ctx, &a.op) == -EPERM);
    EXPECT(tl_bufpool_free(fx.ctx, pool) == -EPERM);
    EXPECT(tl_bufpool_new(fx.ctx, 1, 1, &pool) == -EPERM);
    EXPECT(tl_register_region(fx.ctx, text, sizeof text) == -EPERM);
    return NULL;
}

LOOP_TEST(another_thread_can_neither_submit_nor_cancel)
{
    a.sub = add_paused(make_socket_pair().near);
    MUST(tl_read(fx.ctx, a.sub, op_of(&a), text, sizeof text));
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, call_from_another_thread, make_pool(1, 1)));
    MUST(-pthread_join(thread, NULL));
    EXPECT_WAITING(&a);
}

LOOP_TEST(nothing_starts_before_the_loop_waits)
{
    fd_pair pair = make_socket_pair();
    MUST(tl_send(fx.ctx, add_paused(pair.near), op_of(&a), "x", 1, 0));
    MUST(tl_delete(fx.ctx, add_paused(make_eventfd())));
    ck_assert_int_eq(poll_now(pair.far, POLLIN), 0);
    EXPECT_END(&a, 0, 1);
    ck_assert_uint_eq(drain(pair.far), 1);
}

static bool submit_in_hook(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (!a.calls && !tl_op_in_flight(&a.op))
        MUST(tl_send(ctx, a.sub, op_of(&a), "x", 1, 0));
    return false;
}

LOOP_TEST_EACH(the_loop_does_not_sleep_on_what_a_hook_submits, 3)
{
    a.sub = add_paused(make_socket_pair().near);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_WAIT << _i, submit_in_hook, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    while (!a.finals)
        turn(TL_FOREVER);
    ck_assert_uint_eq(a.bytes, 1);
}

static void read_again(recorder *record)
{
    if (record->last.bytes)
        MUST(tl_read(fx.ctx, record->sub, &record->op, text + record->bytes, 1));
}

LOOP_TEST(a_final_callback_may_submit_its_operation_again_with_its_fields_kept)
{
    fd_pair pair = make_socket_pair();
    int64_t deadline = tl_clock(fx.ctx) + 3600 * TL_SEC;
    a = (recorder){.sub = add_paused(pair.near), .then = read_again, .op.deadline = deadline};
    put(pair.far, "one by one");
    SYS(shutdown(pair.far, SHUT_WR));
    MUST(tl_read(fx.ctx, a.sub, op_of(&a), text, 1));
    EXPECT_END(&a, 0, 0);
    ck_assert_str_eq(text, "one by one");
    EXPECT(a.finals == 11 && a.op.deadline == deadline && a.op.flags == 0);
}

static void free_operation(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op,
                           const tl_result *result)
{
    if (result->fd >= 0)
        SYS(close(result->fd));
    if (result->more)
        return;
    memset(op, 0xff, sizeof *op);
    free(op);
    a.finals++;
}

LOOP_TEST(a_final_callback_may_free_its_operation)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        make_completable(&it);
        tl_op *op = malloc(sizeof *op);
        EXPECT(op != NULL);
        *op = tl_op_make(free_operation);
        op->deadline = tl_clock(fx.ctx) + 3600 * TL_SEC;
        MUST(submit_to(&it, op));
        RUN_UNTIL(a.finals == kind + 1);
    }
    expect_idle();
}

LOOP_TEST(a_turn_counts_completion_callbacks)
{
    MUST(tl_send(fx.ctx, add_paused(make_socket_pair().near), op_of(&a), "x", 1, 0));
    MUST(tl_send(fx.ctx, add_paused(make_socket_pair().near), op_of(&b), "x", 1, 0));
    int calls = 0;
    REPEAT_UNTIL(a.finals && b.finals, calls += turn(TL_FOREVER));
    ck_assert_int_eq(calls, 2);
}

enum {
    CROWD = 200
};

static recorder crowd[2 * CROWD];

static int crowd_finals(void)
{
    int finals = 0;
    for (int i = 0; i < COUNT_OF(crowd); i++)
        finals += crowd[i].finals;
    return finals;
}

TEST_EACH(more_operations_than_the_ring_holds_wait_their_turn, 3)
{
    static unsigned char received[CROWD];
    const unsigned char *sent = make_pattern(CROWD);
    open_loop_with_tiny_ring();
    for (int i = 0; i < CROWD; i++) {
        fd_pair pair = make_socket_pair();
        crowd[i].sub = add_paused(pair.near);
        crowd[CROWD + i].sub = add_paused(pair.far);
    }
    fx.memory.fail_all = true;
    for (int i = 0; i < CROWD; i++)
        MUST(tl_read(fx.ctx, crowd[i].sub, op_of(&crowd[i]), &received[i], 1));
    fx.memory.fail_all = false;
    for (int turns = 0; turns < _i * _i * 10; turns++)
        turn(0);
    for (int i = CROWD; i < 2 * CROWD; i++)
        MUST(tl_send(fx.ctx, crowd[i].sub, op_of(&crowd[i]), &sent[i - CROWD], 1, 0));
    while (crowd_finals() < 2 * CROWD)
        turn(TL_FOREVER);
    EXPECT(is_pattern(received, CROWD, 0));
    expect_idle();
}

TEST_EACH(more_cancels_than_the_ring_holds_wait_their_turn, 3)
{
    open_loop_with_tiny_ring();
    for (int i = 0; i < COUNT_OF(crowd); i++) {
        crowd[i].sub = add_paused(make_eventfd());
        MUST(tl_read(fx.ctx, crowd[i].sub, op_of(&crowd[i]), text, 8));
    }
    settle();
    for (int i = 0; i < COUNT_OF(crowd) && _i < 2; i++)
        MUST(_i == 0 ? tl_op_cancel(fx.ctx, &crowd[i].op) : tl_delete(fx.ctx, crowd[i].sub));
    if (_i == 2)
        close_loop();
    while (crowd_finals() < COUNT_OF(crowd))
        turn(TL_FOREVER);
    for (int i = 0; i < COUNT_OF(crowd); i++)
        EXPECT(crowd[i].calls == 1 && crowd[i].last.error == -ECANCELED);
}
