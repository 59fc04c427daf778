/* The backend's table, its wait, and waking it. */
#include "backends/sim/driver/driver.h"

#include <thinloop/trace.h>

/* Callbacks take no time, so a loop that always has work would stop the clock. After so many turns
 * at one time, each takes BUSY_TURN. No sleep is shorter than that either. */
#define BUSY_TURN (10 * TL_USEC)
enum {
    FREE_TURNS = 1024,
    LIVELOCK_TURNS = 1000000,
};

/* What a waker refers to. Either it or the driver may go first. */
struct bell {
    tl_driver *driver;
};

static int sim_open(tl_host *loop, const tl_backend_opts *opts, tl_driver **out)
{
    (void)opts;
    tl_sim_host *host = tl_sim_current_host();
    if (!host)
        return -EPERM;
    tl_extension extension = tl_extension_make(&tl__sim_backend);
    extension.kinds = extension.background_kinds = UINT64_MAX;
    extension.system = &tl__sim_system;
    extension.send_quietly = tl__sim_send_quietly;
    extension.first_fd = FIRST_FD;
    extension.flags = TL_EXTENSION_EVERY_CUSTOM;
    int error = tl_host_extend(loop, &extension);
    if (error)
        return error;
    tl_driver *driver = *out = NEW_OF_HOST(tl_driver);
    driver->loop = loop;
    driver->host = host;
    driver->thread = host->sim->scheduler.running;
    driver->number = host->loops_opened++;
    list_init(&driver->changed);
    list_init(&driver->jobs);
    list_init(&driver->finished_jobs);
    list_init(&driver->workers.queue);
    list_init(&driver->background_workers.queue);
    list_append(&host->drivers, &driver->of_host);
    return 0;
}

static void sim_close(tl_driver *driver, bool forked)
{
    if (forked)
        return;
    if (driver->bell)
        driver->bell->driver = NULL;
    list_remove(&driver->of_host);
    tl_free(driver);
}

/* Tracing. A backend cannot name its loop, so this takes the one that is its thread's own. */

static tl_ctx *loop_of(const tl_driver *driver)
{
    tl_ctx *ctx = tl_current();
    return ctx && tl_driver_of(ctx, &tl__sim_backend) == driver ? ctx : NULL;
}

static void join_trace(const tl_driver *driver, tl_trace *trace)
{
    char name[TL_SIM_NAME_LIMIT + sizeof " 4294967295"];
    tl_ctx *ctx = loop_of(driver);
    int length = snprintf(name, sizeof name, "%s", driver->host->name);
    if (driver->number)
        (void)snprintf(name + length, sizeof name - (size_t)length, " %u", driver->number);
    if (ctx)
        (void)tl_trace_join(ctx, trace, name);
}

static void leave_trace(const tl_driver *driver, const char *how)
{
    const tl_sim *sim = driver->host->sim;
    tl_thread_state own, *other = &driver->thread->state;
    bool is_other = driver->thread != sim->scheduler.running;
    if (is_other)
        tl_thread_state_swap(other, &own);
    tl_ctx *ctx = loop_of(driver);
    if (ctx) {
        (void)tl_trace_span(ctx, how, sim->now);
        (void)tl_trace_leave(ctx);
    }
    if (is_other)
        tl_thread_state_swap(&own, other);
}

void tl__sim_drivers_abandon(tl_sim_host *host, const char *how)
{
    FOR_EACH (tl_driver, driver, &host->drivers, of_host) {
        leave_trace(driver, how);
        tl__sim_jobs_abandon(driver);
        driver->is_asleep = false;
    }
    list_init(&host->drivers);
}

/* Waking. */

static void ring(const tl_waker *waker)
{
    tl_driver *driver = ((struct bell *)waker->arg)->driver;
    if (!driver)
        return;
    driver->is_woken = true;
    if (driver->is_asleep)
        tl__sim_wake_soon(driver->thread);
}

static void close_bell(const tl_waker *waker)
{
    struct bell *bell = waker->arg;
    if (bell->driver)
        bell->driver->bell = NULL;
    tl_free(bell);
}

