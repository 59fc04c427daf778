/* Readiness, and the steps that wait for it. It works as epoll does: a file that changes puts its
 * entries on a list, and `wait` asks each of those how it stands. */
#include "backends/sim/driver/driver.h"

enum lane {
    OUT, /* first, so that a connect takes its own error before a receive can */
    IN,
    LANES,
};

/* A watch's `link`. It lasts until the watch has been removed and its steps have ended. */
struct entry {
    struct observer observer;
    tl_driver *driver;
    tl_watch *watch;
    struct link changed;
    struct transfer lanes[LANES];
    bool is_watched;
    bool is_armed; /* a one-shot that has not been reported, or any other */
    bool has_edge;
};

static struct entry *entry_of(const tl_watch *watch)
{
    return (struct entry *)(void *)watch->link;
}

static uint32_t watched_conditions(const struct entry *entry)
{
    uint32_t wanted =
        entry->is_watched && entry->is_armed ? entry->watch->wanted & TL_CONDITIONS : 0;
    return wanted ? wanted | TL_ERROR | TL_HANGUP : 0;
}

static void enlist(struct entry *entry)
{
    if (!list_linked(&entry->changed))
        list_append(&entry->driver->changed, &entry->changed);
}

static void on_change(struct observer *observer, uint32_t conditions)
{
    struct entry *entry = container_of(observer, struct entry, observer);
    uint32_t awaited = (entry->lanes[IN].request ? TL_READ | TL_ERROR : 0) |
                       (entry->lanes[OUT].request ? TL_WRITE | TL_ERROR : 0);
    entry->has_edge |= (conditions & watched_conditions(entry)) != 0;
    if (conditions & (awaited | watched_conditions(entry))) {
        enlist(entry);
        rouse(entry->driver);
    }
}

static struct entry *attach(tl_driver *driver, tl_watch *watch, struct open_file *file)
{
    struct entry *entry = entry_of(watch);
    if (!entry) {
        entry = NEW_OF_HOST(struct entry);
        entry->driver = driver;
        entry->watch = watch;
        entry->observer.on_change = on_change;
        watch->link = (tl_watch *)(void *)entry;
    }
    if (entry->observer.file != file) {
        list_leave(&entry->observer.link);
        list_append(&file->observers, &entry->observer.link);
        entry->observer.file = file;
    }
    return entry;
}

static void free_if_unused(struct entry *entry)
{
    if (entry->is_watched || entry->lanes[IN].request || entry->lanes[OUT].request)
        return;
    entry->watch->link = NULL;
    list_leave(&entry->observer.link);
    list_leave(&entry->changed);
    tl_free(entry);
}

/* Watches. */

static void arm(struct entry *entry)
{
    entry->is_watched = entry->is_armed = entry->has_edge = true;
    if (watched_conditions(entry))
        enlist(entry);
}

int tl__sim_watch_add(tl_driver *driver, tl_watch *watch)
{
    struct open_file *file = NULL;
    int error = tl__sim_fd_find(driver->host, watch->fd, &file);
    if (error || (watch->wanted & TL_CONDITIONS && !file->type->poll))
        return error ? error : -EPERM;
    arm(attach(driver, watch, file));
    return 0;
}

int tl__sim_watch_modify(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    (void)before;
    return watch->wanted & TL_CONDITIONS ? tl__sim_watch_add(driver, watch) : 0;
}

void tl__sim_watch_remove(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    (void)driver, (void)before;
    entry_of(watch)->is_watched = false;
    free_if_unused(entry_of(watch));
}

/* Steps. */

static enum lane lane_of(const tl_request *request)
{
    return TL_KIND(request->kind) & INBOUND_KINDS ? IN : OUT;
}

/* Returns whether it has ended, or has received something. */
static bool try_lane(struct entry *entry, enum lane lane)
{
    struct transfer *transfer = &entry->lanes[lane];
    const tl_request *outbound = entry->lanes[OUT].request;
    if (!transfer->request || (lane == IN && outbound && outbound->kind == TL_REQ_CONNECT))
        return false;
    size_t received = transfer->received;
    int64_t result = tl__sim_transfer(entry->driver, entry->observer.file, transfer);
    if (result == -EINPROGRESS)
        return transfer->received != received;
    complete(entry->driver, transfer->request, result);
    transfer->request = NULL;
    return true;
}

void tl__sim_watch_submit(tl_driver *driver, tl_request *request)
{
    struct open_file *file = NULL;
    int error = tl__sim_fd_find(driver->host, request->watch->fd, &file);
    if (error) {
        complete(driver, request, error);
        return;
    }
    struct entry *entry = attach(driver, request->watch, file);
    entry->lanes[lane_of(request)] = (struct transfer){.request = request};
    if (try_lane(entry, lane_of(request)))
        driver->idle_turns = 0;
    free_if_unused(entry);
}

void tl__sim_watch_cancel(tl_driver *driver, tl_request *request)
{
    struct entry *entry = entry_of(request->watch);
    entry->lanes[lane_of(request)].request = NULL;
    if (entry->lanes[IN].request)
        enlist(entry);
    free_if_unused(entry);
    complete(driver, request, -ECANCELED);
}

/* Waiting. */

static uint32_t take_readiness(struct entry *entry)
{
    const struct open_file *file = entry->observer.file;
    uint32_t wanted = entry->watch->wanted, conditions = watched_conditions(entry);
    if (!conditions || (wanted & TL_EDGE && !entry->has_edge))
        return 0;
    uint32_t ready = file->type->poll(file) & conditions;
    entry->has_edge = false;
    if (ready && wanted & TL_ONESHOT)
        entry->is_armed = false;
    else if (ready && !(wanted & TL_EDGE))
        enlist(entry);
    return ready;
}

/* Those that there is no room for stay at the front. */
int tl__sim_watches_serve(tl_driver *driver, tl_ready *records, int capacity, bool *has_stepped)
{
    struct link batch;
    list_snapshot(&batch, &driver->changed);
    int count = 0;
    for (struct link *link; count < capacity && (link = list_pop(&batch));) {
        struct entry *entry = container_of(link, struct entry, changed);
        if (!entry->observer.file)
            continue;
        for (enum lane lane = 0; lane < LANES; lane++)
            *has_stepped |= try_lane(entry, lane);
        uint32_t ready = take_readiness(entry);
        if (ready) {
            tl__sim_step(driver->host->sim, driver->host, STEP_EVENT, ready, 0);
            records[count++] = (tl_ready){ready, entry->watch};
        }
        free_if_unused(entry);
    }
    list_splice(driver->changed.next, &batch);
    return count;
}
