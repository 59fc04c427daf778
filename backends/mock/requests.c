/* The mock's operations: requests that it holds until a test, or a cancel, completes them. */
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "backends/mock/driver.h"
#include "core/base/kernel_files.h"

typedef struct mock_request {
    struct link link; /* in `held`, then in `completed` */
    tl_request *request;
    int64_t result;
    bool resists_cancel;
    bool cancelled;
} mock_request;

typedef struct mock_buffer {
    struct link link; /* in its group's `vacant`, or the driver's `filled` */
    unsigned char *data;
    tl_request *stream; /* that filled it, with `size` bytes */
    size_t size;
    uint32_t index;
} mock_buffer;

struct tl_group_state {
    struct fifo vacant;
    mock_buffer buffers[];
};

static mock_request *request_of(struct link *link)
{
    return link ? container_of(link, mock_request, link) : NULL;
}

static mock_buffer *buffer_of(struct link *link)
{
    return link ? container_of(link, mock_buffer, link) : NULL;
}

static mock_request *find_held(const tl_driver *mock, const tl_request *request)
{
    mock_request *held = mock ? request_of(mock->held.first) : NULL;
    while (held && held->request != request)
        held = request_of(fifo_next(&mock->held, &held->link));
    return held;
}

/* Why find_held found nothing. */
static int not_held(tl_ctx *ctx)
{
    return mock_of(ctx) ? -ENOENT : mock_refusal(ctx);
}

static void complete(tl_driver *mock, mock_request *held, int64_t result)
{
    held->result = result;
    fifo_remove(&mock->held, &held->link);
    fifo_append(&mock->completed, &held->link);
}

/* The core's side. */

bool tl__mock_submit(tl_driver *mock, tl_request *request)
{
    mock_request *held = mock_alloc(mock->host, sizeof *held);
    if (!held)
        return false;
    *held = (mock_request){.request = request};
    fifo_append(&mock->held, &held->link);
    return true;
}

bool tl__mock_cancel(tl_driver *mock, tl_request *request)
{
    mock_request *held = find_held(mock, request);
    if (!held)
        return true; /* the test has completed it, so the cancel is too late */
    held->cancelled = true;
    if (!held->resists_cancel)
        complete(mock, held, -ECANCELED);
    return true;
}

void tl__mock_enforce_cancels(tl_driver *mock)
{
    for (mock_request *held = request_of(mock->held.first), *next; held; held = next) {
        next = request_of(fifo_next(&mock->held, &held->link));
        if (held->cancelled)
            complete(mock, held, -ECANCELED);
    }
}

bool tl__mock_report_requests(tl_driver *mock)
{
    bool any = mock->filled.first || mock->completed.first;
    for (mock_buffer *buffer; (buffer = buffer_of(mock->filled.first));) {
        fifo_remove(&mock->filled, &buffer->link);
        tl_request_received(mock->host, buffer->stream, buffer->index, buffer->size);
    }
    for (mock_request *done = request_of(mock->completed.first), *next; done; done = next) {
        next = request_of(fifo_next(&mock->completed, &done->link));
        fifo_remove(&mock->completed, &done->link);
        tl_request_complete(mock->host, done->request, done->result);
        mock_free(mock->host, done);
    }
    return any;
}

int tl__mock_group_open(tl_driver *mock, tl_group *group)
{
    size_t size = sizeof *group->state + group->count * sizeof(mock_buffer);
    group->state = mock_alloc(mock->host, size);
    if (!group->state)
        return -ENOMEM;
    group->state->vacant = (struct fifo){0};
    return 0;
}

void tl__mock_group_give(tl_driver *mock, tl_group *group, uint32_t index, void *data)
{
    (void)mock;
    mock_buffer *buffer = &group->state->buffers[index];
    *buffer = (mock_buffer){.data = data, .index = index};
    fifo_append(&group->state->vacant, &buffer->link);
}

void tl__mock_group_close(tl_driver *mock, tl_group *group)
{
    mock_free(mock->host, group->state);
}

/* A request's memory. */

typedef enum {
    MOVES_NOTHING,
    MOVES_IN,
    MOVES_OUT,
} direction;

