/* Timers.
 *
 * The usual fate of a timer is to be postponed, again and again, and never to fire. So postponing
 * only writes down the new deadline. The timer keeps its too early place in the heap, and is moved
 * only if that time comes. */
#include "core/sources/timer.h"

#include "core/base/metrics.h"
#include "core/sources/source.h"

/* All that postponing touches, kept apart from the timers so that it is one cache miss. They are in
 * an array by slot. */
struct setting {
    uint64_t id; /* 0 once stopped */
    int64_t deadline;
    uint64_t order;
    int64_t placed; /* node.deadline, or TL_DEADLINE_NEVER if it is not in the heap */
};

struct timer {
    struct source source;
    bool in_heap;
    struct heap_node node; /* never later than its setting */
    struct link due;       /* on the list of those that fire in this turn */
    int64_t period;        /* 0 for a one-off */
    tl_timer_fn *on_tick;
};

static struct setting *setting_of(const tl_ctx *ctx, const struct timer *timer)
{
    return &ctx->timers.settings[ids_slot(timer->source.name.id)];
}

static void unschedule(tl_ctx *ctx, struct timer *timer)
{
    if (timer->in_heap)
        tl__heap_remove(&ctx->timers.heap, &timer->node);
    else if (list_linked(&timer->due))
        list_remove(&timer->due);
    timer->in_heap = false;
    setting_of(ctx, timer)->placed = TL_DEADLINE_NEVER;
}

static void place(tl_ctx *ctx, struct timer *timer)
{
    struct setting *setting = setting_of(ctx, timer);
    unschedule(ctx, timer);
    timer->node.deadline = setting->placed = setting->deadline;
    timer->node.order = setting->order;
    tl__heap_insert(&ctx->timers.heap, &timer->node);
    timer->in_heap = true;
    note_change(ctx);
}

static inline void schedule(tl_ctx *ctx, struct setting *setting, int64_t deadline)
{
    if (deadline == TL_FOREVER)
        deadline = TL_DEADLINE_NEVER;
    setting->deadline = deadline;
    setting->order = ++ctx->timers.heap.last_order;
    if (unlikely(deadline <= setting->placed))
        place(ctx,
              container_of(ids_find(&ctx->timers.ids, setting->id), struct timer, source.name));
}

static void stop(tl_ctx *ctx, struct dependant *dependant)
{
    struct timer *timer = container_of(dependant, struct timer, source.dependant);
    if (timer->source.stopped)
        return;
    timer->source.stopped = true;
    unschedule(ctx, timer);
    setting_of(ctx, timer)->id = 0;
    tl__ids_remove(&ctx->timers.ids, &timer->source.name);
}

static const struct dependant_kind timer_kind = {.stop = stop, .finish = tl__source_finish};

/* The first timer, if it is due by `time`. */
static struct timer *first_by(tl_ctx *ctx, int64_t time)
{
    while (ctx->timers.heap.first && ctx->timers.heap.first->deadline <= time) {
        struct timer *timer = container_of(ctx->timers.heap.first, struct timer, node);
        if (timer->node.order == setting_of(ctx, timer)->order)
            return timer;
        place(ctx, timer);
    }
    return NULL;
}

int64_t tl__timers_next(tl_ctx *ctx, int64_t exact_until)
{
    (void)first_by(ctx, exact_until);
    return ctx->timers.heap.first ? ctx->timers.heap.first->deadline : TL_DEADLINE_NEVER;
}

