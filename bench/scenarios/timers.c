/* What re-arming a timer costs, and how late one fires. */
#include "bench/scenarios/timers.h"

#include <sys/eventfd.h>

#include <thinloop/thinloop.h>

#include "bench/scenarios/scenarios.h"

size_t next_rearms(rearm_load *load)
{
    if (load->awaiting_tick)
        return 0;
    if (pace_step(&load->pace, REARMS_PER_TURN)) {
        load->awaiting_tick = true;
        load->batch[0].delay_ns = 1;
        return 1;
    }
    uint64_t random = load->random;
    for (rearm *r = load->batch; r < load->batch + REARMS_PER_TURN; r++) {
        *r = (rearm){random_below(&random, load->count), IDLE_TIMEOUT_NS};
        if (load->random_delays)
            r->delay_ns += random_below(&random, 60000) * TL_MSEC;
    }
    load->random = random;
    return REARMS_PER_TURN;
}

void rearmed_timer_fired(rearm_load *load, size_t timer)
{
    if (!load->awaiting_tick || timer != load->batch[0].timer)
        fail("timer %zu fired out of turn", timer);
    load->awaiting_tick = false;
    pace_round_done(&load->pace);
}

static rearm_load *make_rearm_load(const experiment *e)
{
    static rearm_load load;
    load = (rearm_load){
        .count = scaled(e->size),
        .fd = SYS(eventfd(1, EFD_CLOEXEC)),
        .random_delays = e->variant,
        .pace = pace_make(e->size > 1000 ? 15 * TL_MSEC : TL_MSEC, 4 * TL_MSEC),
    };
    return &load;
}

static void rearm_on_peer(const subject *self)
{
    self->peer->rearm(make_rearm_load(self->experiment));
}

static struct {
    rearm_load *load;
    tl_timer *timers;
} idle;

static void on_idle_timeout(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    rearmed_timer_fired(idle.load, (size_t)((tl_timer *)arg - idle.timers));
    MUST(tl_timer_rearm_after(ctx, tick->timer, IDLE_TIMEOUT_NS));
}

static void on_activity(tl_ctx *ctx, void *self, const tl_event *event)
{
    (void)self, (void)event;
    const rearm *end = idle.load->batch + next_rearms(idle.load);
    for (const rearm *r = idle.load->batch; r < end; r++) {
        int error = tl_timer_rearm_at(ctx, idle.timers[r->timer], tl_now(ctx) + r->delay_ns);
        if (error)
            checked_code(error, "tl_timer_rearm_at");
    }
}

static void rearm_on_thinloop(const subject *self)
{
    idle.load = make_rearm_load(self->experiment);
    idle.timers = NEW(tl_timer, idle.load->count);
    tl_loop *loop = open_loop(self, 0);
    for (tl_timer *timer = idle.timers; timer < idle.timers + idle.load->count; timer++) {
        tl_timer_opts opts = tl_timer_make(on_idle_timeout, timer);
        MUST(tl_timer_after(tl_loop_ctx(loop), &opts, IDLE_TIMEOUT_NS, timer));
    }
    tl_sub_opts activity = tl_sub_make(idle.load->fd, TL_READ, on_activity);
    MUST(tl_add(tl_loop_ctx(loop), &activity, NULL, NULL));
    MUST(tl_loop_run(loop));
}

void ticked(lateness_load *load)
{
    if (load->due != 0)
        load->late_ns[load->count++] = (double)(now_ns() - load->due);
    if (load->count == scaled(TICKS_PER_ROUND)) {
        ROUND_DONE(quantile(load->late_ns, load->count, 0.5),
                   quantile(load->late_ns, load->count, 0.99));
        load->count = 0;
    }
    load->due = now_ns() + TICK_NS;
}

static void tick_on_peer(const subject *self)
{
    self->peer->lateness(&(lateness_load){0});
}

static void on_tick(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    lateness_load *load = arg;
    ticked(load);
    if (load->count > 0 && load->late_ns[load->count - 1] < 0)
        fail("a timer fired early");
    MUST(tl_timer_rearm_after(ctx, tick->timer, TICK_NS));
}

/* The variant is whether to spin. */
static void tick_on_thinloop(const subject *self)
{
    tl_loop *loop = open_loop(self, self->variant ? TL_FOREVER : 0);
    lateness_load load = {0};
    tl_timer_opts opts = tl_timer_make(on_tick, &load);
    MUST(tl_timer_after(tl_loop_ctx(loop), &opts, TICK_NS, NULL));
    MUST(tl_loop_run(loop));
}

static void add_libraries(experiment *to, subject_fn *run)
{
    add_peer(to, &libev_peer, run);
    add_peer(to, &libevent_peer, run);
    add_peer(to, &libuv_peer, run);
}

static void plan_rearm(size_t timers, bool random_delays)
{
    static const figure rearming = {"timers",
                                    "Time to re-arm a random one of N timers, to the same "
                                    "timeout or to a random one"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("rearm-%s%zu", random_delays ? "random-" : "", timers), "ns",
                     &rearming}},
        .seconds = timers < 1000000 ? 5 : 10,
        .rounds = timers > 1000 ? 4 : 8,
        .size = timers,
        .variant = random_delays,
    });
    add_libraries(e, rearm_on_peer);
    add_subject(e, (subject){labelled("thinloop"), .run = rearm_on_thinloop});
}

static void plan(void)
{
    static const size_t sizes[] = {1000, 100000, 1000000};
    for (size_t i = 0; i < 2 * COUNT(sizes); i++)
        plan_rearm(sizes[i % COUNT(sizes)], i >= COUNT(sizes));

    static const figure lateness = {NULL, "How late a timer of 100 µs fires"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("lateness-p50"), "ns", &lateness},
                    {labelled("lateness-p99"), "ns", &lateness}},
        .seconds = 15,
        .rounds = 2,
    });
    add_libraries(e, tick_on_peer);
    add_backends(e, "", tick_on_thinloop, false);
    add_subject(e, (subject){labelled("spin"), tick_on_thinloop, .variant = true});
}

static const target targets[] = {
    {"timers/rearm-1000/thinloop", "libev", 1.0},
    {"timers/rearm-1000000/thinloop", "libev", 1.0},
    {"timers/lateness-p50/spin", NULL, 2000},
    {0},
};

const scenario timers_scenario = {
    .name = "timers",
    .summary = "re-arming, and lateness",
    .plan = plan,
    .targets = targets,
};
