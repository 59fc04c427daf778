/* From the result of one step to the next. */
#include <sys/uio.h>

#include "core/io/op.h"

static bool is_write(uint8_t kind)
{
    return kind == TL_REQ_WRITE || kind == TL_REQ_SEND || kind == TL_REQ_SENDMSG ||
           kind == TL_REQ_PWRITE || kind == TL_REQ_PWRITEV;
}

/* Aims the request at the vectors that are left after `done` more bytes of them. They are the
 * caller's and cannot be trimmed, so the rest of one that was cut in two is a step of its own. */
static bool aim_at_rest(struct op *op, size_t done)
{
    tl_request *request = &op->request;
    struct msghdr *rest = &op->rest;
    bool on_file = op->lane == LANE_NONE;
    for (; rest->msg_iovlen && done >= rest->msg_iov->iov_len; rest->msg_iov++, rest->msg_iovlen--)
        done -= rest->msg_iov->iov_len;
    if (!rest->msg_iovlen)
        return false;
    rest->msg_control = NULL;
    rest->msg_controllen = 0;
    if (done) {
        request->kind = on_file ? TL_REQ_PWRITE : TL_REQ_SEND;
        request->data = (char *)rest->msg_iov->iov_base + done;
        request->size = rest->msg_iov->iov_len - done;
        rest->msg_iov++;
        rest->msg_iovlen--;
    } else if (on_file) {
        request->kind = TL_REQ_PWRITEV;
        request->iov = rest->msg_iov;
        request->size = rest->msg_iovlen;
    } else {
        request->kind = TL_REQ_SENDMSG;
        request->message = rest;
    }
    return true;
}

/* Whether any bytes are left to write after `done` more. */
static bool aim_past(struct op *op, size_t done)
{
    tl_request *request = &op->request;
    request->offset += (int64_t)done;
    if (request->kind == TL_REQ_SENDMSG || request->kind == TL_REQ_PWRITEV)
        return aim_at_rest(op, done);
    if (done >= request->size)
        return op->flags & OP_VECTORED && aim_at_rest(op, 0);
    request->data = (char *)request->data + done;
    request->size -= done;
    return true;
}

static int after_write(struct op *op, size_t done)
{
    if (aim_past(op, done))
        return done ? OP_GOES_ON : -EIO; /* no progress and no error would never end */
    if (!(op->flags & OP_THEN_SYNC))
        return 0;
    op->request.kind = TL_REQ_FDATASYNC;
    op->request.polled = false;
    return OP_GOES_ON;
}

static bool is_worth_repeating(const struct op *op, int error)
{
    switch (op->request.kind) {
    case TL_REQ_FSYNC:
    case TL_REQ_FDATASYNC:
    case TL_REQ_CONNECT:
    case REQ_WORK:
        return false;
    case TL_REQ_ACCEPT:
        return error == -EAGAIN || error == -EINTR || error == -ECONNABORTED;
    default:
        return error == -EAGAIN || error == -EINTR;
    }
}

static int after_error(struct op *op, int error)
{
    if (op->stop && (error == -ECANCELED || error == -EINTR))
        return op->stop;
    if (error == -ENOTSOCK && op->flags & OP_ANY_FD && op->request.kind == TL_REQ_SEND) {
        op_box(op)->flags |= BOX_NO_SOCKET;
        op->request.kind = TL_REQ_WRITE;
        return OP_GOES_ON;
    }
    return is_worth_repeating(op, error) ? OP_GOES_ON : error;
}

int tl__op_advance(struct op *op)
{
    if (op->result < 0)
        return after_error(op, (int)op->result);
    op->bytes += (size_t)op->result;
    return is_write(op->request.kind) ? after_write(op, (size_t)op->result) : 0;
}
