/* Trying many seeds at once. Workers take them in order, and every seed below a failure is seen
 * through, so the result does not depend on how many workers there are. */
#include "backends/sim/search/search.h"

struct sweep {
    const tl_sim_search_opts *search;
    _Atomic uint64_t next, end; /* indexes of seeds; `end` comes down to the first failure */
    _Atomic uint64_t passed, digest;
    atomic_flag has_unsupported;
    char unsupported[sizeof((struct run_record *)0)->unsupported];
    struct worker workers[];
};

static bool take_seed(struct sweep *sweep, struct worker *worker)
{
    uint64_t index = sweep->next++;
    worker->seed_index = index;
    return index < sweep->end;
}

static void try_seeds(struct worker *worker, void *arg)
{
    struct sweep *sweep = arg;
    const struct run_record *record = &worker->record;
    while (record->verdict == TL_SIM_PASSED && take_seed(sweep, worker)) {
        struct run run = {sweep->search, .seed = sweep->search->first_seed + worker->seed_index};
        worker->is_in_run = true;
        tl__sim_run_here(&run, &worker->record);
        worker->is_in_run = false;
        sweep->passed += record->verdict == TL_SIM_PASSED;
        sweep->digest += mix(run.seed, record->digest);
        if (record->unsupported[0] && !atomic_flag_test_and_set(&sweep->has_unsupported))
            memcpy(sweep->unsupported, record->unsupported, sizeof sweep->unsupported);
    }
}

/* The worker that has the lowest failure so far, or NULL. It stops those that are past that. */
static const struct worker *first_failure(struct sweep *sweep, size_t count)
{
    const struct worker *first = NULL;
    for (const struct worker *at = sweep->workers; at < sweep->workers + count; at++)
        if (!at->pid && at->record.verdict != TL_SIM_PASSED &&
            (!first || at->seed_index < first->seed_index))
            first = at;
    if (first)
        sweep->end = first->seed_index;
    for (size_t i = 0; first && i < count; i++)
        if (sweep->workers[i].seed_index > first->seed_index)
            tl__sim_worker_kill(&sweep->workers[i]);
    return first;
}

static const struct worker *await_workers(struct sweep *sweep, size_t count)
{
    const tl_sim_search_opts *search = sweep->search;
    struct progress progress = tl__sim_progress_begin(search);
    while (tl__sim_workers_watch(sweep->workers, count, search->patience_ns)) {
        (void)first_failure(sweep, count);
        tl__sim_progress_show(&progress, "%" PRIu64 " of %" PRIu64 " seeds",
                              (uint64_t)sweep->passed, search->seeds);
    }
    tl__sim_progress_end(&progress);
    return first_failure(sweep, count);
}

int tl__sim_sweep(const tl_sim_search_opts *search, tl_sim_finding *out, struct run_record *record)
{
    size_t jobs = MIN(search->jobs, search->seeds), count = 0;
    size_t size = sizeof(struct sweep) + jobs * sizeof(struct worker);
    struct sweep *sweep = map_shared(size);
    if (!sweep)
        return -ENOMEM;
    sweep->search = search;
    sweep->end = search->seeds;
    int error = 0;
    while (count < jobs &&
           !(error = tl__sim_worker_start(&sweep->workers[count], -1, try_seeds, sweep)))
        count++;

    const struct worker *failed = count ? await_workers(sweep, count) : NULL;
    *out = (tl_sim_finding){.passed = sweep->end, .digest = failed ? 0 : sweep->digest};
    if (failed) {
        copy_record(record, &failed->record);
        out->verdict = record->verdict;
        out->seed = search->first_seed + failed->seed_index;
    }
    if (sweep->unsupported[0])
        (void)fprintf(search->out, "%s: %s cannot be simulated, and got EOPNOTSUPP.\n",
                      search->name, sweep->unsupported);
    (void)munmap(sweep, size);
    return count ? 0 : error;
}
