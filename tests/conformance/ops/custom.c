/* What is particular to custom operations. The rules of all operations are tested on them through
 * kinds.h, and SEND_ZC and SPLICE beside their example. */
#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/support/custom_kinds.h"

static recorder a, b, c;
static _Atomic int runs;
static _Atomic bool ran_on_loop;

static void prepare_nop(struct io_uring_sqe *sqe, int fd UNUSED, void *arg UNUSED)
{
    io_uring_prep_nop(sqe);
}

static int64_t give(int fd UNUSED, void *arg)
{
    runs++;
    ran_on_loop = tl_on_loop_thread(fx.ctx);
    return (intptr_t)arg;
}

static tl_custom_kind kind = {.struct_size = sizeof kind, .name = "test"};

static void submit(tl_sub sub, recorder *record, intptr_t arg)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    MUST(tl_custom(fx.ctx, sub, op_of(record), &kind, (void *)arg));
}

static bool has_ring(void)
{
    return tl_io_uring_ring(fx.ctx) != NULL;
}

LOOP_TEST(the_ring_takes_the_sqe_and_any_other_backend_the_function)
{
    kind.prepare = prepare_nop;
    kind.run = give;
    submit(add_paused(-1), &a, 7);
    EXPECT_END(&a, 0, has_ring() ? 0 : 7);
    ck_assert_int_eq(runs, !has_ring());
    ck_assert(has_ring() == backend_is("io_uring"));
    ck_assert(tl_io_uring_has_opcode(fx.ctx, IORING_OP_SEND_ZC) == has_ring());
    ck_assert(!tl_io_uring_has_opcode(fx.ctx, 255) && !tl_io_uring_has_opcode(fx.ctx, 256));
}

LOOP_TEST_EACH(a_function_runs_on_a_worker_unless_it_never_blocks, 2)
{
    kind.run = give;
    kind.flags = _i ? TL_CUSTOM_NONBLOCKING : 0;
    tl_sub sub = add_paused(-1);
    submit(sub, &a, 7);
    submit(sub, &b, -EAGAIN);
    submit(sub, &c, -ECANCELED);
    EXPECT_END(&a, 0, 7);
    EXPECT_END(&b, -EAGAIN, 0);
    EXPECT_END(&c, -ECANCELED, 0);
    ck_assert(runs == 3 && ran_on_loop == _i);
}

static void prepare_unknown(struct io_uring_sqe *sqe, int fd UNUSED, void *arg UNUSED)
{
    sqe->opcode = 255;
}

static void prepare_large(struct io_uring_sqe *sqe, int fd UNUSED, void *arg UNUSED)
{
    memset(sqe + 1, 0xff, sizeof *sqe);
}

LOOP_TEST_EACH(what_the_ring_cannot_take_goes_to_the_function_or_is_not_supported, 2)
{
    tl_sub sub = add_paused(make_socket_pair().near);
    kind.prepare = _i ? prepare_large : prepare_unknown;
    kind.lane = TL_LANE_OUT;
    submit(sub, &a, 7);
    EXPECT_END(&a, -EOPNOTSUPP, 0);
    kind.run = give;
    submit(sub, &a, 7);
    EXPECT_END(&a, 0, 7);
}

LOOP_TEST(in_the_background_it_is_always_the_function)
{
    kind.prepare = prepare_nop;
    kind.run = give;
    kind.lane = TL_LANE_IN;
    flagged(&a, TL_OP_BACKGROUND);
    submit(add_paused(make_socket_pair().near), &a, 7);
    EXPECT_END(&a, 0, 7);
}

LOOP_TEST(a_bad_kind_is_refused)
{
    tl_sub sub = add_paused(-1);
    kind.run = give;
    tl_custom_kind bad[] = {kind, kind, kind, kind, kind, kind, kind};
    bad[0].struct_size = 0;
    bad[1].name = NULL;
    bad[2].run = NULL;
    bad[3].lane = (tl_lane)3;
    bad[4].flags = 0x100;
    bad[5].flags = TL_CUSTOM_NOTIFIES | TL_CUSTOM_MULTISHOT;
    bad[6].struct_size = offsetof(tl_custom_kind, run);
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(tl_custom(fx.ctx, sub, op_of(&a), &bad[i], NULL) == -EINVAL, "kind %d", i);
    ck_assert_int_eq(tl_custom(fx.ctx, sub, op_of(&a), NULL, NULL), -EINVAL);
    ck_assert_int_eq(tl_custom(fx.ctx, sub, flagged(&b, TL_OP_DSYNC), &kind, NULL), -EINVAL);
    kind.name = "0123456789abcdef0123456789abcdef";
    ck_assert_int_eq(tl_custom(fx.ctx, sub, op_of(&a), &kind, NULL), -ENAMETOOLONG);
    expect_idle();
}

