/* libevent without locks, with persistent events, its queue for a common timeout, its precise timer
 * where lateness is measured, and bufferevents for TCP. */
#include "bench/scenarios/client.h"
#include "bench/scenarios/dispatch.h"
#include "bench/scenarios/timers.h"

#ifdef HAVE_LIBEVENT
#include <event2/buffer.h>
#include <event2/event.h>
#include <string.h>

#include "bench/peers/libevent.h"

static struct event_base *new_base(int flags)
{
    /* libev exports functions with libevent's names, and the first on the link line wins. */
    if (strcmp(event_get_version(), LIBEVENT_VERSION) != 0)
        fail("version %s answers for libevent: link it before libev", event_get_version());
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV | flags);
    struct event_base *base = event_base_new_with_config(config);
    if (!base)
        fail("event_base_new_with_config failed");
    event_config_free(config);
    return base;
}

static struct timeval timeval_of(int64_t ns)
{
    return (struct timeval){ns / TL_SEC, ns % TL_SEC / TL_USEC};
}

static void on_source(int fd, short events, void *s)
{
    (void)fd, (void)events;
    source_ready(s);
}

static void dispatch(dispatch_load *load)
{
    struct event_base *base = new_base(0);
    for (source *s = load->sources; s < load->sources + load->count; s++)
        SYS(event_add(event_new(base, s->fd, EV_READ | EV_PERSIST, on_source, s), NULL));
    SYS(event_base_dispatch(base));
}

static struct {
    rearm_load *load;
    struct event **timers;
    const struct timeval *common;
} idle;

static void on_timeout(int fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct event **timer = arg;
    rearmed_timer_fired(idle.load, (size_t)(timer - idle.timers));
    SYS(evtimer_add(*timer, idle.common));
}

static void on_activity(int fd, short events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    const rearm *end = idle.load->batch + next_rearms(idle.load);
    for (const rearm *r = idle.load->batch; r < end; r++) {
        struct timeval delay =
            r->delay_ns == IDLE_TIMEOUT_NS ? *idle.common : timeval_of(r->delay_ns);
        evtimer_add(idle.timers[r->timer], &delay);
    }
}

static void rearm_timers(rearm_load *load)
{
    struct event_base *base = new_base(0);
    struct timeval timeout = timeval_of(IDLE_TIMEOUT_NS);
    idle.load = load;
    idle.timers = NEW(struct event *, load->count);
    idle.common = event_base_init_common_timeout(base, &timeout);
    for (struct event **timer = idle.timers; timer < idle.timers + load->count; timer++) {
        *timer = evtimer_new(base, on_timeout, timer);
        SYS(evtimer_add(*timer, idle.common));
    }
    SYS(event_add(event_new(base, load->fd, EV_READ | EV_PERSIST, on_activity, NULL), NULL));
    SYS(event_base_dispatch(base));
}

static struct event *ticker;

static void set_ticker(void)
{
    struct timeval delay = timeval_of(TICK_NS);
    SYS(event_base_update_cache_time(event_get_base(ticker)));
    SYS(evtimer_add(ticker, &delay));
}

static void on_tick(int fd, short events, void *load)
{
    (void)fd, (void)events;
    ticked(load);
    set_ticker();
}

static void lateness(lateness_load *load)
{
    struct event_base *base = new_base(EVENT_BASE_FLAG_PRECISE_TIMER);
    ticker = evtimer_new(base, on_tick, load);
    set_ticker();
    SYS(event_base_dispatch(base));
}

static void on_input(struct bufferevent *stream, void *arg)
{
    (void)arg;
    SYS(bufferevent_write_buffer(stream, bufferevent_get_input(stream)));
}

static void on_end(struct bufferevent *stream, short events, void *arg)
{
    (void)events, (void)arg;
    bufferevent_free(stream);
}

void libevent_echo(struct bufferevent *stream, bufferevent_event_cb on_event)
{
    bufferevent_setcb(stream, on_input, NULL, on_event, NULL);
    SYS(bufferevent_set_max_single_read(stream, BLOCK_SIZE));
    SYS(bufferevent_set_max_single_write(stream, BLOCK_SIZE));
    SYS(bufferevent_enable(stream, EV_READ));
}

void libevent_serve(int listener, evconnlistener_cb accepted)
{
    struct event_base *base = new_base(EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
    if (!evconnlistener_new(base, accepted, base, 0, 0, listener))
        fail("evconnlistener_new failed");
    SYS(event_base_dispatch(base));
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *from, int size,
                      void *base)
{
    (void)listener, (void)from, (void)size;
    libevent_echo(bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE), on_end);
}

static void echo(int listener)
{
    libevent_serve(listener, on_accept);
}

const peer libevent_peer = {.name = "libevent",
                            .dispatch = dispatch,
                            .rearm = rearm_timers,
                            .lateness = lateness,
                            .echo = echo};
#endif
