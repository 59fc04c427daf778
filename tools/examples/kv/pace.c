#include "tools/examples/kv/pace.h"

#include <sys/param.h>

/* One write takes up to 1 MiB in up to 1,024 pieces, and a lent message may be two pieces. Half of
 * that for each turn lets a subscriber that has fallen behind catch up. */
enum {
    MOST_PER_TURN = 512 * 1024,
    LEAST_LENT_COST = 2048,
};

static size_t cost_of(size_t size)
{
    return size < TL_LEND_MIN ? size : MAX(size, LEAST_LENT_COST);
}

bool pace_has_room(const pace *self)
{
    return self->held + self->owed < self->per_turn;
}

static void pay(tl_ctx *ctx, tl_task *task, int status)
{
    pace *self = task->arg;
    if (status < 0)
        return;
    bool had_room = pace_has_room(self);
    self->owed -= MIN(self->owed, self->per_turn);
    if (self->owed > 0)
        tl_defer(ctx, (tl_sub){0}, task);
    if (!had_room && pace_has_room(self))
        self->on_room(ctx, self);
}

void pace_hold(pace *self, size_t size)
{
    self->held += cost_of(size);
}

void pace_release(tl_ctx *ctx, pace *self, size_t size)
{
    self->held -= cost_of(size);
    self->owed += cost_of(size);
    tl_defer(ctx, (tl_sub){0}, &self->pay); /* -EBUSY if it is queued already, which will do */
}

/* A turn's worth stays well below a subscriber's cap, however small the limit. */
void pace_init(pace *self, size_t limit, pace_room_fn *on_room)
{
    *self = (pace){.per_turn = MIN(limit / 64, MOST_PER_TURN),
                   .pay = tl_task_make(pay, self),
                   .on_room = on_room};
}
