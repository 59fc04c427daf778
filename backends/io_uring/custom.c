/* The user's own SQEs. */
#include <string.h>

#include "backends/io_uring/request.h"

/* These would tie its fate to the library's SQEs, or leave it without a last CQE. */
#define FORBIDDEN_FLAGS                                                                            \
    (IOSQE_IO_LINK | IOSQE_IO_HARDLINK | IOSQE_IO_DRAIN | IOSQE_CQE_SKIP_SUCCESS)

bool tl__uring_custom_submit(tl_driver *driver, tl_request *request)
{
    struct io_uring *ring = request->polled ? &driver->polled : &driver->ring;
    if (!tl__uring_reserve_sqes(driver, ring, 1))
        return false;
    /* On the stack, so that a large SQE cannot spill into the next of a small ring. */
    struct io_uring_sqe sqe[2] = {0};
    static const char empty[sizeof *sqe];
    tl_request_custom(request)->prepare(sqe, request->watch->fd, request->data);
    bool overflows =
        driver->sqe_size < sizeof sqe && memcmp((const char *)&sqe[1], empty, sizeof empty) != 0;
    if (sqe->flags & FORBIDDEN_FLAGS) {
        tl_request_complete(driver->host, request, -EINVAL);
    } else if (!has_opcode(driver, sqe->opcode) || overflows) {
        tl_request_decline(driver->host, request);
    } else {
        sqe->user_data = tagged(request, TAG_REQUEST);
        memcpy(take_sqe(driver, ring), sqe, driver->sqe_size);
        request->state = AS_GIVEN;
        driver->polled_count += request->polled;
    }
    return true;
}

bool tl__uring_custom_completed(tl_driver *driver, tl_request *request,
                                const struct io_uring_cqe *cqe)
{
    tl_cqe told = {.result = as_system_call_says(cqe->res), .flags = cqe->flags};
    memcpy(told.extra, cqe + 1, driver->cqe_size - sizeof *cqe);
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        driver->polled_count -= request->polled;
        tl_request_last_cqe(request, &told);
        if (!(request->state & NOTIFYING))
            keep_result(request, told.result);
        return true;
    }
    if (tl_request_custom(request)->flags & TL_CUSTOM_NOTIFIES) {
        request->state |= NOTIFYING;
        keep_result(request, told.result);
        if (told.result < 0)
            return false;
    }
    tl_request_progress(driver->host, request, &told);
    return false;
}
