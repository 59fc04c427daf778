/* Operations: one final callback each, an honest result, and no byte lost, doubled or moved. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "tests/model/model.h"
#include "tests/support/custom_kinds.h"

#define POISON 0xdb

enum kind {
    READ,
    RECV,
    CUSTOM_RECV,
    STREAM,
    ACCEPT,
    CUSTOM_ACCEPTS,
    ACCEPTS,
    SEND,
    SENDV,
    CUSTOM_SEND,
    QUIET,
    PREAD,
    PWRITE,
    SYNC,
    SYNCV,
    TRUNCATE,
    RANGE,
    ADVISE,
    LOCK,
    WORK
};

static const char *const kind_names[] = {"read",   "recv",           "custom recv", "stream",
                                         "accept", "custom accepts", "accepts",     "send",
                                         "sendv",  "custom send",    "quiet",       "pread",
                                         "pwrite", "sync",           "syncv",       "truncate",
                                         "range",  "advise",         "lock",        "work"};

/* An operation's bytes. They outlive it, poisoned, since no sanitizer sees the kernel write. */
struct buffer {
    struct buffer *next;
    size_t size;
    unsigned char bytes[];
};

static struct op {
    tl_op *real; /* NULL unless in flight; freed in its final callback */
    struct sub *sub;
    struct buffer *buffer;
    struct iovec iov[2];
    enum kind kind;
    int64_t offset, deadline;
    size_t ahead;        /* a stream's bound, or SIZE_MAX */
    size_t after_cancel; /* bytes that it has brought since */
    uint64_t serial, moment;
    atomic_bool worked, gave_up;
    bool cancelled, never_started;
    bool left_lane; /* it was cancelled while it waited behind another */
} ops[24];

static struct buffer *retired;

/* Pool buffers that the program has kept, with what they held. */
static struct kept {
    tl_buf *buf;
    uint64_t hash;
} kept[POOL_BUFFERS];

static bool is_inbound(const struct op *op)
{
    return op->kind <= ACCEPTS;
}

static bool is_outbound(const struct op *op)
{
    return op->kind >= SEND && op->kind <= QUIET;
}

bool may_be_cancelled_with(const struct sub *sub)
{
    return (sub->life.state != LIVE && !sub->spared) || world.freeing;
}

static bool may_be_cancelled(const struct op *op)
{
    return op->cancelled || may_be_cancelled_with(op->sub);
}

static void count_in_flight(const struct op *op, int change)
{
    op->sub->ops += change;
    op->sub->inbound += is_inbound(op) ? change : 0;
    op->sub->outbound += is_outbound(op) ? change : 0;
}

/* Whether an earlier operation in the same direction has yet to end, or to leave the lane. */
static bool is_behind_another(const struct op *op)
{
    foreach (struct op, other, ops)
        if (other->real && other->sub == op->sub && other->serial < op->serial &&
            !other->left_lane && is_inbound(other) == is_inbound(op) &&
            is_outbound(other) == is_outbound(op))
            return true;
    return false;
}

static void check_error(const struct op *op, const tl_result *result)
{
    if (result->error == -ETIMEDOUT)
        REQUIRE(op->deadline && op->deadline <= tl_clock(world.ctx));
    else if (result->error == -ECANCELED)
        REQUIRE(may_be_cancelled(op));
    else if (result->error == -EAGAIN)
        REQUIRE(op->real->flags & TL_OP_NOWAIT);
    else
        EXPECT(result->error, 0);
    REQUIRE(!result->late || (op->kind == QUIET && !result->error));
    REQUIRE(!op->never_started || (result->error && !result->bytes));
    REQUIRE(!result->more || (!result->error && (op->kind == STREAM || op->kind == ACCEPTS ||
                                                 op->kind == CUSTOM_ACCEPTS)));
    REQUIRE((result->buf != NULL) == (op->kind == STREAM && result->more));
    REQUIRE((result->fd >= 0) == (op->kind >= ACCEPT && op->kind <= ACCEPTS && !result->error));
}

static void maybe_keep(tl_buf *buf)
{
    struct kept *slot = ANY(kept);
    foreach (struct kept, other, kept)
        REQUIRE(other->buf != buf);
    if (slot->buf || one_in(2))
        return;
    EXPECT(tl_buf_keep(world.ctx, buf), 0);
    *slot = (struct kept){buf, hash_bytes(0, buf->data, buf->size)};
}

