#include "backends/sim/world/fiber.h"
#include "backends/sim/world/world.h"

/* Alarms. */

void tl__sim_alarm_cancel(tl_sim *sim, struct alarm *alarm)
{
    if (is_set(alarm))
        tl__heap_remove(&sim->alarms, &alarm->node);
    alarm->ring = NULL;
}

void tl__sim_alarm_set(tl_sim *sim, struct alarm *alarm, int64_t time, alarm_fn *ring)
{
    tl__sim_alarm_cancel(sim, alarm);
    if (time == NEVER)
        return;
    alarm->node.deadline = MAX(time, sim->now);
    alarm->node.order = ++sim->alarms.last_order;
    alarm->ring = ring;
    tl__heap_insert(&sim->alarms, &alarm->node);
}

static void advance_clock(tl_sim *sim, int64_t time)
{
    if (time <= sim->now)
        return;
    sim->scheduler.turns_at_this_time = 0;
    sim->now = time;
}

static void ring_first(tl_sim *sim)
{
    struct alarm *alarm = container_of(sim->alarms.first, struct alarm, node);
    alarm_fn *ring = alarm->ring;
    tl__sim_alarm_cancel(sim, alarm);
    advance_clock(sim, alarm->node.deadline);
    _Atomic uint64_t *count = &sim->chronicle.record->alarms_rung;
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    ring(alarm);
}

/* The life of a thread. */

static void switch_to(tl_sim *sim, struct thread *next)
{
    struct thread *last = sim->scheduler.running;
    sim->scheduler.running = next;
    tl_thread_state_swap(&next->state, &last->state);
    tl__sim_fiber_switch(last->fiber, next->fiber);
}

static void stop_waiting(struct thread *thread)
{
    tl__sim_alarm_cancel(thread->sim, &thread->alarm);
    list_leave(&thread->queue);
    thread->is_waiting = false;
}

static void retire(struct thread *thread)
{
    stop_waiting(thread);
    list_remove(&thread->of_host);
    list_append(&thread->sim->scheduler.spare, &thread->of_host);
}

void tl__sim_thread_vanish(tl_sim *sim)
{
    switch_to(sim, &sim->scheduler.scenario);
    abort();
}

static void run_thread(void)
{
    tl_sim *sim = tl_sim_current();
    struct thread *self = sim->scheduler.running;
    self->run(self->arg);
    retire(self);
    tl__sim_thread_vanish(sim);
}

void tl__sim_thread_start(tl_sim_host *host, tl_thread_fn *run, void *arg)
{
    tl_sim *sim = host->sim;
    struct link *spare = list_pop(&sim->scheduler.spare);
    struct thread *thread =
        spare ? container_of(spare, struct thread, of_host) : NEW(struct thread);
    assert(thread != sim->scheduler.running);
    *thread = (struct thread){.sim = sim,
                              .host = host,
                              .fiber = spare ? thread->fiber : tl__sim_fiber_new(run_thread),
                              .state.runtime = &sim->runtime,
                              .run = run,
                              .arg = arg};
    tl__sim_fiber_rewind(thread->fiber);
    list_append(&host->threads, &thread->of_host);
    list_append(&sim->scheduler.runnable, &thread->queue);
}

void tl__sim_threads_end(tl_sim_host *host)
{
    FOR_EACH (struct thread, thread, &host->threads, of_host)
        retire(thread);
}

void tl__sim_threads_open(tl_sim *sim)
{
    struct scheduler *self = &sim->scheduler;
    self->scenario =
        (struct thread){.sim = sim, .fiber = tl__sim_fiber_adopt(), .state.runtime = &sim->runtime};
    self->running = &self->scenario;
    list_init(&self->runnable);
    list_init(&self->sleepers);
    list_init(&self->spare);
    tl_thread_state_swap(&self->scenario.state, &self->outside);
}

void tl__sim_threads_close(tl_sim *sim)
{
    struct scheduler *self = &sim->scheduler;
    FOR_EACH (struct thread, thread, &self->spare, of_host) {
        tl__sim_fiber_free(self->scenario.fiber, thread->fiber);
        free(thread);
    }
    tl__sim_fiber_free(self->scenario.fiber, self->scenario.fiber);
    tl_thread_state_swap(&self->outside, &self->scenario.state);
}

/* Waking. */

void tl__sim_wake(struct thread *thread)
{
    if (!thread->is_waiting)
        return;
    stop_waiting(thread);
    list_append(&thread->sim->scheduler.runnable, &thread->queue);
}

static void on_deadline(struct alarm *alarm)
{
    tl__sim_wake(container_of(alarm, struct thread, alarm));
}

void tl__sim_wake_soon(struct thread *thread)
{
    if (!thread->is_waiting)
        return;
    struct dice *dice = thread->host ? &thread->host->dice : &thread->sim->users_dice;
    int64_t time = thread->sim->now + roll_magnitude(dice, TL_USEC, 64 * TL_USEC);
    if (!is_set(&thread->alarm) || time < thread->alarm.node.deadline)
        tl__sim_alarm_set(thread->sim, &thread->alarm, time, on_deadline);
}

void tl__sim_wake_all_on(tl_sim *sim, const void *key)
{
    FOR_EACH (struct thread, thread, &sim->scheduler.sleepers, queue) {
        if (thread->key == key) {
            thread->key = NULL;
            tl__sim_wake_soon(thread);
        }
    }
}

