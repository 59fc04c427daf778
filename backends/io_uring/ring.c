/* Getting entries into a submission queue. */
#include "backends/io_uring/driver.h"

int tl__uring_flush(tl_driver *driver, struct io_uring *ring)
{
    if (!io_uring_sq_ready(ring))
        return 0;
    driver->host->syscalls += !(ring->flags & IORING_SETUP_SQPOLL) ||
                              IO_URING_READ_ONCE(*ring->sq.kflags) & IORING_SQ_NEED_WAKEUP;
    return io_uring_submit(ring);
}

struct io_uring_sqe *tl__uring_make_room(tl_driver *driver, struct io_uring *ring)
{
    driver->host->overflows++;
    if (tl__uring_flush(driver, ring) >= 0 && !io_uring_sq_space_left(ring)) {
        driver->host->syscalls++;
        (void)io_uring_sqring_wait(ring); /* for the SQPOLL thread */
    }
    return io_uring_get_sqe(ring);
}

/* Never POLL_REMOVE: aimed at a poll that has just been woken it says -EALREADY, and a multishot
 * one lives on. */
bool tl__uring_cancel_tagged(tl_driver *driver, uint64_t user_data)
{
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    io_uring_prep_cancel64(sqe, user_data, 0);
    sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = TAG_IGNORE;
    return true;
}
