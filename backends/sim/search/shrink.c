/* Shrinking a failure, by delta debugging on its list of faults.
 *
 * Taking a fault away changes the timing of all that follows, so a bug may be missed by a hair
 * although the fault had no part in it. A smaller list that passes is therefore tried again with
 * the rest of its faults nudged. Unless a run hangs, a seed always shrinks alike.
 */
#include "backends/sim/search/search.h"

enum {
    BUDGET = 8000,        /* of runs */
    COST_OF_A_HANG = 100, /* in runs */
    NUDGES = 24,
    MANY_NUDGES = 160,
    FEW_FAULTS = 2, /* a story with so few is short enough */
    MOST_KEPT = 8,
    MOST_TO_NUDGE = 128, /* faults in a list */
};

struct shrinker {
    struct run run;
    struct worker *worker;
    struct run_record *best;
    struct fault_list *plan;
    struct progress progress;
    struct dice dice;
    int budget;
    int error;
};

/* A run's record has only the faults that came about, so it may be shorter than the plan. */
static bool still_fails(struct shrinker *self)
{
    if (self->budget <= 0 || self->error)
        return false;
    const struct run_record *record = &self->worker->record;
    int64_t patience_ns =
        self->run.search->patience_ns / (self->best->verdict == TL_SIM_HUNG ? 10 : 1);
    self->error = tl__sim_run_apart(&self->run, -1, patience_ns, self->worker);
    self->budget -=
        self->worker->still_for >= patience_ns / 20 && self->worker->is_in_run ? COST_OF_A_HANG : 1;
    tl__sim_progress_show(&self->progress, "shrinking, with %zu faults left",
                          self->best->faults.count);
    if (self->error || record->verdict != self->best->verdict ||
        record->signature != self->best->signature)
        return false;
    copy_record(self->best, record);
    return true;
}

/* Plans the best list without its faults of `kinds` from `start` up to `end`. Returns whether there
 * were any. */
static bool plan_without(struct shrinker *self, uint32_t kinds, size_t start, size_t end)
{
    const struct fault_list *best = &self->best->faults;
    self->plan->count = 0;
    for (size_t i = 0; i < best->count; i++)
        if (i < start || i >= end || !(best->all[i].kind & kinds))
            self->plan->all[self->plan->count++] = best->all[i];
    return self->plan->count < best->count;
}

/* Moves a fault and all later ones, keeping their order, and may give it new dice. Most often that
 * is the one at `gap`, after those that have been taken away. */
static void nudge(struct shrinker *self, size_t gap)
{
    struct dice *dice = &self->dice;
    struct fault_list *plan = self->plan;
    size_t first = one_in(dice, 2) ? MIN(gap, plan->count - 1) : roll(dice, plan->count);
    int64_t most = self->run.search->fault_interval_ns / 4;
    int64_t shift =
        one_in(dice, 2) ? roll_between(dice, 0, most) : roll_magnitude(dice, TL_USEC, most);
    if (one_in(dice, 2))
        shift = -MIN(shift, plan->all[first].time - (first ? plan->all[first - 1].time : 0));
    if (one_in(dice, 4))
        plan->all[first].dice = (uint32_t)roll(dice, UINT32_MAX);
    for (size_t i = first; i < plan->count; i++)
        plan->all[i].time += shift;
}

/* A longer span is a wider target for the faults after it. */
static void widen(struct shrinker *self)
{
    struct fault *fault = &self->plan->all[roll(&self->dice, self->plan->count)];
    fault->span = MAX(fault->span, MIN(4 * fault->span, self->run.search->fault_interval_ns));
}

static bool can_remove(struct shrinker *self, uint32_t kinds, size_t start, size_t end, int nudges)
{
    for (int tries = 0; tries <= nudges && plan_without(self, kinds, start, end); tries++) {
        if (tries && !self->plan->count)
            break;
        if (tries)
            nudge(self, start);
        if (tries % 2)
            widen(self);
        if (still_fails(self))
            return true;
    }
    return false;
}

/* From the end, where a removal disturbs the least. */
static void remove_ranges(struct shrinker *self, int nudges)
{
    const struct fault_list *best = &self->best->faults;
    for (size_t size = best->count; size; size = size > 1 ? (size + 1) / 2 : 0)
        for (size_t end = best->count; end; end = MIN(end - MIN(end, size), best->count))
            (void)can_remove(self, TL_SIM_ALL_FAULTS, end - MIN(end, size), end, nudges);
}

static void remove_faults(struct shrinker *self, int nudges)
{
    for (size_t before = SIZE_MAX; self->best->faults.count < before;) {
        before = self->best->faults.count;
        for (uint32_t kind = 1; kind & KNOWN_FAULTS; kind *= 2)
            (void)can_remove(self, kind, 0, SIZE_MAX, NUDGES);
        remove_ranges(self, before <= MOST_TO_NUDGE ? nudges : 0);
    }
}

/* The cause is mostly near the end, and what comes before it has only set the timing. */
static void remove_stubborn_faults(struct shrinker *self)
{
    const struct fault_list *best = &self->best->faults;
    for (size_t before = SIZE_MAX; best->count < before && best->count > FEW_FAULTS;) {
        before = best->count;
        for (size_t kept = 1; kept < MIN(best->count, MOST_KEPT); kept++)
            (void)can_remove(self, TL_SIM_ALL_FAULTS, 0, best->count - kept, MANY_NUDGES);
        for (size_t i = 1; i < best->count && best->count == before && before <= MOST_KEPT; i++)
            (void)can_remove(self, TL_SIM_ALL_FAULTS, i, i + 1, MANY_NUDGES);
        remove_ranges(self, best->count < before ? NUDGES : 0);
    }
}

static void shorten_spans(struct shrinker *self)
{
    for (size_t i = 0; i < self->best->faults.count; i++) {
        do {
            copy_faults(self->plan, &self->best->faults);
            self->plan->all[i].span /= 2;
        } while (self->plan->all[i].span >= TL_MSEC && still_fails(self) &&
                 i < self->best->faults.count);
    }
}

int tl__sim_shrink(const struct run *run, struct worker *worker, struct run_record *failure)
{
    struct shrinker self = {.run = *run,
                            .worker = worker,
                            .best = failure,
                            .plan = must_have(malloc(sizeof *self.plan)),
                            .progress = tl__sim_progress_begin(run->search),
                            .dice = {run->seed},
                            .budget = BUDGET};
    self.run.plan = self.plan;
    remove_faults(&self, 0);
    remove_faults(&self, NUDGES);
    remove_stubborn_faults(&self);
    shorten_spans(&self);
    tl__sim_progress_end(&self.progress);
    free(self.plan);
    return self.error;
}
