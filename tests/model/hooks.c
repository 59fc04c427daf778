/* Hooks: at their points of every turn, oldest first. */
#include <errno.h>

#include "tests/model/model.h"

static struct hook {
    struct life life;
    tl_hook id;
    uint32_t phases;
    uint32_t seen;   /* the phases in which it has run this turn */
    uint32_t missed; /* and those that it was added too late for */
} hooks[4];

static enum stage stage_of(tl_phase phase)
{
    return phase == TL_PHASE_BEFORE_WAIT   ? BEFORE_WAIT
           : phase == TL_PHASE_END_OF_TURN ? END_OF_TURN
                                           : WAITING;
}

static void check_once_and_in_order(const struct hook *hook, tl_phase phase)
{
    /* One that a poll hook adds is in time for the flush, unless that was in a spin. */
    REQUIRE(!((hook->seen | (hook->missed & ~TL_PHASE_FLUSH)) & phase));
    foreach (struct hook, other, hooks)
        if (is_live(&other->life) && other->life.serial > hook->life.serial)
            REQUIRE(!(other->seen & phase));
}

static bool on_phase(tl_ctx *ctx, void *arg, tl_phase phase)
{
    struct hook *hook = arg;
    if (!(hook->seen & phase))
        note("hook %d in phase %d", (int)(hook - hooks), (int)phase);
    REQUIRE(ctx == world.ctx && is_live(&hook->life) && (hook->phases & phase) && !world.freeing);
    enter_stage(stage_of(phase));
    if (phase & (TL_PHASE_BEFORE_WAIT | TL_PHASE_FLUSH | TL_PHASE_END_OF_TURN))
        check_once_and_in_order(hook, phase);
    /* Acting in each round of a spin would make the program depend on the machine's speed. */
    if (!(hook->seen & phase)) {
        hook->seen |= phase;
        act_in_callback(&hook->life);
    }
    return false;
}

static void on_drop(tl_ctx *ctx, void *arg)
{
    struct hook *hook = arg;
    note("drop hook %d", (int)(hook - hooks));
    EXPECT(tl_hook_delete(ctx, hook->id), -ENOENT);
    act_in_drop(&hook->life);
}

static uint32_t phases_begun(void)
{
    if (world.stage == OUTSIDE)
        return 0;
    return TL_PHASE_BEFORE_WAIT | (world.stage >= WAITING ? TL_PHASE_POLL | TL_PHASE_FLUSH : 0) |
           (world.stage == END_OF_TURN ? TL_PHASE_END_OF_TURN : 0);
}

void add_hook(void)
{
    struct hook *hook = ANY(hooks);
    struct sub *owner = any_owner();
    if (hook->life.state != GONE)
        return;
    uint32_t phases = (1 + (uint32_t)below(15)) | (one_in(3) ? TL_PHASE_FLUSH : 0);
    tl_hook_opts opts = tl_hook_make(phases, on_phase, hook);
    opts.on_drop = on_drop;
    opts.owner = id_of(owner);
    note("add hook %d: phases %#x, owner %d", (int)(hook - hooks), phases,
         owner ? (int)(owner - world.subs) : -1);
    tl_hook id;
    EXPECT(tl_hook_add(world.ctx, &opts, &id), expected_error(owner));
    if (!expected_error(owner))
        *hook = (struct hook){born(owner), id, phases, 0, phases_begun()};
}

void delete_hook(void)
{
    struct hook *hook = ANY(hooks);
    if (world.freeing || is_live(&hook->life) != (hook->life.state == LIVE))
        return;
    note("delete hook %d", (int)(hook - hooks));
    if (!is_live(&hook->life)) {
        EXPECT(tl_hook_delete(world.ctx, hook->id), -ENOENT);
        return;
    }
    uint64_t serial = hook->life.serial;
    bool held = hook->life.running;
    hook->life.state = DYING;
    EXPECT(tl_hook_delete(world.ctx, hook->id), 0);
    check_ended(&hook->life, serial, held);
}

/* Those not yet dropped that `owner` has, or that have none. */
int hooks_of(const struct sub *owner)
{
    int count = 0;
    foreach (struct hook, hook, hooks)
        count += hook->life.state != GONE && hook->life.owner == owner;
    return count;
}

void check_hooks_ran(uint32_t phases)
{
    foreach (struct hook, hook, hooks) {
        if (is_live(&hook->life))
            EXPECT(hook->phases & phases & ~(hook->seen | hook->missed), 0);
        hook->seen = hook->missed = 0;
    }
}

void forget_hooks(void)
{
    foreach (struct hook, hook, hooks)
        *hook = (struct hook){0};
}