static void prepare_with_flag(struct io_uring_sqe *sqe, int fd UNUSED, void *arg)
{
    sqe->flags = (uint8_t)(intptr_t)arg;
}

LOOP_TEST(an_sqe_that_would_tie_up_others_or_never_end_is_refused)
{
    static const int flags[] = {IOSQE_IO_LINK, IOSQE_IO_HARDLINK, IOSQE_IO_DRAIN,
                                IOSQE_CQE_SKIP_SUCCESS};
    only_on_backend("io_uring");
    kind.prepare = prepare_with_flag;
    for (int i = 0; i < COUNT_OF(flags); i++) {
        submit(add_paused(-1), &a, flags[i]);
        EXPECT_END(&a, -EINVAL, 0);
    }
}

LOOP_TEST(it_keeps_its_place_among_the_reads_and_waits_for_input_without_a_thread)
{
    static char first, second, third;
    static struct iovec into = {&second, 1};
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    MUST(tl_recv(fx.ctx, sub, op_of(&a), &first, 1, 0));
    MUST(tl_custom(fx.ctx, sub, op_of(&b), &custom_recv, &into));
    MUST(tl_recv(fx.ctx, sub, op_of(&c), &third, 1, 0));
    put(pair.far, "1");
    AWAIT(&a);
    EXPECT_WAITING(&b);
    expect_idle();
    put(pair.far, "23");
    AWAIT(&c);
    ck_assert(first == '1' && second == '2' && third == '3');
}

LOOP_TEST(one_that_blocks_while_its_fd_is_ready_does_not_spin_and_keeps_its_deadline)
{
    kind.run = give;
    kind.lane = TL_LANE_OUT;
    kind.flags = TL_CUSTOM_NONBLOCKING;
    op_of(&a)->deadline = tl_clock(fx.ctx) + 50 * TL_MSEC;
    submit(add_paused(make_socket_pair().near), &a, -EAGAIN);
    EXPECT_END(&a, -ETIMEDOUT, 0);
    ck_assert_int_le(runs, 10);
    ck_assert_int_ge(tl_clock(fx.ctx), a.op.deadline);
}

static void expect_an_fd(recorder *record)
{
    EXPECT(record->last.more == (record->last.fd >= 0));
    EXPECT(!record->last.more || !has_ring() ||
           tl_custom_cqe(&record->op).result == record->last.fd);
}

/* The tiny ring overflows, which ends the kernel's multishot. */
TEST_EACH(a_multishot_gives_every_result_until_it_is_cancelled, 2)
{
    _i ? open_loop_with_tiny_ring() : open_loop(fixture_opts());
    int listener = make_listener();
    a.then = expect_an_fd;
    MUST(tl_custom(fx.ctx, add_paused(listener), op_of(&a), &custom_accepts, NULL));
    for (int wave = 1; wave <= 3; wave++) {
        EXPECT_WAITING(&a);
        for (int i = 0; i < 20; i++)
            connect_to(address_of(listener));
        RUN_UNTIL(a.calls == 20 * wave);
    }
    MUST(tl_op_cancel(fx.ctx, &a.op));
    EXPECT_END(&a, -ECANCELED, 0);
    ck_assert_int_eq(a.calls, 61);
}

static void delete_own(recorder *record)
{
    (void)tl_delete(fx.ctx, record->sub);
}

/* The test is checked for fds that it leaves open. */
LOOP_TEST(fds_that_come_after_a_delete_are_closed)
{
    int listener = make_listener();
    for (int i = 0; i < 5; i++)
        connect_to(address_of(listener));
    a.then = delete_own;
    a.sub = add_paused(listener);
    MUST(tl_custom(fx.ctx, a.sub, op_of(&a), &custom_accepts, NULL));
    EXPECT_END(&a, -ECANCELED, 0);
    ck_assert_int_eq(a.calls, 2);
}

LOOP_TEST(completions_that_cannot_be_kept_end_it_and_leave_no_gap)
{
    only_on_backend("io_uring");
    int listener = make_listener();
    MUST(tl_custom(fx.ctx, add_paused(listener), op_of(&a), &custom_accepts, NULL));
    EXPECT_WAITING(&a);
    for (int i = 0; i < 5; i++)
        connect_to(address_of(listener));
    WAIT_UNTIL(!variant.sqpoll || io_uring_cq_ready(tl_io_uring_ring(fx.ctx)) == 5);
    fx.memory.fail_all = true;
    EXPECT_END(&a, -ENOMEM, 0);
    fx.memory.fail_all = false;
    ck_assert_int_eq(a.calls, 2);
}

