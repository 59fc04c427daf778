/* Backends that wrap another, and the injector. */
#include <fcntl.h>
#include <liburing.h>
#include <string.h>
#include <unistd.h>

#include <thinloop/injector.h>

#include "tests/conformance/ops/recorder.h"

struct tl_driver {
    int adds, modifies, removes, waits, steps, results;
    int64_t progress, last_result;
};

static recorder a, b;
static tl_wrapped rooms[2];
static tl_step_change wanted;
static int closes;

static int count_add(tl_driver *self, tl_watch *watch)
{
    self->adds++;
    return tl_inner_add(self, watch);
}

static int count_modify(tl_driver *self, tl_watch *watch, uint32_t before)
{
    self->modifies++;
    return tl_inner_modify(self, watch, before);
}

static void count_remove(tl_driver *self, tl_watch *watch, uint32_t before)
{
    self->removes++;
    tl_inner_remove(self, watch, before);
}

static int count_wait(tl_driver *self, tl_ready *records, int capacity, int64_t deadline)
{
    self->waits++;
    return tl_inner_wait(self, records, capacity, deadline);
}

static void count_step(tl_driver *self, const tl_request *request UNUSED, tl_step_change *change)
{
    self->steps++;
    *change = wanted;
}

static void count_progress(tl_driver *self, const tl_request *request UNUSED, int64_t result)
{
    self->progress += result;
}

static int64_t count_result(tl_driver *self, const tl_request *request UNUSED, int64_t result)
{
    self->results++;
    self->last_result = result;
    return result == -EDOM ? -ERANGE : result;
}

static int open_as_told(tl_driver *self UNUSED, tl_host *host UNUSED, const void *arg)
{
    return arg ? *(const int *)arg : 0;
}

static void count_close(tl_driver *self, bool forked UNUSED)
{
    EXPECT(self->steps == self->results && self->adds == self->removes);
    closes++;
}

static const tl_wrapper counter = {
    .struct_size = sizeof counter,
    .name = "counter",
    .size = sizeof(tl_driver),
    .open = open_as_told,
    .close = count_close,
    .add = count_add,
    .modify = count_modify,
    .remove = count_remove,
    .wait = count_wait,
    .clock = tl_inner_clock,
    .on_step = count_step,
    .on_progress = count_progress,
    .on_result = count_result,
};

static tl_loop_opts opts_on(const tl_backend *backend)
{
    tl_loop_opts opts = fixture_opts();
    opts.backend = backend;
    return opts;
}

static tl_driver *open_counted(void)
{
    open_loop(opts_on(tl_wrap(bare_backend(), &counter, NULL, &rooms[0])));
    return tl_driver_of(fx.ctx, &rooms[0].backend);
}

TEST(a_wrapper_sees_every_call_and_every_step_whoever_takes_it)
{
    static watched watch;
    static gate open = {.open = true};
    tl_driver *seen = open_counted();
    fd_pair pair = make_socket_pair();
    add_watched(&watch, pair.near, TL_WRITE, 0);
    RUN_UNTIL(watch.events);
    MUST(tl_modify(fx.ctx, watch.sub, 0));
    ck_assert(seen->adds == 1 && seen->modifies == 1 && seen->waits > 0);
    MUST(tl_send_quietly(fx.ctx, watch.sub, op_of(&a), &(struct iovec){"abc", 3}, 1));
    EXPECT_END(&a, 0, 3);
    ck_assert(seen->steps == 1 && seen->results == 1 && seen->last_result == 3);
    MUST(tl_work(fx.ctx, watch.sub, op_of(&a), wait_at_gate, &open));
    EXPECT_END(&a, 0, 7);
    ck_assert(seen->steps == 2 && seen->results == 2 && seen->last_result == 7);
    MUST(tl_recv_stream(fx.ctx, watch.sub, op_of(&b), make_pool(2, 4)));
    put(pair.far, "0123456789");
    RUN_UNTIL(b.bytes == 10);
    ck_assert_int_eq(seen->progress, 10);
    close_loop();
    ck_assert_int_eq(closes, 1);
}

static int check_wrapped(tl_ctx *ctx, void *arg UNUSED, size_t index UNUSED)
{
    return tl_driver_of(ctx, &rooms[1].backend) && tl_driver_of(ctx, bare_backend()) ? 0 : -EDOM;
}

