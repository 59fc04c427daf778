/* Records, injected events and injected failures. */
#include <thinloop/mock.h>

#include "tests/support/fixture.h"

enum {
    FD = 500 /* not open */
};

static int calls, drops;
static tl_event last;
static tl_sub victim;

static void on_event(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    calls++;
    last = *event;
    if (tl_get(ctx, victim))
        MUST(tl_delete(ctx, victim));
}

static void on_drop(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    drops++;
}

static int try_add(int fd, uint32_t interest, tl_sub *sub)
{
    tl_sub_opts opts = tl_sub_make(fd, interest, on_event);
    opts.size = 1;
    opts.on_drop = on_drop;
    return tl_add(fx.ctx, &opts, sub, NULL);
}

static tl_sub add(int fd, uint32_t interest)
{
    tl_sub sub;
    MUST(try_add(fd, interest, &sub));
    return sub;
}

static void expect_record(size_t index, tl_mock_record expected)
{
    tl_mock_record record;
    MUST(tl_mock_record_at(fx.ctx, index, &record));
    ck_assert_int_eq(record.action, expected.action);
    ck_assert_int_eq(record.error, expected.error);
    ck_assert_uint_eq(record.sub.bits, expected.sub.bits);
    ck_assert_int_eq(record.fd, expected.fd);
    ck_assert_uint_eq(record.interest, expected.interest);
}

LOOP_TEST(add_modify_and_delete_are_recorded_with_no_real_fd)
{
    EXPECT(!is_open(FD));
    tl_sub sub = add(FD, TL_READ | TL_EDGE);
    MUST(tl_modify(fx.ctx, sub, TL_WRITE));
    MUST(tl_modify(fx.ctx, sub, 0));
    MUST(tl_delete(fx.ctx, sub));
    ck_assert_uint_eq(tl_mock_record_count(fx.ctx), 4);
    expect_record(0, (tl_mock_record){TL_MOCK_ADD, 0, sub, FD, TL_READ | TL_EDGE, {0}});
    expect_record(1, (tl_mock_record){TL_MOCK_MODIFY, 0, sub, FD, TL_WRITE, {0}});
    expect_record(2, (tl_mock_record){TL_MOCK_MODIFY, 0, sub, FD, 0, {0}});
    expect_record(3, (tl_mock_record){TL_MOCK_DELETE, 0, sub, FD, 0, {0}});
    ck_assert_int_eq(tl_mock_record_at(fx.ctx, 4, &(tl_mock_record){0}), -ENOENT);
}

LOOP_TEST(only_the_latest_records_are_kept)
{
    tl_sub second = {0};
    for (unsigned i = 0; i <= TL_MOCK_RECORD_LIMIT; i++) {
        tl_sub sub = add(FD + (int)i, TL_READ);
        second = i == 1 ? sub : second;
    }
    ck_assert_int_eq(tl_mock_record_at(fx.ctx, 0, &(tl_mock_record){0}), -ENOENT);
    expect_record(1, (tl_mock_record){TL_MOCK_ADD, 0, second, FD + 1, TL_READ, {0}});
}

LOOP_TEST(an_event_arrives_once_in_the_next_turn_masked_by_the_interest)
{
    tl_sub sub = add(FD, TL_READ);
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ | TL_WRITE | TL_HANGUP));
    ck_assert_int_eq(calls, 0);
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_uint_eq(last.ready, TL_READ | TL_HANGUP);
    ck_assert_int_eq(last.fd, FD);
    MUST(tl_mock_inject(fx.ctx, sub, TL_WRITE));
    ck_assert_int_eq(turn(0) + turn(0), 0);
}

LOOP_TEST(duplicates_come_one_a_turn_in_order_and_hold_nobody_back)
{
    tl_sub sub = add(FD, TL_READ | TL_WRITE);
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
    MUST(tl_mock_inject(fx.ctx, sub, TL_WRITE));
    MUST(tl_mock_inject(fx.ctx, add(FD + 1, TL_READ), TL_READ));
    ck_assert_int_eq(turn(0), 2);
    ck_assert_int_eq(turn(0), 1);
    ck_assert_uint_eq(last.ready, TL_READ);
    ck_assert_int_eq(turn(0), 1);
    ck_assert_uint_eq(last.ready, TL_WRITE);
    ck_assert_int_eq(turn(0), 0);
}

LOOP_TEST(a_spent_one_shot_ignores_a_duplicate_until_it_is_rearmed)
{
    tl_sub sub = add(FD, TL_READ | TL_ONESHOT);
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
    MUST(tl_mock_inject(fx.ctx, sub, TL_HANGUP));
    ck_assert_int_eq(turn(0) + turn(0), 1);
    MUST(tl_modify(fx.ctx, sub, TL_READ | TL_ONESHOT));
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
    ck_assert_int_eq(turn(0), 1);
}