static void prepare_ticks(struct io_uring_sqe *sqe, int fd UNUSED, void *arg UNUSED)
{
    static struct __kernel_timespec period = {.tv_nsec = TL_MSEC};
    const unsigned timeout_multishot = 1 << 6;
    io_uring_prep_timeout(sqe, &period, 0, timeout_multishot);
}

static void outlast_a_period(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                             const tl_result *result)
{
    int64_t end = monotonic_ns() + 2 * TL_MSEC;
    WAIT_UNTIL(monotonic_ns() > end);
    a.last = *result;
    a.calls++;
}

LOOP_TEST(a_multishot_that_fires_before_every_wait_can_be_cancelled)
{
    only_on_backend("io_uring");
    kind.prepare = prepare_ticks;
    kind.flags = TL_CUSTOM_MULTISHOT;
    a.op.on_done = outlast_a_period;
    MUST(tl_custom(fx.ctx, add_paused(-1), &a.op, &kind, NULL));
    RUN_UNTIL(a.calls);
    if (a.last.error == -EINVAL)
        not_applicable("multishot timeouts need Linux 6.4");
    ck_assert(a.last.more && a.last.error == -ETIME);
    MUST(tl_op_cancel(fx.ctx, &a.op));
    RUN_UNTIL(!tl_op_in_flight(&a.op));
    ck_assert_int_eq(a.last.error, -ECANCELED);
}

static void prepare_poll(struct io_uring_sqe *sqe, int fd, void *arg UNUSED)
{
    io_uring_prep_poll_add(sqe, fd, POLLOUT);
}

static void delete_and_look(recorder *record)
{
    delete_own(record);
    EXPECT(tl_custom_cqe(&record->op).result == (record->last.more && has_ring() ? POLLOUT : 0));
}

LOOP_TEST(no_cqe_is_told_twice_and_a_multishot_is_not_waited_for_by_a_close)
{
    static watched watch;
    add_watched(&watch, SYS(fcntl(make_eventfd(), F_DUPFD_CLOEXEC, 0)), 0, TL_OWN_FD);
    kind.prepare = prepare_poll;
    kind.run = give;
    kind.flags = TL_CUSTOM_MULTISHOT;
    a.then = delete_and_look;
    submit(a.sub = watch.sub, &a, 1);
    ck_assert_int_eq(tl_close(fx.ctx, watch.sub, op_of(&b)), -EBUSY);
    EXPECT_END(&a, -ECANCELED, 0);
    ck_assert_int_eq(a.calls, 2);
}

static void prepare_receives(struct io_uring_sqe *sqe, int fd, void *arg UNUSED)
{
    io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = 77;
}

static void prepare_buffers(struct io_uring_sqe *sqe, int fd UNUSED, void *arg UNUSED)
{
    io_uring_prep_provide_buffers(sqe, make_zeroes(8), 1, 8, 77, 0);
}

static unsigned buffers_told;

static void delete_and_note_buffer(recorder *record)
{
    uint32_t flags = tl_custom_cqe(&record->op).flags;
    buffers_told |= flags & IORING_CQE_F_BUFFER ? 1U << (flags >> IORING_CQE_BUFFER_SHIFT) : 0;
    delete_own(record);
}

LOOP_TEST(every_selected_buffer_is_told_of_even_after_a_delete)
{
    only_on_backend("io_uring");
    fd_pair pair = make_socket_pair();
    a.sub = add_paused(pair.near);
    kind.prepare = prepare_buffers;
    submit(a.sub, &b, 0);
    EXPECT_END(&b, 0, 0);
    put(pair.far, "12345");
    kind.prepare = prepare_receives;
    kind.flags = TL_CUSTOM_MULTISHOT;
    a.then = delete_and_note_buffer;
    submit(a.sub, &a, 0);
    EXPECT_END(&a, -ECANCELED, 0);
    size_t taken = 5 - drain(pair.near);
    ck_assert(a.bytes == taken && __builtin_popcount(buffers_told) == (int)taken);
}

static int64_t count_down(int fd UNUSED, void *arg)
{
    return (intptr_t)arg - runs++;
}

