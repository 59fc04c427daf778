/* Scenarios for custom operations, wrappers, spinning, metrics and traces. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <thinloop/injector.h>

#include "tests/faults/sweep.h"
#include "tests/support/custom_kinds.h"

static tl_result last;
static int accepted;

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *done UNUSED,
                    const tl_result *result)
{
    last = *result;
    if (result->fd >= 0) {
        accepted++;
        SYS(close(result->fd));
    }
    if (!result->more)
        finished();
}

static tl_op op = {.on_done = on_done};

/* Three connections are waiting on it. */
static int make_called_listener(void)
{
    int listener = for_this_run(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    tl_address address = {.as.any.sa_family = AF_UNIX, .size = sizeof(sa_family_t)};
    SYS(bind(listener, &address.as.any, address.size));
    SYS(listen(listener, 8));
    MUST(tl_socket_local(fx.ctx, listener, &address));
    for (int i = 0; i < 3; i++)
        SYS(connect(for_this_run(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)), &address.as.any,
                    address.size));
    return listener;
}

static bool receive_and_accept(void)
{
    static char byte;
    static struct iovec into = {&byte, 1};
    fd_pair pair = pair_for_this_run();
    tl_sub sub;
    if (!add_for_this_run(tl_sub_make(pair.near, 0, NULL), &sub))
        return false;
    byte = 0;
    CHECK(started(tl_custom(fx.ctx, sub, &op, &custom_recv, &into)));
    ok(tl_loop_run_once(fx.loop, 0));
    SPARED(put(pair.far, "x"));
    TURN_UNTIL(!tl_op_in_flight(&op));
    if (!ok(last.error))
        return false;
    CHECK(last.bytes == 1 && byte == 'x');

    int listener;
    SPARED(listener = make_called_listener());
    if (!add_for_this_run(tl_sub_make(listener, 0, NULL), &sub))
        return false;
    accepted = 0;
    CHECK(started(tl_custom(fx.ctx, sub, &op, &custom_accepts, NULL)));
    TURN_UNTIL(accepted == 3 || !tl_op_in_flight(&op));
    return ok(last.error);
}

SWEEP(custom_operations, receive_and_accept)

static tl_trace *trace;
static tl_metrics *metrics;
static test_folder folder;
static int saved;

static void on_saved(tl_ctx *ctx UNUSED, void *arg UNUSED, int error)
{
    saved = error;
    finished();
}

static bool observe(void)
{
    char path[PATH_MAX];
    SYS(snprintf(path, sizeof path, "%s/trace", folder.path));
    tl_sub sub;
    calls = 0;
    if (!ok(tl_trace_new(64, &trace)) || !ok(tl_trace_join(fx.ctx, trace, "loop")) ||
        !ok(tl_metrics_start(fx.ctx, &metrics)) ||
        !add_for_this_run(tl_sub_make(eventfd_for_this_run(1), TL_READ, count_and_pause), &sub))
        return false;
    TURN_UNTIL(calls);
    saved = 1;
    if (!started(tl_trace_save(fx.ctx, path, on_saved, NULL)))
        return false;
    TURN_UNTIL(saved <= 0);
    return ok(saved);
}

static void stop_observing(void)
{
    CHECK(tl_trace_leave(fx.ctx) == 0 && tl_metrics_stop(fx.ctx) == 0);
    tl_trace_release(trace);
    tl_metrics_release(metrics);
    trace = NULL;
    metrics = NULL;
}

TEST_EACH(metrics_and_a_saved_trace, FAULT_KIND_COUNT)
{
    folder = make_folder();
    sweep((scenario){observe, stop_observing}, (fault_kind)_i);
}

/* A kernel without NAPI has the loop spin without it. */
static int open_wrapped_loop(tl_loop **loop, bool with_napi)
{
    static tl_wrapped room;
    tl_epoll_opts epoll = tl_epoll_defaults();
    tl_io_uring_opts ring = fx.ring;
    epoll.busy_poll_us = ring.napi_us = with_napi ? 20 : 0;
    tl_loop_opts opts = variant_opts();
    opts.backend = tl_wrap(variant.backend(), tl_injector(), NULL, &room);
    opts.backend_opts = backend_is("epoll")      ? &epoll.base
                        : backend_is("io_uring") ? &ring.base
                                                 : NULL;
    opts.flags = TL_SHARE_THREAD;
    opts.spin_ns = 100 * TL_USEC;
    int error = tl_loop_new(&opts, loop);
    return error == -EOPNOTSUPP && with_napi ? open_wrapped_loop(loop, false) : error;
}

static bool spin_on_a_wrapped_loop(void)
{
    static char bytes[64];
    tl_loop *loop;
    if (!ok(open_wrapped_loop(&loop, true)))
        return false;
    tl_ctx *ctx = tl_loop_ctx(loop);
    fd_pair pair = pair_for_this_run();
    tl_sub_opts opts = tl_sub_make(pair.near, 0, NULL);
    tl_sub sub;
    bool reached = ok(tl_loop_run_once(loop, 50 * TL_USEC)) && ok(tl_add(ctx, &opts, &sub, NULL)) &&
                   started(tl_send(ctx, sub, &op, bytes, sizeof bytes, 0));
    TURN_LOOP_UNTIL(loop, !tl_op_in_flight(&op));
    CHECK(tl_loop_free(loop) == 0);
    return reached && ok(last.error) && last.bytes == sizeof bytes;
}

SWEEP(a_wrapped_loop_that_spins, spin_on_a_wrapped_loop)