void release_buffer(void)
{
    struct kept *slot = ANY(kept);
    if (!slot->buf)
        return;
    note("release a buffer");
    REQUIRE(hash_bytes(0, slot->buf->data, slot->buf->size) == slot->hash);
    EXPECT(tl_buf_release(world.ctx, slot->buf), 0);
    slot->buf = NULL;
}

static void check_input(struct op *op, const tl_result *result)
{
    struct file *file = op->sub->file;
    REQUIRE(result->error ? !result->bytes : !is_behind_another(op));
    if (result->fd >= 0) {
        REQUIRE(op->sub->life.state == LIVE && file->consumed++ < file->fed);
        EXPECT(close(result->fd), 0);
    } else if (result->buf) {
        REQUIRE(result->bytes && result->buf->size == result->bytes);
        consume(file, result->buf->data, result->bytes);
        op->after_cancel += op->cancelled ? result->bytes : 0;
        REQUIRE(op->ahead == SIZE_MAX || op->after_cancel <= op->ahead + POOL_BUFFER_SIZE);
        maybe_keep(result->buf);
    } else if (result->bytes) {
        REQUIRE(op->kind != STREAM && result->bytes <= op->buffer->size);
        consume(file, op->buffer->bytes, result->bytes);
    } else if (!result->error) {
        REQUIRE(file->input_ended && (file->consumed == file->fed || op->sub->life.state != LIVE));
    }
    op->sub->lost_input |= op->sub->life.state != LIVE || world.freeing;
}

/* The peer gets exactly the bytes that the results own up to, in the order submitted. */
static void check_output(const struct op *op, const tl_result *result)
{
    struct file *file = op->sub->file;
    if (op->kind == CUSTOM_SEND)
        REQUIRE(result->error ? !result->bytes
                              : result->bytes && result->bytes <= op->buffer->size);
    else
        REQUIRE(result->error ? result->bytes < op->buffer->size
                              : result->bytes == op->buffer->size);
    REQUIRE(!result->bytes || !is_behind_another(op));
    file->sent = hash_bytes(file->sent, op->buffer->bytes, result->bytes);
    if (op->sub->outbound == 1) {
        take_output(file);
        REQUIRE(file->sent == file->drained);
    }
}

static void check_blocking(struct op *op, const tl_result *result)
{
    if (op->kind == WORK)
        EXPECT(atomic_load(&op->worked) && !atomic_load(&op->gave_up), !result->error);
    if (!result->error)
        EXPECT(result->bytes, op->kind > SYNCV && op->kind < WORK ? 0 : (int64_t)op->buffer->size);
    for (size_t i = 0; op->kind == PREAD && i < result->bytes; i++)
        EXPECT(op->buffer->bytes[i], pattern((uint64_t)op->offset + i));
}

static void retire(struct op *op)
{
    memset(op->buffer->bytes, POISON, op->buffer->size);
    memset(op->iov, 0, sizeof op->iov);
    op->buffer->next = retired;
    retired = op->buffer;
    free(op->real);
    op->real = NULL;
}

static struct op *op_of(const tl_op *real)
{
    foreach (struct op, op, ops)
        if (op->real == real)
            return op;
    broken(__FILE__, __LINE__, "a callback for an operation that is not in flight");
}

static void on_done(tl_ctx *ctx, void *self, tl_op *real, const tl_result *result)
{
    struct op *op = op_of(real);
    struct sub *sub = op->sub;
    note("op %d (%s) of sub %d: error %d, %zu bytes, more %d", (int)(op - ops),
         kind_names[op->kind], (int)(sub - world.subs), result->error, result->bytes, result->more);
    REQUIRE(ctx == world.ctx && self == sub->payload && sub->life.state != GONE);
    enter_stage(IO);
    EXPECT(tl_op_in_flight(real), result->more);
    check_error(op, result);
    if (is_inbound(op))
        check_input(op, result);
    else if (is_outbound(op))
        check_output(op, result);
    else
        check_blocking(op, result);
    if (!result->more) {
        EXPECT(tl_op_cancel(ctx, real), -ENOENT);
        count_in_flight(op, -1);
        sub->had_ops = true;
        retire(op);
    }
    act_in_callback(&sub->life);
}

static int64_t work(void *arg)
{
    struct op *op = arg;
    REQUIRE(!atomic_exchange(&op->worked, true));
    atomic_store(&op->gave_up, op->offset % 2 && tl_work_cancelled(op->real));
    return atomic_load(&op->gave_up) ? -ECANCELED : (int64_t)op->buffer->size;
}

