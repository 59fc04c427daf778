/* A search from its options to its report. */
#include "backends/sim/search/search.h"

#include <sched.h>
#include <unistd.h>

#define DEFAULT_PATIENCE (20 * TL_SEC)
enum {
    DEFAULT_SEEDS = 1000
};

/* What the search works in. It is large, so it is mapped. */
struct workspace {
    struct worker worker;
    struct run_record failure;
    struct fault_list plan;
};

static size_t count_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (size_t)CPU_COUNT(&cpus);
}

/* Returns what is wrong with them, or NULL. */
static const char *complete_opts(tl_sim_search_opts *opts)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    const char *trace_path = secure_getenv("THINLOOP_SIM_TRACE");
    opts->trace_path = trace_path && *trace_path ? trace_path : opts->trace_path;
    opts->seeds = opts->seeds ? opts->seeds : DEFAULT_SEEDS;
    opts->jobs = opts->jobs ? opts->jobs : MIN(count_cpus(), TL_SIM_JOB_LIMIT);
    opts->patience_ns = opts->patience_ns ? opts->patience_ns : DEFAULT_PATIENCE;
    opts->patience_ns = opts->patience_ns == TL_FOREVER ? NEVER : opts->patience_ns;
    if (!opts->name || !*opts->name || opts->name[strspn(opts->name, allowed)])
        return "its name must be made of letters, digits, '-', '_' and '.'";
    if (!opts->scenario)
        return "it has no scenario";
    if (opts->flags & ~(uint64_t)TL_SIM_TWICE || opts->patience_ns < 0)
        return "it has an unknown flag, or a negative patience";
    if (opts->jobs > TL_SIM_JOB_LIMIT)
        return "it may have no more than 1024 jobs";
    if (opts->seeds > INT64_MAX || opts->seeds - 1 > UINT64_MAX - opts->first_seed)
        return "it has too many seeds, or they would pass the largest";
    if (tl_runtime_current())
        return "it cannot be started from inside a world";

    tl_sim_opts world = tl_sim_make(0);
    tl_sim *sim = NULL;
    world.without = opts->without;
    world.fault_interval_ns = opts->fault_interval_ns;
    if (tl_sim_new(&world, &sim))
        return "it names an unknown fault, or its fault interval is not between 1 ms and a year";
    opts->fault_interval_ns = sim->opts.fault_interval_ns;
    (void)tl_sim_free(sim);
    return NULL;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void describe(const struct run_record *record, tl_sim_finding *out)
{
    out->verdict = record->verdict;
    out->faults_left = record->faults.count;
    memcpy(out->why, record->why, sizeof out->why);
}

/* The story goes by way of a file, since `out` may be a stream that a child cannot write to. The
 * program's own output, and a sanitizer's, fall into their places in it. */
static int tell_story(struct run run, struct worker *worker)
{
    FILE *story = tmpfile(), *out = run.search->out;
    if (!story)
        return -errno;
    run.trace_path = run.search->trace_path;
    int error = tl__sim_run_apart(&run, fileno(story), run.search->patience_ns, worker);
    rewind(story);
    for (int byte; (byte = getc(story)) != EOF;)
        (void)putc(byte, out);
    (void)fclose(story);
    tl_sim_verdict verdict = worker->record.verdict;
    if (!error && (verdict == TL_SIM_DIED || verdict == TL_SIM_HUNG))
        (void)fprintf(out, "FAILED: %s\n", worker->record.why);
    if (!error && worker->is_in_run && run.trace_path)
        (void)fputs("There is no trace, since the run never came to its end.\n", out);
    if (!error && verdict == TL_SIM_PASSED)
        (void)fprintf(out, "This time it has passed, so %s decides the run.\n",
                      run.trace_path ? "the trace, or something else besides the seed,"
                                     : "something besides the seed");
    return error;
}

/* Its worker had made other runs before, which a scenario may have kept something of. */
static int confirm(const struct run *run, struct workspace *space)
{
    struct run_record *failure = &space->failure;
    const struct run_record *again = &space->worker.record;
    int error = tl__sim_run_apart(run, -1, run->search->patience_ns, &space->worker);
    if (error || failure->verdict == TL_SIM_UNREPEATABLE ||
        (again->verdict == failure->verdict && again->signature == failure->signature))
        return error;
    char first[sizeof failure->why];
    memcpy(first, failure->why, sizeof first);
    failure->verdict = TL_SIM_UNREPEATABLE;
    (void)snprintf(
        failure->why, sizeof failure->why,
        "it did not fail in the same way in a new process, so something besides the seed "
        "decides the run. The first time: %.380s",
        first);
    return 0;
}

