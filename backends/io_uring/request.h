/* What the files that run requests share. */
#ifndef THINLOOP_BACKENDS_IO_URING_REQUEST_H
#define THINLOOP_BACKENDS_IO_URING_REQUEST_H

#include <errno.h>

#include "backends/io_uring/driver.h"

/* The state of a request. */
enum {
    UNWANTED = 0x1,   /* what the kernel has is to be cancelled */
    CANCELLING = 0x2, /* a cancel's CQE, which names the request, is yet to come */
    ENDED = 0x4,      /* all but for that */

    /* retry.c */
    POLLING = 0x8,      /* a poll stands in for it */
    BACKING_OFF = 0x10, /* a timeout does, and that poll is to follow */
    WAS_WOKEN = 0x20,   /* the last poll has had something to report */
    WAS_READY = 0x40,   /* and said that the request would not block */
    WAS_SHUT = 0x80,    /* and that no more input will come */

    /* relay.c */
    RELAYED = 0x100, /* it waits on its socket's relay */
    AWAITED = 0x200, /* and counts toward driver->unreleased */

    /* stream.c */
    IN_RUN = 0x400,     /* more input was waiting behind the last buffer */
    RESTARTING = 0x800, /* it was cancelled only so that it is submitted again */

    /* disk.c, whose requests are no streams */
    MOVED_OFF = IN_RUN, /* it was sent to a kernel worker though it might not have needed one */

    /* custom.c, whose requests are no streams either, and never have a stand-in */
    AS_GIVEN = WAS_SHUT, /* each has this, which keeps its CQEs off the plain path */
    NOTIFYING = IN_RUN,  /* its result has come, and nothing can be cancelled any more */

    /* The remaining bits count how often it has backed off. */
    BACK_OFF_UNIT = 0x1000,
};

/* The most that Linux moves in one call. The core sees to any rest. */
#define MAX_TRANSFER 0x7ffff000u

/* Beside TL_STREAM_BY_READ: the fd cannot be polled, which a multishot read needs. */
#define STREAM_UNPOLLABLE 0x100

/* sqe.c */

enum sqe_trait {
    INBOUND = 0x1,
    CAN_WAIT = 0x2,     /* after -EAGAIN, for readiness: see retry.c */
    ON_FILE = 0x4,      /* or on a path */
    RUNS_AT_ONCE = 0x8, /* it never blocks, yet the ring would send it to a kernel worker */
    READS_FILE = 0x10,
    WRITES_FILE = 0x20,
    VECTORED = 0x40,
    ON_PATH = 0x80,
    SHORT_RANGE = 0x100, /* its SQE has 32 bits for the size */
    CUSTOM = 0x200,
};

struct sqe_kind {
    void (*prepare)(const tl_driver *driver, struct io_uring_sqe *sqe, const tl_request *request);
    unsigned traits;
};

extern const struct sqe_kind tl__uring_kinds[];

/* Whether it has any of them. */
static inline bool has_trait(const tl_request *request, unsigned traits)
{
    return tl__uring_kinds[request->kind].traits & traits;
}

/* Fills in the SQE that makes the request's system call. */
static inline void prepare_sqe(const tl_driver *driver, struct io_uring_sqe *sqe,
                               const tl_request *request)
{
    assert(tl__uring_declared_kinds(driver) & TL_KIND(request->kind));
    assert(!(request->state & (POLLING | ENDED)));
    tl__uring_kinds[request->kind].prepare(driver, sqe, request);
    sqe->user_data = tagged(request, TAG_REQUEST);
}

/* Where a result waits for the CQE of a cancel or a stand-in. Only a request on a file has a use
 * for its offset, and that waits only once the core has given up its flags. */
static inline void keep_result(tl_request *request, int result)
{
    if (has_trait(request, ON_FILE))
        request->flags = result;
    else
        request->offset = result;
}

static inline int kept_result(const tl_request *request)
{
    return has_trait(request, ON_FILE) ? request->flags : (int)request->offset;
}

/* request.c */

/* Ends a request of which the kernel has nothing left but, perhaps, a cancel. */
void tl__uring_complete(tl_driver *driver, tl_request *request, int result);

/* A cancel's signal can cause ERESTARTSYS and the like, which no system call returns. */
static inline int as_system_call_says(int result)
{
    const int first_restart_error = 512, last_restart_error = 516;
    return result <= -first_restart_error && result >= -last_restart_error ? -EINTR : result;
}

/* custom.c */

bool tl__uring_custom_submit(tl_driver *driver, tl_request *request);

/* Takes in a CQE. Returns whether the request has ended, and then its result has been kept. */
bool tl__uring_custom_completed(tl_driver *driver, tl_request *request,
                                const struct io_uring_cqe *cqe);

/* disk.c */

/* These stand in for tl__uring_submit and tl_request_complete, for a request that is ON_FILE. */
bool tl__uring_disk_submit(tl_driver *driver, tl_request *request);
void tl__uring_disk_complete(tl_driver *driver, tl_request *request, int result);

/* retry.c */

/* Has a request that would block tried again once that may succeed. False if it cannot wait. */
bool tl__uring_await_readiness(tl_driver *driver, tl_request *request);

/* For a custom request: after a cancel that has not ended it, or the pause that followed one. */
void tl__uring_cancel_again(tl_driver *driver, tl_request *request, int result);

/* Ends a request with -EAGAIN some time from now. False if there is no SQE for that. */
bool tl__uring_postpone(tl_driver *driver, tl_request *request);

/* The error that a receive would meet, which this clears, or else -EAGAIN. An edge does not say
 * whether it is of an error that has lasted or of one that has come since the last try. */
int tl__uring_take_error(tl_driver *driver, const tl_request *request);

/* Takes in a CQE of what stands in for it. */
void tl__uring_stand_in_ended(tl_driver *driver, tl_request *request, int result, bool more);

/* stream.c */

/* Whether the request is a stream whose buffers the kernel does not have. */
static inline bool is_plain_stream(const tl_request *request)
{
    return request->kind == TL_REQ_RECV_STREAM && !request->group->state->ring;
}

/* Takes in the CQE of a stream. */
void tl__uring_stream_completed(tl_driver *driver, tl_request *request, int result, uint32_t flags);

/* Receives for a plain stream, and completes it. False if there was nothing to receive. */
bool tl__uring_receive_plainly(tl_driver *driver, tl_request *request);

/* relay.c */

/* Whether an inbound request is one for tl__uring_relay_submit. */
bool tl__uring_relay_takes(tl_driver *driver, const tl_request *request);
bool tl__uring_relay_submit(tl_driver *driver, tl_request *request);

/* Takes in a CQE of a request that is RELAYED. */
void tl__uring_relay_completed(tl_driver *driver, tl_request *request, int result, uint32_t flags);

#endif