int tl__sim_waker_open(tl_driver *driver, tl_waker *out)
{
    driver->bell = NEW_OF_HOST(struct bell);
    driver->bell->driver = driver;
    *out = (tl_waker){.wake = ring, .close = close_bell, .arg = driver->bell, .fd = -1};
    return 0;
}

/* Having this entry beside a clock tells the core that the backend stands in for the kernel. */
static int sim_wake_on(tl_driver *driver, int fd)
{
    return tl__sim_unsupported(driver->host, "waking a loop by the real fd %d", fd);
}

/* Waiting. */

static void pay_for_turn(tl_driver *driver)
{
    tl_sim *sim = driver->host->sim;
    if (++driver->idle_turns == LIVELOCK_TURNS)
        tl__sim_conclude(sim, TL_SIM_LIVELOCK,
                         "a loop of %s has gone round %d times with no sleep and no I/O",
                         driver->host->name, LIVELOCK_TURNS);
    if (sim->scheduler.turns_at_this_time++ >= FREE_TURNS) {
        (void)tl__sim_wait(sim, sim->now + BUSY_TURN);
        sim->scheduler.turns_at_this_time = FREE_TURNS;
    }
}

static int collect(tl_driver *driver, tl_ready *records, int capacity, bool *has_news)
{
    *has_news = tl__sim_jobs_report(driver);
    int count = tl__sim_watches_serve(driver, records, capacity, has_news);
    if (*has_news)
        driver->idle_turns = 0;
    *has_news |= count || driver->is_woken;
    driver->is_woken = false;
    return count;
}

static int sim_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    tl_sim *sim = driver->host->sim;
    if (unlikely(sim->opts.trace && !driver->has_waited))
        join_trace(driver, sim->opts.trace);
    driver->has_waited = true;
    pay_for_turn(driver);
    if (deadline == TL_DEADLINE_NOW)
        deadline = sim->now + tl_host_spin_in_kernel(driver->loop);
    bool has_news = false;
    int count = collect(driver, records, capacity, &has_news);
    if (has_news || deadline <= sim->now)
        return count;
    tl__sim_step(sim, driver->host, STEP_SLEEP,
                 deadline == NEVER ? TL_FOREVER : deadline - sim->now, 0);
    driver->idle_turns = 0;
    driver->is_asleep = true;
    bool has_woken = tl__sim_wait(sim, MAX(deadline, sim->now + BUSY_TURN));
    driver->is_asleep = false;
    return has_woken ? collect(driver, records, capacity, &has_news) : -EDEADLK;
}

static int64_t sim_clock(tl_driver *driver)
{
    return driver->host->sim->now;
}

/* Operations. */

static bool sim_submit(tl_driver *driver, tl_request *request)
{
    if (request->kind == TL_REQ_CUSTOM)
        complete(driver, request,
                 tl__sim_unsupported(driver->host, "tl_custom of the kind %s",
                                     tl_request_custom(request)->name));
    else if (TL_KIND(request->kind) & (INBOUND_KINDS | OUTBOUND_KINDS))
        tl__sim_watch_submit(driver, request);
    else
        tl__sim_job_start(driver, request);
    return true;
}

static bool sim_cancel(tl_driver *driver, tl_request *request)
{
    if (TL_KIND(request->kind) & (INBOUND_KINDS | OUTBOUND_KINDS))
        tl__sim_watch_cancel(driver, request);
    else
        tl__sim_job_cancel(driver, request);
    return true;
}

const tl_backend tl__sim_backend = {
    .struct_size = sizeof tl__sim_backend,
    .name = "sim",
    .modes = TL_MODES,
    .open = sim_open,
    .close = sim_close,
    .add = tl__sim_watch_add,
    .modify = tl__sim_watch_modify,
    .remove = tl__sim_watch_remove,
    .wait = sim_wait,
    .clock = sim_clock,
    .wake_on = sim_wake_on,
    .submit = sim_submit,
    .cancel = sim_cancel,
    .group_open = tl__sim_group_open,
    .group_give = tl__sim_group_give,
    .group_close = tl__sim_group_close,
};
