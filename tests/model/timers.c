/* Timers: never early, in order, and over exactly once. */
#include <errno.h>

#include "tests/model/model.h"

#define HOUR (3600 * TL_SEC)

static struct timer {
    struct life life;
    tl_timer id;
    int64_t deadline, period;
    uint64_t order;       /* in which it was set */
    uint64_t set_in_turn; /* among whose timers it was set, or 0 */
    bool set_by_timer, armed;
} timers[8];

static bool ticking;

static int number(const struct timer *timer)
{
    return (int)(timer - timers);
}

/* Long past, with many ties; far off; or, in a program that allows it, soon. */
static int64_t any_deadline(void)
{
    if (one_in(4))
        return tl_clock(world.ctx) + HOUR;
    if (world.real_time && one_in(2))
        return tl_clock(world.ctx) + (int64_t)below(300) * TL_USEC;
    return 1 + (int64_t)below(3);
}

static void arm(struct timer *timer, int64_t deadline)
{
    timer->deadline = deadline;
    timer->order = ++world.serial;
    timer->set_in_turn = world.stage == TIMERS ? world.turn : 0;
    timer->set_by_timer = ticking;
    timer->armed = true;
}

static bool comes_before(const struct timer *a, const struct timer *b)
{
    return a->deadline < b->deadline || (a->deadline == b->deadline && a->order < b->order);
}

static void check_tick(const struct timer *timer, const tl_tick *tick)
{
    REQUIRE(is_live(&timer->life) && timer->armed && !world.freeing);
    REQUIRE(tick->timer.bits == timer->id.bits);
    REQUIRE(timer->period || tick->missed == 0);
    EXPECT(tick->deadline, timer->deadline + (int64_t)tick->missed * timer->period);
    REQUIRE(tick->deadline <= tl_clock(world.ctx));
    REQUIRE(!timer->set_by_timer || timer->set_in_turn != world.turn);
    foreach (struct timer, other, timers)
        if (is_live(&other->life) && other->armed && !other->period && !timer->period &&
            other->set_in_turn != world.turn)
            REQUIRE(!comes_before(other, timer));
}

static void on_tick(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    struct timer *timer = arg;
    note("tick of timer %d", number(timer));
    REQUIRE(ctx == world.ctx);
    enter_stage(TIMERS);
    check_tick(timer, tick);
    ticking = true;
    timer->armed = false;
    if (timer->period)
        arm(timer, tick->deadline + timer->period);
    act_in_callback(&timer->life);
    ticking = false;
    if (!timer->armed)
        timer->life.state = DYING;
}

static void on_drop(tl_ctx *ctx, void *arg)
{
    struct timer *timer = arg;
    note("drop timer %d", number(timer));
    EXPECT(tl_timer_cancel(ctx, timer->id), -ENOENT);
    act_in_drop(&timer->life);
}

void set_timer(void)
{
    struct timer *timer = ANY(timers);
    struct sub *owner = any_owner();
    if (timer->life.state != GONE)
        return;
    tl_timer_opts opts = tl_timer_make(on_tick, timer);
    opts.on_drop = on_drop;
    opts.owner = id_of(owner);
    int64_t deadline = any_deadline();
    int64_t period = !one_in(4) ? 0 : world.real_time ? 200 * TL_USEC : 1;
    note("set timer %d: period %d, owner %d", number(timer), (int)period,
         owner ? (int)(owner - world.subs) : -1);
    tl_timer id;
    EXPECT(period ? tl_timer_every(world.ctx, &opts, period, &id)
                  : tl_timer_at(world.ctx, &opts, deadline, &id),
           expected_error(owner));
    if (expected_error(owner))
        return;
    if (period) /* so that the model knows its ticks exactly */
        EXPECT(tl_timer_rearm_at(world.ctx, id, deadline), 0);
    *timer = (struct timer){.life = born(owner), .id = id, .period = period};
    arm(timer, deadline);
}

/* One whose id is surely live or surely stale. */
static struct timer *any_timer(void)
{
    struct timer *timer = ANY(timers);
    return !world.freeing && is_live(&timer->life) == (timer->life.state == LIVE) ? timer : NULL;
}

void rearm_timer(void)
{
    struct timer *timer = any_timer();
    if (!timer)
        return;
    int64_t deadline = any_deadline();
    note("re-arm timer %d", number(timer));
    WITHOUT_ALLOCATING(EXPECT(tl_timer_rearm_at(world.ctx, timer->id, deadline),
                              is_live(&timer->life) ? 0 : -ENOENT));
    arm(timer, deadline);
}

static void cancel(struct timer *timer)
{
    note("cancel timer %d", number(timer));
    if (!is_live(&timer->life)) {
        EXPECT(tl_timer_cancel(world.ctx, timer->id), -ENOENT);
        return;
    }
    uint64_t serial = timer->life.serial;
    bool held = timer->life.running;
    timer->life.state = DYING;
    EXPECT(tl_timer_cancel(world.ctx, timer->id), 0);
    check_ended(&timer->life, serial, held);
}

void cancel_timer(void)
{
    struct timer *timer = any_timer();
    if (timer)
        cancel(timer);
}

void quiesce_timers(void)
{
    foreach (struct timer, timer, timers)
        if (is_live(&timer->life) && timer->period)
            cancel(timer);
}

/* Those not yet dropped that `owner` has, or that have none. */
int timers_of(const struct sub *owner)
{
    int count = 0;
    foreach (struct timer, timer, timers)
        count += timer->life.state != GONE && timer->life.owner == owner;
    return count;
}

bool timer_owed(void)
{
    int64_t horizon = tl_clock(world.ctx) + HOUR / 2;
    foreach (struct timer, timer, timers) {
        bool paid = timer->period && timer->set_in_turn > world.owed_since;
        if (is_live(&timer->life) && timer->armed && timer->deadline < horizon && !paid)
            return true;
    }
    return false;
}

void forget_timers(void)
{
    foreach (struct timer, timer, timers)
        *timer = (struct timer){0};
}