static int report_failure(const tl_sim_search_opts *search, struct workspace *space,
                          tl_sim_finding *out)
{
    struct run run = {search, .seed = out->seed};
    struct run_record *failure = &space->failure;
    size_t drawn = out->faults_drawn = failure->faults.count;
    int error = confirm(&run, space);
    (void)fprintf(search->out, "%s: seed %" PRIu64 " fails: %s\n", search->name, run.seed,
                  failure->why);
    if (!error && failure->verdict != TL_SIM_UNREPEATABLE &&
        !(error = tl__sim_shrink(&run, &space->worker, failure))) {
        run.plan = &failure->faults;
        (void)fprintf(search->out, "It drew %zu fault%s, and still fails with %zu:\n\n", drawn,
                      plural(drawn), failure->faults.count);
        error = tell_story(run, &space->worker);
    }
    describe(failure, out);
    if (failure->verdict == TL_SIM_UNREPEATABLE && !(search->flags & TL_SIM_TWICE)) {
        (void)fputs("Use --twice or TL_SIM_TWICE to find where two runs differ.\n", search->out);
    } else {
        (void)fputs("\nThis repeats it:\n", search->out);
        tl__sim_print_command(&run, run.plan);
    }
    return error ? error : 1;
}

static int repeat_run(const tl_sim_search_opts *search, struct workspace *space,
                      tl_sim_finding *out)
{
    struct run run = {search, search->first_seed, &space->plan, search->out, search->trace_path};
    tl__sim_run_here(&run, &space->failure);
    bool has_passed = space->failure.verdict == TL_SIM_PASSED;
    *out =
        (tl_sim_finding){.passed = has_passed, .seed = run.seed, .faults_drawn = space->plan.count};
    describe(&space->failure, out);
    if (has_passed)
        (void)fprintf(search->out, "%s: that run passes.\n", search->name);
    return !has_passed;
}

static int search_in(tl_sim_search_opts *search, struct workspace *space, tl_sim_finding *out)
{
    int request = tl__sim_read_request(search, &search->first_seed, &space->plan);
    if (request < 0 || request == ONE_RUN)
        return request < 0 ? request : repeat_run(search, space, out);
    search->seeds = request == ONE_SEED ? 1 : search->seeds;
    int result = tl__sim_sweep(search, out, &space->failure);
    if (!result && out->verdict != TL_SIM_PASSED)
        result = report_failure(search, space, out);
    if (result < 0)
        (void)fprintf(search->out, "%s: a process cannot be started: %s.\n", search->name,
                      strerror(-result));
    else if (!result)
        (void)fprintf(search->out,
                      "%s: %" PRIu64 " seed%s passed, with the digest %016" PRIx64 ".\n",
                      search->name, out->passed, plural(out->passed), out->digest);
    if (!result && search->trace_path)
        (void)fprintf(search->out, "Only a failure is traced, or THINLOOP_SIM=%s:SEED:none.\n",
                      search->name);
    return result;
}

int tl_sim_search(const tl_sim_search_opts *opts, tl_sim_finding *out)
{
    tl_sim_search_opts search = {0};
    tl_sim_finding unwanted;
    out = out ? out : &unwanted;
    *out = (tl_sim_finding){0};
    int result = tl_opts_read(&search, sizeof search, opts);
    search.out = search.out && !result ? search.out : stderr;
    const char *wrong = result ? "its options have a wrong struct_size" : complete_opts(&search);
    struct workspace *space = wrong ? NULL : map_shared(sizeof *space);
    if (!space) {
        (void)fprintf(search.out, "The search cannot begin: %s.\n",
                      wrong ? wrong : strerror(errno));
        return result ? result : wrong ? -EINVAL : -ENOMEM;
    }
    result = search_in(&search, space, out);
    (void)fflush(search.out);
    (void)munmap(space, sizeof *space);
    return result;
}
