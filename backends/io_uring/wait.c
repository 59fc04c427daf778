/* Entering the kernel and reading what it has completed. */
#include <errno.h>
#include <time.h>

#include "backends/io_uring/driver.h"
#include "core/base/napi.h"

enum {
    /* An enter runs at most 20 deferred wake-ups. Nearly that many CQEs hint at more. */
    FULL_ENTER = 16,
    /* Bounds the enters of one wait, so that no flood can keep it from returning. */
    MAX_ENTERS = 256,
    /* Bounds the failed enters of one release. */
    MAX_FAILURES = 16,
    /* Bounds the sockets that one wait asks for their device. */
    DEVICE_CHECKS = 4,
    /* The kernel forgets a device a minute after its last packet. */
    DEVICE_SECONDS = 55,
};

static unsigned sq_flags(const tl_driver *driver)
{
    return IO_URING_READ_ONCE(*driver->ring.sq.kflags);
}

/* Whether there are completions that only an enter will bring to the CQ. */
static bool kernel_holds_more(const tl_driver *driver)
{
    return sq_flags(driver) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

/* A signal, or a shortage that reading the CQ or trying again will cure, is no error. */
static int error_of(int result)
{
    if (likely(result >= 0))
        return 0;
    return result == -EINTR || result == -EAGAIN || result == -EBUSY ? 0 : result;
}

/* A sleep on a ring counts as waiting for a disk unless it has a flag, which liburing 2.3 has no
 * way to pass. So this publishes the SQEs itself. */
static ALWAYS_INLINE int submit_and_idle(tl_driver *driver)
{
    struct io_uring_sq *sq = &driver->ring.sq;
    sq->sqe_head = sq->sqe_tail;
    IO_URING_WRITE_ONCE(*sq->ktail, sq->sqe_tail);
    return io_uring_enter((unsigned)driver->ring.enter_ring_fd, sq->sqe_tail - *sq->khead, 1,
                          driver->idle_flags, NULL);
}

/* Submits and gathers in one system call, or in none if there is nothing to do. */
static ALWAYS_INLINE int enter(tl_driver *driver, bool block)
{
    struct io_uring *ring = &driver->ring;
    if (likely(block)) {
        driver->host->syscalls++;
        bool idle = driver->idle_flags && !driver->file_count;
        return error_of(likely(idle) ? submit_and_idle(driver) : io_uring_submit_and_wait(ring, 1));
    }
    bool submits = io_uring_sq_ready(ring) && !(ring->flags & IORING_SETUP_SQPOLL);
    if (!submits && !kernel_holds_more(driver))
        return error_of(tl__uring_flush(driver, ring));
    driver->host->syscalls++;
    return error_of(io_uring_submit_and_get_events(ring));
}

static inline const struct io_uring_cqe *cqe_at(const tl_driver *driver,
                                                const struct io_uring_cq *cq, unsigned index)
{
    unsigned offset = (index & cq->ring_mask) * driver->cqe_size;
    return (const void *)((const char *)cq->cqes + offset);
}

static inline void *address_in(const struct io_uring_cqe *cqe)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel hands back our own address */
    return (void *)(uintptr_t)(cqe->user_data & ~(uint64_t)TAG_MASK);
}

/* Whether one of the first CQEs in the ring is of a socket that has a device to poll. */
static bool shows_device(tl_driver *driver)
{
    const struct io_uring_cq *cq = &driver->ring.cq;
    unsigned ready = io_uring_cq_ready(&driver->ring);
    for (unsigned i = 0; i < ready && i < DEVICE_CHECKS; i++) {
        const struct io_uring_cqe *cqe = cqe_at(driver, cq, *cq->khead + i);
        enum tag tag = cqe->user_data & TAG_MASK;
        if (tag != TAG_WATCH && tag != TAG_REQUEST)
            continue;
        const tl_watch *watch =
            tag == TAG_WATCH ? address_in(cqe) : ((const tl_request *)address_in(cqe))->watch;
        driver->host->syscalls++;
        if (has_pollable_device(watch->fd))
            return true;
    }
    return false;
}

static int wait_briefly(tl_driver *driver, int64_t span)
{
    struct __kernel_timespec timeout = {.tv_nsec = span};
    struct io_uring_cqe *first;
    driver->host->syscalls++;
    int result = io_uring_submit_and_wait_timeout(&driver->ring, &first, 1, &timeout, NULL);
    return result == -ETIME ? 0 : error_of(result);
}

/* The kernel polls a device only while it waits for a completion, so a round of a spin has to wait.
 * A timeout that is no longer than the polling leaves it no time to sleep, but with no device it
 * would do nothing else. */
