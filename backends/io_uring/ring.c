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

bool tl__uring_reserve_sqes(tl_driver *driver, struct io_uring *ring, unsigned count)
{
    if (io_uring_sq_space_left(ring) >= count)
        return true;
    driver->host->overflows++;
    if (tl__uring_flush(driver, ring) >= 0 && !io_uring_sq_space_left(ring)) {
        driver->host->syscalls++;
        (void)io_uring_sqring_wait(ring); /* for the SQPOLL thread */
    }
    return io_uring_sq_space_left(ring) >= count;
}

bool tl__uring_queue_nop(tl_driver *driver, enum tag tag)
{
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    io_uring_prep_nop(sqe);
    sqe->user_data = tag;
    return true;
}
