/* Deferred and posted tasks: each called exactly once, in order, and in the right turn. */
#include <errno.h>
#include <stdlib.h>

#include "tests/model/model.h"

static struct task {
    struct life life;
    tl_task *real; /* freed in its call, so that a later touch shows */
    uint64_t turn; /* in which it is to run */
    bool posted;
} tasks[8];

static void check_due(const struct task *task)
{
    enter_stage(TASKS);
    REQUIRE(is_live(&task->life) && !world.freeing);
    REQUIRE(world.turn == task->turn);
    foreach (struct task, other, tasks)
        if (is_live(&other->life) && other->posted == task->posted)
            REQUIRE(other->life.serial >= task->life.serial);
}

static void on_task(tl_ctx *ctx, tl_task *real, int status)
{
    struct task *task = real->arg;
    note("task %d: %d", (int)(task - tasks), status);
    REQUIRE(ctx == world.ctx && task->life.state == LIVE && task->real == real);
    if (status == 0) {
        check_due(task);
    } else {
        EXPECT(status, -ECANCELED);
        REQUIRE(!is_live(&task->life) || world.freeing);
        world.cancellations++;
    }
    free(real);
    struct life life = task->life;
    task->life.state = GONE;
    world.cancelled_tasks += status != 0;
    act_in_callback(&life);
    world.cancelled_tasks -= status != 0;
}

static int queue_real(const struct task *task, const struct sub *owner)
{
    int result;
    WITHOUT_ALLOCATING(result = task->posted ? tl_remote_post(world.remote, task->real)
                                             : tl_defer(world.ctx, id_of(owner), task->real));
    return result;
}

static void queue(bool posted, struct sub *owner)
{
    struct task *task = ANY(tasks);
    if (task->life.state == LIVE) {
        if (!expected_error(owner) && task->posted == posted)
            EXPECT(queue_real(task, owner), -EBUSY);
        return;
    }
    note("%s task %d: owner %d", posted ? "post" : "defer", (int)(task - tasks),
         owner ? (int)(owner - world.subs) : -1);
    uint64_t turn = world.turn + (world.stage == OUTSIDE || world.stage >= TASKS);
    *task = (struct task){born(owner), malloc(sizeof(tl_task)), turn, posted};
    REQUIRE(task->real);
    *task->real = tl_task_make(on_task, task);
    int expected = posted && world.freeing ? -EPIPE : expected_error(owner);
    EXPECT(queue_real(task, owner), expected);
    if (expected) {
        free(task->real);
        task->life.state = GONE;
    }
}

void defer_task(void)
{
    queue(false, any_owner());
}

void post_task(void)
{
    queue(true, NULL);
}

void wake_loop(void)
{
    note("wake");
    EXPECT(tl_remote_wake(world.remote), world.freeing ? -EPIPE : 0);
}

/* Those not yet called that `owner` has, or that have none. */
int tasks_of(const struct sub *owner)
{
    int count = 0;
    foreach (struct task, task, tasks)
        count += task->life.state == LIVE && task->life.owner == owner;
    return count;
}

void check_tasks_ran(void)
{
    foreach (struct task, task, tasks)
        REQUIRE(!is_live(&task->life) || task->turn > world.turn);
}

bool task_owed(void)
{
    foreach (struct task, task, tasks)
        if (is_live(&task->life))
            return true;
    return false;
}
