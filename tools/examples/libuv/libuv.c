/* thinloop inside a libuv loop. libuv does the sleeping and takes the signals; thinloop runs an
 * echo server. Three handles join them, whatever the inner loop holds. */
#include <signal.h>
#include <stdlib.h>

#include <uv.h>

#include "tools/examples/service/service.h"

typedef struct {
    tl_loop *loop;
    uv_prepare_t before_sleep;
    uv_poll_t readable;
    uv_timer_t timeout;
} embedding;

static void run_turn(const embedding *self)
{
    example_check(tl_loop_run_once(self->loop, 0), "the loop failed");
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)events;
    example_check(status, "cannot watch the loop"); /* libuv's errors are negative errno too */
    run_turn(handle->data);
}

static void on_timeout(uv_timer_t *handle)
{
    run_turn(handle->data);
}

/* libuv counts in milliseconds. Rounded down, the last one would be spent spinning. */
static void on_before_sleep(uv_prepare_t *handle)
{
    embedding *self = handle->data;
    int64_t timeout_ns = 0;
    example_check(tl_loop_prepare(self->loop, &timeout_ns), "the loop failed");
    if (timeout_ns == TL_FOREVER)
        uv_timer_stop(&self->timeout);
    else
        uv_timer_start(&self->timeout, on_timeout, ((uint64_t)timeout_ns + TL_MSEC - 1) / TL_MSEC,
                       0);
}

static void embed(embedding *self, uv_loop_t *outer, tl_loop *loop)
{
    self->loop = loop;
    self->before_sleep.data = self->readable.data = self->timeout.data = self;
    example_check(uv_poll_init(outer, &self->readable, tl_loop_fd(loop)), "cannot watch the loop");
    uv_poll_start(&self->readable, UV_READABLE, on_readable);
    uv_timer_init(outer, &self->timeout);
    uv_prepare_init(outer, &self->before_sleep);
    uv_prepare_start(&self->before_sleep, on_before_sleep);
}

/* The rest is an ordinary program of each kind. */

static void echo(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    int error = tl_conn_send(ctx, conn, input->data, input->size);
    tl_buffer_consume(input, input->size);
    if (error < 0)
        tl_conn_abort(ctx, conn, error);
}

/* A client that does not read is held back. */
static void hold(tl_ctx *ctx, void *self, tl_conn conn)
{
    (void)self;
    tl_conn_pause(ctx, conn);
}

static void release(tl_ctx *ctx, void *self, tl_conn conn)
{
    (void)self;
    tl_conn_resume(ctx, conn);
}

static void close_handle(uv_handle_t *handle, void *arg)
{
    (void)arg;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void on_signal(uv_signal_t *handle, int signo)
{
    (void)signo;
    uv_walk(handle->loop, close_handle, NULL);
}

static void stop_on(uv_loop_t *outer, uv_signal_t *handle, int signo)
{
    example_check(uv_signal_init(outer, handle), "cannot watch for signals");
    example_check(uv_signal_start(handle, on_signal, signo), "cannot watch for signals");
}

static void make_inner_loop(example *server)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = server->backend;
    opts.flags = TL_EMBEDDED;
    int error = tl_loop_new(&opts, &server->loop);
    example_check_environment(error);
    example_check(error, "cannot make an embedded loop");
    server->ctx = tl_loop_ctx(server->loop);
    tracing_join_main(&server->tracing, server->ctx);
}

int main(int argc, char **argv)
{
    size_t idle_ms = 0;
    service server = {
        .base.summary = "An echo server on a thinloop that runs inside a libuv loop.",
        .base.port = 7009,
        .base.options = {{.name = "idle",
                          .value = "MS",
                          .help = "close a connection after this much silence (default 0: never)",
                          .number = &idle_ms,
                          .limit = INT32_MAX}},
    };
    example_parse(&server.base, argc, argv);
    make_inner_loop(&server.base);

    uv_loop_t outer;
    uv_signal_t interrupt;
    uv_signal_t terminate;
    embedding inner;
    example_check(uv_loop_init(&outer), "cannot make a libuv loop");
    stop_on(&outer, &interrupt, SIGINT);
    stop_on(&outer, &terminate, SIGTERM);
    embed(&inner, &outer, server.base.loop);

    tl_conn_opts conn = tl_conn_make(echo, NULL);
    conn.on_high_water = hold;
    conn.on_drained = release;
    conn.idle_ns = (int64_t)idle_ms * TL_MSEC;
    service_listen(&server, &conn, NULL);
    uv_run(&outer, UV_RUN_DEFAULT);

    tl_loop_free(server.base.loop); /* only now that libuv has let go of its fd */
    tracing_finish(&server.base.tracing);
    return uv_loop_close(&outer) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
