/* Streams of bytes into the buffers of a group. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "backends/io_uring/request.h"

/* The most buffers that one plain stream fills in a turn. */
enum {
    PLAIN_BURST = 4
};

static bool has_ended(tl_driver *driver, const tl_request *request)
{
    struct pollfd fd = {.fd = request->watch->fd, .events = POLLRDHUP};
    driver->host->syscalls++;
    return poll(&fd, 1, 0) < 0 || fd.revents & (POLLRDHUP | POLLHUP);
}

/* A multishot receive stops trying when a socket has no bytes left, and counts on a wake-up for a
 * close or a reset. It yields after every 33rd buffer that had more behind it, counted over its
 * whole life, and so loses a wake-up that came before. A new receive does meet the end. */
static void follow_run(tl_driver *driver, tl_request *request, bool goes_on)
{
    if (goes_on) {
        request->state |= IN_RUN;
        return;
    }
    request->state &= (uint16_t)~IN_RUN;
    if (!(request->state & UNWANTED) && has_ended(driver, request)) {
        request->state |= RESTARTING;
        (void)tl__uring_cancel(driver, request);
    }
}

void tl__uring_stream_completed(tl_driver *driver, tl_request *request, int result, uint32_t flags)
{
    if (flags & IORING_CQE_F_MORE) {
        if (unlikely((flags & IORING_CQE_F_SOCK_NONEMPTY) | (request->state & IN_RUN)))
            follow_run(driver, request, flags & IORING_CQE_F_SOCK_NONEMPTY);
        return;
    }
    if (result == -EAGAIN && tl__uring_await_readiness(driver, request))
        return;
    /* It also stops, with its bytes, at its limit, when the CQ overflows or if it is single. */
    if (result > 0 || (result == -ECANCELED && request->state & RESTARTING))
        result = -EAGAIN;
    if (result == -EBADFD && request->flags == TL_STREAM_BY_READ) {
        request->flags |= STREAM_UNPOLLABLE;
        result = -EAGAIN;
    }
    tl__uring_complete(driver, request, result);
}

static ssize_t fill(tl_driver *driver, const tl_request *request, void *buffer)
{
    int fd = request->watch->fd;
    size_t size = request->group->size;
    driver->host->syscalls++;
    ssize_t result = request->flags & TL_STREAM_BY_READ ? read(fd, buffer, size)
                                                        : recv(fd, buffer, size, MSG_DONTWAIT);
    return result < 0 ? -errno : result;
}

bool tl__uring_receive_plainly(tl_driver *driver, tl_request *request)
{
    struct tl_group_state *group = request->group->state;
    size_t full = request->group->size;
    size_t limit = request->size ? request->size : SIZE_MAX;
    int result = -EAGAIN;
    for (size_t i = 0; i < PLAIN_BURST && i * full < limit; i++) {
        ssize_t size = group->spare_count
                           ? fill(driver, request, group->spares[group->spare_count - 1].data)
                           : -ENOBUFS;
        if (size == -EAGAIN && i == 0)
            return false;
        if (size <= 0) {
            result = (int)size;
            break;
        }
        uint32_t index = group->spares[--group->spare_count].index;
        tl_request_received(driver->host, request, index, (size_t)size);
        if ((size_t)size < full)
            break;
    }
    tl__uring_complete(driver, request, result);
    return true;
}