static int submit_real(struct op *op)
{
    tl_ctx *ctx = world.ctx;
    tl_sub id = op->sub->id;
    unsigned char *bytes = op->buffer->bytes;
    size_t size = op->buffer->size;
    switch (op->kind) {
    case READ:
        return tl_read(ctx, id, op->real, bytes, size);
    case RECV:
        return tl_recv(ctx, id, op->real, bytes, size, 0);
    case CUSTOM_RECV:
        return tl_custom(ctx, id, op->real, size % 2 ? &custom_recv : &custom_recv_inline, op->iov);
    case CUSTOM_SEND:
        return tl_custom(ctx, id, op->real, &custom_send, op->iov);
    case CUSTOM_ACCEPTS:
        return tl_custom(ctx, id, op->real, &custom_accepts, NULL);
    case STREAM:
        return op->ahead == SIZE_MAX
                   ? tl_recv_stream(ctx, id, op->real, world.pool)
                   : tl_recv_stream_bounded(ctx, id, op->real, world.pool, op->ahead);
    case ACCEPT:
        return tl_accept(ctx, id, op->real);
    case ACCEPTS:
        return tl_accept_stream(ctx, id, op->real);
    case SEND:
        return tl_send(ctx, id, op->real, bytes, size, 0);
    case SENDV:
        return tl_sendv(ctx, id, op->real, op->iov, COUNT(op->iov), 0);
    case QUIET:
        return tl_send_quietly(ctx, id, op->real, op->iov, op->iov[1].iov_len ? 2 : 1);
    case PREAD:
        return tl_pread(ctx, id, op->real, bytes, size, op->offset);
    case PWRITE:
        return tl_pwrite(ctx, id, op->real, bytes, size, op->offset);
    case SYNC:
        return tl_pwrite_sync(ctx, id, op->real, bytes, size, op->offset);
    case SYNCV:
        return tl_pwritev_sync(ctx, id, op->real, op->iov, COUNT(op->iov), op->offset);
    case TRUNCATE:
        return tl_ftruncate(ctx, id, op->real, FILE_SIZE + op->offset);
    case RANGE:
        return tl_sync_file_range(ctx, id, op->real, op->offset, 0, (unsigned)size % 8);
    case ADVISE:
        return tl_fadvise(ctx, id, op->real, op->offset, 0, POSIX_FADV_WILLNEED);
    case LOCK:
        return tl_flock(ctx, id, op->real, size % 2 ? LOCK_EX : LOCK_UN);
    default:
        return tl_work(ctx, id, op->real, work, op);
    }
}

static enum kind any_kind(const struct file *file)
{
    static const enum kind on_socket[] = {READ,  RECV,  STREAM,      SEND,       SENDV,
                                          QUIET, QUIET, CUSTOM_RECV, CUSTOM_SEND};
    static const enum kind on_listener[] = {ACCEPT, ACCEPTS};
    static const enum kind on_regular[] = {PREAD, PREAD,    PWRITE, PWRITE, SYNC,
                                           SYNCV, TRUNCATE, RANGE,  ADVISE, LOCK};
    if (!file || one_in(20))
        return WORK;
    if (file->kind == LISTENER && world.has_multishots && one_in(2))
        return CUSTOM_ACCEPTS;
    return file->kind == SOCKET     ? on_socket[below(COUNT(on_socket) - (world.simulated ? 2 : 0))]
           : file->kind == LISTENER ? *ANY(on_listener)
                                    : *ANY(on_regular);
}

static void make_buffer(struct op *op)
{
    size_t size = 1 + below(is_outbound(op) && one_in(3) ? 12000 : 100);
    op->buffer = calloc(1, sizeof *op->buffer + size);
    REQUIRE(op->buffer);
    op->buffer->size = size;
    op->offset = (int64_t)below(FILE_SIZE / 2);
    for (size_t i = 0; op->kind != PREAD && !is_inbound(op) && i < size; i++)
        op->buffer->bytes[i] = pattern((uint64_t)op->offset + i);
    bool is_custom = op->kind == CUSTOM_RECV || op->kind == CUSTOM_SEND;
    size_t split = is_custom || (op->kind == QUIET && one_in(2)) ? size : below(size + 1);
    op->iov[0] = (struct iovec){op->buffer->bytes, split};
    op->iov[1] = (struct iovec){op->buffer->bytes + split, size - split};
}

