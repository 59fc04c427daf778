/* Submitting, cancelling and completing the steps of operations. */
#include <errno.h>

#include "backends/io_uring/request.h"

bool tl__uring_submit(tl_driver *driver, tl_request *request)
{
    assert(request->state == 0);
    if (unlikely(has_trait(request, RUNS_AT_ONCE | ON_FILE | CUSTOM))) {
        if (has_trait(request, CUSTOM))
            return tl__uring_custom_submit(driver, request);
        if (has_trait(request, ON_FILE))
            return tl__uring_disk_submit(driver, request);
        driver->host->syscalls++;
        tl_request_complete(driver->host, request, tl_request_run(request));
        return true;
    }
    tl_watch *watch = request->watch;
    if (unlikely(watch->state & (PEERLESS | HAS_RELAYS) || request->kind == TL_REQ_ACCEPT)) {
        if (request->kind == TL_REQ_CONNECT)
            watch->state &= ~(uint32_t)PEERLESS;
        else if (has_trait(request, INBOUND) && tl__uring_relay_takes(driver, request))
            return tl__uring_relay_submit(driver, request);
    }
    /* It takes a buffer only once there is something to put in one. */
    if (unlikely(is_plain_stream(request)))
        return tl__uring_await_readiness(driver, request);
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    prepare_sqe(driver, sqe, request);
    return true;
}

bool tl__uring_cancel(tl_driver *driver, tl_request *request)
{
    request->state |= UNWANTED;
    if (request->polled || request->state & CANCELLING)
        return true;
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    io_uring_prep_cancel64(sqe, tagged(request, TAG_REQUEST), 0);
    sqe->user_data = tagged(request, TAG_CANCEL);
    request->state |= CANCELLING;
    return true;
}

void tl__uring_complete(tl_driver *driver, tl_request *request, int result)
{
    if (unlikely(result == -ENOBUFS) && request->kind == TL_REQ_RECV_STREAM &&
        tl__uring_group_widen(request->group))
        result = -EAGAIN;
    if (unlikely(request->state & (CANCELLING | AWAITED))) {
        if (request->state & CANCELLING) {
            request->state |= ENDED;
            keep_result(request, result);
            return;
        }
        driver->unreleased--;
    }
    if (has_trait(request, ON_FILE))
        tl__uring_disk_complete(driver, request, result);
    else
        tl_request_complete(driver->host, request, result);
}

void tl__uring_cancelled(tl_driver *driver, tl_request *request, int result)
{
    request->state &= (uint16_t)~CANCELLING;
    if (request->state & ENDED)
        tl__uring_complete(driver, request, kept_result(request));
    else if (has_trait(request, CUSTOM))
        tl__uring_cancel_again(driver, request, result);
    /* Between two tries a socket's request is in no table. A file's is on its way to ending. */
    else if (result == -ENOENT && !has_trait(request, ON_FILE))
        (void)tl__uring_cancel(driver, request);
}

static NOINLINE void completed_with_care(tl_driver *driver, tl_request *request,
                                         const struct io_uring_cqe *cqe)
{
    int result = cqe->res;
    uint32_t flags = cqe->flags;
    if (has_trait(request, CUSTOM)) {
        if (tl__uring_custom_completed(driver, request, cqe))
            tl__uring_complete(driver, request, kept_result(request));
        return;
    }
    if (flags & IORING_CQE_F_BUFFER)
        tl_request_received(driver->host, request, flags >> IORING_CQE_BUFFER_SHIFT,
                            result > 0 ? (size_t)result : 0);
    if (unlikely(request->state & POLLING))
        tl__uring_stand_in_ended(driver, request, result, flags & IORING_CQE_F_MORE);
    else if (unlikely(request->state & RELAYED))
        tl__uring_relay_completed(driver, request, result, flags);
    else if (request->kind == TL_REQ_RECV_STREAM)
        tl__uring_stream_completed(driver, request, result, flags);
    else if (likely(result != -EAGAIN) || !tl__uring_await_readiness(driver, request))
        tl__uring_complete(driver, request, result);
}

/* Most CQEs are the next buffer of a stream, or the result of a request, to which nothing else has
 * happened. */
void tl__uring_completed(tl_driver *driver, tl_request *request, const struct io_uring_cqe *cqe)
{
    int result = cqe->res;
    uint32_t flags = cqe->flags;
    const uint32_t next_buffer = IORING_CQE_F_BUFFER | IORING_CQE_F_MORE;
    bool is_plain = likely(!request->state && result > 0);
    if (is_plain && (flags & (next_buffer | IORING_CQE_F_SOCK_NONEMPTY)) == next_buffer)
        tl_request_received(driver->host, request, flags >> IORING_CQE_BUFFER_SHIFT,
                            (size_t)result);
    else if (is_plain && !(flags & next_buffer) && !has_trait(request, ON_FILE))
        tl_request_complete(driver->host, request, result);
    else
        completed_with_care(driver, request, cqe);
}

bool tl__uring_can_poll(tl_driver *driver)
{
    return driver->polled.ring_fd >= 0;
}

int tl__uring_register_region(tl_driver *driver, void *data, size_t size)
{
    struct iovec region = {data, size};
    driver->host->syscalls++;
    int error = io_uring_register_buffers(&driver->ring, &region, 1);
    if (!error && tl__uring_can_poll(driver) &&
        (error = io_uring_register_buffers(&driver->polled, &region, 1)))
        (void)io_uring_unregister_buffers(&driver->ring);
    /* Registering only saves time, and locked memory may be short. */
    if (error)
        return error == -ENOMEM ? 0 : error;
    driver->region = (uintptr_t)data;
    driver->region_size = size;
    return 0;
}