static void fire(tl_ctx *ctx, struct timer *timer, int64_t now)
{
    struct source *source = &timer->source;
    tl_tick tick = {.timer = {source->name.id}, .deadline = timer->node.deadline};
    if (unlikely(ctx->instruments.metrics))
        tl__histogram_add(&ctx->instruments.metrics->histograms[TL_HISTOGRAM_TIMER],
                          tick.deadline > 0 ? read_clock(ctx) - tick.deadline : 0);
    if (timer->period) {
        uint64_t late = (uint64_t)now - (uint64_t)tick.deadline;
        tick.missed = late / (uint64_t)timer->period;
        tick.deadline = now - (int64_t)(late % (uint64_t)timer->period);
        schedule(ctx, setting_of(ctx, timer), time_add(tick.deadline, timer->period));
    }
    ctx->callbacks++;
    source_enter(source);
    TIMED(ctx, TL_CALLBACK_TIMER, box_sub(source->dependant.owner), timer->on_tick,
          timer->on_tick(ctx, source->arg, &tick));
    if (!timer->in_heap)
        stop(ctx, &source->dependant);
    source_leave(ctx, source);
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
    tl__sources_close(ctx, &ctx->timers.ids);
}

static int reserve_setting(tl_ctx *ctx)
{
    uint32_t slot = ctx->timers.ids.used; /* no new timer's is higher, but for the very first's */
    if (slot < ctx->timers.settings_capacity)
        return 0;
    struct setting *slots = tl__grow(ctx, ctx->timers.settings, &ctx->timers.settings_capacity,
                                     slot + 1, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    ctx->timers.settings = slots;
    return 0;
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
    struct source_opts made = {.ids = &ctx->timers.ids,
                               .kind = &timer_kind,
                               .size = sizeof(struct timer),
                               .arg = opts.arg,
                               .on_drop = opts.on_drop,
                               .owner = opts.owner};
    struct source *source;
    if ((error = reserve_setting(ctx)) || (error = tl__source_new(ctx, &made, &source)))
        return error;
    struct timer *timer = container_of(source, struct timer, source);
    timer->on_tick = opts.on_tick;
    timer->period = period;
    *setting_of(ctx, timer) = (struct setting){.id = source->name.id, .placed = TL_DEADLINE_NEVER};
    schedule(ctx, setting_of(ctx, timer), deadline);
    if (id)
        id->bits = source->name.id;
    return 0;
}

static int64_t after(tl_ctx *ctx, int64_t delay_ns)
{
    return delay_ns == TL_FOREVER ? TL_FOREVER : time_add(tl_clock(ctx), delay_ns);
}

int tl_timer_at(tl_ctx *ctx, const tl_timer_opts *opts, int64_t deadline, tl_timer *timer)
{
    return set(ctx, opts, deadline, 0, timer);
}

int tl_timer_after(tl_ctx *ctx, const tl_timer_opts *opts, int64_t delay_ns, tl_timer *timer)
{
    return delay_ns < TL_FOREVER ? -EINVAL : set(ctx, opts, after(ctx, delay_ns), 0, timer);
}

int tl_timer_every(tl_ctx *ctx, const tl_timer_opts *opts, int64_t period_ns, tl_timer *timer)
{
    if (period_ns <= 0)
        return -EINVAL;
    return set(ctx, opts, after(ctx, period_ns), period_ns, timer);
}

/* Aligned so that postponing a timer runs from two cache lines, wherever the linker puts it. */
__attribute__((aligned(64))) int tl_timer_rearm_at(tl_ctx *ctx, tl_timer timer, int64_t deadline)
{
    if (!on_thread(ctx))
        return -EPERM;
    uint32_t slot = ids_slot(timer.bits);
    if (!slot || slot >= ctx->timers.settings_capacity ||
        ctx->timers.settings[slot].id != timer.bits)
        return -ENOENT;
    schedule(ctx, &ctx->timers.settings[slot], deadline);
    return 0;
}

int tl_timer_rearm_after(tl_ctx *ctx, tl_timer timer, int64_t delay_ns)
{
    return delay_ns < TL_FOREVER ? -EINVAL : tl_timer_rearm_at(ctx, timer, after(ctx, delay_ns));
}

int tl_timer_cancel(tl_ctx *ctx, tl_timer timer)
{
    struct source *source;
    int error = find_source(ctx, &ctx->timers.ids, timer.bits, &source);
    if (!error)
        tl__source_end(ctx, source);
    return error;
}
