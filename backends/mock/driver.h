/* What the parts of the mock share. */
#ifndef THINLOOP_BACKENDS_MOCK_DRIVER_H
#define THINLOOP_BACKENDS_MOCK_DRIVER_H

#include <errno.h>

#include <thinloop/mock.h>

#include "core/base/list.h"

struct tl_driver {
    tl_host *host;
    int64_t now;
    uint64_t clock_reads;
    int wake_fd; /* the core's, or -1 */
    int failures[TL_MOCK_WAIT + 1];

    struct fifo events;
    tl_watch *removed; /* and still pinned, chained by their links */

    struct fifo held;
    struct fifo completed; /* but not yet reported */
    struct fifo filled;    /* likewise */

    /* A ring, so that recording can neither fail nor allocate. */
    size_t record_count;
    tl_mock_record records[TL_MOCK_RECORD_LIMIT];
};

static inline tl_driver *mock_of(tl_ctx *ctx)
{
    return tl_driver_of(ctx, tl_mock_backend());
}

/* Why mock_of found nothing. */
static inline int mock_refusal(const tl_ctx *ctx)
{
    return tl_on_loop_thread(ctx) ? -EOPNOTSUPP : -EPERM;
}

static inline void *mock_alloc(const tl_host *host, size_t size)
{
    return host->allocator.alloc(host->allocator.arg, size);
}

static inline void mock_free(const tl_host *host, void *memory)
{
    host->allocator.free(host->allocator.arg, memory);
}

/* The error that a test has asked of this action, once; or 0. */
static inline int mock_take_failure(tl_driver *mock, tl_mock_action action)
{
    int error = mock->failures[action];
    mock->failures[action] = 0;
    return error;
}

/* watches.c */
int tl__mock_add(tl_driver *mock, tl_watch *watch);
int tl__mock_modify(tl_driver *mock, tl_watch *watch, uint32_t before);
void tl__mock_remove(tl_driver *mock, tl_watch *watch, uint32_t before);
int tl__mock_report_events(tl_driver *mock, tl_ready *records, int capacity);
void tl__mock_discard_events(tl_driver *mock);

/* requests.c */
bool tl__mock_submit(tl_driver *mock, tl_request *request);
bool tl__mock_cancel(tl_driver *mock, tl_request *request);
int tl__mock_group_open(tl_driver *mock, tl_group *group);
void tl__mock_group_give(tl_driver *mock, tl_group *group, uint32_t index, void *data);
void tl__mock_group_close(tl_driver *mock, tl_group *group);
bool tl__mock_report_requests(tl_driver *mock); /* whether there was anything to report */
void tl__mock_enforce_cancels(tl_driver *mock);

#endif