static direction direction_of(const tl_request *request)
{
    switch ((tl_request_kind)request->kind) {
    case TL_REQ_READ:
    case TL_REQ_RECV:
    case TL_REQ_RECVMSG:
    case TL_REQ_PREAD:
    case TL_REQ_PREADV:
    case TL_REQ_PREAD2:
    case TL_REQ_PREADV2:
    case TL_REQ_READDIR:
    case TL_REQ_STAT:
        return MOVES_IN;
    case TL_REQ_WRITE:
    case TL_REQ_SEND:
    case TL_REQ_SENDMSG:
    case TL_REQ_PWRITE:
    case TL_REQ_PWRITEV:
    case TL_REQ_PWRITE2:
    case TL_REQ_PWRITEV2:
        return MOVES_OUT;
    case TL_REQ_ACCEPT:
    case TL_REQ_RECV_STREAM:
    case TL_REQ_CONNECT:
    case TL_REQ_SHUTDOWN:
    case TL_REQ_FSYNC:
    case TL_REQ_FDATASYNC:
    case TL_REQ_FALLOCATE:
    case TL_REQ_WORK:
    case TL_REQ_LOOKUP:
    case TL_REQ_SENDFILE:
    case TL_REQ_FTRUNCATE:
    case TL_REQ_SYNC_FILE_RANGE:
    case TL_REQ_FADVISE:
    case TL_REQ_FLOCK:
    case TL_REQ_CLOSE:
    case TL_REQ_OPEN:
    case TL_REQ_RENAME:
    case TL_REQ_LINK:
    case TL_REQ_UNLINK:
    case TL_REQ_MKDIR:
    case TL_REQ_CUSTOM:
    case TL_REQ_PREAD_FD:
        break;
    }
    return MOVES_NOTHING;
}

/* Gives piece `index` of the bytes that a request moves; false past the last. */
static bool piece_of(const tl_request *request, size_t index, struct iovec *piece)
{
    const struct iovec whole = {.iov_base = request->data, .iov_len = request->size};
    const struct iovec *pieces = &whole;
    size_t count = direction_of(request) == MOVES_NOTHING ? 0 : 1;
    const uint64_t vectored = TL_KIND(TL_REQ_PREADV) | TL_KIND(TL_REQ_PWRITEV) |
                              TL_KIND(TL_REQ_PREADV2) | TL_KIND(TL_REQ_PWRITEV2);
    if (vectored & TL_KIND(request->kind)) {
        pieces = request->iov;
        count = request->size;
    } else if (request->kind == TL_REQ_RECVMSG || request->kind == TL_REQ_SENDMSG) {
        pieces = request->message->msg_iov;
        count = request->message->msg_iovlen;
    }
    if (index < count)
        *piece = pieces[index];
    return index < count;
}

