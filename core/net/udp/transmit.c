/* Handing an endpoint's queue to the kernel.
 *
 * The flush hook sends for as long as all goes well. At any setback, and when a callback is owed,
 * the endpoint's task takes over; and while the socket is full, its handler. */
#include <thinloop/socket.h>

#include "core/net/udp/endpoint.h"
#include "core/net/udp/kernel.h"

enum {
    BATCH_SIZE = 64,
    SETBACKS_A_TURN = 256,
    /* As a setback: some were sent, and the kernel has dropped the error that stopped the rest. */
    FELL_SHORT = 1,
};

static bool goes_whole(const tl__endpoint *self, const tl__run *run)
{
    return run->count > 1 && !run->is_split && run->segment <= self->largest_segment;
}

static void add_source(struct msghdr *message, const ip_address *from)
{
    if (is_over_ipv4(from)) {
        struct in_pktinfo info = {.ipi_spec_dst = ipv4_host(from)};
        add_control(message, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else {
        struct in6_pktinfo info = {from->ipv6.sin6_addr, from->ipv6.sin6_scope_id};
        add_control(message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

/* The message for `count` of a run's datagrams, from the one at `index`. */
static inline struct msghdr describe(tl__run *run, size_t index, size_t count,
                                     tl__envelope *envelope)
{
    size_t offset = index * run->segment;
    size_t size = index + count == run->count ? run->size - offset : count * run->segment;
    envelope->bytes = (struct iovec){.iov_base = run->data + offset, .iov_len = size};
    envelope->count = count;
    socklen_t name_size = ip_size(run->route.to.any.sa_family);
    struct msghdr message = {.msg_name = name_size ? &run->route.to : NULL,
                             .msg_namelen = name_size,
                             .msg_iov = &envelope->bytes,
                             .msg_iovlen = 1,
                             .msg_control = envelope->control};
    if (run->route.from.any.sa_family)
        add_source(&message, &run->route.from);
    if (count > 1)
        add_control(&message, IPPROTO_UDP, OPTION_UDP_SEGMENT, &run->segment, sizeof run->segment);
    return message;
}

static void pop(tl__endpoint *self, size_t count)
{
    tl__outbox_pop(&self->loop->net->spares, &self->outbox, count);
}

/* This machine gets its copy of a datagram for many even if the send then fails, so that send must
 * not be repeated. Only the first message of a batch is told its error. */
static bool must_lead(const tl__endpoint *self, const tl__run *run)
{
    return self->may_broadcast ||
           is_indefinite(run->route.to.any.sa_family ? &run->route.to : &self->peer);
}

/* Describes the front of the queue, and returns in how many messages. */
static unsigned gather(const tl__endpoint *self, struct mmsghdr *messages, tl__envelope *envelopes)
{
    unsigned count = 0;
    for (tl__run *run = self->outbox.first; run; run = run->next) {
        size_t each = goes_whole(self, run) ? run->count : 1;
        for (size_t index = 0; index < run->count; index += each, count++) {
            if (count == BATCH_SIZE || (count && must_lead(self, run)))
                return count;
            messages[count].msg_hdr = describe(run, index, each, &envelopes[count]);
        }
    }
    return count;
}

/* Sends the front of the queue. Returns 0 if the kernel took all that it was offered, or a setback.
 */
static int send_batch(tl__endpoint *self)
{
    struct mmsghdr messages[BATCH_SIZE];
    tl__envelope envelopes[BATCH_SIZE];
    unsigned count = gather(self, messages, envelopes);
    self->is_explained = false;
    int sent = tl_socket_send_many(endpoint_ctx(self), self->fd, messages, count);
    if (unlikely(sent < 0))
        return sent;
    for (unsigned i = 0; i < count && i < (unsigned)sent; i++)
        pop(self, envelopes[i].count);
    return (unsigned)sent < count ? FELL_SHORT : 0;
}

static int send_queue(tl__endpoint *self)
{
    int setback = 0;
    while (self->outbox.first && !setback)
        setback = send_batch(self);
    return setback;
}

static bool must_wait(int setback)
{
    return setback == -EAGAIN || setback == -ENOSYS;
}

/* The first message has failed for good. Returns how many datagrams are lost with it. */
static size_t give_up(tl__endpoint *self, int error)
{
    tl__run *run = self->outbox.first;
    bool was_whole = goes_whole(self, run);
    /* GSO does not fragment, and older kernels need the device to do its checksums. */
    bool may_be_gso = error == -EINVAL || error == -EMSGSIZE || error == -EIO;
    self->doubted_segment = was_whole && may_be_gso ? run->segment : 0;
    if (was_whole && error != -ENOBUFS) {
        run->is_split = true;
        return 0;
    }
    size_t lost = was_whole ? run->count : 1;
    pop(self, lost);
    return lost;
}

/* A send also fails, and sends nothing, to tell of an ICMP error that an earlier datagram caused.
 * So an error is the first message's own only if it comes twice, or says that the device's queue
 * has dropped it. */
static bool is_final(tl__endpoint *self, int error)
{
    bool is_own = self->suspect || error == -ENOBUFS;
    self->suspect = is_own ? 0 : error;
    return is_own;
}

void tl__udp_send_last(tl__endpoint *self)
{
    for (int setback = 0; self->outbox.first && !must_wait(setback);) {
        size_t before = self->outbox.count;
        setback = send_queue(self);
        if (self->outbox.count < before)
            self->suspect = 0;
        if (setback < 0 && is_final(self, setback))
            (void)give_up(self, setback);
    }
    while (self->outbox.first)
        pop(self, self->outbox.first->count);
}

/* An entry in the error queue accounts for a failure, and a receive may have read it by now. */
static void after_failure(tl__endpoint *self, int setback)
{
    bool is_explained = tl__udp_read_errors(self) || self->is_explained;
    if (setback == FELL_SHORT || (is_explained && setback != -ENOBUFS)) {
        self->suspect = 0;
        return;
    }
    ip_address to = self->outbox.first->route.to;
    for (size_t lost = is_final(self, setback) ? give_up(self, setback) : 0; lost; lost--)
        tl__udp_report(self, setback, &to);
}

/* The first message has been sent, so whatever stopped it before was not its own fault. */
static void after_progress(tl__endpoint *self)
{
    if (self->doubted_segment)
        self->largest_segment = self->doubted_segment - 1;
    int error = self->suspect;
    self->suspect = 0;
    self->doubted_segment = 0;
    if (error && error != -ENOMEM && error != -EINTR)
        tl__udp_report(self, error, NULL);
}

static void recover(tl_ctx *ctx, tl_task *task, int status);

static void hand_to_task(tl__endpoint *self, int setback)
{
    self->is_busy = true;
    self->setback = setback;
    self->task = tl_task_make(recover, self);
    /* This fails only for an endpoint that is on its way out. */
    (void)tl_defer(endpoint_ctx(self), self->id.sub, &self->task);
}

static void on_sent(tl_ctx *ctx, void *payload, tl_op *op, const tl_result *result)
{
    (void)ctx, (void)op;
    tl__endpoint *self = payload;
    if (!result->error) {
        pop(self, 1);
        after_progress(self);
    }
    hand_to_task(self, result->error);
}

/* For a backend that plays the kernel. */
static void send_by_operation(tl__endpoint *self)
{
    self->outbox.first->is_split = true;
    self->sending = describe(self->outbox.first, 0, 1, &self->envelope);
    self->send_op.on_done = on_sent;
    self->is_explained = false;
    int error = tl_sendmsg(endpoint_ctx(self), self->id.sub, &self->send_op, &self->sending, 0);
    if (error)
        tl__endpoint_end(self, error);
}

static void after_drain(tl_ctx *ctx, tl__endpoint *self)
{
    bool was_full = self->was_full;
    self->is_busy = self->was_full = false;
    if (self->life == ENDPOINT_CLOSING)
        tl__endpoint_end(self, 0);
    else if (was_full && self->opts.on_drained && is_open(self))
        CALL(ctx, self->id.sub, self->opts.on_drained, self->opts.arg, self->id);
}

static void recover(tl_ctx *ctx, tl_task *task, int status)
{
    tl__endpoint *self = task->arg;
    if (status)
        return;
    int setback = self->setback;
    for (size_t i = 0; i < SETBACKS_A_TURN && !must_wait(setback); i++) {
        if (setback)
            after_failure(self, setback);
        size_t before = self->outbox.count;
        setback = send_queue(self);
        if (self->outbox.count < before)
            after_progress(self);
        if (!setback && !self->outbox.first) {
            after_drain(ctx, self);
            return;
        }
    }
    if (!must_wait(setback))
        hand_to_task(self, setback);
    else if (self->receiver)
        send_by_operation(self);
    else if (!(self->awaits_room = watch_socket(self, TL_READ | TL_WRITE) == 0))
        hand_to_task(self, 0);
}

void tl__udp_resume_sending(tl__endpoint *self)
{
    /* Should the socket go on being watched for room, a later event comes here and tries again. */
    (void)watch_socket(self, TL_READ);
    if (self->awaits_room)
        hand_to_task(self, 0);
    self->awaits_room = false;
}

bool tl__udp_send_all(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)ctx, (void)phase;
    tl__udp_loop *loop = arg;
    for (struct link *link; (link = list_pop(&loop->unsent));) {
        tl__endpoint *self = container_of(link, tl__endpoint, place);
        int setback = send_queue(self);
        if (unlikely(setback || self->was_full || self->life != ENDPOINT_OPEN))
            hand_to_task(self, setback);
    }
    return false;
}

void tl__udp_schedule(tl__endpoint *self)
{
    tl__udp_loop *loop = self->loop;
    if (self->is_busy || list_linked(&self->place))
        return;
    if (likely(loop->delivering))
        list_append(&loop->unsent, &self->place);
    else
        net_loop_enlist(loop->net, &loop->unsent, &self->place);
}
