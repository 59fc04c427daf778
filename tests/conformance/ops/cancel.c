/* Cancels and deadlines, at each stage of an operation. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/ops/kinds.h"

static recorder a, b, c;
static recorder records[KIND_COUNT];
static char text[16];

LOOP_TEST(cancelling_what_is_not_in_flight_finds_nothing)
{
    ck_assert_int_eq(tl_op_cancel(fx.ctx, op_of(&a)), -ENOENT);
    MUST(tl_send(fx.ctx, add_paused(make_socket_pair().near), &a.op, "x", 1, 0));
    EXPECT_END(&a, 0, 1);
    ck_assert_int_eq(tl_op_cancel(fx.ctx, &a.op), -ENOENT);
    expect_idle();
}

LOOP_TEST(an_operation_cancelled_before_it_starts_never_does)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        recorder *record = &records[kind];
        make_completable(&it);
        MUST(submit_to(&it, op_of(record)));
        MUST(tl_op_cancel(fx.ctx, &record->op));
        MUST(tl_op_cancel(fx.ctx, &record->op));
        ck_assert_int_eq(record->calls, 0);
        EXPECT_END(record, -ECANCELED, 0);
        settle();
        ck_assert_msg(record->calls == 1 && is_untouched(&it), "kind %d ran", kind);
    }
}

LOOP_TEST_EACH(a_waiting_operation_is_cancelled_once_and_can_be_used_again, WAITING_KIND_COUNT)
{
    subject it = make_subject(_i);
    MUST(submit_to(&it, op_of(&a)));
    EXPECT_WAITING(&a);
    MUST(tl_op_cancel(fx.ctx, &a.op));
    MUST(tl_op_cancel(fx.ctx, &a.op));
    ck_assert_int_eq(a.calls, 0);
    EXPECT_END(&a, -ECANCELED, 0);

    make_completable(&it);
    settle();
    expect_idle();
    EXPECT(a.calls == 1 && is_untouched(&it));

    MUST(submit_to(&it, &a.op));
    AWAIT(&a);
    ck_assert_int_eq(a.last.error, it.final_error);
}

static void cancel_the_other(recorder *record)
{
    recorder *other = record == &a ? &b : &a;
    ck_assert_int_eq(tl_op_cancel(fx.ctx, &other->op), other->finals ? -ENOENT : 0);
}

LOOP_TEST(a_cancel_that_comes_after_the_work_gives_the_ordinary_result)
{
    fd_pair pairs[] = {make_socket_pair(), make_socket_pair()};
    a.then = b.then = cancel_the_other;
    MUST(tl_send(fx.ctx, add_paused(pairs[0].near), op_of(&a), "x", 1, 0));
    MUST(tl_send(fx.ctx, add_paused(pairs[1].near), op_of(&b), "x", 1, 0));
    RUN_UNTIL(a.finals && b.finals);
    ck_assert_int_eq(a.last.error, drain(pairs[0].far) ? 0 : -ECANCELED);
    ck_assert_int_eq(b.last.error, drain(pairs[1].far) ? 0 : -ECANCELED);
}

static void read_again_once(recorder *record)
{
    record->then = NULL;
    MUST(tl_read(fx.ctx, record->sub, &record->op, text, sizeof text));
}

LOOP_TEST(a_late_cancel_does_not_hit_the_next_use_of_the_operation)
{
    fd_pair pair = make_socket_pair();
    a = (recorder){.sub = add_paused(pair.near), .then = read_again_once};
    MUST(tl_read(fx.ctx, a.sub, op_of(&a), text, sizeof text));
    settle();
    put(pair.far, "x");
    MUST(tl_op_cancel(fx.ctx, &a.op));
    RUN_UNTIL(a.bytes == 1);
    settle();
    EXPECT(a.last.error == 0 && tl_op_in_flight(&a.op) == (a.finals == 1));
}

LOOP_TEST_EACH(bytes_that_come_just_ahead_of_a_cancel_are_delivered_or_left, 2)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    tl_bufpool *pool = make_pool(4, 2);
    for (int round = 0; round < 20; round++) {
        a.bytes = 0;
        MUST(_i ? tl_recv_stream(fx.ctx, sub, op_of(&a), pool)
                : tl_read(fx.ctx, sub, op_of(&a), text, sizeof text));
        for (int turns = 0; turns <= round % 3; turns++)
            turn(0);
        put(pair.far, "hello");
        MUST(tl_op_cancel(fx.ctx, &a.op));
        AWAIT(&a);
        ck_assert_uint_eq(a.bytes + drain(pair.near), 5);
        ck_assert_uint_eq(tl_bufpool_available(pool), 4);
    }
}

static void count_connection(recorder *record)
{
    b.calls += record->last.fd >= 0;
}

LOOP_TEST_EACH(a_connection_that_comes_just_ahead_of_a_cancel_is_delivered_or_left, 2)
{
    int listener = make_listener();
    tl_sub sub = add_paused(listener);
    a.then = count_connection;
    for (int round = 1; round <= 10; round++) {
        MUST((_i ? tl_accept_stream : tl_accept)(fx.ctx, sub, op_of(&a)));
        settle();
        connect_to(address_of(listener));
        MUST(tl_op_cancel(fx.ctx, &a.op));
        AWAIT(&a);
        if (b.calls < round) {
            await_fd(listener, POLLIN);
            SYS(close(SYS(accept(listener, NULL, NULL))));
            b.calls++;
        }
        ck_assert_int_eq(b.calls, round);
    }
}

LOOP_TEST_EACH(a_send_that_is_cut_short_says_how_far_it_got, 4)
{
    fd_pair pair = make_narrow_pair(_i % 2);
    tl_sub sub = add_paused(pair.near);
    bool by_deadline = _i / 2;
    const unsigned char *bytes = make_pattern(2 * MIB);
    op_of(&a)->deadline = by_deadline ? tl_clock(fx.ctx) + 20 * TL_MSEC : 0;
    MUST(tl_send(fx.ctx, sub, &a.op, bytes, 2 * MIB, 0));
    if (!by_deadline) {
        RUN_UNTIL(poll_now(pair.far, POLLIN));
        MUST(tl_op_cancel(fx.ctx, &a.op));
    }
    AWAIT(&a);
    ck_assert_int_eq(a.last.error, by_deadline ? -ETIMEDOUT : -ECANCELED);
    EXPECT((a.bytes > 0 || by_deadline) && a.bytes < 2 * MIB);
    MUST(tl_send(fx.ctx, sub, op_of(&b), bytes + a.bytes, 100, 0));
    EXPECT(is_pattern(receive_while_running(pair.far, a.bytes + 100), a.bytes + 100, 0));
    EXPECT_END(&b, 0, 100);
    ck_assert_uint_eq(drain(pair.far), 0);
}

LOOP_TEST_EACH(cancelling_one_in_a_queue_leaves_the_others_in_order, 3)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    recorder *queue[] = {&a, &b, &c};
    memset(text, '-', 3);
    for (int i = 0; i < 3; i++)
        MUST(tl_read(fx.ctx, sub, op_of(queue[i]), &text[i], 1));
    settle();
    MUST(tl_op_cancel(fx.ctx, &queue[_i]->op));
    EXPECT_END(queue[_i], -ECANCELED, 0);
    put(pair.far, "12");
    RUN_UNTIL(a.finals && b.finals && c.finals);
    ck_assert_str_eq(text, ((const char *[]){"-12", "1-2", "12-"})[_i]);
}

static void cancel_self(recorder *record)
{
    if (record->last.more)
        MUST(tl_op_cancel(fx.ctx, &record->op));
}

LOOP_TEST(a_stream_may_cancel_itself_from_its_callback)
{
    fd_pair pair = make_socket_pair();
    a.then = cancel_self;
    put(pair.far, "0123456789");
    MUST(tl_recv_stream(fx.ctx, add_paused(pair.near), op_of(&a), make_pool(4, 1)));
    EXPECT_END(&a, -ECANCELED, 0);
    ck_assert_uint_eq(a.bytes + drain(pair.near), 10);
}

static void check_not_early(recorder *record)
{
    EXPECT(tl_clock(fx.ctx) >= record->op.deadline);
}

LOOP_TEST(a_deadline_ends_every_kind_that_waits_and_never_early)
{
    for (int kind = 0; kind < WAITING_KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        records[kind].then = check_not_early;
        op_of(&records[kind])->deadline = tl_clock(fx.ctx) + (10 - kind) * TL_MSEC;
        MUST(submit_to(&it, &records[kind].op));
    }
    for (int kind = 0; kind < WAITING_KIND_COUNT; kind++) {
        while (!records[kind].finals)
            turn(TL_FOREVER);
        EXPECT_END(&records[kind], -ETIMEDOUT, 0);
    }
    expect_idle();
}

LOOP_TEST(a_deadline_that_has_passed_still_gives_its_callback)
{
    op_of(&a)->deadline = 1;
    MUST(tl_read(fx.ctx, add_paused(make_socket_pair().near), &a.op, text, 1));
    ck_assert_int_eq(a.calls, 0);
    EXPECT_END(&a, -ETIMEDOUT, 0);
}

LOOP_TEST(a_deadline_ends_an_operation_that_is_still_behind_another)
{
    tl_sub sub = add_paused(make_socket_pair().near);
    MUST(tl_read(fx.ctx, sub, op_of(&a), text, 1));
    op_of(&b)->deadline = tl_clock(fx.ctx) + TL_MSEC;
    MUST(tl_read(fx.ctx, sub, &b.op, text, 1));
    EXPECT_END(&b, -ETIMEDOUT, 0);
    EXPECT_WAITING(&a);
}

LOOP_TEST(a_deadline_is_read_at_submission_and_dies_with_its_use)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    int64_t deadline = op_of(&a)->deadline = tl_clock(fx.ctx) + 5 * TL_MSEC;
    MUST(tl_send(fx.ctx, sub, &a.op, "x", 1, 0));
    AWAIT(&a);
    a.op.deadline = 0;
    MUST(tl_read(fx.ctx, sub, &a.op, text, 1));
    a.op.deadline = 1;
    RUN_UNTIL(tl_clock(fx.ctx) > deadline);
    EXPECT_WAITING(&a);
}

LOOP_TEST(deadlines_come_in_order_whichever_others_were_cancelled)
{
    static recorder many[60];
    tl_sub sub = add_paused(make_socket_pair().near);
    MUST(tl_read(fx.ctx, sub, op_of(&a), text, 1));
    int64_t start = tl_clock(fx.ctx) + 2 * TL_MSEC;
    for (int i = 0; i < COUNT_OF(many); i++) {
        int rank = i * 37 % COUNT_OF(many);
        op_of(&many[rank])->deadline = start + rank * (50 * TL_USEC);
        MUST(tl_read(fx.ctx, sub, &many[rank].op, text, 1));
    }
    for (int i = 0; i < COUNT_OF(many); i += 3)
        MUST(tl_op_cancel(fx.ctx, &many[i].op));
    for (int i = 0, previous = 0; i < COUNT_OF(many); i++) {
        EXPECT_END(&many[i], i % 3 ? -ETIMEDOUT : -ECANCELED, 0);
        EXPECT(i % 3 == 0 || many[i].ended_at > previous);
        previous = i % 3 ? many[i].ended_at : previous;
    }
}

/* The half-close wakes io_uring's own poll at once, over and over, and between two of those the
 * kernel cannot find the send to cancel it. */
LOOP_TEST(a_send_on_a_full_half_closed_socket_can_be_cancelled_at_any_moment)
{
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    fill(pair.near);
    SYS(shutdown(pair.far, SHUT_WR));
    for (int round = 1; round <= 12; round++) {
        MUST(tl_send(fx.ctx, sub, op_of(&a), "x", 1, 0));
        for (int turns = 0; turns < round; turns++)
            turn(0);
        MUST(tl_op_cancel(fx.ctx, &a.op));
        EXPECT_END(&a, -ECANCELED, 0);
    }
}

static char bytes[8];

LOOP_TEST(a_deadline_of_for_ever_never_passes)
{
    tl_op *op = op_of(&a);
    op->deadline = TL_FOREVER;
    MUST(tl_recv(fx.ctx, add_paused(make_socket_pair().near), op, bytes, sizeof bytes, 0));
    EXPECT_WAITING(&a);
}