static uint64_t any_flags(enum kind kind)
{
    uint64_t flags = kind >= PREAD && one_in(4) ? TL_OP_BACKGROUND : 0;
    flags |= kind >= PREAD && kind <= SYNCV && one_in(8) ? TL_OP_NOWAIT : 0;
    return flags | (kind >= PWRITE && kind <= SYNCV && one_in(2) ? TL_OP_DSYNC : 0);
}

int64_t any_op_deadline(void)
{
    if (!one_in(5))
        return 0;
    return world.real_time ? tl_clock(world.ctx) + (int64_t)below(300) * TL_USEC : 1;
}

int expected_submit_error(const struct sub *sub)
{
    int refused = expected_error(sub);
    return refused ? refused : sub->interest & (TL_EDGE | TL_ONESHOT) ? -EINVAL : 0;
}

static void check_sent_in_call(const struct op *op)
{
    struct file *file = op->sub->file;
    REQUIRE(op->kind == QUIET && world.running && !expected_submit_error(op->sub));
    REQUIRE(!op->deadline && !op->sub->outbound && !tl_op_in_flight(op->real));
    file->sent = hash_bytes(file->sent, op->buffer->bytes, op->buffer->size);
    take_output(file);
    REQUIRE(file->sent == file->drained);
}

void submit_op(void)
{
    struct op *op = ANY(ops);
    struct sub *sub = any_owner();
    if (op->real && !expected_error(op->sub) && one_in(4))
        EXPECT(submit_real(op), -EBUSY);
    if (op->real || !sub || sub->closed_early)
        return;
    *op = (struct op){.real = malloc(sizeof(tl_op)), .sub = sub, .kind = any_kind(sub->file)};
    REQUIRE(op->real);
    *op->real = tl_op_make(on_done);
    op->real->flags = any_flags(op->kind);
    op->real->deadline = op->deadline = any_op_deadline();
    op->never_started = op->deadline && op->deadline <= tl_clock(world.ctx);
    op->ahead = one_in(2) ? SIZE_MAX : one_in(2) ? 0 : below(2 * (size_t)POOL_BUFFER_SIZE);
    op->serial = ++world.serial;
    op->moment = world.moment;
    make_buffer(op);
    note("submit op %d (%s) on sub %d: %zu bytes, deadline %d", (int)(op - ops),
         kind_names[op->kind], (int)(sub - world.subs), op->buffer->size, op->deadline != 0);
    int result;
    WITHOUT_ALLOCATING(result = submit_real(op));
    if (result == TL_SENT)
        check_sent_in_call(op);
    else
        EXPECT(result, expected_submit_error(sub));
    if (result)
        retire(op);
    else
        count_in_flight(op, 1);
}

void cancel_op(void)
{
    struct op *op = ANY(ops);
    if (!op->real)
        return;
    note("cancel op %d", (int)(op - ops));
    WITHOUT_ALLOCATING(EXPECT(tl_op_cancel(world.ctx, op->real), 0));
    op->cancelled = true;
    op->left_lane |= (is_inbound(op) || is_outbound(op)) && is_behind_another(op);
    op->never_started |= op->left_lane || (op->moment == world.moment && op->kind != QUIET);
}

static bool pool_is_empty(void)
{
    foreach (struct kept, slot, kept)
        if (!slot->buf)
            return false;
    return true;
}

static bool has_input(const struct op *op)
{
    const struct file *file = op->sub->file;
    return (file->consumed < file->fed || file->input_ended) && !is_behind_another(op) &&
           !(op->kind == STREAM && pool_is_empty());
}

/* Whether a callback must come with no further help from the program. */
bool op_owed(void)
{
    foreach (struct op, op, ops)
        if (op->real && (may_be_cancelled(op) || op->deadline || op->kind >= PREAD ||
                         (is_inbound(op) && has_input(op))))
            return true;
    return false;
}

/* Whether one must come if the peers keep reading. */
bool output_pending(void)
{
    foreach (struct op, op, ops)
        if (op->real && is_outbound(op))
            return true;
    return false;
}

/* Once the loop has gone. */
void check_buffers_untouched(void)
{
    while (retired) {
        struct buffer *buffer = retired;
        for (size_t i = 0; i < buffer->size; i++)
            REQUIRE(buffer->bytes[i] == POISON);
        retired = buffer->next;
        free(buffer);
    }
    memset(kept, 0, sizeof kept);
}
