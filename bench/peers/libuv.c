/* libuv, whose errors are negative errno values too.
 *
 * Its echo server comes twice, both times with one shared read buffer. `libuv` is the fastest way
 * to write it, with uv_try_write before anything is queued. `libuv-write` is the more usual, with
 * a uv_write for each read. */
#include "bench/peers/locked_queue.h"
#include "bench/scenarios/client.h"
#include "bench/scenarios/dispatch.h"
#include "bench/scenarios/files.h"
#include "bench/scenarios/timers.h"

#ifdef HAVE_LIBUV
#include <stdlib.h>
#include <string.h>
#include <uv.h>

static void run(void)
{
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void watch(uv_poll_t *poll, int fd, uv_poll_cb on_readable)
{
    MUST(uv_poll_init(uv_default_loop(), poll, fd));
    MUST(uv_poll_start(poll, UV_READABLE, on_readable));
}

typedef struct {
    source source;
    uv_poll_t poll;
} watcher;

static void on_source(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    source_ready(poll->data);
}

static void dispatch(dispatch_load *load)
{
    watcher *watchers = NEW(watcher, load->count);
    for (size_t i = 0; i < load->count; i++) {
        watchers[i] = (watcher){load->sources[i], {.data = &watchers[i].source}};
        watch(&watchers[i].poll, load->sources[i].fd, on_source);
    }
    run();
}

static struct {
    alignas(CACHE_LINE_PAIR) uv_async_t async;
} doorbell;

static void on_doorbell(uv_async_t *async)
{
    (void)async;
    locked_queue_run();
}

static void push_and_ring(size_t index)
{
    locked_queue_push(index);
    MUST(uv_async_send(&doorbell.async));
}

static void post(post_load *load)
{
    locked_queue_open(load);
    MUST(uv_async_init(uv_default_loop(), &doorbell.async, on_doorbell));
    start_producer(load, push_and_ring);
    run();
}

/* Rounded up, since it has nothing finer. */
static uint64_t milliseconds(int64_t ns)
{
    return (uint64_t)((ns + TL_MSEC - 1) / TL_MSEC);
}

static uv_timer_t *timers;

static void on_timeout(uv_timer_t *timer)
{
    rearmed_timer_fired(timer->data, (size_t)(timer - timers));
    MUST(uv_timer_start(timer, on_timeout, milliseconds(IDLE_TIMEOUT_NS), 0));
}

static void on_activity(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    rearm_load *load = poll->data;
    const rearm *end = load->batch + next_rearms(load);
    for (const rearm *r = load->batch; r < end; r++)
        uv_timer_start(&timers[r->timer], on_timeout, milliseconds(r->delay_ns), 0);
}

static void rearm_timers(rearm_load *load)
{
    timers = NEW(uv_timer_t, load->count);
    for (uv_timer_t *timer = timers; timer < timers + load->count; timer++) {
        timer->data = load;
        MUST(uv_timer_init(uv_default_loop(), timer));
        MUST(uv_timer_start(timer, on_timeout, milliseconds(IDLE_TIMEOUT_NS), 0));
    }
    uv_poll_t activity = {.data = load};
    watch(&activity, load->fd, on_activity);
    run();
}

static void on_tick(uv_timer_t *timer)
{
    ticked(timer->data);
    uv_update_time(timer->loop);
    MUST(uv_timer_start(timer, on_tick, milliseconds(TICK_NS), 0));
}

static void lateness(lateness_load *load)
{
    uv_timer_t timer = {.data = load};
    MUST(uv_timer_init(uv_default_loop(), &timer));
    on_tick(&timer);
    run();
}

static uv_fs_t reads[READ_DEPTH];

static void on_file_read(uv_fs_t *request);

static void start_read(read_load *load, size_t slot)
{
    uv_buf_t into = uv_buf_init((char *)&load->blocks[slot], READ_SIZE);
    reads[slot].data = load;
    MUST(uv_fs_read(uv_default_loop(), &reads[slot], load->fd, &into, 1, load->offsets[slot],
                    on_file_read));
}

static void on_file_read(uv_fs_t *request)
{
    size_t slot = (size_t)(request - reads);
    read_done(request->data, slot, request->result);
    uv_fs_req_cleanup(request);
    start_read(request->data, slot);
}

static void read_file(read_load *load)
{
    SYS(unsetenv("UV_THREADPOOL_SIZE"));
    if (load->workers)
        SYS(setenv("UV_THREADPOOL_SIZE", labelled("%u", load->workers).text, 1));
    for (size_t slot = 0; slot < READ_DEPTH; slot++)
        start_read(load, slot);
    run();
}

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

static void on_connection(uv_stream_t *listener, int status)
{
    checked_code(status, "accept");
    uv_tcp_t *stream = NEW(uv_tcp_t, 1);
    MUST(uv_tcp_init(listener->loop, stream));
    MUST(uv_accept(listener, (uv_stream_t *)stream));
    MUST(uv_read_start((uv_stream_t *)stream, lend_buffer, on_input));
}

static void echo_by_writing(int fd)
{
    uv_tcp_t listener;
    MUST(uv_tcp_init(uv_default_loop(), &listener));
    MUST(uv_tcp_open(&listener, fd));
    MUST(uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection));
    run();
}

static void echo_by_trying(int fd)
{
    tries_first = true;
    echo_by_writing(fd);
}

const peer libuv_peer = {.name = "libuv",
                         .dispatch = dispatch,
                         .post = post,
                         .rearm = rearm_timers,
                         .lateness = lateness,
                         .read_file = read_file,
                         .echo = echo_by_trying};
const peer libuv_write_peer = {.name = "libuv-write", .echo = echo_by_writing};
#endif
