/* Rules of order and lifetime that show only when two things meet in one moment. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/backend_wrapper.h"
#include "tests/conformance/probe.h"

static probe a, b;

static void ask_again_for_other(probe *self)
{
    MUST(tl_call_again(fx.ctx, self->other->sub, TL_PRIORITY));
}

LOOP_TEST(a_call_again_waits_a_turn_even_if_an_earlier_one_is_still_to_come)
{
    a = (probe){.on_event = ask_again_for_other, .other = &b};
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ | TL_PRIORITY);
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    MUST(tl_call_again(fx.ctx, b.sub, TL_READ));
    ck_assert_uint_eq(probe_next(&b), TL_READ);
    ck_assert_uint_eq(probe_next(&b), TL_PRIORITY);
}

static void expect_b_not_yet_dropped(probe *self UNUSED)
{
    EXPECT(b.drops == 0);
}

static void delete_a_then_b(probe *self UNUSED)
{
    probe_delete(&a);
    probe_delete(&b);
}

LOOP_TEST(drops_that_have_to_wait_come_in_the_order_of_their_deletes)
{
    static probe parent = {.on_drop = delete_a_then_b};
    a.on_drop = expect_b_not_yet_dropped;
    probe_add(&a, -1, 0);
    probe_add(&b, -1, 0);
    probe_add(&parent, -1, 0);
    probe_delete(&parent);
    ck_assert_int_eq(a.drops + b.drops, 2);
}

static tl_host *host;
static tl_watch *pinned;

static int note_host(tl_host *given, const tl_backend_opts *opts, tl_driver **out)
{
    host = given;
    return bare_backend()->open(given, opts, out);
}

static void pin_the_first_removed(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    if (!pinned)
        tl_watch_pin(pinned = watch);
    bare_backend()->remove(driver, watch, before);
}

TEST(a_dropped_box_that_its_backend_unpins_and_at_once_pins_again_is_kept)
{
    tl_loop_opts opts = wrapper_opts();
    wrapper.backend.open = note_host;
    wrapper.backend.remove = pin_the_first_removed;
    open_loop(opts);
    probe_add(&a, make_eventfd(), TL_READ);
    probe_delete(&a);
    settle();
    size_t blocks = fx.memory.blocks;
    tl_watch_unpin(host, pinned);
    tl_watch_pin(pinned);
    turn(0);
    ck_assert_uint_eq(fx.memory.blocks, blocks);
    tl_watch_unpin(host, pinned);
    turn(0);
    ck_assert_uint_eq(fx.memory.blocks, blocks - 1);
}

static void time_out(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    ck_abort_msg("the loop ran on");
}

LOOP_TEST(a_post_does_not_erase_the_quit_before_it)
{
    static tl_task task;
    task = tl_task_make(trace_task, "posted");
    timer_after(patience_ns(), time_out, NULL);
    MUST(tl_remote_quit(loop_remote()));
    MUST(tl_remote_post(loop_remote(), &task));
    ck_assert_int_eq(tl_loop_run(fx.loop), 0);
    expect_trace("posted");
}

/* An embedded ring posts a completion as it happens, so ahead of whatever the test asks for next.
 */
static void open_prompt_loop(void)
{
    tl_loop_opts opts = fixture_opts();
    opts.flags |= backend_is("io_uring") ? TL_EMBEDDED : 0;
    open_loop(opts);
}

TEST(an_edge_just_ahead_of_a_modify_is_reported_once)
{
    open_prompt_loop();
    need_mode(TL_EDGE);
    probe_add(&a, make_eventfd(), TL_READ | TL_EDGE);
    settle();
    fire(a.fd);
    MUST(tl_modify(fx.ctx, a.sub, TL_READ | TL_EDGE));
    probe_next(&a);
    probe_expect_silence(&a);
}

/* The contract would allow the call, so this is asked only of the backend that takes care. */
LOOP_TEST(an_event_taken_in_by_a_delete_is_checked_again_before_it_is_reported)
{
    only_on_backend("io_uring");
    if (variant.sqpoll)
        not_applicable("the kernel's thread takes events in under SQPOLL");
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    settle();
    fire(b.fd);
    probe_delete(&a);
    drain(b.fd);
    probe_expect_silence(&b);
}

/* Deletes `a` after closing its fd, and returns a duplicate of that. */
static int close_then_delete(void)
{
    int file = make_eventfd();
    probe_add(&a, make_dup(file), TL_READ);
    turn(0);
    SYS(close(a.fd));
    probe_delete(&a);
    return file;
}

LOOP_TEST(recovering_from_an_early_close_does_not_bring_back_a_timer_that_has_fired)
{
    static int ticks;
    timer_after(5 * TL_MSEC, tally_tick, &ticks);
    while (!ticks)
        turn(TL_FOREVER);
    int file = close_then_delete();
    probe_add(&b, renumber(make_dup(file), a.fd), TL_READ); /* has epoll recover between turns */
    for (int turns = 0; turns < 3; turns++)
        ck_assert_int_eq(turn(0), 0);
}

/* Two files are closed early under one number, which then goes back to the first. A call that
 * names the number for `b` now reaches what the kernel remembers of `a`. */
LOOP_TEST_EACH(a_number_that_two_files_have_had_mixes_up_no_subscribers, 2)
{
    int second = make_eventfd();
    int first = close_then_delete();
    probe_add(&b, renumber(make_dup(second), a.fd), TL_READ);
    settle();
    renumber(make_dup(first), b.fd);
    if (_i) {
        MUST(tl_modify(fx.ctx, b.sub, TL_READ | TL_PRIORITY));
        fire(first);
        fire(second);
        probe_next(&b); /* which fails if it is called twice in a turn */
    }
    probe_delete(&b);
    fire(second);
    probe_expect_silence(&b);
}

