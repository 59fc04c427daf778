/* Steps that take time of their own. Each waits, has its effect in an instant, and waits again
 * before its loop is told. So they overtake one another, a cancel may come too late, a sync covers
 * only what was written before its instant, and a crash can fall on either side of that. */
#include "backends/sim/disk/disk.h"
#include "backends/sim/driver/driver.h"
#include "backends/sim/net/net.h"

enum {
    SYNC_FACTOR = 8, /* a sync takes so many times as long as any other step */
};

#define LOOKUP_TIME (250 * TL_USEC)
#define WORKER_TIME (8 * TL_USEC)

struct job {
    struct link link;
    struct link queued; /* while it waits for a worker */
    tl_driver *driver;
    tl_request *request;
    struct alarm alarm;
    int64_t result;
    bool has_begun;
};

static bool is_sync(const tl_request *request)
{
    return request->kind == TL_REQ_FSYNC || request->kind == TL_REQ_FDATASYNC;
}

/* For half of the step. */
static int64_t least_time(const struct job *job)
{
    const tl_request *request = job->request;
    if (request->kind == TL_REQ_WORK || request->kind == TL_REQ_LOOKUP)
        return request->kind == TL_REQ_WORK ? WORKER_TIME : LOOKUP_TIME;
    return job->driver->host->disk.latency * (is_sync(request) ? SYNC_FACTOR : 1);
}

static void wait_then(struct job *job, int64_t least, int64_t extra, alarm_fn *ring)
{
    tl_sim_host *host = job->driver->host;
    int64_t time = host->sim->now + with_long_tail(&host->dice, least);
    tl__sim_alarm_set(host->sim, &job->alarm, MIN(time_add(time, extra), NEVER - 1), ring);
}

static void finish(struct alarm *alarm)
{
    struct job *job = container_of(alarm, struct job, alarm);
    list_remove(&job->link);
    list_append(&job->driver->finished_jobs, &job->link);
    rouse(job->driver);
}

static void sync_write(struct alarm *alarm)
{
    struct job *job = container_of(alarm, struct job, alarm);
    int error = tl__sim_storage_sync(job->driver->host, job->request, (size_t)job->result);
    job->result = error ? error : job->result;
    wait_then(job, SYNC_FACTOR * least_time(job), 0, finish);
}

static struct workers *workers_for(const struct job *job)
{
    return tl_request_is_background(job->request) ? &job->driver->background_workers
                                                  : &job->driver->workers;
}

/* Work has a thread of its own, since it may wait for another. */
static void be_worker(void *arg)
{
    struct job *job = arg;
    struct workers *workers = workers_for(job);
    do {
        list_leave(&job->queued);
        job->has_begun = true;
        job->result = tl_request_run(job->request);
        wait_then(job, least_time(job), 0, finish);
    } while ((job = FIRST(struct job, &workers->queue, queued)));
    workers->busy--;
}

static void hand_to_worker(struct job *job)
{
    struct workers *workers = workers_for(job);
    job->has_begun = workers->busy < tl_request_worker_limit(job->request);
    workers->busy += job->has_begun;
    if (job->has_begun)
        tl__sim_thread_start(job->driver->host, be_worker, job);
    else
        list_append(&workers->queue, &job->queued);
}

static void begin(struct alarm *alarm)
{
    struct job *job = container_of(alarm, struct job, alarm);
    const tl_request *request = job->request;
    tl_sim_host *host = job->driver->host;
    if (request->kind == TL_REQ_WORK) {
        hand_to_worker(job);
        return;
    }
    job->has_begun = true;
    job->result = request->kind == TL_REQ_LOOKUP
                      ? tl__sim_look_up(host, tl_request_host_name(request),
                                        (uint16_t)request->offset, request->data)
                      : tl__sim_storage_step(host, request);
    if (job->result > 0 && tl__sim_storage_needs_sync(host, request))
        wait_then(job, SYNC_FACTOR * least_time(job), 0, sync_write);
    else if (request->kind == TL_REQ_LOOKUP) /* so that a cancel never has to wait for one */
        finish(alarm);
    else
        wait_then(job, least_time(job), 0, finish);
}

static int64_t delay_of_disk(tl_sim_host *host, const tl_request *request)
{
    struct fault fault;
    if (request->kind == TL_REQ_WORK || request->kind == TL_REQ_LOOKUP ||
        likely(!tl__sim_chance(host, TL_SIM_SLOW_DISK, NULL, &fault)))
        return 0;
    TELL(host->sim, "%s of %s is %s late", is_sync(request) ? "a sync" : "an operation on the disk",
         host->name, tl__sim_span_name(fault.span, &(struct span_text){0}));
    return fault.span;
}

void tl__sim_job_start(tl_driver *driver, tl_request *request)
{
    struct job *job = NEW_OF_HOST(struct job);
    job->driver = driver;
    job->request = request;
    list_append(&driver->jobs, &job->link);
    wait_then(job, least_time(job), delay_of_disk(driver->host, request), begin);
}

static void end(struct job *job, int64_t result)
{
    complete(job->driver, job->request, result);
    list_remove(&job->link);
    list_leave(&job->queued);
    tl_free(job);
}

void tl__sim_job_cancel(tl_driver *driver, tl_request *request)
{
    FOR_EACH (struct job, job, &driver->jobs, link) {
        if (job->request != request)
            continue;
        if (!job->has_begun) {
            tl__sim_alarm_cancel(driver->host->sim, &job->alarm);
            end(job, -ECANCELED);
        }
        return;
    }
}

bool tl__sim_jobs_report(tl_driver *driver)
{
    bool any = !list_empty(&driver->finished_jobs);
    FOR_EACH (struct job, job, &driver->finished_jobs, link)
        end(job, job->result);
    return any;
}

void tl__sim_jobs_abandon(tl_driver *driver)
{
    FOR_EACH (struct job, job, &driver->jobs, link)
        tl__sim_alarm_cancel(driver->host->sim, &job->alarm);
}
