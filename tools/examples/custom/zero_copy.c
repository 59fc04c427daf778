#include "tools/examples/custom/zero_copy.h"

#include <errno.h>
#include <liburing.h>

static void prepare(struct io_uring_sqe *sqe, int fd, void *arg)
{
    const zero_copy_send *self = arg;
    io_uring_prep_send_zc(sqe, fd, self->data, self->size, MSG_WAITALL | MSG_NOSIGNAL, 0);
}

static int64_t run(int fd, void *arg)
{
    zero_copy_send *self = arg;
    ssize_t sent =
        send(fd, self->data + self->sent, self->size - self->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return -errno;
    self->sent += (size_t)sent;
    /* The rest is tried at once, since this try was not in vain. */
    return self->sent < self->size ? -EINTR : (int64_t)self->size;
}

static const tl_custom_kind kind = {
    .struct_size = sizeof kind,
    .name = "send_zc",
    .prepare = prepare,
    .run = run,
    .lane = TL_LANE_OUT,
    .flags = TL_CUSTOM_NOTIFIES | TL_CUSTOM_NONBLOCKING,
};

int send_zero_copy(tl_ctx *ctx, tl_sub sub, zero_copy_send *send, const void *data, size_t size)
{
    int error = size > 1 << 30 ? -EMSGSIZE : tl_custom(ctx, sub, &send->op, &kind, send);
    if (!error) {
        /* No operation starts before the loop next waits. */
        send->data = data;
        send->size = size;
        send->sent = 0;
    }
    return error;
}