static tl_op ops[3];
static tl_result last;
static int finals;
static char byte;

/* The operations are to end in the order of `ops`. */
static void note_final(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op, const tl_result *result)
{
    EXPECT(!result->more && op == &ops[finals]);
    last = *result;
    finals++;
}

static void read_a_byte(tl_sub sub, tl_op *op)
{
    op->on_done = note_final;
    MUST(tl_read(fx.ctx, sub, op, &byte, 1));
}

LOOP_TEST(a_delete_ends_queued_operations_in_the_order_submitted)
{
    tl_sub sub = add_paused(make_socket_pair().near);
    for (int i = 0; i < COUNT_OF(ops); i++)
        read_a_byte(sub, &ops[i]);
    settle();
    MUST(tl_delete(fx.ctx, sub));
    RUN_UNTIL(finals == COUNT_OF(ops));
}

LOOP_TEST(a_deadline_that_passes_after_a_cancel_does_not_change_the_error)
{
    ops[0].deadline = 1;
    read_a_byte(add_paused(make_socket_pair().near), &ops[0]);
    MUST(tl_op_cancel(fx.ctx, &ops[0]));
    RUN_UNTIL(finals == 1);
    ck_assert_int_eq(last.error, -ECANCELED);
}

TEST(a_cancel_that_comes_too_late_leaves_the_operation_alone_after_its_callback)
{
    open_prompt_loop();
    fd_pair pair = make_socket_pair();
    read_a_byte(add_paused(pair.near), &ops[0]);
    settle();
    put(pair.far, "x");
    MUST(tl_op_cancel(fx.ctx, &ops[0]));
    RUN_UNTIL(finals == 1);
    memset(ops, 0xff, sizeof ops);
    settle();
    ck_assert_mem_eq(ops[0].opaque.bytes, ops[1].opaque.bytes, sizeof ops[0].opaque.bytes);
}

static void delete_on_bytes(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                            const tl_result *result)
{
    if (result->more)
        probe_delete(&a); /* which fails the second time */
}

LOOP_TEST(a_stream_that_deletes_its_subscriber_is_not_given_the_buffers_behind)
{
    tl_bufpool *pool = NULL;
    fd_pair pair = make_socket_pair();
    MUST(tl_bufpool_new(fx.ctx, 4, 1, &pool));
    probe_add(&a, pair.near, 0);
    put(pair.far, "abc");
    ops[0].on_done = delete_on_bytes;
    MUST(tl_recv_stream(fx.ctx, a.sub, &ops[0], pool));
    RUN_UNTIL(a.drops == 1);
    ck_assert_uint_eq(tl_bufpool_available(pool), 4);
}

static void delete_other_and_self(probe *self)
{
    probe_delete_other(self);
    probe_delete(self);
}

/* Events come before completions, so the handler is between the accept and its callback. */
LOOP_TEST(a_connection_accepted_in_the_turn_of_its_listeners_delete_is_closed)
{
    a.flags = TL_OWN_FD;
    b = (probe){.on_event = delete_other_and_self, .other = &a};
    probe_add(&a, make_listener(), 0);
    int client = connect_to(address_of(a.fd));
    await_fd(a.fd, POLLIN);
    ops[0].on_done = note_final;
    MUST(tl_accept(fx.ctx, a.sub, &ops[0]));
    probe_add(&b, make_fired_eventfd(), TL_READ);
    RUN_UNTIL(a.drops == 1);
    if (last.fd >= 0) /* the accept was reported a turn ahead of the event */
        SYS(close(last.fd));
    await_fd(client, POLLRDHUP);
}

static int peer;

static void close_and_expect_hang_up(probe *self)
{
    SYS(close(self->fd));
    EXPECT(poll_now(peer, POLLRDHUP) & POLLRDHUP);
}

static void submit_and_delete(probe *self)
{
    read_a_byte(self->other->sub, &ops[0]);
    delete_other_and_self(self);
}

LOOP_TEST(a_watched_fd_whose_last_operation_ends_in_the_turn_of_its_delete_is_let_go_by_on_drop)
{
    fd_pair pair = make_socket_pair();
    peer = pair.far;
    a.on_drop = close_and_expect_hang_up;
    b = (probe){.on_event = submit_and_delete, .other = &a};
    probe_add(&a, pair.near, TL_READ);
    settle();
    probe_add(&b, make_fired_eventfd(), TL_READ);
    RUN_UNTIL(a.drops == 1);
}

static int shown;

static void pause_then_delete(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input UNUSED)
{
    MUST(shown++ ? tl_delete(ctx, conn.sub) : tl_conn_pause(ctx, conn));
}

/* After a resume, on_data is not a callback of the subscriber's, so the drop does not wait. */
LOOP_TEST(a_connection_deleted_while_it_is_shown_old_input_leaves_none_behind)
{
    fd_pair pair = make_socket_pair();
    tl_conn_opts opts = tl_conn_make(pause_then_delete, NULL);
    tl_conn conn;
    MUST(tl_conn_adopt(fx.ctx, &opts, pair.near, &conn, NULL));
    put(pair.far, "x");
    RUN_UNTIL(shown == 1);
    settle();
    MUST(tl_conn_resume(fx.ctx, conn));
    RUN_UNTIL(shown == 2);
    close_loop();
}
