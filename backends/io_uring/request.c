/* The steps of operations, as SQEs. */
#include <errno.h>
#include <poll.h>

#include "backends/io_uring/driver.h"
#include "backends/io_uring/kernel.h"

/* The state of a request. */
enum {
    CANCELLED = 0x1,
    POLLING = 0x2, /* it said -EAGAIN, and a poll stands in for it */
};

/* The most that Linux moves in one call. The core sees to any rest. */
#define MAX_TRANSFER 0x7ffff000u

static bool in_region(const tl_driver *driver, const tl_request *request)
{
    size_t offset = (uintptr_t)request->data - driver->region;
    return offset < driver->region_size && request->size <= driver->region_size - offset;
}

static void prepare_for_file(const tl_driver *driver, struct io_uring_sqe *sqe,
                             const tl_request *request, unsigned size)
{
    int fd = request->watch->fd;
    uint64_t offset = (uint64_t)request->offset;
    switch (request->kind) {
    case TL_REQ_PREAD:
        if (in_region(driver, request))
            io_uring_prep_read_fixed(sqe, fd, request->data, size, offset, 0);
        else
            io_uring_prep_read(sqe, fd, request->data, size, offset);
        break;
    case TL_REQ_PWRITE:
        if (in_region(driver, request))
            io_uring_prep_write_fixed(sqe, fd, request->data, size, offset, 0);
        else
            io_uring_prep_write(sqe, fd, request->data, size, offset);
        break;
    case TL_REQ_PREADV:
        io_uring_prep_readv(sqe, fd, request->iov, size, offset);
        break;
    case TL_REQ_PWRITEV:
        io_uring_prep_writev(sqe, fd, request->iov, size, offset);
        break;
    case TL_REQ_FALLOCATE:
        /* By hand, since liburing's versions differ in the types of its arguments. */
        io_uring_prep_rw(IORING_OP_FALLOCATE, sqe, fd, NULL, (unsigned)request->flags, offset);
        sqe->addr = request->size;
        break;
    default:
        io_uring_prep_fsync(sqe, fd, request->kind == TL_REQ_FDATASYNC ? IORING_FSYNC_DATASYNC : 0);
    }
}

static void prepare(const tl_driver *driver, struct io_uring_sqe *sqe, const tl_request *request)
{
    int fd = request->watch->fd;
    unsigned size = request->size < MAX_TRANSFER ? (unsigned)request->size : MAX_TRANSFER;
    switch (request->kind) {
    case TL_REQ_ACCEPT:
        /* Never multishot, which accepts without bound whatever the loop is doing. */
        io_uring_prep_accept(sqe, fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        break;
    case TL_REQ_READ:
        io_uring_prep_read(sqe, fd, request->data, size, UINT64_MAX);
        break;
    case TL_REQ_RECV:
        io_uring_prep_recv(sqe, fd, request->data, size, request->flags);
        break;
    case TL_REQ_RECVMSG:
        io_uring_prep_recvmsg(sqe, fd, request->message, (unsigned)request->flags);
        break;
    case TL_REQ_RECV_STREAM:
        io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
        sqe->flags |= IOSQE_BUFFER_SELECT;
        sqe->buf_group = request->group->state->id;
        break;
    case TL_REQ_CONNECT:
        io_uring_prep_connect(sqe, fd, request->address, size);
        break;
    case TL_REQ_WRITE:
        io_uring_prep_write(sqe, fd, request->data, size, UINT64_MAX);
        break;
    case TL_REQ_SEND:
        io_uring_prep_send(sqe, fd, request->data, size, request->flags);
        break;
    case TL_REQ_SENDMSG:
        io_uring_prep_sendmsg(sqe, fd, request->message, (unsigned)request->flags);
        break;
    default:
        prepare_for_file(driver, sqe, request, size);
    }
    sqe->user_data = tagged(request, TAG_REQUEST);
}

bool tl__uring_submit(tl_driver *driver, tl_request *request)
{
    if (request->kind == TL_REQ_SHUTDOWN) {
        /* It never blocks, yet the ring would send it to a kernel worker. */
        driver->host->syscalls++;
        int result = shutdown(request->watch->fd, request->flags) < 0 ? -errno : 0;
        tl_request_complete(driver->host, request, result);
        return true;
    }
    struct io_uring_sqe *sqe = next_sqe(driver, request->polled ? &driver->polled : &driver->ring);
    if (!sqe)
        return false;
    prepare(driver, sqe, request);
    driver->polled_count += request->polled;
    return true;
}

bool tl__uring_cancel(tl_driver *driver, tl_request *request)
{
    request->state |= CANCELLED;
    return request->polled || tl__uring_cancel_tagged(driver, tagged(request, TAG_REQUEST));
}

/* The ring waits by itself, except on some kernels for some non-blocking files, such as terminals.
 */
static bool await_readiness(tl_driver *driver, tl_request *request)
{
    if (request->state & CANCELLED ||
        (request->kind != TL_REQ_READ && request->kind != TL_REQ_WRITE))
        return false;
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    io_uring_prep_poll_add(sqe, request->watch->fd,
                           request->kind == TL_REQ_READ ? POLLIN : POLLOUT);
    sqe->user_data = tagged(request, TAG_REQUEST);
    request->state |= POLLING;
    return true;
}

void tl__uring_completed(tl_driver *driver, tl_request *request, int result, uint32_t flags)
{
    if (flags & IORING_CQE_F_BUFFER)
        tl_request_received(driver->host, request, flags >> IORING_CQE_BUFFER_SHIFT,
                            result > 0 ? (size_t)result : 0);
    if (flags & IORING_CQE_F_MORE)
        return;
    if (result == -EAGAIN && await_readiness(driver, request))
        return;
    /* A multishot receive also ends, with its bytes, when the CQ overflows. */
    if (result > 0 && (request->state & POLLING || request->kind == TL_REQ_RECV_STREAM))
        result = -EAGAIN;
    if (request->kind == TL_REQ_ACCEPT &&
        (flags & IORING_CQE_F_SOCK_NONEMPTY || !(driver->ring.features & FEAT_LINUX_6_10)))
        tl_request_backlogged(request);
    driver->polled_count -= request->polled;
    tl_request_complete(driver->host, request, result);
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
    if (error)
        return error;
    driver->region = (uintptr_t)data;
    driver->region_size = size;
    return 0;
}