TEST(the_backend_inside_keeps_its_options_calls_and_modes_through_two_wrappers_and_in_a_pool)
{
    static const tl_wrapper nothing = {.struct_size = sizeof nothing, .name = "nothing"};
    const tl_backend *inner = tl_wrap(bare_backend(), &counter, NULL, &rooms[0]);
    const tl_backend *outer = tl_wrap(inner, &nothing, NULL, &rooms[1]);
    fx.ring.sq_entries = 4;
    open_loop(opts_on(outer));
    EXPECT(tl_backend_of(fx.ctx) == outer && tl_unwrap(outer) == bare_backend());
    EXPECT(strncmp(tl_backend_name(outer), "nothing-counter-", 16) == 0);
    EXPECT(tl_modes(fx.ctx) == bare_backend()->modes);
    EXPECT(!backend_is("io_uring") || tl_io_uring_ring(fx.ctx)->sq.ring_entries == 4);
    turn(0);
    ck_assert_int_eq(tl_driver_of(fx.ctx, inner)->waits, 1);
    tl_thread_opts each = tl_thread_make(check_wrapped, NULL);
    tl_pool *pool;
    MUST(tl_pool_start(fx.ctx, 1, &each, &pool));
    MUST(tl_pool_stop(pool));
    fx.ring.flags = 0x80000000;
    tl_loop_opts bad = opts_on(outer);
    close_loop();
    EXPECT(!backend_is("io_uring") || tl_loop_new(&bad, &fx.loop) == -EINVAL);
}

static int open_error(const tl_backend *backend)
{
    tl_loop_opts opts = opts_on(backend);
    opts.backend_opts = NULL;
    return new_loop(&opts, &fx.loop);
}

TEST(a_wrapper_that_cannot_open_fails_the_loop_and_those_inside_are_closed)
{
    static const int error = -EDOM;
    const tl_backend *inner = tl_wrap(bare_backend(), &counter, NULL, &rooms[0]);
    ck_assert_int_eq(open_error(tl_wrap(inner, &counter, &error, &rooms[1])), -EDOM);
    ck_assert_int_eq(closes, 1);
    ck_assert_int_eq(open_error(tl_wrap(NULL, &counter, NULL, &rooms[1])), -ENOENT);
    ck_assert_int_eq(open_error(tl_wrap(inner, NULL, NULL, &rooms[1])), -EINVAL);
    ck_assert_int_eq(open_error(tl_wrap(&rooms[1].backend, &counter, NULL, &rooms[1])), -EINVAL);
    tl_backend copy = *inner;
    ck_assert_int_eq(open_error(&copy), -EINVAL);
    tl_injector_opts bad = tl_injector_defaults();
    bad.cut_steps = 25;
    ck_assert_int_eq(open_error(tl_wrap(inner, tl_injector(), &bad, &rooms[1])), -EINVAL);
}

static int never_woken(tl_driver *driver UNUSED, int fd UNUSED)
{
    ck_abort_msg("the loop has no remote");
}

TEST(a_wrappers_clock_does_not_make_a_real_backend_pass_for_a_simulated_one)
{
    static tl_backend real;
    real = *bare_backend();
    real.wake_on = never_woken;
    open_loop(opts_on(tl_wrap(&real, &counter, NULL, &rooms[0])));
    fd_pair pair = make_socket_pair();
    ck_assert_int_eq(tl_socket_sendv(fx.ctx, pair.near, &(struct iovec){"abc", 3}, 1), 3);
}

TEST(a_step_can_be_failed_and_its_result_changed_but_a_close_still_closes)
{
    open_counted();
    int fd = SYS(open("/dev/null", O_WRONLY | O_CLOEXEC));
    static watched watch;
    add_watched(&watch, fd, 0, TL_OWN_FD);
    wanted.error = -EDOM;
    MUST(tl_fsync(fx.ctx, watch.sub, op_of(&a)));
    EXPECT_END(&a, -ERANGE, 0);
    MUST(tl_close(fx.ctx, watch.sub, op_of(&a)));
    EXPECT_END(&a, 0, 0);
}

TEST_EACH(a_delayed_step_starts_late_or_is_ended_by_a_cancel_or_its_deadline, 3)
{
    open_counted();
    fd_pair pair = make_socket_pair();
    int64_t start = tl_clock(fx.ctx);
    wanted.delay_ns = _i ? 1000 * TL_SEC : 3 * TL_MSEC;
    op_of(&a)->deadline = start + (_i == 2 ? 3 * TL_MSEC : 2000 * TL_SEC);
    MUST(tl_send(fx.ctx, add_paused(pair.near), &a.op, "x", 1, 0));
    turn(0);
    if (_i == 1)
        MUST(tl_op_cancel(fx.ctx, &a.op));
    EXPECT_END(&a, _i == 0 ? 0 : _i == 1 ? -ECANCELED : -ETIMEDOUT, _i == 0);
    ck_assert(drain(pair.far) == (_i == 0) && (_i == 1 || tl_clock(fx.ctx) >= start + 3 * TL_MSEC));
}

