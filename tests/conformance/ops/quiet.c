/* tl_send_quietly. Only tl_loop_run takes its shortest way, so these tests run the loop with that.
 */
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b;
static watched sender;
static fd_pair pair;
static struct iovec iov[2];
static size_t iov_count;
static int returned;
static int stop_fd = -1;

/* Whether it is a built-in backend that has a shorter way. */
static bool can_be_quiet(void)
{
    return variant.backend() == tl_backend_find("epoll") ||
           (variant.backend() == tl_backend_find("io_uring") && !variant.sqpoll);
}

static void prepare(fd_pair ends, size_t size, size_t count)
{
    unsigned char *bytes = make_pattern(size);
    size_t first = count == 1 ? size : size / 3;
    iov[0] = (struct iovec){bytes, first};
    iov[1] = (struct iovec){bytes + first, size - first};
    iov_count = count;
    pair = ends;
    add_watched(&sender, pair.near, 0, 0);
}

static void send_quietly(void)
{
    returned = MUST(tl_send_quietly(fx.ctx, sender.sub, op_of(&a), iov, iov_count));
    EXPECT(tl_op_in_flight(&a.op) == (returned != TL_SENT) && a.calls == 0);
}

static void (*first_step)(void);

static bool take_first_step(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    void (*step)(void) = first_step;
    first_step = NULL;
    if (step)
        step();
    return false;
}

static bool (*is_done)(void);

static bool quit_when_done(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (is_done())
        MUST(tl_quit(ctx));
    return false;
}

static void give_up(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    ck_abort_msg("the loop slept through a callback that it owed");
}

/* Takes `step` just before the first wait, and then sleeps for as long as the loop sees fit. */
static void run(void (*step)(void), bool (*done)(void))
{
    first_step = step;
    is_done = done;
    tl_hook_opts before = tl_hook_make(TL_PHASE_BEFORE_WAIT, take_first_step, NULL);
    tl_hook_opts after = tl_hook_make(TL_PHASE_END_OF_TURN, quit_when_done, NULL);
    tl_timer_opts timer = tl_timer_make(give_up, NULL);
    before.owner = after.owner = timer.owner = add_paused(-1);
    MUST(tl_hook_add(fx.ctx, &before, NULL));
    MUST(tl_hook_add(fx.ctx, &after, NULL));
    MUST(tl_timer_after(fx.ctx, &timer, patience_ns(), NULL));
    MUST(tl_loop_run(fx.loop));
    MUST(tl_delete(fx.ctx, timer.owner));
}

static bool has_ended(void)
{
    return !tl_op_in_flight(&a.op) && !tl_op_in_flight(&b.op);
}

static size_t received;

static void read_pattern(tl_ctx *ctx UNUSED, void *self UNUSED, const tl_event *event)
{
    unsigned char bytes[16384];
    for (ssize_t size; (size = read(event->fd, bytes, sizeof bytes)) > 0; received += (size_t)size)
        EXPECT(is_pattern(bytes, (size_t)size, received));
}

static void read_at_far_end(void)
{
    tl_sub_opts opts = tl_sub_make(pair.far, TL_READ, read_pattern);
    MUST(tl_add(fx.ctx, &opts, NULL, NULL));
}

static bool has_arrived(void)
{
    return has_ended() && received == iov[0].iov_len + iov[1].iov_len;
}

LOOP_TEST_EACH(a_quiet_send_ends_either_in_the_call_or_in_one_callback, 4)
{
    prepare(_i / 2 ? make_tcp_pair() : make_socket_pair(), 100, 1 + _i % 2);
    read_at_far_end();
    run(send_quietly, has_arrived);
    ck_assert_int_eq(a.calls, returned != TL_SENT);
    if (a.calls)
        EXPECT_END(&a, 0, 100);
    if (can_be_quiet())
        EXPECT(returned == TL_SENT || a.last.late);
    else if (variant.sqpoll)
        EXPECT(a.calls == 1 && !a.last.late);
}

LOOP_TEST_EACH(a_quiet_send_that_falls_short_goes_on_until_every_byte_is_written, 4)
{
    prepare(make_narrow_pair(_i / 2), 2 * MIB, 1 + _i % 2);
    read_at_far_end();
    run(send_quietly, has_arrived);
    EXPECT_END(&a, 0, 2 * MIB);
    EXPECT(a.calls == 1 && !a.last.late);
}

