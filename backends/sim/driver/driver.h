/* The backend: one loop of one host. Its memory is the host's, so a crash frees it with the rest.
 */
#ifndef THINLOOP_BACKENDS_SIM_DRIVER_DRIVER_H
#define THINLOOP_BACKENDS_SIM_DRIVER_DRIVER_H

#include <thinloop/extension.h>

#include "backends/sim/world/world.h"

/* The threads for tl_work. Steps on files take none, as on io_uring. */
struct workers {
    size_t busy;
    struct link queue;
};

struct tl_driver {
    tl_host *loop;
    tl_sim_host *host;
    struct thread *thread;
    struct link of_host;
    unsigned number;     /* among its program's loops */
    struct link changed; /* the entries that may have something for `wait` */
    struct link jobs, finished_jobs;
    struct workers workers, background_workers;
    struct bell *bell; /* NULL until another thread needs to wake it */
    bool is_asleep, is_woken, has_waited;
    uint32_t idle_turns; /* in a row, with no sleep and no operation's end */
};

#define NEW_OF_HOST(type) ((type *)must_have(tl_calloc(1, sizeof(type))))

/* There is something for `wait`. */
static inline void rouse(tl_driver *driver)
{
    if (driver->is_asleep)
        tl__sim_wake(driver->thread);
}

static inline void complete(tl_driver *driver, tl_request *request, int64_t result)
{
    tl__sim_step(driver->host->sim, driver->host, STEP_RESULT, result, 0);
    tl_request_complete(driver->loop, request, result);
}

/* driver.c */

extern const tl_backend tl__sim_backend;

/* The host's program has ended, in the way that `how` names, and its loops will never run again. */
void tl__sim_drivers_abandon(tl_sim_host *host, const char *how);

int tl__sim_waker_open(tl_driver *driver, tl_waker *out);

/* system.c */
extern const tl_system tl__sim_system;

/* watches.c */

int tl__sim_watch_add(tl_driver *driver, tl_watch *watch);
int tl__sim_watch_modify(tl_driver *driver, tl_watch *watch, uint32_t before);
void tl__sim_watch_remove(tl_driver *driver, tl_watch *watch, uint32_t before);

/* The steps that may have to wait for their socket. */
#define INBOUND_KINDS                                                                              \
    (TL_KIND(TL_REQ_ACCEPT) | TL_KIND(TL_REQ_READ) | TL_KIND(TL_REQ_RECV) |                        \
     TL_KIND(TL_REQ_RECVMSG) | TL_KIND(TL_REQ_RECV_STREAM))
#define OUTBOUND_KINDS                                                                             \
    (TL_KIND(TL_REQ_CONNECT) | TL_KIND(TL_REQ_WRITE) | TL_KIND(TL_REQ_SEND) |                      \
     TL_KIND(TL_REQ_SENDMSG) | TL_KIND(TL_REQ_SHUTDOWN) | TL_KIND(TL_REQ_SENDFILE))

void tl__sim_watch_submit(tl_driver *driver, tl_request *request);
void tl__sim_watch_cancel(tl_driver *driver, tl_request *request);

/* Goes on with the steps that were waiting, and reports readiness. Sets `*has_stepped`. */
int tl__sim_watches_serve(tl_driver *driver, tl_ready *records, int capacity, bool *has_stepped);

/* transfers.c */

int tl__sim_group_open(tl_driver *driver, tl_group *group);
void tl__sim_group_give(tl_driver *driver, tl_group *group, uint32_t index, void *data);
void tl__sim_group_close(tl_driver *driver, tl_group *group);

int64_t tl__sim_send_quietly(tl_driver *driver, tl_request *request);

/* A step that has not ended, with what it has done so far. */
struct transfer {
    tl_request *request;
    size_t received;
    bool has_connected; /* it has called connect */
};

/* Tries it. -EINPROGRESS: it must wait for the socket. */
int64_t tl__sim_transfer(tl_driver *driver, struct open_file *file, struct transfer *transfer);

/* jobs.c */

/* Starts a step that takes time of its own: on a file or a path, or work, or a look-up. */
void tl__sim_job_start(tl_driver *driver, tl_request *request);
void tl__sim_job_cancel(tl_driver *driver, tl_request *request);

/* Completes those that have ended, and returns whether there were any. */
bool tl__sim_jobs_report(tl_driver *driver);
void tl__sim_jobs_abandon(tl_driver *driver);

/* storage.c */

/* Gives a step on a file or a path its effect, and returns its result. */
int64_t tl__sim_storage_step(tl_sim_host *host, const tl_request *request);

/* Whether that was a write which is to be durable; and the sync that makes it so. */
bool tl__sim_storage_needs_sync(tl_sim_host *host, const tl_request *request);
int tl__sim_storage_sync(tl_sim_host *host, const tl_request *request, size_t written);

#endif