LOOP_TEST(a_paused_subscriber_ignores_even_a_hang_up)
{
    tl_sub sub = add(FD, TL_READ);
    MUST(tl_mock_inject(fx.ctx, sub, TL_HANGUP | TL_ERROR));
    MUST(tl_modify(fx.ctx, sub, 0));
    ck_assert_int_eq(turn(0), 0);
}

TEST(events_past_the_batch_wait_for_later_turns)
{
    tl_loop_opts opts = fixture_opts();
    opts.batch = opts.max_batch = 4;
    open_loop(opts);
    for (int i = 0; i < 10; i++)
        MUST(tl_mock_inject(fx.ctx, add(FD + i, TL_READ), TL_READ));
    ck_assert_int_eq(turn(0), 4);
    ck_assert_int_eq(turn(0), 4);
    ck_assert_int_eq(turn(0), 2);
    ck_assert_int_eq(last.fd, FD + 9);
}

LOOP_TEST(late_events_reach_neither_the_deleted_nor_the_heir_to_its_fd)
{
    tl_sub old = add(FD, TL_READ);
    MUST(tl_mock_inject(fx.ctx, old, TL_READ));
    MUST(tl_delete(fx.ctx, old));
    ck_assert_int_eq(drops, 1);
    add(FD, TL_READ);
    MUST(tl_mock_inject(fx.ctx, old, TL_READ | TL_HANGUP));
    ck_assert_int_eq(turn(0) + turn(0), 0);
    ck_assert_int_eq(tl_mock_inject(fx.ctx, old, TL_READ), -ENOENT);
}

LOOP_TEST(a_deleted_subscriber_is_freed_only_after_its_last_late_event)
{
    tl_sub_opts opts = tl_sub_make(FD, TL_READ, on_event);
    opts.size = 1 << 20;
    tl_sub sub;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    MUST(tl_delete(fx.ctx, sub));
    for (int i = 0; i < 3; i++)
        MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
    for (int i = 0; i < 3; i++) {
        ck_assert_uint_gt(fx.memory.bytes, opts.size);
        ck_assert_int_eq(turn(0), 0);
    }
    ck_assert_uint_lt(fx.memory.bytes, opts.size);
}

LOOP_TEST(an_event_for_one_deleted_earlier_in_the_batch_is_dropped)
{
    MUST(tl_mock_inject(fx.ctx, add(FD, TL_READ), TL_READ));
    victim = add(FD + 1, TL_READ);
    MUST(tl_mock_inject(fx.ctx, victim, TL_READ));
    MUST(tl_mock_inject(fx.ctx, victim, TL_READ));
    ck_assert_int_eq(turn(0) + turn(0), 1);
    ck_assert_int_eq(drops, 1);
}

LOOP_TEST(a_change_of_fd_is_a_delete_and_an_add)
{
    tl_sub sub = add(FD, 0);
    MUST(tl_set_fd(fx.ctx, sub, FD + 1));
    MUST(tl_set_fd(fx.ctx, sub, FD + 2));
    expect_record(1, (tl_mock_record){TL_MOCK_DELETE, 0, sub, FD, 0, {0}});
    expect_record(2, (tl_mock_record){TL_MOCK_ADD, 0, sub, FD + 1, 0, {0}});
    MUST(tl_modify(fx.ctx, sub, TL_READ));
    for (int i = 0; i < 2; i++) {
        MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
        ck_assert_int_eq(turn(0), 1);
    }
    ck_assert_int_eq(last.fd, FD + 2);
    MUST(tl_delete(fx.ctx, sub));
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ));
    ck_assert_int_eq(turn(0), 0);
}

LOOP_TEST(freeing_the_loop_discards_queued_events)
{
    tl_sub live = add(FD, TL_READ), dead = add(FD + 1, TL_READ);
    for (int i = 0; i < 100; i++)
        MUST(tl_mock_inject(fx.ctx, i % 2 ? live : dead, TL_READ));
    MUST(tl_delete(fx.ctx, dead));
    close_loop();
    ck_assert_int_eq(calls, 0);
    ck_assert_int_eq(drops, 2);
}

LOOP_TEST(a_failed_add_takes_nothing_and_fails_once)
{
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_ADD, -ENOSPC));
    ck_assert_int_eq(try_add(FD, TL_READ, NULL), -ENOSPC);
    ck_assert_uint_eq(tl_find(fx.ctx, FD).bits, 0);
    ck_assert_int_eq(drops, 0);
    tl_mock_record record;
    MUST(tl_mock_record_at(fx.ctx, 0, &record));
    ck_assert_int_eq(record.error, -ENOSPC);
    add(FD, TL_READ);
}

