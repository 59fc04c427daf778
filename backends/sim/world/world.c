/* Making and freeing a world, which is the runtime of all its threads. */
#include "backends/sim/driver/driver.h"

#define SHORTEST_FAULT_INTERVAL TL_MSEC
#define LONGEST_FAULT_INTERVAL (INT64_C(365) * 24 * 3600 * TL_SEC)

static tl_sim *world_of(tl_runtime *runtime)
{
    return container_of(runtime, tl_sim, runtime);
}

static int start_thread(tl_runtime *runtime, tl_thread_fn *run, void *arg)
{
    tl_sim_host *host = running_host(world_of(runtime));
    if (host)
        tl__sim_thread_start(host, run, arg);
    return host ? 0 : -EPERM;
}

static int64_t read_clock(tl_runtime *runtime)
{
    return world_of(runtime)->now;
}

static int sleep_on(tl_runtime *runtime, const void *key, int64_t deadline)
{
    return tl__sim_sleep_on(world_of(runtime), key, deadline);
}

static void wake_all_on(tl_runtime *runtime, const void *key)
{
    tl__sim_wake_all_on(world_of(runtime), key);
}

static void track(tl_runtime *runtime, uintptr_t before, void *now)
{
    tl__sim_memory_track(world_of(runtime), before, now);
}

static void at_crash(tl_runtime *runtime, void *memory, tl_crash_fn *release)
{
    tl__sim_memory_at_crash(world_of(runtime), memory, release);
}

static void on_refusal(tl_runtime *runtime, const char *call)
{
    tl_sim_host *host = running_host(world_of(runtime));
    if (host)
        (void)tl__sim_unsupported(host, "%s", call);
}

static int read_opts(const tl_sim_opts *opts, tl_sim_opts *out)
{
    int error = tl_opts_read(out, sizeof *out, opts);
    if (error)
        return error;
    if (!out->fault_interval_ns)
        out->fault_interval_ns = TL_SEC;
    bool is_valid = !(out->without & ~(uint64_t)TL_SIM_ALL_FAULTS) &&
                    out->fault_interval_ns >= SHORTEST_FAULT_INTERVAL &&
                    out->fault_interval_ns <= LONGEST_FAULT_INTERVAL;
    return is_valid ? 0 : -EINVAL;
}

/* The list of faults is long, and only the part that is used is ever touched. */
static void open_record(struct chronicle *chronicle, struct run_record *given)
{
    chronicle->owns_record = !given;
    chronicle->record = given ? given : must_have(malloc(sizeof *given));
    memset(chronicle->record, 0, offsetof(struct run_record, faults.all));
}

int tl__sim_open(const tl_sim_opts *opts, struct run_record *record, const struct fault_list *plan,
                 tl_sim **out)
{
    tl_sim_opts read;
    int error = read_opts(opts, &read);
    if (error || tl_runtime_current())
        return error ? error : -EEXIST;
    tl_sim *sim = *out = NEW(tl_sim);
    sim->runtime = (tl_runtime){.struct_size = sizeof sim->runtime,
                                .backend = &tl__sim_backend,
                                .thread_start = start_thread,
                                .clock = read_clock,
                                .sleep = sleep_on,
                                .wake = wake_all_on,
                                .track = track,
                                .at_crash = at_crash,
                                .on_refusal = on_refusal};
    sim->opts = read;
    sim->now = TL_SIM_EPOCH;
    sim->users_dice.state = mix(read.seed, 0);
    open_record(&sim->chronicle, record);
    tl__sim_faults_open(sim, plan);
    tl__sim_threads_open(sim);
    return 0;
}

int tl_sim_new(const tl_sim_opts *opts, tl_sim **out)
{
    return tl__sim_open(opts, NULL, NULL, out);
}

int tl_sim_free(tl_sim *sim)
{
    if (!sim)
        return 0;
    if (sim->scheduler.is_scheduling)
        return -EBUSY;
    tl__sim_step(sim, NULL, STEP_END, sim->chronicle.record->verdict, 0);
    for (size_t i = 0; i < sim->host_count; i++)
        sim->hosts[i]->state = HOST_OFF;
    for (size_t i = 0; i < sim->host_count; i++)
        tl__sim_host_free(sim->hosts[i]);
    tl__sim_threads_close(sim);
    for (size_t i = 0; i < sim->host_count; i++) {
        free(sim->hosts[i]->network.routes);
        free(sim->hosts[i]);
    }
    if (sim->chronicle.owns_record)
        free(sim->chronicle.record);
    free(sim->hosts);
    free(sim);
    return 0;
}

tl_sim *tl_sim_current(void)
{
    tl_runtime *runtime = tl_runtime_current();
    return runtime && runtime->backend == &tl__sim_backend ? world_of(runtime) : NULL;
}

tl_sim_host *tl_sim_current_host(void)
{
    const tl_sim *sim = tl_sim_current();
    return sim ? running_host(sim) : NULL;
}

int64_t tl_sim_elapsed(const tl_sim *sim)
{
    return sim->now - TL_SIM_EPOCH;
}

uint64_t tl_sim_random(uint64_t bound)
{
    tl_sim *sim = tl_sim_current();
    if (!sim)
        return 0;
    tl_sim_host *host = running_host(sim);
    struct dice *dice = host ? &host->users_dice : &sim->users_dice;
    tl__sim_step(sim, host, STEP_RANDOM, (int64_t)bound, 0);
    return bound ? roll(dice, bound) : next_random(&dice->state);
}