LOOP_TEST(a_multishot_function_is_called_until_it_gives_zero)
{
    kind.run = count_down;
    kind.flags = TL_CUSTOM_MULTISHOT;
    submit(add_paused(-1), &a, 3);
    EXPECT_END(&a, 0, 0);
    ck_assert(a.calls == 4 && a.bytes == 3 + 2 + 1);
}

static void prepare_zero_copy(struct io_uring_sqe *sqe, int fd, void *arg)
{
    io_uring_prep_send_zc(sqe, fd, make_pattern(MIB), (size_t)(intptr_t)arg, MSG_NOSIGNAL, 0);
}

LOOP_TEST(a_notification_is_awaited_asleep_through_a_delete_and_holds_up_no_other_write)
{
    static watched watch;
    only_on_backend("io_uring");
    fd_pair pair = make_tcp_pair();
    SYS(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &(int){MIB}, sizeof(int)));
    add_watched(&watch, pair.near, 0, 0);
    kind.prepare = prepare_zero_copy;
    kind.lane = TL_LANE_OUT;
    kind.flags = TL_CUSTOM_NOTIFIES;
    submit(watch.sub, &a, MIB);
    MUST(tl_send(fx.ctx, watch.sub, op_of(&b), "", 0, 0));
    AWAIT(&b);
    ck_assert(a.calls == 1 && a.last.more && tl_custom_cqe(&a.op).flags & IORING_CQE_F_MORE);
    size_t sent = a.last.bytes;
    MUST(tl_delete(fx.ctx, watch.sub));
    EXPECT_WAITING(&a);
    expect_idle();
    ck_assert_int_eq(watch.drops, 0);
    EXPECT(is_pattern(receive_while_running(pair.far, sent), sent, 0));
    EXPECT_END(&a, 0, sent);
    ck_assert(tl_custom_cqe(&a.op).flags & IORING_CQE_F_NOTIF && watch.drops == 1);
}

/* Linux 6.18 has a NOP that gives back the SQE's offset and address as the rest of its CQE. */
static void prepare_large_nop(struct io_uring_sqe *sqe, int fd UNUSED, void *arg)
{
    const int nop_cqe32 = 1 << 5;
    sqe->rw_flags = nop_cqe32;
    sqe->off = (uint64_t)(intptr_t)arg;
    sqe->addr = ~sqe->off;
    memset(sqe + 1, 0xff, sizeof *sqe);
}

TEST_EACH(large_entries_serve_custom_operations_and_the_rest_alike, 3)
{
    static const uint32_t flags[] = {TL_IO_URING_SQE128, TL_IO_URING_CQE32,
                                     TL_IO_URING_SQE128 | TL_IO_URING_CQE32};
    only_on_backend("io_uring");
    fx.ring.flags |= flags[_i];
    open_loop_with_tiny_ring();
    fd_pair pair = make_narrow_pair(1);
    tl_sub sub = add_paused(pair.near);
    kind.prepare = _i == 2 ? prepare_large_nop : _i == 1 ? prepare_nop : prepare_large;
    MUST(tl_send(fx.ctx, sub, op_of(&b), make_pattern(MIB), MIB, 0));
    for (intptr_t round = 1; round <= 20; round++) {
        submit(sub, &a, round);
        AWAIT(&a);
        tl_cqe cqe = tl_custom_cqe(&a.op);
        EXPECT(a.last.error == 0 || (_i == 2 && a.last.error == -EINVAL));
        /* Older kernels ignore the flag or refuse it. Opcode 63 came after it. */
        EXPECT(!cqe.extra[0] || (cqe.extra[0] == (uint64_t)round && cqe.extra[1] == ~cqe.extra[0]));
        EXPECT(cqe.extra[0] || _i < 2 || a.last.error || !tl_io_uring_has_opcode(fx.ctx, 63));
    }
    EXPECT(is_pattern(receive_while_running(pair.far, MIB), MIB, 0));
    EXPECT_END(&b, 0, MIB);
}

static void prepare_fixed_write(struct io_uring_sqe *sqe, int fd UNUSED, void *arg UNUSED)
{
    io_uring_prep_write(sqe, 0, "fixed", 5, 0);
    sqe->flags = IOSQE_FIXED_FILE;
}

LOOP_TEST(the_program_may_register_files_with_the_ring)
{
    only_on_backend("io_uring");
    int file = make_file();
    MUST(io_uring_register_files(tl_io_uring_ring(fx.ctx), &file, 1));
    kind.prepare = prepare_fixed_write;
    submit(add_paused(-1), &a, 0);
    EXPECT_END(&a, 0, 5);
    ck_assert_int_eq(lseek(file, 0, SEEK_END), 5);
}
