/* Timers.
 *
 * The usual fate of a timer is to be postponed, again and again, and never to fire. So postponing
 * only writes down the new deadline. The timer keeps its too early place in the heap, and is moved
 * if it ever comes to the top. */
#include <thinloop/timer.h>

#include "core/routine.h"
#include "core/turn.h"

struct timer {
    struct routine routine;
    bool in_heap;
    int64_t deadline;
    uint64_t order;
    struct heap_node node; /* never later than the two above */
    struct link due;       /* on the list of those that fire in this turn */
    int64_t period;        /* 0 for a one-off */
    tl_timer_fn *on_tick;
};

static struct timer *timer_of(struct routine *routine)
{
    return container_of(routine, struct timer, routine);
}

static void unschedule(tl_ctx *ctx, struct timer *timer)
{
    if (timer->in_heap)
        tl__heap_remove(&ctx->timer_heap, &timer->node);
    else if (list_linked(&timer->due))
        list_remove(&timer->due);
    timer->in_heap = false;
}

static void move_in_heap(tl_ctx *ctx, struct timer *timer)
{
    unschedule(ctx, timer);
    timer->node.deadline = timer->deadline;
    timer->node.order = timer->order;
    tl__heap_insert(&ctx->timer_heap, &timer->node);
    timer->in_heap = true;
    note_change(ctx);
}

static inline void schedule(tl_ctx *ctx, struct timer *timer, int64_t deadline)
{
    timer->deadline = deadline;
    timer->order = ++ctx->timer_heap.last_order;
    if (unlikely(!timer->in_heap || deadline < timer->node.deadline))
        move_in_heap(ctx, timer);
}

static void stop(tl_ctx *ctx, struct owned *owned)
{
    struct routine *routine = container_of(owned, struct routine, owned);
    if (routine->stopped)
        return;
    routine->stopped = true;
    unschedule(ctx, timer_of(routine));
    tl__ids_remove(&ctx->timers, &routine->name);
}

static const struct owned_kind timer_kind = {.stop = stop, .finish = tl__routine_finish};

/* The timer that is truly first, if its place in the heap is no later than `limit`. */
static struct timer *first_by(tl_ctx *ctx, int64_t limit)
{
    while (ctx->timer_heap.first && ctx->timer_heap.first->deadline <= limit) {
        struct timer *timer = container_of(ctx->timer_heap.first, struct timer, node);
        if (timer->node.order == timer->order)
            return timer;
        move_in_heap(ctx, timer);
    }
    return NULL;
}

int64_t tl__timers_next(tl_ctx *ctx)
{
    struct timer *timer = first_by(ctx, TL_WAIT_FOREVER);
    return timer ? timer->deadline : TL_WAIT_FOREVER;
}

static void fire(tl_ctx *ctx, struct timer *timer, int64_t now)
{
    struct routine *routine = &timer->routine;
    tl_tick tick = {.timer = {routine->name.id}, .deadline = timer->deadline};
    if (timer->period) {
        uint64_t late = (uint64_t)now - (uint64_t)timer->deadline;
        tick.missed = late / (uint64_t)timer->period;
        tick.deadline = now - (int64_t)(late % (uint64_t)timer->period);
        schedule(ctx, timer, time_add(tick.deadline, timer->period));
    }
    ctx->callbacks++;
    routine_enter(routine);
    TIMED(ctx, TL_CALLBACK_TIMER, box_sub(routine->owned.owner), timer->on_tick,
          timer->on_tick(ctx, routine->arg, &tick));
    if (!timer->in_heap)
        stop(ctx, &routine->owned);
    routine_leave(ctx, routine);
}

void tl__timers_run(tl_ctx *ctx)
{
    /* All are taken out before any fires, so that one that re-arms itself waits for a new turn. */
    int64_t now = tl_now(ctx);
    struct link due;
    list_init(&due);
    for (struct timer *timer; (timer = first_by(ctx, now));) {
        unschedule(ctx, timer);
        list_append(&due, &timer->due);
    }
    for (struct link *link; (link = list_pop(&due));)
        fire(ctx, container_of(link, struct timer, due), now);
}

void tl__timers_close(tl_ctx *ctx)
{
    tl__routines_close(ctx, &ctx->timers);
}

static int set(tl_ctx *ctx, const tl_timer_opts *given, int64_t deadline, int64_t period,
               tl_timer *id)
{
    tl_timer_opts opts;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&opts, sizeof opts, given)))
        return error;
    if (!opts.on_tick)
        return -EINVAL;
    struct routine_opts made = {.ids = &ctx->timers,
                                .kind = &timer_kind,
                                .size = sizeof(struct timer),
                                .arg = opts.arg,
                                .on_drop = opts.on_drop,
                                .owner = opts.owner};
    struct routine *routine;
    if ((error = tl__routine_new(ctx, &made, &routine)))
        return error;
    struct timer *timer = timer_of(routine);
    timer->on_tick = opts.on_tick;
    timer->period = period;
    schedule(ctx, timer, deadline);
    if (id)
        id->bits = routine->name.id;
    return 0;
}

int tl_timer_at(tl_ctx *ctx, const tl_timer_opts *opts, int64_t deadline, tl_timer *timer)
{
    return set(ctx, opts, deadline, 0, timer);
}

int tl_timer_after(tl_ctx *ctx, const tl_timer_opts *opts, int64_t delay_ns, tl_timer *timer)
{
    return delay_ns < 0 ? -EINVAL : set(ctx, opts, time_add(tl_clock(ctx), delay_ns), 0, timer);
}

int tl_timer_every(tl_ctx *ctx, const tl_timer_opts *opts, int64_t period_ns, tl_timer *timer)
{
    if (period_ns <= 0)
        return -EINVAL;
    return set(ctx, opts, time_add(tl_clock(ctx), period_ns), period_ns, timer);
}

int tl_timer_rearm_at(tl_ctx *ctx, tl_timer timer, int64_t deadline)
{
    struct routine *routine;
    int error = find_routine(ctx, &ctx->timers, timer.bits, &routine);
    if (!error)
        schedule(ctx, timer_of(routine), deadline);
    return error;
}

int tl_timer_rearm_after(tl_ctx *ctx, tl_timer timer, int64_t delay_ns)
{
    return delay_ns < 0 ? -EINVAL
                        : tl_timer_rearm_at(ctx, timer, time_add(tl_clock(ctx), delay_ns));
}

int tl_timer_cancel(tl_ctx *ctx, tl_timer timer)
{
    struct routine *routine;
    int error = find_routine(ctx, &ctx->timers, timer.bits, &routine);
    if (!error)
        tl__routine_end(ctx, routine);
    return error;
}