static NOINLINE int enter_with_napi(tl_driver *driver, bool block, bool is_idle)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    time_t left = driver->device_until - now.tv_sec;
    int64_t span = left > 0 && is_idle && !block ? tl_host_spin_in_kernel(driver->host) : 0;
    int error = span ? wait_briefly(driver, span < driver->napi_ns ? span : driver->napi_ns)
                     : enter(driver, block);
    if (left < DEVICE_SECONDS && shows_device(driver))
        driver->device_until = now.tv_sec + DEVICE_SECONDS;
    return error;
}

/* The CQEs that are of neither a watch nor a request. */
static NOINLINE void take_in_other(tl_driver *driver, void *address, enum tag tag, int result)
{
    if (tag == TAG_QUIET)
        tl__uring_quiet_completed(driver, address, result);
    else if (tag == TAG_CANCEL)
        tl__uring_cancelled(driver, address, result);
    else if (tag == TAG_ALARM)
        driver->alarm = TL_DEADLINE_NEVER;
    else if (tag == TAG_FENCE)
        driver->fencing = false;
    else if (tag == TAG_PROBE)
        driver->limits_multishot = result == -EBADF;
}

/* Takes in the CQEs that are there, and any that come meanwhile. */
static ALWAYS_INLINE unsigned reap(tl_driver *driver, struct io_uring *ring)
{
    const struct io_uring_cq *cq = &ring->cq;
    unsigned first = *cq->khead, head = first;
    for (; head != io_uring_smp_load_acquire(cq->ktail); head++) {
        assert(head - first < cq->ring_entries);
        const struct io_uring_cqe *cqe = cqe_at(driver, cq, head);
        void *address = address_in(cqe);
        enum tag tag = cqe->user_data & TAG_MASK;
        if (likely(tag == TAG_WATCH))
            tl__uring_polled(driver, address, cqe->res, cqe->flags & IORING_CQE_F_MORE);
        else if (likely(tag == TAG_REQUEST))
            tl__uring_completed(driver, address, cqe);
        else
            take_in_other(driver, address, tag, cqe->res);
    }
    io_uring_smp_store_release(cq->khead, head);
    return head - first;
}

/* Some kernels take an absolute timeout to be on the host's clock, even in a time namespace. A
 * relative one starts when the kernel comes to its SQE, so those ahead of it are submitted first.
 */
static int64_t time_until(tl_driver *driver, int64_t deadline)
{
    (void)tl__uring_flush(driver, &driver->ring);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t left = deadline - (now.tv_sec * TL_SEC + now.tv_nsec);
    return left > 0 ? left : 0;
}

/* A timeout on every wait is expensive. This is moved only when a deadline comes sooner than the
 * last; one that has moved away since costs a single early return, as does an update that is too
 * late. */
static bool set_alarm(tl_driver *driver, int64_t deadline)
{
    if (likely(deadline >= driver->alarm))
        return true;
    unsigned mode = driver->host_clock ? IORING_TIMEOUT_ABS : 0;
    int64_t time = driver->host_clock ? deadline : time_until(driver, deadline);
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    driver->alarm_time = (struct __kernel_timespec){time / TL_SEC, time % TL_SEC};
    if (driver->alarm == TL_DEADLINE_NEVER) {
        io_uring_prep_timeout(sqe, &driver->alarm_time, 0, mode);
        sqe->user_data = TAG_ALARM;
    } else {
        io_uring_prep_timeout_update(sqe, &driver->alarm_time, TAG_ALARM, mode);
        sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
        sqe->user_data = TAG_IGNORE;
    }
    driver->alarm = deadline;
    return true;
}

/* The device is looked at only inside an enter, so the loop spins while this ring has requests. */
static int poll_storage(tl_driver *driver)
{
    driver->host->syscalls++;
    int error = error_of(io_uring_submit_and_get_events(&driver->polled));
    reap(driver, &driver->polled);
    return error;
}

static bool has_work(const tl_driver *driver)
{
    return driver->ready.length | driver->dirty.length | driver->polled_count;
}

/* Whether this wait should enter again: for a watch whose cancel has just ended, so that it is as
 * prompt after a modify as on epoll, or for the rest of a large batch. */
static bool is_unfinished(const tl_driver *driver, unsigned reaped, int capacity)
{
    if (unlikely(driver->dirty.length) && reaped)
        return true;
    if (likely(!kernel_holds_more(driver)) || driver->ready.length >= (size_t)capacity)
        return false;
    bool overflowed = sq_flags(driver) & IORING_SQ_CQ_OVERFLOW;
    driver->host->overflows += overflowed;
    return overflowed || reaped >= FULL_ENTER;
}

