/* Keeping requests on files and paths from holding the loop up.
 *
 * The ring first tries a request inside io_uring_enter, and gives it to a kernel worker only if it
 * would wait for a lock or a device. That misses what takes long without waiting. */
#include "backends/io_uring/request.h"
#include "core/base/kernel_files.h"

enum placement {
    AS_THE_RING_CHOOSES,
    ON_KERNEL_WORKER,
    ON_CORE_WORKER,
};

enum {
    /* The core bounds only the requests on files. Every cancel searches those that wait. */
    MOST_BEFORE_A_PATH = 256,
    /* Closing a file can free all of its pages, if it is unlinked just after we have looked. */
    LARGEST_QUICK_CLOSE = 1 << 20,
};

static int status_flags(tl_driver *driver, const tl_request *request)
{
    driver->host->syscalls++;
    int flags = fcntl(request->watch->fd, F_GETFL);
    return flags < 0 ? 0 : flags; /* which is for the request to find */
}

/* Copying to or from the page cache is done in the enter, and on XFS so is the sync that follows a
 * buffered write. Direct I/O is only started there. */
static bool would_stall(tl_driver *driver, const tl_request *request)
{
    size_t size =
        has_trait(request, VECTORED) ? size_of_vectors(request->iov, request->size) : request->size;
    if (size > COPY_BUDGET)
        return true;
    /* Any copy leaves a CQE, so the head of that queue has moved by the next turn. */
    bool is_quick = copy_budget_take(&driver->copies, *driver->ring.cq.khead, size) &&
                    !(request->flags & RW_DSYNC);
    bool writes = has_trait(request, WRITES_FILE);
    if (is_quick && (!writes || request->watch->state & WRITES_PLAINLY))
        return false;
    int flags = status_flags(driver, request);
    if (!(flags & O_DSYNC))
        request->watch->state |= WRITES_PLAINLY;
    return !(flags & O_DIRECT) && (!is_quick || flags & O_DSYNC);
}

/* The last close of an unlinked file frees its blocks, and that of a written one may start its
 * write-back. The ring cannot unlock one, and the SQPOLL thread reports a close too early. */
static bool closes_quickly(tl_driver *driver, const tl_request *request)
{
    struct file_status file;
    if (request->flags || driver->ring.flags & IORING_SETUP_SQPOLL ||
        (status_flags(driver, request) & O_ACCMODE) != O_RDONLY)
        return false;
    driver->host->syscalls++;
    return !cached_status(request->watch->fd, &file) && file.links &&
           file.size <= LARGEST_QUICK_CLOSE;
}

/* A kernel worker would ignore RWF_NOWAIT. And it would report a close before it has let go of the
 * file, and so of its lock and its space. */
static enum placement place(tl_driver *driver, const tl_request *request)
{
    if (has_trait(request, READS_FILE | WRITES_FILE) && !request->polled &&
        would_stall(driver, request))
        return request->flags & RW_NOWAIT ? ON_CORE_WORKER : ON_KERNEL_WORKER;
    if ((request->kind == TL_REQ_CLOSE && !closes_quickly(driver, request)) ||
        (has_trait(request, SHORT_RANGE) && request->size > UINT32_MAX) ||
        (has_trait(request, ON_PATH) && driver->file_count >= MOST_BEFORE_A_PATH))
        return ON_CORE_WORKER;
    return AS_THE_RING_CHOOSES;
}

static bool put_in_ring(tl_driver *driver, tl_request *request, enum placement placement)
{
    struct io_uring_sqe *sqe = next_sqe(driver, request->polled ? &driver->polled : &driver->ring);
    if (!sqe)
        return false;
    prepare_sqe(driver, sqe, request);
    sqe->flags |= placement == ON_KERNEL_WORKER ? IOSQE_ASYNC : 0;
    request->state = placement == ON_KERNEL_WORKER ? MOVED_OFF : 0;
    driver->file_count++;
    driver->polled_count += request->polled;
    return true;
}

bool tl__uring_disk_submit(tl_driver *driver, tl_request *request)
{
    enum placement placement = place(driver, request);
    if (placement != ON_CORE_WORKER)
        return put_in_ring(driver, request, placement);
    tl_request_decline(driver->host, request);
    return true;
}

void tl__uring_disk_complete(tl_driver *driver, tl_request *request, int result)
{
    driver->file_count--;
    driver->polled_count -= request->polled;
    /* No worker could be started. A long turn is better than a failure. */
    if (result == -ECANCELED && request->state == MOVED_OFF &&
        put_in_ring(driver, request, AS_THE_RING_CHOOSES))
        return;
    result = as_system_call_says(result);
    /* The SQE had O_NONBLOCK for the sake of FIFOs. That fails on a lease, which a worker awaits.
     */
    if (request->kind == TL_REQ_OPEN && result == -EAGAIN) {
        tl_request_decline(driver->host, request);
        return;
    }
    if (request->kind == TL_REQ_OPEN && result >= 0) {
        driver->host->syscalls++;
        (void)fcntl(result, F_SETFL, tl_request_paths(request)->flags);
    }
    tl_request_complete(driver->host, request, result);
}
