/* From the result of one step to the next. */
#include <sys/uio.h>

#include "core/io/op.h"

/* A step cannot be cancelled, and one that sends a file goes on while the peer keeps up. */
#define LARGEST_FILE_STEP ((size_t)4 << 20)

/* Passes over the vectors that `done` bytes cover, and returns how far they reach into the next. */
static size_t skip_vectors(struct msghdr *unsent, size_t done)
{
    for (; unsent->msg_iovlen && done >= unsent->msg_iov->iov_len;
         unsent->msg_iov++, unsent->msg_iovlen--)
        done -= unsent->msg_iov->iov_len;
    return done;
}

/* The vectors are the caller's and cannot be trimmed, so the rest of one that was cut in two is a
 * step of its own. */
static void aim_at_cut_vector(tl_request *request, uint8_t kind, struct msghdr *unsent, size_t done)
{
    request->kind = kind;
    request->data = (char *)unsent->msg_iov->iov_base + done;
    request->size = unsent->msg_iov->iov_len - done;
    unsent->msg_iov++;
    unsent->msg_iovlen--;
}

/* These aim the request at the vectors that are left after `done` more bytes of them, if any. */

static bool aim_at_remainder_of_send(struct op *op, size_t done)
{
    tl_request *request = &op->request;
    struct msghdr *unsent = &op->unsent;
    done = skip_vectors(unsent, done);
    if (!unsent->msg_iovlen)
        return false;
    unsent->msg_control = NULL;
    unsent->msg_controllen = 0;
    if (done) {
        aim_at_cut_vector(request, TL_REQ_SEND, unsent, done);
        (void)skip_vectors(unsent, 0);
    } else {
        request->kind = TL_REQ_SENDMSG;
        request->message = unsent;
    }
    request->flags &= ~op->last_flags;
    if (op->urgent_stage == URGENT_NONE && !(done && unsent->msg_iovlen))
        request->flags |= op->last_flags;
    return true;
}

static bool aim_at_remainder_of_pwrite(struct op *op, size_t done)
{
    tl_request *request = &op->request;
    struct msghdr unsent = {.msg_iov = writable(op->file.iov), .msg_iovlen = op->file.iov_count};
    if (has_traits(request, KIND_VECTORED))
        unsent = (struct msghdr){.msg_iov = writable(request->iov), .msg_iovlen = request->size};
    done = skip_vectors(&unsent, done);
    if (!unsent.msg_iovlen)
        return false;
    if (done) {
        aim_at_cut_vector(request, transfer_kind(true, false, request->flags), &unsent, done);
    } else {
        request->kind = transfer_kind(true, true, request->flags);
        request->iov = unsent.msg_iov;
        request->size = unsent.msg_iovlen;
    }
    op->file.iov = unsent.msg_iov;
    op->file.iov_count = (uint16_t)unsent.msg_iovlen;
    return true;
}

static bool aim_at_remainder(struct op *op, size_t done)
{
    return op->lane == LANE_FILE ? aim_at_remainder_of_pwrite(op, done)
                                 : aim_at_remainder_of_send(op, done);
}

/* Whether any bytes are left to write after `done` more. */
static bool aim_past(struct op *op, size_t done)
{
    tl_request *request = &op->request;
    request->offset += (int64_t)done;
    if (has_traits(request, KIND_VECTORED))
        return aim_at_remainder(op, done);
    if (done >= request->size)
        return op->flags & OP_VECTORED && aim_at_remainder(op, 0);
    request->data = (char *)request->data + done;
    request->size -= done;
    return true;
}

static int after_write(struct op *op, size_t done)
{
    if (aim_past(op, done))
        return done ? OP_GOES_ON : -EIO; /* no progress and no error would never end */
    if (likely(op->urgent_stage == URGENT_NONE))
        return 0;
    tl__urgent_advance(op);
    return OP_GOES_ON;
}

void tl__op_aim_at_source(struct op *op)
{
    size_t left = op->source.size - op->bytes;
    op->request = (tl_request){.watch = op->request.watch,
                               .kind = TL_REQ_SENDFILE,
                               .flags = op->source.fd,
                               .offset = op->source.offset + (int64_t)op->bytes,
                               .size = left < LARGEST_FILE_STEP ? left : LARGEST_FILE_STEP};
}

/* A worker must not wait for a slow peer, so when it finds the socket full the loop does. */
static int after_sendfile(struct op *op)
{
    tl_request *request = &op->request;
    bool has_tried = request->kind == TL_REQ_SENDFILE;
    if (op->bytes >= op->source.size)
        return 0;
    if (has_tried && !op->result)
        return -ENODATA;
    if (has_tried && op->result < (int64_t)request->size && !is_native(op_ctx(op), TL_REQ_SENDFILE))
        *request = (tl_request){.watch = request->watch, .kind = REQ_AWAIT_ROOM};
    else
        tl__op_aim_at_source(op);
    return OP_GOES_ON;
}

static bool is_worth_repeating(const struct op *op, int error)
{
    enum repeat repeat = kind_of(&op->request)->repeat;
    if (error == -EAGAIN && (repeat == REPEAT_INTERRUPTED || op->flags & OP_NOWAIT))
        return false;
    if (error == -EAGAIN || error == -EINTR)
        return repeat != REPEAT_NEVER;
    return error == -ECONNABORTED && repeat == REPEAT_ABORTED;
}

/* Whether a function of the user's has given the step's result, so that any error is meant. */
static bool is_from_user(const struct op *op)
{
    return has_traits(&op->request, KIND_USER_RESULT) ||
           (is_custom(op) && runner_of(op_ctx(op), op) != RUN_BY_BACKEND);
}

static int after_error(struct op *op, int error)
{
    if (op->stop && (error == -ECANCELED || error == -EINTR))
        return op->stop;
    if (error == -ECANCELED && !is_from_user(op))
        return SHORTAGE;
    if (error == -ENOTSOCK && op->flags & OP_ANY_FD && op->request.kind == TL_REQ_SEND) {
        op_box(op)->flags |= BOX_NO_SOCKET;
        op->request.kind = TL_REQ_WRITE;
        return OP_GOES_ON;
    }
    /* Where a system call says that it cannot do without waiting, io_uring may say this. */
    if (error == -EOPNOTSUPP && op->flags & OP_NOWAIT && !op->request.polled &&
        has_traits(&op->request, KIND_POSITIONED))
        return -EAGAIN;
    if (!is_worth_repeating(op, error))
        return error;
    return has_traits(&op->request, KIND_SENDS_FILE) ? after_sendfile(op) : OP_GOES_ON;
}

int tl__op_advance(struct op *op)
{
    if (op->result < 0)
        return after_error(op, (int)op->result);
    op->bytes += (size_t)op->result;
    if (has_traits(&op->request, KIND_WRITES))
        return after_write(op, (size_t)op->result);
    return has_traits(&op->request, KIND_SENDS_FILE) ? after_sendfile(op) : 0;
}
