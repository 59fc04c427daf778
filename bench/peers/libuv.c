/* libuv, whose errors are negative errno values too. */
#include "bench/peers/locked_queue.h"
#include "bench/scenarios/dispatch.h"
#include "bench/scenarios/timers.h"

#ifdef HAVE_LIBUV
#include "bench/peers/libuv.h"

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
    libuv_run();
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
    libuv_run();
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
    libuv_run();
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
    libuv_run();
}

const peer libuv_peer = {.name = "libuv",
                         .dispatch = dispatch,
                         .post = post,
                         .rearm = rearm_timers,
                         .lateness = lateness,
                         .read_file = libuv_read_file,
                         .commit = libuv_commit,
                         .open_file = libuv_open_file,
                         .echo = libuv_echo,
                         .reply = libuv_reply,
                         .fan_out = libuv_fan_out,
                         .send_file = libuv_send_file,
                         .echo_datagrams = libuv_echo_datagrams,
                         .burst = libuv_burst};
#endif
