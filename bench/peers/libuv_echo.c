/* libuv's echo server comes in three forms, all with one shared read buffer. `libuv` is the fastest
 * way to write it, with uv_try_write before anything is queued. `libuv-write` is the more usual,
 * with a uv_write for each read. `libuv-spin` is `libuv` with an idle handle, which is libuv's way
 * to poll without sleeping. */
#include "bench/scenarios/service.h"

#ifdef HAVE_LIBUV
#include <stdlib.h>
#include <string.h>

#include "bench/peers/libuv.h"

/* A write and its bytes, in one allocation. */
typedef struct {
    uv_write_t request;
    char bytes[];
} reply;

static void on_written(uv_write_t *request, int status)
{
    (void)status;
    free(request);
}

static void write_copy(uv_stream_t *stream, const char *bytes, size_t size)
{
    reply *r = malloc(sizeof *r + size);
    if (!r)
        fail("out of memory");
    memcpy(r->bytes, bytes, size);
    MUST(uv_write(&r->request, stream, &(uv_buf_t){r->bytes, size}, 1, on_written));
}

/* bench/count-instructions knows this by name. */
static void on_echo_closed(uv_handle_t *handle)
{
    free(handle);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)handle, (void)suggested;
    static char shared[BLOCK_SIZE];
    *buffer = (uv_buf_t){shared, sizeof shared};
}

static bool tries_first;

static void on_input(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    if (size < 0)
        uv_close((uv_handle_t *)stream, on_echo_closed);
    if (size <= 0)
        return;
    uv_buf_t input = {buffer->base, (size_t)size};
    int result = tries_first ? uv_try_write(stream, &input, 1) : 0;
    size_t sent = result > 0 ? (size_t)result : 0;
    if (sent < input.len)
        write_copy(stream, input.base + sent, input.len - sent);
}

uv_stream_t *libuv_accept(uv_stream_t *listener, int status, uv_read_cb on_read)
{
    checked_code(status, "accept");
    uv_tcp_t *stream = NEW(uv_tcp_t, 1);
    MUST(uv_tcp_init(listener->loop, stream));
    MUST(uv_accept(listener, (uv_stream_t *)stream));
    MUST(uv_read_start((uv_stream_t *)stream, lend_buffer, on_read));
    return (uv_stream_t *)stream;
}

void libuv_serve(int fd, uv_connection_cb on_connection)
{
    uv_tcp_t listener;
    MUST(uv_tcp_init(uv_default_loop(), &listener));
    MUST(uv_tcp_open(&listener, fd));
    MUST(uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection));
    libuv_run();
}

static void accept_to_echo(uv_stream_t *listener, int status)
{
    libuv_accept(listener, status, on_input);
}

static void echo_by_writing(int listener)
{
    libuv_serve(listener, accept_to_echo);
}

void libuv_echo(int listener)
{
    tries_first = true;
    libuv_serve(listener, accept_to_echo);
}

static void on_idle(uv_idle_t *idle)
{
    (void)idle;
}

static void echo_spinning(int listener)
{
    uv_idle_t idle;
    MUST(uv_idle_init(uv_default_loop(), &idle));
    MUST(uv_idle_start(&idle, on_idle));
    libuv_echo(listener);
}

static void on_request(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    if (size > 0)
        work_on_requests((size_t)size);
    on_input(stream, size, buffer);
}

static void accept_to_reply(uv_stream_t *listener, int status)
{
    libuv_accept(listener, status, on_request);
}

void libuv_reply(int listener)
{
    tries_first = true;
    libuv_serve(listener, accept_to_reply);
}

const peer libuv_write_peer = {.name = "libuv-write", .echo = echo_by_writing};
const peer libuv_spin_peer = {.name = "libuv-spin", .echo = echo_spinning};
#endif