static int64_t largest_result(const tl_request *request)
{
    if (request->kind == TL_REQ_STAT)
        return 0;
    /* With MSG_TRUNC a receive reports the datagram's whole size. */
    bool truncates = direction_of(request) == MOVES_IN && request->flags & MSG_TRUNC;
    if (request->kind == TL_REQ_ACCEPT || request->kind == TL_REQ_OPEN ||
        request->kind == TL_REQ_CUSTOM || truncates)
        return INT32_MAX;
    size_t room = request->kind == TL_REQ_SENDFILE ? request->size : 0;
    struct iovec piece;
    for (size_t i = 0; piece_of(request, i, &piece); i++)
        room += piece.iov_len;
    return (int64_t)room;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Copies into the request's memory from `source`, or else out of it to `sink`. */
static size_t copy(const tl_request *request, const unsigned char *source, unsigned char *sink,
                   size_t size)
{
    size_t done = 0;
    struct iovec piece;
    for (size_t i = 0; piece_of(request, i, &piece); i++) {
        size_t part = least(piece.iov_len, size - done);
        if (part > 0)
            memcpy(source ? piece.iov_base : sink + done, source ? source + done : piece.iov_base,
                   part);
        done += part;
    }
    return done;
}

static int64_t read_source(const tl_request *request, void *data, size_t size)
{
    ssize_t count = pread(request->flags, data, least(size, request->size), request->offset);
    return count < 0 ? -errno : count;
}

static size_t feed_stream(tl_driver *mock, mock_request *held, const unsigned char *data,
                          size_t size)
{
    const tl_group *group = held->request->group;
    size_t done = 0;
    while (done < size && group->state->vacant.first) {
        mock_buffer *buffer = buffer_of(group->state->vacant.first);
        fifo_remove(&group->state->vacant, &buffer->link);
        fifo_append(&mock->filled, &buffer->link);
        buffer->stream = held->request;
        buffer->size = least(group->size, size - done);
        memcpy(buffer->data, data + done, buffer->size);
        done += buffer->size;
    }
    if (done < size)
        complete(mock, held, -ENOBUFS);
    return done;
}

/* The test's side. */

const tl_request *tl_mock_find(tl_ctx *ctx, int fd, tl_request_kind kind)
{
    const tl_driver *mock = mock_of(ctx);
    const mock_request *held = mock ? request_of(mock->held.first) : NULL;
    while (held && (held->request->watch->fd != fd || held->request->kind != kind))
        held = request_of(fifo_next(&mock->held, &held->link));
    return held ? held->request : NULL;
}

const tl_request *tl_mock_next(tl_ctx *ctx, const tl_request *after)
{
    const tl_driver *mock = mock_of(ctx);
    const mock_request *held = find_held(mock, after);
    if (held)
        held = request_of(fifo_next(&mock->held, &held->link));
    else if (mock && !after)
        held = request_of(mock->held.first);
    return held ? held->request : NULL;
}

int tl_mock_complete(tl_ctx *ctx, const tl_request *request, int64_t result)
{
    tl_driver *mock = mock_of(ctx);
    mock_request *held = find_held(mock, request);
    if (!held)
        return not_held(ctx);
    if (result > largest_result(request))
        return -EINVAL;
    complete(mock, held, result);
    return 0;
}

int64_t tl_mock_feed(tl_ctx *ctx, const tl_request *request, const void *data, size_t size)
{
    tl_driver *mock = mock_of(ctx);
    mock_request *held = find_held(mock, request);
    if (!held)
        return not_held(ctx);
    if (!data || !size)
        return -EINVAL;
    if (request->kind == TL_REQ_RECV_STREAM)
        return (int64_t)feed_stream(mock, held, data, size);
    if (direction_of(request) != MOVES_IN)
        return -EINVAL;
    int64_t count = (int64_t)copy(request, data, NULL, size);
    complete(mock, held, request->kind == TL_REQ_STAT ? 0 : count);
    return count;
}

/* An entry's position is its index. */
int tl_mock_list(tl_ctx *ctx, const tl_request *request, const tl_dir_entry *entries, size_t count)
{
    tl_driver *mock = mock_of(ctx);
    mock_request *held = find_held(mock, request);
    if (!held)
        return not_held(ctx);
    if (request->kind != TL_REQ_READDIR)
        return -EINVAL;
    for (size_t i = 0; i < count; i++)
        if (strlen(entries[i].name) > NAME_MAX)
            return -EINVAL;
    size_t used = 0;
    for (size_t i = (size_t)request->offset; i < count; i++) {
        size_t name_size = strlen(entries[i].name) + 1;
        struct dir_record record = {.inode = entries[i].inode,
                                    .next_position = (int64_t)i + 1,
                                    .size = (uint16_t)((sizeof record + name_size + 7) / 8 * 8),
                                    .type = entries[i].type};
        if (record.size > request->size - used)
            break;
        char *start = memcpy((char *)request->data + used, &record, sizeof record);
        memcpy(start + sizeof record, entries[i].name, name_size);
        used += record.size;
    }
    complete(mock, held, (int64_t)used);
    return 0;
}

int64_t tl_mock_drain(tl_ctx *ctx, const tl_request *request, void *data, size_t size)
{
    tl_driver *mock = mock_of(ctx);
    mock_request *held = find_held(mock, request);
    if (!held)
        return not_held(ctx);
    bool is_file = request->kind == TL_REQ_SENDFILE;
    if (!data || !size || (direction_of(request) != MOVES_OUT && !is_file))
        return -EINVAL;
    complete(mock, held,
             is_file ? read_source(request, data, size) : (int64_t)copy(request, NULL, data, size));
    return held->result;
}

int tl_mock_resist_cancel(tl_ctx *ctx, const tl_request *request)
{
    mock_request *held = find_held(mock_of(ctx), request);
    if (!held)
        return not_held(ctx);
    held->resists_cancel = true;
    return 0;
}
