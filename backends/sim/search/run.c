/* One run of a scenario. */
#include "backends/sim/search/search.h"

static void run_once(const struct run *run, tl_sim_opts opts, struct steps *kept,
                     struct run_record *record)
{
    tl_sim *sim = NULL;
    if (tl__sim_open(&opts, record, run->plan, &sim))
        abort(); /* the search has made a world with these options already */
    sim->chronicle.kept = kept;
    run->search->scenario(sim, run->search->arg);
    (void)tl_sim_free(sim);
}

static void save_trace(tl_trace *trace, const char *path, FILE *story)
{
    FILE *file = fopen(path, "we");
    int error = file ? tl_trace_write(trace, file) : -errno;
    if (file && fclose(file) && !error)
        error = -errno;
    if (error)
        (void)fprintf(story, "The trace cannot be written to %s: %s.\n", path, strerror(-error));
    else
        (void)fprintf(story, "The trace is in %s.\n", path);
    (void)fflush(story);
}

void tl__sim_run_here(const struct run *run, struct run_record *record)
{
    tl_sim_opts opts = tl_sim_make(run->seed);
    opts.without = run->search->without;
    opts.fault_interval_ns = run->search->fault_interval_ns;
    tl_sim_opts told = opts;
    told.story = run->story;
    if (run->trace_path && tl_trace_new(0, &told.trace))
        (void)must_have(NULL);

    struct steps steps = {0};
    bool is_twice = run->search->flags & TL_SIM_TWICE;
    if (is_twice)
        run_once(run, opts, &steps, record);
    steps.is_complete = is_twice;
    if (!is_twice || record->verdict == TL_SIM_PASSED || run->story)
        run_once(run, told, is_twice ? &steps : NULL, record);
    free(steps.all);

    if (told.trace)
        save_trace(told.trace, run->trace_path, run->story);
    tl_trace_release(told.trace);
}
