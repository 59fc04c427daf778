/* Taking messages from an endpoint's socket. */
#include <thinloop/socket.h>

#include "core/net/udp/endpoint.h"

enum {
    BATCH_SIZE = 16,
    /* One endpoint's share of a turn. Replies to it fit the queue's default size. */
    MESSAGES_A_TURN = 256,
    BYTES_A_TURN = 1 << 20,
};

/* Room for any datagram, or all that GRO has joined. Only the pages that they reach are touched. */
typedef struct {
    tl__arrival arrival;
    char bytes[65536];
} slot;

typedef struct tl__batch {
    struct mmsghdr messages[BATCH_SIZE];
    slot slots[BATCH_SIZE];
} tl__batch;

typedef struct tl__receiver {
    tl_op op;
    struct msghdr message;
    slot slot;
} tl__receiver;

static struct msghdr expect_in(slot *room)
{
    return expect_arrival(&room->arrival, room->bytes, sizeof room->bytes);
}

static void on_receive_error(tl__endpoint *self, int error)
{
    if (error == -EBADF || error == -ENOTSOCK || error == -EFAULT)
        tl__endpoint_end(self, error);
    /* With its buffer full, the socket has the error and no entry for it. */
    else if (error != -EINTR && !tl__udp_read_errors(self))
        tl__udp_report(self, error, NULL);
}

/* By readiness. */

/* The event may have been of something that reading does not clear. */
static NOINLINE void after_vain_read(tl_ctx *ctx, tl__endpoint *self)
{
    int ready = tl_fd_readiness(ctx, self->fd, TL_READ_CLOSED);
    if (ready > 0 && (uint32_t)ready & TL_READ_CLOSED)
        tl__endpoint_end(self, -EPIPE);
    else if (ready > 0 && (uint32_t)ready & TL_ERROR)
        (void)tl__udp_read_errors(self);
}

/* Returns whether more may be waiting. A batch that is short has emptied the socket. */
static bool receive_share(tl_ctx *ctx, tl__endpoint *self)
{
    tl__batch *batch = self->loop->batch;
    for (size_t messages = 0, bytes = 0; messages < MESSAGES_A_TURN && bytes < BYTES_A_TURN;
         messages += BATCH_SIZE) {
        int count = tl_socket_recv_many(ctx, self->fd, batch->messages, BATCH_SIZE, MSG_TRUNC);
        for (int i = 0; i < count; i++) {
            struct mmsghdr *message = &batch->messages[i];
            bytes += message->msg_len;
            tl__udp_deliver(self, &message->msg_hdr, &batch->slots[i].arrival, message->msg_len);
            message->msg_hdr = expect_in(&batch->slots[i]);
        }
        if (likely(count >= 0 && count < BATCH_SIZE))
            return false;
        if (count == -EAGAIN) {
            if (!messages)
                after_vain_read(ctx, self);
            return false;
        }
        if (count < 0)
            on_receive_error(self, count);
        if (!tl_get(ctx, self->id.sub))
            return false;
    }
    return true;
}

void tl__udp_on_event(tl_ctx *ctx, void *payload, const tl_event *event)
{
    tl__endpoint *self = payload;
    if (unlikely(event->ready & TL_WRITE))
        tl__udp_resume_sending(self);
    if (unlikely(event->ready == TL_WRITE))
        return;
    self->loop->delivering = true;
    bool has_more = unlikely(self->life == ENDPOINT_NEW) || receive_share(ctx, self);
    self->loop->delivering = false;
    /* No edge will come for what is left. Watching anew brings one, and needs no memory. */
    if (unlikely(has_more) && tl_call_again(ctx, event->sub, TL_READ))
        (void)tl_modify(ctx, event->sub, event->interest);
}

static int start_watching(tl_ctx *ctx, tl__endpoint *self)
{
    tl__udp_loop *loop = self->loop;
    if (!loop->batch) {
        if (!(loop->batch = tl_alloc(ctx, sizeof *loop->batch)))
            return -ENOMEM;
        for (size_t i = 0; i < BATCH_SIZE; i++)
            loop->batch->messages[i].msg_hdr = expect_in(&loop->batch->slots[i]);
    }
    return watch_socket(self, TL_READ);
}

/* By operations. */

static int submit(tl_ctx *ctx, tl__endpoint *self)
{
    tl__receiver *receiver = self->receiver;
    receiver->message = expect_in(&receiver->slot);
    return tl_recvmsg(ctx, self->id.sub, &receiver->op, &receiver->message, MSG_TRUNC);
}

static void on_received(tl_ctx *ctx, void *payload, tl_op *op, const tl_result *result)
{
    (void)op;
    tl__endpoint *self = payload;
    if (result->error == -ECANCELED)
        return;
    if (result->error)
        on_receive_error(self, result->error);
    else
        tl__udp_deliver(self, &self->receiver->message, &self->receiver->slot.arrival,
                        result->bytes);
    int error = submit(ctx, self);
    if (error)
        tl__endpoint_end(self, error);
}

int tl__udp_start_receiving(tl__endpoint *self)
{
    tl_ctx *ctx = endpoint_ctx(self);
    /* A send of nothing tells which way it is to be, and unlike a receive takes no error. */
    if (tl_socket_send_many(ctx, self->fd, &(struct mmsghdr){0}, 0) != -ENOSYS)
        return start_watching(ctx, self);
    if (!(self->receiver = tl_alloc(ctx, sizeof *self->receiver)))
        return -ENOMEM;
    self->receiver->op = tl_op_make(on_received);
    return submit(ctx, self);
}