LOOP_TEST(a_failed_modify_leaves_the_interest)
{
    tl_sub sub = add(FD, TL_READ);
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_MODIFY, -ENOMEM));
    ck_assert_int_eq(tl_modify(fx.ctx, sub, TL_WRITE), -ENOMEM);
    expect_record(1, (tl_mock_record){TL_MOCK_MODIFY, -ENOMEM, sub, FD, TL_WRITE, {0}});
    MUST(tl_mock_inject(fx.ctx, sub, TL_READ | TL_WRITE));
    ck_assert_int_eq(turn(0), 1);
    ck_assert_uint_eq(last.ready, TL_READ);
}

LOOP_TEST(a_failure_passes_over_a_pause_and_can_be_withdrawn)
{
    tl_sub sub = add(FD, TL_READ);
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_MODIFY, -ENOMEM));
    MUST(tl_modify(fx.ctx, sub, 0));
    ck_assert_int_eq(tl_modify(fx.ctx, sub, TL_READ), -ENOMEM);
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_MODIFY, -ENOMEM));
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_MODIFY, 0));
    MUST(tl_modify(fx.ctx, sub, TL_READ));
}

LOOP_TEST(a_failed_wait_ends_the_run_and_loses_nothing)
{
    MUST(tl_mock_inject(fx.ctx, add(FD, TL_READ), TL_READ));
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_WAIT, -EIO));
    ck_assert_int_eq(tl_loop_run(fx.loop), -EIO);
    ck_assert_int_eq(calls, 0);
    ck_assert_int_eq(tl_loop_run(fx.loop), -EDEADLK);
    ck_assert_int_eq(calls, 1);
}

LOOP_TEST(nonsense_is_refused)
{
    tl_sub sub = add(FD, TL_READ);
    ck_assert_int_eq(tl_mock_inject(fx.ctx, sub, 0), -EINVAL);
    ck_assert_int_eq(tl_mock_inject(fx.ctx, sub, TL_READ | TL_EDGE), -EINVAL);
    ck_assert_int_eq(tl_mock_inject(fx.ctx, tl_no_sub(), TL_READ), -ENOENT);
    ck_assert_int_eq(tl_mock_inject(fx.ctx, add_paused(-1), TL_READ), -ENOENT);
    ck_assert_int_eq(tl_mock_fail(fx.ctx, TL_MOCK_DELETE, -EIO), -EINVAL);
    ck_assert_int_eq(tl_mock_fail(fx.ctx, TL_MOCK_ADD, EIO), -EINVAL);
    fx.memory.fail_all = true;
    ck_assert_int_eq(tl_mock_inject(fx.ctx, sub, TL_READ), -ENOMEM);
}

static void expect_every_call_refused(int error)
{
    char byte = 0;
    EXPECT(tl_mock_inject(fx.ctx, tl_no_sub(), TL_READ) == error);
    EXPECT(tl_mock_fail(fx.ctx, TL_MOCK_ADD, -EIO) == error);
    EXPECT(tl_mock_record_at(fx.ctx, 0, &(tl_mock_record){0}) == error);
    EXPECT(tl_mock_advance(fx.ctx, 1) == error);
    EXPECT(tl_mock_complete(fx.ctx, NULL, 0) == error);
    EXPECT(tl_mock_feed(fx.ctx, NULL, &byte, 1) == error);
    EXPECT(tl_mock_drain(fx.ctx, NULL, &byte, 1) == error);
    EXPECT(tl_mock_resist_cancel(fx.ctx, NULL) == error);
    EXPECT(!tl_mock_record_count(fx.ctx) && !tl_mock_clock_reads(fx.ctx));
    EXPECT(!tl_mock_find(fx.ctx, FD, TL_REQ_READ) && !tl_mock_next(fx.ctx, NULL));
}

TEST(calls_on_another_backend_are_refused)
{
    tl_loop_opts opts = fixture_opts();
    opts.backend = tl_backend_find("poll");
    open_loop(opts);
    expect_every_call_refused(-EOPNOTSUPP);
}

static void *call_from_afar(void *arg)
{
    expect_every_call_refused(-EPERM);
    return arg;
}

LOOP_TEST(calls_from_another_thread_are_refused)
{
    add(FD, TL_READ);
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, call_from_afar, NULL));
    MUST(-pthread_join(thread, NULL));
}

TEST(the_mock_cannot_be_embedded)
{
    tl_loop_opts opts = fixture_opts();
    opts.flags = TL_EMBEDDED;
    ck_assert_int_eq(tl_loop_new(&opts, &fx.loop), -EOPNOTSUPP);
}
