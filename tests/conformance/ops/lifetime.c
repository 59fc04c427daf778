/* Deleting a subscriber, and freeing the loop, with operations in flight. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/ops/kinds.h"

static recorder a, b;
static recorder records[KIND_COUNT];
static watched watch;
static char text[16];

static int try_add(int fd)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    return tl_add(fx.ctx, &opts, NULL, NULL);
}

static void expect_ended_before_drop(const recorder *record, const subject *it)
{
    ck_assert_int_eq(record->finals, 1);
    ck_assert_ptr_eq(record->self, it->watch->payload);
    EXPECT(it->watch->drops == 1 && record->ended_at < it->watch->dropped_at);
    if (it->kind < WAITING_KIND_COUNT || record->last.error)
        ck_assert_int_eq(record->last.error, -ECANCELED);
}

LOOP_TEST_EACH(a_delete_cancels_every_kind_and_drops_after_its_callback, 2)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        MUST(submit_to(&it, op_of(&records[kind])));
        if (_i)
            turn(0);
        int finals = records[kind].finals;
        size_t allocations = fx.memory.calls;
        MUST(tl_delete(fx.ctx, it.watch->sub));
        EXPECT(records[kind].finals == finals && it.watch->drops == finals);
        EXPECT(fx.memory.calls == allocations && !tl_get(fx.ctx, it.watch->sub));
        RUN_UNTIL(it.watch->drops);
        expect_ended_before_drop(&records[kind], &it);
    }
    expect_idle();
}

LOOP_TEST_EACH(freeing_the_loop_ends_every_kind_before_its_drop, 3)
{
    subject subjects[KIND_COUNT];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subjects[kind] = make_subject(kind);
        MUST(submit_to(&subjects[kind], op_of(&records[kind])));
    }
    if (_i > 0)
        turn(0);
    for (int kind = 0; _i > 1 && kind < KIND_COUNT; kind += 2)
        MUST(tl_delete(fx.ctx, subjects[kind].watch->sub));
    close_loop();
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        expect_ended_before_drop(&records[kind], &subjects[kind]);
        EXPECT(_i > 0 || is_untouched(&subjects[kind]));
    }
}

static void try_to_go_on(recorder *record)
{
    *(int *)record->arg = tl_read(fx.ctx, record->sub, &record->op, text, 1);
}

LOOP_TEST_EACH(a_final_callback_cannot_outlast_a_delete_or_a_teardown, 2)
{
    int result = 0;
    a = (recorder){.sub = add_paused(make_socket_pair().near), .then = try_to_go_on};
    a.arg = &result;
    MUST(tl_read(fx.ctx, a.sub, op_of(&a), text, 1));
    settle();
    if (_i) {
        close_loop();
    } else {
        MUST(tl_delete(fx.ctx, a.sub));
        AWAIT(&a);
    }
    a.arg = NULL;
    ck_assert_int_eq(result, _i ? -ESHUTDOWN : -ENOENT);
}

LOOP_TEST_EACH(an_fd_stays_present_and_open_until_the_last_final_callback, 2)
{
    fd_pair pair = make_socket_pair();
    fill(pair.near);
    add_watched(&watch, pair.near, 0, _i ? TL_OWN_FD : 0);
    MUST(tl_read(fx.ctx, watch.sub, op_of(&a), text, 1));
    MUST(tl_send(fx.ctx, watch.sub, op_of(&b), "x", 1, 0));
    settle();
    MUST(tl_delete(fx.ctx, watch.sub));
    ck_assert_int_eq(try_add(pair.near), -EEXIST);
    EXPECT(is_open(pair.near) && tl_find(fx.ctx, pair.near).bits == 0);
    RUN_UNTIL(watch.drops);
    EXPECT(a.finals && b.finals && watch.open_at_drop);
    ck_assert_int_eq(try_add(pair.near), _i ? -EBADF : 0);
}

static void close_and_rebind(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    struct sockaddr_in address = address_of(watch.fd);
    SYS(close(watch.fd));
    EXPECT(can_bind(address));
    watch.drops++;
}

static void ignore_event(tl_ctx *ctx UNUSED, void *self UNUSED, const tl_event *event UNUSED)
{
}

LOOP_TEST_EACH(the_kernel_has_let_go_of_the_fd_by_on_drop, 2)
{
    watch.fd = make_private_listener();
    tl_sub_opts opts = tl_sub_make(watch.fd, _i ? TL_READ : 0, ignore_event);
    opts.on_drop = close_and_rebind;
    MUST(tl_add(fx.ctx, &opts, &watch.sub, NULL));
    MUST(tl_accept_stream(fx.ctx, watch.sub, op_of(&a)));
    settle();
    MUST(tl_delete(fx.ctx, watch.sub));
    RUN_UNTIL(watch.drops);
}

static void delete_own_subscriber(recorder *record)
{
    if (tl_get(fx.ctx, watch.sub))
        MUST(tl_delete(fx.ctx, watch.sub));
    EXPECT(watch.drops == 0 && *(watched **)record->self == &watch);
}

LOOP_TEST(a_callback_may_delete_its_subscriber_and_still_use_the_payload)
{
    fd_pair pair = make_socket_pair();
    add_watched(&watch, pair.near, 0, TL_OWN_FD);
    a.then = b.then = delete_own_subscriber;
    MUST(tl_read(fx.ctx, watch.sub, op_of(&a), text, 1));
    MUST(tl_send(fx.ctx, watch.sub, op_of(&b), "x", 1, 0));
    RUN_UNTIL(watch.drops);
    EXPECT(a.last.error == -ECANCELED && b.last.error == 0);
    EXPECT(poll_now(pair.far, POLLIN) & POLLHUP);
}

typedef struct {
    recorder record;
    char bytes[64];
} connection;

static void check_ended_and_spoil(tl_ctx *ctx UNUSED, void *self)
{
    connection *conn = self;
    EXPECT(conn->record.finals == 1);
    memset(conn, 0xff, sizeof *conn);
    watch.drops++;
}

LOOP_TEST(an_operation_and_its_buffer_may_live_in_the_payload)
{
    for (int round = 0; round < 20; round++) {
        fd_pair pair = make_socket_pair();
        tl_sub_opts opts = tl_sub_make(pair.near, 0, NULL);
        opts.size = sizeof(connection);
        opts.on_drop = check_ended_and_spoil;
        void *self;
        MUST(tl_add(fx.ctx, &opts, &watch.sub, &self));
        connection *conn = self;
        MUST(tl_read(fx.ctx, watch.sub, op_of(&conn->record), conn->bytes, sizeof conn->bytes));
        turn(0);
        if (round % 2)
            put(pair.far, "racing");
        MUST(tl_delete(fx.ctx, watch.sub));
        put(pair.far, "late");
    }
    RUN_UNTIL(watch.drops == 20);
    expect_idle();
}

LOOP_TEST_EACH(a_connection_for_a_deleted_subscriber_is_closed, 2)
{
    int listener = make_listener();
    add_watched(&watch, listener, 0, TL_OWN_FD);
    MUST((_i ? tl_accept_stream : tl_accept)(fx.ctx, watch.sub, op_of(&a)));
    settle();
    int clients[] = {connect_to(address_of(listener)), connect_to(address_of(listener))};
    MUST(tl_delete(fx.ctx, watch.sub));
    RUN_UNTIL(watch.drops);
    EXPECT(a.calls == 1 && a.last.error == -ECANCELED);
    await_fd(clients[0], POLLIN);
    await_fd(clients[1], POLLIN);
}

LOOP_TEST(freeing_the_loop_frees_the_port_of_a_listener_that_is_accepting)
{
    int listener = make_private_listener();
    struct sockaddr_in address = address_of(listener);
    add_watched(&watch, listener, TL_READ, TL_OWN_FD);
    MUST(tl_accept_stream(fx.ctx, watch.sub, op_of(&a)));
    settle();
    close_loop();
    EXPECT(can_bind(address));
}

LOOP_TEST(buffers_filled_for_a_deleted_subscriber_go_back)
{
    fd_pair pair = make_socket_pair();
    tl_bufpool *pool = make_pool(8, 1);
    add_watched(&watch, pair.near, 0, 0);
    a.then = delete_own_subscriber;
    put(pair.far, "0123456789");
    MUST(tl_recv_stream(fx.ctx, watch.sub, op_of(&a), pool));
    EXPECT_END(&a, -ECANCELED, 0);
    ck_assert_uint_eq(tl_bufpool_available(pool), 8);
    MUST(tl_bufpool_free(fx.ctx, pool));
}

LOOP_TEST(nothing_is_read_into_a_buffer_after_the_loop_is_freed)
{
    fd_pair pair = make_socket_pair();
    MUST(tl_read(fx.ctx, add_paused(pair.near), op_of(&a), text, sizeof text));
    settle();
    close_loop();
    put(pair.far, "late");
    EXPECT(drain(pair.near) == 4 && text[0] == 0);
}

static int free_inherited_loop(void)
{
    MUST(tl_loop_free(fx.loop));
    return a.calls + b.calls;
}

LOOP_TEST(a_forked_child_that_frees_the_loop_leaves_its_operations_alone)
{
    static gate barrier;
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    MUST(tl_recv_stream(fx.ctx, sub, op_of(&a), make_pool(2, 16)));
    MUST(tl_work(fx.ctx, sub, op_of(&b), wait_at_gate, &barrier));
    RUN_UNTIL(barrier.entered);
    ck_assert_int_eq(status_of_child(free_inherited_loop), 0);
    barrier.open = true;
    put(pair.far, "still");
    RUN_UNTIL(a.bytes == 5);
    EXPECT_END(&b, 0, 7);
}