/* The scheduler. */

/* What the scenario is waiting for, beside being woken. */
struct goal {
    bool heeds_failure;
    tl_sim_condition_fn *condition; /* optional */
    void *arg;
    bool has_held;
};

static bool is_reached(const tl_sim *sim, struct goal *goal)
{
    return (goal->heeds_failure && has_failed(&sim->chronicle)) || goal->has_held ||
           (goal->has_held = goal->condition && goal->condition(goal->arg));
}

/* A fault that is still to be drawn does not count, nor does the limit of a condition. */
static bool is_stuck(const tl_sim *sim, const struct goal *goal)
{
    const struct heap_node *first = sim->alarms.first;
    return !first ||
           (goal->condition && first == &sim->scheduler.scenario.alarm.node && !first->child);
}

/* Returns false if it is stuck. A fault comes ahead of the alarms of its time, and one that is
 * drawn in vain leaves no mark, so that a run from its list of faults is the same run. */
static bool schedule(tl_sim *sim, struct goal *goal)
{
    struct scheduler *self = &sim->scheduler;
    for (bool has_changed = true; !has_changed || !is_reached(sim, goal);) {
        struct link *link = list_pop(&self->runnable);
        has_changed = true;
        if (link == &self->scenario.queue)
            return true;
        if (link) {
            switch_to(sim, container_of(link, struct thread, queue));
        } else if (is_stuck(sim, goal)) {
            return false;
        } else if (sim->faults.next_time <= sim->alarms.first->deadline) {
            advance_clock(sim, sim->faults.next_time);
            has_changed = tl__sim_faults_strike(sim);
        } else {
            ring_first(sim);
        }
    }
    return true;
}

static bool wait_for(tl_sim *sim, int64_t deadline, struct goal *goal)
{
    struct scheduler *self = &sim->scheduler;
    struct thread *thread = self->running;
    thread->is_waiting = true;
    tl__sim_alarm_set(sim, &thread->alarm, deadline, on_deadline);
    if (thread != &self->scenario) {
        switch_to(sim, &self->scenario);
        return true;
    }
    self->is_scheduling = true;
    bool has_moved = schedule(sim, goal);
    self->is_scheduling = false;
    stop_waiting(thread);
    return has_moved;
}

bool tl__sim_wait(tl_sim *sim, int64_t deadline)
{
    return wait_for(sim, deadline, &(struct goal){0});
}

int tl__sim_sleep_on(tl_sim *sim, const void *key, int64_t deadline)
{
    struct thread *self = sim->scheduler.running;
    self->key = key;
    self->asleep_since = sim->now;
    list_append(&sim->scheduler.sleepers, &self->queue);
    /* The library's blocking calls have no way to fail like this. */
    if (!tl__sim_wait(sim, deadline)) {
        tl__sim_conclude(sim, TL_SIM_DEADLOCK, "the scenario waits for ever for another thread");
        (void)fprintf(stderr, "thinloop: %s\n", sim->chronicle.record->why);
        abort();
    }
    return self->key ? -ETIMEDOUT : 0;
}

int tl_sim_run(tl_sim *sim, int64_t span_ns)
{
    struct goal goal = {.heeds_failure = true};
    if (span_ns < 0)
        return -EINVAL;
    if (sim->scheduler.is_scheduling && sim->scheduler.running == &sim->scheduler.scenario)
        return -EBUSY;
    int64_t end = MIN(end_of(sim, span_ns), NEVER - 1);
    bool had_failed = has_failed(&sim->chronicle);
    (void)wait_for(sim, end, &goal);
    if (had_failed) /* so that a scenario which watches the clock comes to its end */
        advance_clock(sim, end);
    return has_failed(&sim->chronicle) ? -ECANCELED : 0;
}

/* Threads that wait for each other are a deadlock, though other hosts' timers keep the world going.
 */
static void explain_stall(tl_sim *sim, bool is_stuck, int64_t limit_ns)
{
    const struct thread *blocked = NULL;
    FOR_EACH (struct thread, thread, &sim->scheduler.sleepers, queue)
        if (!blocked && !is_set(&thread->alarm) &&
            (is_stuck || sim->now - thread->asleep_since >= limit_ns / 2))
            blocked = thread;
    if (blocked)
        tl__sim_conclude(sim, TL_SIM_DEADLOCK,
                         "the condition never came true, and a thread of %s waits for another",
                         blocked->host->name);
    else if (is_stuck)
        tl__sim_conclude(sim, TL_SIM_DEADLOCK,
                         "the condition never came true, and nothing is left to happen");
    else
        tl__sim_conclude(sim, TL_SIM_LIVELOCK, "the condition did not come true within %s",
                         tl__sim_span_name(limit_ns, &(struct span_text){0}));
}

int tl_sim_run_until(tl_sim *sim, tl_sim_condition_fn *condition, void *arg, int64_t limit_ns)
{
    if (!condition || limit_ns < TL_FOREVER)
        return -EINVAL;
    if (sim->scheduler.is_scheduling)
        return -EBUSY;
    struct goal goal = {.heeds_failure = true, .condition = condition, .arg = arg};
    bool has_moved = wait_for(sim, end_of(sim, limit_ns), &goal);
    if (!is_reached(sim, &goal))
        explain_stall(sim, !has_moved, limit_ns);
    return has_failed(&sim->chronicle) ? -ECANCELED : 0;
}