/* Whether the kernel has taken every SQE, and all that it has had to say of them is in the CQ. */
static bool is_up_to_date(const tl_driver *driver)
{
    const struct io_uring_sq *sq = &driver->ring.sq;
    return sq->sqe_tail == *sq->khead && !(sq_flags(driver) & IORING_SQ_CQ_OVERFLOW);
}

/* Reaps, and notes whether that has brought every failure of a quiet send. */
static ALWAYS_INLINE unsigned reap_after_enter(tl_driver *driver)
{
    bool settles_sends = driver->quiet == QUIET_PENDING && is_up_to_date(driver);
    unsigned count = reap(driver, &driver->ring);
    if (settles_sends)
        driver->quiet = QUIET_PASSED;
    return count;
}

/* Takes in what an enter has brought, and enters again for as long as that is called for. */
static NOINLINE int gather(tl_driver *driver, tl_ready *records, int capacity)
{
    int error = 0;
    for (int enters = 1;
         unlikely(is_unfinished(driver, reap_after_enter(driver), capacity)) && enters < MAX_ENTERS;
         enters++) {
        tl__uring_arm(driver);
        if ((error = enter(driver, false)))
            return error;
    }
    if (driver->quiet == QUIET_PASSED) {
        driver->quiet = QUIET_NONE;
        tl_host_confirm_sends(driver->host);
    } else if (unlikely(driver->quiet == QUIET_PENDING)) {
        tl__uring_fence_sends(driver);
    }
    if (unlikely(driver->polled_count) && (error = poll_storage(driver)))
        return error;
    return driver->ready.length ? tl__uring_collect(driver, records, capacity) : 0;
}

/* A lone event has no batch to share the cost of the queues with, so it passes them by. */
static ALWAYS_INLINE bool take_lone_event(tl_driver *driver, tl_ready *record)
{
    const struct io_uring_cq *cq = &driver->ring.cq;
    unsigned head = *cq->khead;
    if (io_uring_smp_load_acquire(cq->ktail) != head + 1)
        return false;
    const struct io_uring_cqe *cqe = cqe_at(driver, cq, head);
    if ((cqe->user_data & TAG_MASK) != TAG_WATCH || driver->quiet || kernel_holds_more(driver) ||
        !tl__uring_report_alone(driver, address_in(cqe), cqe->res, cqe->flags & IORING_CQE_F_MORE,
                                record))
        return false;
    io_uring_smp_store_release(cq->khead, head + 1);
    return true;
}

int tl__uring_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    if (driver->dirty.length)
        tl__uring_arm(driver);
    bool is_idle = likely(!has_work(driver));
    bool blocks = is_idle && deadline != TL_DEADLINE_NOW && set_alarm(driver, deadline);
    int error = unlikely(driver->napi_ns) ? enter_with_napi(driver, blocks, is_idle)
                                          : enter(driver, blocks);
    if (unlikely(error))
        return error;
    return is_idle && take_lone_event(driver, records) ? 1 : gather(driver, records, capacity);
}

static void await_releases(tl_driver *driver)
{
    for (int failures = 0; (driver->unreleased || driver->fencing) && failures < MAX_FAILURES;) {
        if (enter(driver, !driver->missed_cancel) || driver->missed_cancel)
            failures++;
        reap(driver, &driver->ring);
        tl__uring_purge(driver);
    }
}

/* The SQPOLL thread posts a last CQE a moment before it lets go of the file, but takes no further
 * SQE until it has. */
static void fence(tl_driver *driver)
{
    if (!tl__uring_queue_nop(driver, TAG_FENCE))
        return;
    driver->fencing = true;
    await_releases(driver);
}

/* A poll holds its file, which keeps a closed socket's FIN unsent and its port bound. Only the
 * poll's last CQE says that it has let go. What else arrives meanwhile waits for the next turn. */
void tl__uring_release(tl_driver *driver)
{
    tl__uring_purge(driver);
    await_releases(driver);
    if (driver->ring.flags & IORING_SETUP_SQPOLL)
        fence(driver);
    driver->stale = driver->ready.length;
    driver->released = true;
}

int tl__uring_park(tl_driver *driver)
{
    /* After a release this may be part of a delete, which never allocates. The next turn arms. */
    bool defers = driver->released && tl__uring_arming_allocates(driver);
    driver->released = false;
    if (!defers)
        tl__uring_arm(driver);
    /* A watch that waits to be reported may have no poll, the loop's own wake-up fd included. */
    if (defers || driver->ready.length)
        (void)tl__uring_queue_nop(driver, TAG_IGNORE);
    int error = error_of(tl__uring_flush(driver, &driver->ring));
    bool unsent = !(driver->ring.flags & IORING_SETUP_SQPOLL) && io_uring_sq_ready(&driver->ring);
    return error ? error : has_work(driver) || unsent;
}