LOOP_TEST(a_quiet_send_to_a_full_socket_waits_for_room)
{
    prepare(make_socket_pair(), 100, 1);
    size_t filler = fill(pair.near);
    send_quietly();
    EXPECT_WAITING(&a);
    expect_idle();
    EXPECT(is_pattern(receive_while_running(pair.far, filler + 100) + filler, 100, 0));
    EXPECT_END(&a, 0, 100);
}

LOOP_TEST(a_failure_wakes_the_loop)
{
    prepare(make_socket_pair(), 100, 1);
    SYS(shutdown(pair.far, SHUT_RD));
    run(send_quietly, has_ended);
    EXPECT_END(&a, -EPIPE, 0);
}

/* What was sent during the call wakes nothing, and has no need to. */
static void then_cancel(void)
{
    send_quietly();
    if (returned == TL_SENT)
        fire(stop_fd);
    else
        MUST(tl_op_cancel(fx.ctx, &a.op));
}

static void then_delete(void)
{
    send_quietly();
    MUST(tl_delete(fx.ctx, sender.sub));
    if (returned == TL_SENT)
        fire(stop_fd);
}

static void then_send_more(void)
{
    send_quietly();
    MUST(tl_send(fx.ctx, sender.sub, op_of(&b), "", 1, 0));
}

LOOP_TEST_EACH(a_cancel_a_delete_and_an_operation_behind_it_wake_the_loop, 3)
{
    static void (*const steps[])(void) = {then_cancel, then_delete, then_send_more};
    static watched stop;
    prepare(make_socket_pair(), 100, 1);
    add_watched(&stop, stop_fd = make_eventfd(), TL_READ, 0);
    run(steps[_i], has_ended);
    size_t sent = returned == TL_SENT ? 100 : a.bytes;
    EXPECT(sent == 100 || a.last.error == -ECANCELED);
    ck_assert_uint_eq(drain(pair.far), sent + b.bytes);
    ck_assert_int_eq(sender.drops, steps[_i] == then_delete);
    EXPECT(!sender.drops || sender.dropped_at > a.ended_at);
}

static void expect_ended(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    EXPECT(!can_be_quiet() || !tl_op_in_flight(&a.op));
    read_pattern(ctx, NULL, event);
}

LOOP_TEST(no_handler_finds_a_quiet_send_in_flight_after_its_success)
{
    prepare(make_socket_pair(), 100, 1);
    tl_sub_opts opts = tl_sub_make(pair.far, TL_READ, expect_ended);
    MUST(tl_add(fx.ctx, &opts, NULL, NULL));
    run(send_quietly, has_arrived);
}

static tl_buf *lent;

static void give_back(recorder *record UNUSED)
{
    MUST(tl_buf_release(fx.ctx, lent));
    lent = NULL;
}

static void send_lent_buffer(void)
{
    iov[0] = (struct iovec){lent->data, lent->size};
    if (MUST(tl_send_quietly(fx.ctx, sender.sub, op_of(&a), iov, 1)) == TL_SENT)
        give_back(&a);
}

static void keep(recorder *record)
{
    if (record->last.buf)
        MUST(tl_buf_keep(fx.ctx, lent = record->last.buf));
}

static bool has_second_buffer(void)
{
    return b.calls == 2;
}

LOOP_TEST(a_stream_that_waits_for_the_buffer_of_a_quiet_send_wakes_the_loop)
{
    prepare(make_socket_pair(), 1, 1);
    a.then = give_back;
    b.then = keep;
    MUST(tl_recv_stream(fx.ctx, sender.sub, op_of(&b), make_pool(1, 4)));
    put(pair.far, "12345678");
    RUN_UNTIL(b.calls == 1);
    settle();
    run(send_lent_buffer, has_second_buffer);
    ck_assert_mem_eq(lent->data, "5678", 4);
}

static void behind_another(void)
{
    MUST(tl_send(fx.ctx, sender.sub, op_of(&b), iov[0].iov_base, iov[0].iov_len, 0));
    EXPECT(tl_send_quietly(fx.ctx, sender.sub, op_of(&a), &iov[1], 1) == 0);
}

LOOP_TEST(a_quiet_send_waits_its_turn)
{
    prepare(make_socket_pair(), 300, 2);
    read_at_far_end();
    run(behind_another, has_arrived);
    EXPECT_END(&a, 0, 200);
    EXPECT(a.ended_at > b.ended_at && !a.last.late);
}

