/* What every kind of thing has in common: chance, lifetimes, and acting from a callback. */
#include <errno.h>

#include "tests/model/model.h"

struct world world;

/* SplitMix64. */
size_t below(size_t limit)
{
    uint64_t z = world.random += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return (z ^ (z >> 31)) % limit;
}

bool one_in(size_t n)
{
    return below(n) == 0;
}

struct life born(struct sub *owner)
{
    return (struct life){LIVE, ++world.serial, world.turn, 0, owner};
}

bool is_live(const struct life *life)
{
    return life->state == LIVE && (!life->owner || life->owner->life.state == LIVE);
}

/* A subscriber, live or not, or NULL for no owner. */
struct sub *any_owner(void)
{
    struct sub *sub = ANY(world.subs);
    return sub->id.bits && (is_live(&sub->life) || one_in(4)) ? sub : NULL;
}

tl_sub id_of(const struct sub *owner)
{
    return owner ? owner->id : tl_no_sub();
}

/* The error for starting something against `target`, which may be NULL. */
int expected_error(const struct sub *target)
{
    if (world.freeing)
        return -ESHUTDOWN;
    return target && !is_live(&target->life) ? -ENOENT : 0;
}

/* Only the loop makes such a callback, never a call from another, and a turn never goes back. */
void enter_stage(enum stage stage)
{
    EXPECT(world.depth, 0);
    world.moment++;
    if (world.freeing)
        return;
    REQUIRE(world.stage != OUTSIDE && world.stage <= stage);
    world.stage = stage;
    world.calls += stage == IO || stage == TIMERS || stage == TASKS;
    check_drops_done();
}

static void hold(struct life *life, int change)
{
    if (!life)
        return;
    life->running += change;
    if (life->owner)
        life->owner->life.running += change;
}

void act_in_callback(struct life *life)
{
    REQUIRE(!world.dropped_last);
    bool must_not_allocate = world.must_not_allocate;
    world.must_not_allocate = false;
    world.depth++;
    hold(life, 1);
    while (world.fuel > 0 && !one_in(3)) {
        world.fuel--;
        act();
    }
    hold(life, -1);
    world.depth--;
    world.must_not_allocate = must_not_allocate;

    /* A hook has taken away the reason why this turn may be given all the time it wants. */
    if (world.must_wake && world.stage <= WAITING && !anything_owed())
        EXPECT(tl_remote_wake(world.remote), 0);
}

/* The checks that every on_drop passes, and its actions. */
void act_in_drop(struct life *life)
{
    REQUIRE(life->state != GONE);
    REQUIRE(!is_live(life) || world.freeing);
    REQUIRE(!life->owner || life->owner->life.state != GONE);
    EXPECT(life->running, 0);
    EXPECT(world.drops, 0);
    life->state = DYING;
    world.drops++;
    act_in_callback(life);
    world.drops--;
    life->state = GONE;
}

/* After a delete or a cancel: on_drop has run unless something postpones it. A drop that it caused
 * may have put something new in its place. */
void check_ended(const struct life *life, uint64_t serial, bool held)
{
    bool dropped = life->serial != serial || life->state == GONE;
    if (held || world.drops)
        REQUIRE(!dropped);
    else if (!world.cancelled_tasks && !world.freeing)
        REQUIRE(dropped);
}

static const struct action core_actions[] = {
    {open_file, 8},         {close_file, 2},    {close_duplicate, 1},
    {feed_file, 16},        {drain_file, 3},    {end_input, 1},
    {add_sub, 14},          {modify_sub, 10},   {delete_sub, 5},
    {look_up_sub, 2},       {call_again, 1},    {close_before_delete, 2},
    {disown_fd, 1},         {set_fd, 4},        {set_timer, 4},
    {rearm_timer, 3},       {cancel_timer, 2},  {defer_task, 3},
    {post_task, 2},         {wake_loop, 1},     {add_hook, 2},
    {delete_hook, 1},       {submit_op, 24},    {cancel_op, 6},
    {release_buffer, 3},    {set_user_data, 1}, {submit_storage_op, 8},
    {cancel_storage_op, 2}, {change_spin, 1},   {change_instruments, 1},
    {add_span, 1},
};

void take_action(const struct action *actions, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += actions[i].weight;
    size_t i = 0;
    for (size_t lot = below(total); lot >= actions[i].weight; i++)
        lot -= actions[i].weight;
    actions[i].take();
}

void act(void)
{
    if (world.networked && !one_in(4))
        act_on_net();
    else
        take_action(core_actions, COUNT(core_actions));
}
