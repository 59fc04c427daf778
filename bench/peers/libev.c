/* libev on epoll, with watchers embedded in the caller's objects and ev_timer_again for timeouts.
 */
#include "bench/scenarios/dispatch.h"
#include "bench/scenarios/timers.h"

#ifdef HAVE_LIBEV
#include <ev.h>

static struct ev_loop *new_loop(void)
{
    struct ev_loop *loop = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
    if (!loop)
        fail("ev_loop_new failed");
    return loop;
}

static ev_tstamp seconds(int64_t ns)
{
    return (ev_tstamp)ns * 1e-9;
}

typedef struct {
    ev_io io;
    source source;
} watcher;

static void on_source(struct ev_loop *loop, ev_io *io, int events)
{
    (void)loop, (void)events;
    source_ready(&((watcher *)io)->source);
}

static void dispatch(dispatch_load *load)
{
    struct ev_loop *loop = new_loop();
    watcher *watchers = NEW(watcher, load->count);
    for (size_t i = 0; i < load->count; i++) {
        watchers[i].source = load->sources[i];
        ev_io_init(&watchers[i].io, on_source, load->sources[i].fd, EV_READ);
        ev_io_start(loop, &watchers[i].io);
    }
    ev_run(loop, 0);
}

static ev_timer *timers;

static void set_timeout(struct ev_loop *loop, ev_timer *timer, int64_t delay_ns)
{
    timer->repeat = seconds(delay_ns);
    ev_timer_again(loop, timer);
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    rearmed_timer_fired(ev_userdata(loop), (size_t)(timer - timers));
    set_timeout(loop, timer, IDLE_TIMEOUT_NS);
}

static void on_activity(struct ev_loop *loop, ev_io *io, int events)
{
    (void)io, (void)events;
    rearm_load *load = ev_userdata(loop);
    const rearm *end = load->batch + next_rearms(load);
    for (const rearm *r = load->batch; r < end; r++)
        set_timeout(loop, &timers[r->timer], r->delay_ns);
}

static void rearm_timers(rearm_load *load)
{
    struct ev_loop *loop = new_loop();
    ev_set_userdata(loop, load);
    timers = NEW(ev_timer, load->count);
    for (ev_timer *timer = timers; timer < timers + load->count; timer++) {
        ev_init(timer, on_timeout);
        set_timeout(loop, timer, IDLE_TIMEOUT_NS);
    }
    ev_io activity;
    ev_io_init(&activity, on_activity, load->fd, EV_READ);
    ev_io_start(loop, &activity);
    ev_run(loop, 0);
}

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    ticked(timer->data);
    ev_now_update(loop);
    set_timeout(loop, timer, TICK_NS);
}

static void lateness(lateness_load *load)
{
    struct ev_loop *loop = new_loop();
    ev_timer timer = {.data = load};
    ev_init(&timer, on_tick);
    set_timeout(loop, &timer, TICK_NS);
    ev_run(loop, 0);
}

const peer libev_peer = {
    .name = "libev", .dispatch = dispatch, .rearm = rearm_timers, .lateness = lateness};
#endif
