#include "core/net/conn/spares.h"

#define REVIEW_PERIOD TL_SEC

/* With the inputs, these make under 9 MiB. */
static const size_t bases[TL__SPARE_INPUT] = {
    [TL__SPARE_SEGMENT] = 32,
    [TL__SPARE_MEDIUM_BLOCK] = 128,
    [TL__SPARE_LARGE_BLOCK] = 64,
    [TL__SPARE_OUTPUT] = 256,
    [TL__SPARE_VECTORS] = 4,
    [TL__SPARE_WIRE] = 256,
    [TL__SPARE_FILE_BLOCK] = 1,
    [TL__SPARE_SMALL_DATAGRAM_BLOCK] = 32,
    [TL__SPARE_MEDIUM_DATAGRAM_BLOCK] = 4,
    [TL__SPARE_LARGE_DATAGRAM_BLOCK] = 3,
    [TL__SPARE_BUFFER] = 64,
};

enum {
    INPUT_BASE_BYTES = 256 * 1024, /* of each size */
    MOST_PER_CONNECTION = 64 * 1024,
};

void tl__spares_init(tl_ctx *ctx, tl__spares *spares)
{
    *spares = (tl__spares){.ctx = ctx};
    for (tl__spare_kind kind = 0; kind < TL__SPARE_INPUT; kind++)
        spares->stacks[kind] = (tl__spare_stack){.base = bases[kind], .per_connection = true};
    size_t size = (size_t)1 << TL__LEAST_INPUT_SHIFT;
    for (tl__spare_kind kind = TL__SPARE_INPUT; kind < TL__SPARE_KINDS; kind++, size *= 2)
        spares->stacks[kind] = (tl__spare_stack){.base = INPUT_BASE_BYTES / size,
                                                 .per_connection = size <= MOST_PER_CONNECTION};
}

static void trim(const tl__spares *spares, tl__spare_stack *stack, size_t count)
{
    while (stack->count > count)
        tl_dealloc(spares->ctx, spare_pop(stack));
}

/* The loop has cancelled the timer by now. */
void tl__spares_free(tl__spares *spares)
{
    for (tl__spare_kind kind = 0; kind < TL__SPARE_KINDS; kind++)
        trim(spares, &spares->stacks[kind], 0);
}

/* Twice what the last period used is kept, so that a load that wavers allocates nothing either. */
static void review(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    tl__spares *spares = arg;
    spares->timing = false;
    for (tl__spare_kind kind = 0; kind < TL__SPARE_KINDS; kind++) {
        tl__spare_stack *stack = &spares->stacks[kind];
        size_t wanted = 2 * (stack->most - stack->least);
        trim(spares, stack, wanted > stack->base ? wanted : stack->base);
        if (stack->earned > wanted)
            stack->earned = wanted;
        stack->least = stack->most = stack->count;
        stack->turned_away = 0;
        spares->timing |= stack->count > stack->base || stack->earned;
    }
    (void)tl_timer_rearm_after(ctx, tick->timer, spares->timing ? REVIEW_PERIOD : TL_FOREVER);
}

static bool keep_under_review(tl__spares *spares)
{
    if (spares->timing)
        return true;
    tl_timer_opts opts = tl_timer_make(review, spares);
    int error = spares->timer.bits
                    ? tl_timer_rearm_after(spares->ctx, spares->timer, REVIEW_PERIOD)
                    : tl_timer_after(spares->ctx, &opts, REVIEW_PERIOD, &spares->timer);
    return spares->timing = !error;
}

static size_t allowance(const tl__spares *spares, const tl__spare_stack *stack)
{
    return stack->base + stack->earned + (stack->per_connection ? spares->conns : 0);
}

void *tl__spares_take(tl__spares *spares, tl__spare_kind kind, size_t size)
{
    tl__spare_stack *stack = &spares->stacks[kind];
    if (stack->first)
        return spare_pop(stack);
    if (stack->turned_away) {
        stack->turned_away--;
        stack->earned++;
    }
    return tl_alloc(spares->ctx, size);
}

bool tl__spares_have_room(tl__spares *spares, tl__spare_stack *stack)
{
    if (!keep_under_review(spares))
        return false;
    bool has_room = stack->count < allowance(spares, stack);
    stack->turned_away += !has_room;
    return has_room;
}

void tl__spares_add_conn(tl__spares *spares)
{
    spares->conns++;
}

void tl__spares_remove_conn(tl__spares *spares)
{
    spares->conns--;
    for (tl__spare_kind kind = 0; spares->timing && kind < TL__SPARE_KINDS; kind++) {
        tl__spare_stack *stack = &spares->stacks[kind];
        if (!spares->conns)
            stack->earned = stack->turned_away = 0;
        trim(spares, stack, allowance(spares, stack));
    }
}