TEST(a_receive_never_overtakes_its_connect_and_every_accept_is_seen)
{
    static recorder accepts;
    static char byte;
    tl_driver *seen = open_counted();
    int listener = make_listener();
    struct sockaddr_in address = address_of(listener);
    tl_sub sub = add_paused(
        close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))));
    wanted.delay_ns = 1000 * TL_SEC;
    MUST(tl_connect(fx.ctx, sub, op_of(&a), (struct sockaddr *)&address, sizeof address));
    turn(0);
    wanted.delay_ns = 0;
    MUST(tl_recv(fx.ctx, sub, op_of(&b), &byte, 1, 0));
    EXPECT_END(&a, 0, 0);
    EXPECT_WAITING(&b);
    for (int i = 0; i < 9; i++)
        connect_to(address);
    MUST(tl_accept_stream(fx.ctx, add_paused(listener), op_of(&accepts)));
    RUN_UNTIL(accepts.calls == 10);
    ck_assert_int_ge(seen->results, 11);
}

TEST_EACH(a_cut_write_goes_on_until_all_is_written, 4)
{
    tl_driver *seen = open_counted();
    unsigned char *bytes = make_pattern(100), back[101];
    struct iovec iov[] = {{bytes, 0}, {bytes, 25}, {bytes + 25, 75}};
    fd_pair fds = _i < 2 ? make_socket_pair() : (fd_pair){make_file(), -1};
    tl_sub sub = add_paused(fds.near);
    wanted.max_bytes = 10;
    if (_i < 2)
        MUST(_i ? tl_sendv(fx.ctx, sub, op_of(&a), iov, 3, 0)
                : tl_send(fx.ctx, sub, op_of(&a), bytes, 100, 0));
    else
        MUST(_i == 2 ? tl_pwritev(fx.ctx, sub, op_of(&a), iov, 3, 0)
                     : tl_pwrite(fx.ctx, sub, op_of(&a), bytes, 100, 0));
    EXPECT_END(&a, 0, 100);
    ck_assert_int_ge(seen->steps, 10);
    EXPECT(read(_i < 2 ? fds.far : fds.near, back, sizeof back) == 100 && is_pattern(back, 100, 0));
}

TEST(only_what_linux_might_cut_is_cut)
{
    static char bytes[100];
    open_counted();
    wanted.max_bytes = 10;
    fd_pair stream = make_socket_pair();
    put(stream.far, "more than ten bytes");
    MUST(tl_recv(fx.ctx, add_paused(stream.near), op_of(&a), bytes, sizeof bytes, 0));
    EXPECT_END(&a, 0, 10);
    int file = make_file();
    fd_pair datagrams = make_datagram_pair();
    MUST(tl_send(fx.ctx, add_paused(datagrams.near), op_of(&a), bytes, 50, 0));
    MUST(tl_recv(fx.ctx, add_paused(datagrams.far), op_of(&b), bytes + 50, 50, 0));
    EXPECT_END(&b, 0, 50);
    AWAIT(&a);
    put(file, "more than ten bytes");
    MUST(tl_pread(fx.ctx, add_paused(file), op_of(&a), bytes, sizeof bytes, 0));
    EXPECT_END(&a, 0, 19);
}

TEST(the_injector_delays_and_cuts_and_loses_nothing)
{
    static tl_injector_opts opts;
    opts = tl_injector_defaults();
    opts.delayed_steps = opts.cut_steps = 1;
    opts.max_delay_ns = TL_MSEC;
    const tl_backend *counted = tl_wrap(tl_wrap(bare_backend(), tl_injector(), &opts, &rooms[0]),
                                        &counter, NULL, &rooms[1]);
    open_loop(opts_on(counted));
    fd_pair pair = make_socket_pair();
    int64_t start = monotonic_ns();
    MUST(tl_send(fx.ctx, add_paused(pair.near), op_of(&a), make_pattern(64 * KIB), 64 * KIB, 0));
    EXPECT(is_pattern(receive_while_running(pair.far, 64 * KIB), 64 * KIB, 0));
    EXPECT_END(&a, 0, 64 * KIB);
    ck_assert_int_ge(tl_driver_of(fx.ctx, counted)->steps, 5);
    ck_assert_int_ge(monotonic_ns() - start, TL_MSEC);
}
