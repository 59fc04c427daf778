/* Waiting to try a request again after -EAGAIN.
 *
 * Sends wait here rather than in the kernel, whose own poll a half-closed peer ends at once, every
 * time, until a kernel worker is set to block in the send. A recvmsg comes here once that poll has
 * ended in vain too often. Reads and writes come here on some kernels for some non-blocking files,
 * such as terminals.
 *
 * The first wait is a one-shot poll. If the request would still block after it, the same poll would
 * end at once again, for one of two reasons:
 *  - It ended for a condition that passes every mask and lasts, such as RDHUP, or ERR from a
 *    socket's error queue. A multishot poll reports that only once.
 *  - The file claims to be ready and is not, as an unconnected Unix datagram socket does when its
 *    receiver is full. No event says when that changes, so the request backs off. */
#include <errno.h>
#include <poll.h>

#include "backends/io_uring/request.h"

static const struct __kernel_timespec delays[] = {
    {0, 125 * TL_USEC}, {0, 500 * TL_USEC}, {0, 2 * TL_MSEC},  {0, 4 * TL_MSEC},
    {0, 8 * TL_MSEC},   {0, 16 * TL_MSEC},  {0, 32 * TL_MSEC},
};

#define LAST_ROUND (sizeof delays / sizeof *delays - 1)

static unsigned condition_of(const tl_request *request)
{
    if (!has_trait(request, INBOUND))
        return POLLOUT;
    return request->kind != TL_REQ_RECV_STREAM && request->flags & MSG_OOB ? POLLPRI : POLLIN;
}

static void prepare_back_off(struct io_uring_sqe *sqe, tl_request *request)
{
    size_t round = request->state / BACK_OFF_UNIT;
    io_uring_prep_rw(IORING_OP_TIMEOUT, sqe, -1, &delays[round], 1, 0);
    if (round < LAST_ROUND)
        request->state += BACK_OFF_UNIT;
    request->state |= BACKING_OFF;
}

bool tl__uring_await_readiness(tl_driver *driver, tl_request *request)
{
    if (request->state & UNWANTED || !has_trait(request, CAN_WAIT))
        return false;
    /* After shutdown(SHUT_RD), a datagram socket is readable for ever, yet says EAGAIN. */
    if (request->state & WAS_SHUT) {
        tl__uring_complete(driver, request, 0);
        return true;
    }
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    if (request->state & WAS_READY) {
        prepare_back_off(sqe, request);
    } else {
        io_uring_prep_poll_add(sqe, request->watch->fd, condition_of(request));
        if (request->state & WAS_WOKEN)
            sqe->len = IORING_POLL_ADD_MULTI;
    }
    sqe->user_data = tagged(request, TAG_REQUEST);
    request->state = (uint16_t)((request->state & ~(WAS_WOKEN | WAS_READY)) | POLLING);
    keep_result(request, -EAGAIN);
    return true;
}

bool tl__uring_postpone(tl_driver *driver, tl_request *request)
{
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    request->state = POLLING | LAST_ROUND * BACK_OFF_UNIT;
    keep_result(request, -EAGAIN);
    prepare_back_off(sqe, request);
    sqe->user_data = tagged(request, TAG_REQUEST);
    return true;
}

/* Not SO_ERROR, which also gives the passing errors that TCP outlives. */
int tl__uring_take_error(tl_driver *driver, const tl_request *request)
{
    driver->host->syscalls++;
    bool failed = recv(request->watch->fd, NULL, 0, MSG_PEEK | MSG_DONTWAIT) < 0;
    return failed && errno != ENOTSOCK ? -errno : -EAGAIN;
}

/* Here rather than through the core, so that the state remembers what the poll said. */
static bool try_again(tl_driver *driver, tl_request *request)
{
    if (is_plain_stream(request))
        return tl__uring_receive_plainly(driver, request) ||
               tl__uring_await_readiness(driver, request);
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (sqe)
        prepare_sqe(driver, sqe, request);
    return sqe != NULL;
}

void tl__uring_stand_in_ended(tl_driver *driver, tl_request *request, int result, bool more)
{
    bool ready = result > 0 && (unsigned)result & (condition_of(request) | POLLHUP);
    if (more) {
        /* The first report is of what has lasted, or has come since the try. Any other is news. */
        bool has_news = ready || request->state & WAS_WOKEN;
        if (!has_news && has_trait(request, INBOUND) && !(request->state & UNWANTED))
            keep_result(request, tl__uring_take_error(driver, request));
        if (has_news || kept_result(request) != -EAGAIN)
            (void)tl__uring_cancel(driver, request);
        request->state |= WAS_WOKEN;
        return;
    }
    if (request->state & UNWANTED) {
        tl__uring_complete(driver, request, kept_result(request));
        return;
    }
    bool backed_off = request->state & BACKING_OFF;
    request->state &= (uint16_t) ~(POLLING | BACKING_OFF);
    if (!backed_off)
        request->state |= ready || result < 0 ? WAS_WOKEN | WAS_READY : WAS_WOKEN;
    if (ready && has_trait(request, INBOUND) && result & POLLRDHUP)
        request->state |= WAS_SHUT;
    if (!(backed_off ? tl__uring_await_readiness(driver, request) : try_again(driver, request)))
        tl__uring_complete(driver, request, -EAGAIN);
}

/* A cancel finds nothing both between two tries of a custom request, which passes, and for one that
 * cannot be cancelled, which may last. So it is repeated after ever longer pauses. */
void tl__uring_cancel_again(tl_driver *driver, tl_request *request, int result)
{
    if (request->state & NOTIFYING ||
        (result != -ENOENT && result != -EALREADY && result != -ETIME))
        return;
    struct io_uring_sqe *sqe = result != -ETIME ? next_sqe(driver, &driver->ring) : NULL;
    if (!sqe) {
        /* Now, or a multishot timeout would have fired again, and be out of reach each time. */
        if (tl__uring_cancel(driver, request))
            (void)tl__uring_flush(driver, &driver->ring);
        return;
    }
    prepare_back_off(sqe, request);
    sqe->user_data = tagged(request, TAG_CANCEL);
    request->state |= CANCELLING;
}