LOOP_TEST(a_quiet_send_whose_deadline_has_passed_never_starts)
{
    prepare(make_socket_pair(), 100, 1);
    a.op.deadline = 1;
    run(send_quietly, has_ended);
    EXPECT_END(&a, -ETIMEDOUT, 0);
    ck_assert_int_eq(poll_now(pair.far, POLLIN), 0);
}

LOOP_TEST_EACH(a_quiet_send_of_nothing_has_its_callback, 2)
{
    prepare(make_socket_pair(), 1, 1);
    iov[0].iov_len = 0;
    iov_count = (size_t)_i;
    run(send_quietly, has_ended);
    EXPECT_END(&a, 0, 0);
}

LOOP_TEST(a_single_turn_does_not_sleep_through_a_quiet_send)
{
    only_unwrapped();
    prepare(make_socket_pair(), 100, 1);
    send_quietly();
    ck_assert_int_eq(returned, 0);
    ck_assert_int_eq(turn(patience_ns()), 1);
    EXPECT(a.finals == 1 && a.bytes == 100);
}

LOOP_TEST(freeing_the_loop_ends_a_quiet_send)
{
    prepare(make_socket_pair(), 100, 1);
    send_quietly();
    close_loop();
    EXPECT(a.finals == 1 && (a.bytes == 100 || a.last.error == -ECANCELED));
    ck_assert_uint_eq(drain(pair.far), a.bytes);
}

LOOP_TEST(a_quiet_send_is_checked_like_any_other)
{
    prepare(make_socket_pair(), 100, 1);
    for (size_t count = 1; count <= 2; count++) {
        ck_assert_int_eq(tl_send_quietly(fx.ctx, tl_no_sub(), op_of(&a), iov, count), -ENOENT);
        ck_assert_int_eq(tl_send_quietly(fx.ctx, add_paused(-1), op_of(&a), iov, count), -EBADF);
        ck_assert_int_eq(tl_send_quietly(fx.ctx, sender.sub, &(tl_op){0}, iov, count), -EINVAL);
    }
    ck_assert_int_eq(tl_send_quietly(fx.ctx, sender.sub, op_of(&a), iov, IOV_MAX + 1), -EINVAL);
    ck_assert_int_eq(poll_now(pair.far, POLLIN), 0);
    send_quietly();
    ck_assert_int_eq(tl_send_quietly(fx.ctx, sender.sub, op_of(&a), iov, 1), -EBUSY);
    EXPECT_END(&a, 0, 100);
}

enum {
    CROWD = 40
};

static void fire_again(tl_ctx *ctx UNUSED, void *self UNUSED, const tl_event *event)
{
    fire(event->fd);
}

static void read_again(recorder *record)
{
    static uint64_t count;
    int fd = -1;
    if (record->last.error || tl_get_fd(fx.ctx, record->sub, &fd))
        return;
    fire(fd);
    (void)tl_read(fx.ctx, record->sub, op_of(record), &count, sizeof count);
}

/* The failures are among completions that have overflowed, and there are always more of those. */
TEST(no_failure_is_taken_for_a_success_and_none_starves_while_the_ring_overflows)
{
    static recorder sends[CROWD], reads[CROWD];
    const struct iovec byte = {(char[]){'x'}, 1};
    fx.ring.sq_entries = fx.ring.cq_entries = 8;
    tl_loop_opts opts = fixture_opts();
    opts.batch = opts.max_batch = 2;
    open_loop(opts);
    for (int i = 0; i < CROWD; i++) {
        tl_sub_opts busy = tl_sub_make(make_fired_eventfd(), TL_READ, fire_again);
        MUST(tl_add(fx.ctx, &busy, NULL, NULL));
        reads[i] = (recorder){.then = read_again, .sub = add_paused(make_eventfd())};
        read_again(&reads[i]);
    }
    for (int i = 0; i < CROWD; i++) {
        fd_pair ends = make_socket_pair();
        if (i % 2)
            SYS(shutdown(ends.far, SHUT_RD));
        EXPECT(tl_send_quietly(fx.ctx, add_paused(ends.near), op_of(&sends[i]), &byte, 1) == 0);
        if (i % 4 == 3)
            turn(0);
    }
    for (int i = 0; i < CROWD; i++)
        EXPECT_END(&sends[i], i % 2 ? -EPIPE : 0, i % 2 ? 0 : 1);
}
