/* Quiet sends.
 *
 * With MSG_DONTWAIT the kernel ends a send inside the io_uring_enter that submits it, and with
 * MSG_WAITALL it counts a short one as a failure. IOSQE_CQE_SKIP_SUCCESS then leaves a CQE for
 * failures alone. So a send was whole if it has been submitted, and the CQ has been read without
 * finding it. Under SQPOLL nothing says when that is, and sends are not quiet. */
#include <errno.h>

#include "backends/io_uring/request.h"

int64_t tl__uring_send_quietly(tl_driver *driver, tl_request *request)
{
    assert(!(driver->ring.flags & IORING_SETUP_SQPOLL) && !request->state);
    if (unlikely(driver->quiet >= QUIET_FENCED || !has_free_sqe(&driver->ring)))
        return -EAGAIN;
    struct io_uring_sqe *sqe = take_sqe(driver, &driver->ring);
    int flags = request->flags | MSG_DONTWAIT | MSG_WAITALL;
    if (likely(request->kind == TL_REQ_SEND))
        io_uring_prep_send(sqe, request->watch->fd, request->data, request->size, flags);
    else
        io_uring_prep_sendmsg(sqe, request->watch->fd, request->message, (unsigned)flags);
    sqe->flags = IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = tagged(request, TAG_QUIET);
    driver->quiet = QUIET_PENDING;
    return TL_SEND_PENDING;
}

void tl__uring_quiet_completed(tl_driver *driver, tl_request *request, int result)
{
    assert(driver->quiet != QUIET_NONE);
    /* Some sockets, such as those with kernel TLS, refuse MSG_WAITALL. */
    if (request)
        tl_request_complete(driver->host, request, result == -EOPNOTSUPP ? -EAGAIN : result);
    else
        driver->quiet = QUIET_PASSED;
}

/* A failure may be among the CQEs that have overflowed, and under load there may always be some.
 * They come in order, so all that matter are ahead of a NOP's, as long as no more sends go quietly.
 */
void tl__uring_fence_sends(tl_driver *driver)
{
    assert(driver->quiet == QUIET_PENDING);
    if (tl__uring_queue_nop(driver, TAG_QUIET))
        driver->quiet = QUIET_FENCED;
}
