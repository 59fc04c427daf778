/* Zero-copy sends and splices give the same results on every backend. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"
#include "tools/examples/custom/splice.h"
#include "tools/examples/custom/zero_copy.h"

static tl_result results[8];
static int count;
static recorder between;

static void note(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED, const tl_result *result)
{
    results[count++ % COUNT_OF(results)] = *result;
}

static zero_copy_send first = {.op.on_done = note}, second = {.op.on_done = note};
static pipe_splice moving = {.op.on_done = note};

LOOP_TEST(zero_copy_sends_keep_their_place_and_are_told_twice)
{
    fd_pair pair = make_tcp_pair();
    tl_sub sub = add_paused(pair.near);
    unsigned char *bytes = make_pattern(3 * MIB);
    MUST(send_zero_copy(fx.ctx, sub, &first, bytes, MIB));
    MUST(tl_send(fx.ctx, sub, op_of(&between), bytes + MIB, MIB, 0));
    MUST(send_zero_copy(fx.ctx, sub, &second, bytes + 2 * MIB, MIB));
    ck_assert_int_eq(send_zero_copy(fx.ctx, sub, &first, NULL, 1), -EBUSY);
    EXPECT(is_pattern(receive_while_running(pair.far, 3 * MIB), 3 * MIB, 0));
    RUN_UNTIL(count == 4);
    int early = 0;
    for (int i = 0; i < 4; i++) {
        ck_assert(results[i].error == 0 && results[i].bytes == MIB);
        early += results[i].more;
    }
    ck_assert(early == 2 && results[0].more && !results[3].more);
}

LOOP_TEST(a_send_that_gets_somewhere_with_each_try_never_pauses)
{
    if (backend_is("io_uring"))
        not_applicable("the ring makes the tries itself");
    fd_pair pair = make_narrow_pair(0);
    MUST(send_zero_copy(fx.ctx, add_paused(pair.near), &first, make_pattern(MIB), MIB));
    for (int idle_turns = 0; tl_op_in_flight(&first.op); turn(0)) {
        idle_turns = drain(pair.far) ? 0 : idle_turns + 1;
        ck_assert_int_lt(idle_turns, 10);
    }
    ck_assert_uint_eq(results[1].bytes, MIB);
}

LOOP_TEST(a_zero_copy_send_that_fails_is_told_once)
{
    fd_pair pair = make_tcp_pair();
    SYS(shutdown(pair.near, SHUT_WR));
    MUST(send_zero_copy(fx.ctx, add_paused(pair.near), &first, "x", 1));
    RUN_UNTIL(!tl_op_in_flight(&first.op));
    ck_assert(count == 1 && results[0].error == -EPIPE);
}

static tl_result await_splice(void)
{
    RUN_UNTIL(!tl_op_in_flight(&moving.op));
    return results[(count - 1) % COUNT_OF(results)];
}

LOOP_TEST(splices_relay_a_stream_to_its_end)
{
    fd_pair in = make_tcp_pair(), out = make_tcp_pair(), pipe = make_pipe();
    tl_sub source = add_paused(in.near), sink = add_paused(out.near);
    unsigned char *bytes = make_pattern(8 * KIB);
    for (size_t at = 0; at < 8 * KIB; at += KIB) {
        MUST(splice_to_pipe(fx.ctx, source, &moving, pipe.far, 4 * KIB));
        settle();
        EXPECT(tl_op_in_flight(&moving.op) && write(in.far, bytes + at, KIB) == KIB);
        ck_assert_uint_eq(await_splice().bytes, KIB);
        MUST(splice_from_pipe(fx.ctx, sink, &moving, pipe.near, 4 * KIB));
        ck_assert_uint_eq(await_splice().bytes, KIB);
    }
    EXPECT(is_pattern(receive_while_running(out.far, 8 * KIB), 8 * KIB, 0));
    SYS(shutdown(in.far, SHUT_WR));
    MUST(splice_to_pipe(fx.ctx, source, &moving, pipe.far, KIB));
    tl_result end = await_splice();
    ck_assert(end.error == 0 && end.bytes == 0);
}

LOOP_TEST_EACH(a_splice_that_waits_for_its_socket_or_its_pipe_keeps_its_deadline, 2)
{
    fd_pair pair = make_tcp_pair(), pipe = make_pipe();
    tl_sub sub = add_paused(pair.near);
    moving.op.deadline = tl_clock(fx.ctx) + 10 * TL_MSEC;
    MUST(_i ? splice_from_pipe(fx.ctx, sub, &moving, pipe.near, 1)
            : splice_to_pipe(fx.ctx, sub, &moving, pipe.far, 1));
    ck_assert_int_eq(await_splice().error, -ETIMEDOUT);
}

LOOP_TEST(a_splice_to_a_closed_socket_raises_no_signal)
{
    fd_pair pair = make_tcp_pair(), pipe = make_pipe();
    put(pipe.far, "x");
    SYS(shutdown(pair.near, SHUT_WR));
    MUST(splice_from_pipe(fx.ctx, add_paused(pair.near), &moving, pipe.near, 1));
    ck_assert_int_eq(await_splice().error, -EPIPE);
}
