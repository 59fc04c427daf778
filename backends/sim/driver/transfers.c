/* One try of a step on a socket. Like epoll's, they never wait for a file. */
#include <fcntl.h>

#include "backends/sim/disk/disk.h"
#include "backends/sim/driver/driver.h"
#include "backends/sim/net/net.h"

enum {
    FILE_BLOCK = 64 << 10
};

/* Buffer groups. */

struct tl_group_state {
    uint32_t count;
    struct vacant_buffer {
        uint32_t index;
        void *data;
    } vacant[];
};

int tl__sim_group_open(tl_driver *driver, tl_group *group)
{
    (void)driver;
    group->state =
        must_have(tl_calloc(1, sizeof *group->state + group->count * sizeof(struct vacant_buffer)));
    return 0;
}

void tl__sim_group_give(tl_driver *driver, tl_group *group, uint32_t index, void *data)
{
    (void)driver;
    group->state->vacant[group->state->count++] = (struct vacant_buffer){index, data};
}

void tl__sim_group_close(tl_driver *driver, tl_group *group)
{
    (void)driver;
    tl_free(group->state);
}

/* Receiving and sending. */

#define MESSAGE_OF(vector) (&(struct msghdr){.msg_iov = &(vector), .msg_iovlen = 1})

static int64_t receive(struct open_file *file, struct iovec room, int flags, bool by_read)
{
    struct socket *socket = tl__sim_socket_of(file);
    if (socket)
        return tl__sim_receive(socket, MESSAGE_OF(room), flags);
    return by_read ? tl__sim_read(tl__sim_file_of(file), &room, 1, AT_POSITION) : -ENOTSOCK;
}

/* After shutdown(SHUT_RD), a receive of a datagram ends as a blocking one would. */
static int without_input(const struct open_file *socket)
{
    return socket->type->poll(socket) & TL_READ_CLOSED ? 0 : -EINPROGRESS;
}

/* Its -EAGAIN is a result: it has reached its bound. */
static int64_t receive_stream(tl_driver *driver, struct open_file *file, struct transfer *transfer)
{
    tl_request *request = transfer->request;
    struct tl_group_state *group = request->group->state;
    while (group->count) {
        struct vacant_buffer buffer = group->vacant[group->count - 1];
        int64_t size = receive(file, (struct iovec){buffer.data, request->group->size}, 0,
                               request->flags & TL_STREAM_BY_READ);
        if (size <= 0)
            return size == -EAGAIN ? without_input(file) : size;
        group->count--;
        tl__sim_step(driver->host->sim, driver->host, STEP_RESULT, size, 0);
        tl_request_received(driver->loop, request, buffer.index, (size_t)size);
        if ((transfer->received += (size_t)size) >= request->size && request->size)
            return -EAGAIN;
    }
    return -ENOBUFS;
}

static int64_t send_file(tl_sim_host *host, struct socket *socket, const tl_request *request)
{
    struct open_file *source = NULL;
    int error = tl__sim_fd_find(host, request->flags, &source);
    if (error || !tl__sim_file_of(source) || source->flags & O_DIRECT)
        return error ? error : -EINVAL;
    unsigned char block[FILE_BLOCK];
    struct iovec bytes = {block, MIN(request->size, sizeof block)};
    int64_t size = tl__sim_read(tl__sim_file_of(source), &bytes, 1, request->offset);
    if (size <= 0)
        return size == -EISDIR ? -EINVAL : size;
    bytes.iov_len = (size_t)size;
    return tl__sim_send(socket, MESSAGE_OF(bytes), 0);
}

static int64_t write_file(struct open_file *file, struct iovec bytes)
{
    int64_t size = tl__sim_write(tl__sim_file_of(file), &bytes, 1, AT_POSITION);
    int error = size > 0 && file->flags & O_DSYNC ? tl__sim_sync(tl__sim_file_of(file)) : 0;
    return error ? error : size;
}

/* Its -EAGAIN is a result too, of a Unix socket whose listener's backlog is full. */
static int64_t connect_socket(struct socket *socket, struct transfer *transfer)
{
    const tl_request *request = transfer->request;
    int result = transfer->has_connected ? -EINPROGRESS
                                         : tl__sim_connect(socket, request->address, request->size);
    transfer->has_connected = true;
    if (result != -EINPROGRESS && result != -EALREADY)
        return result;
    result = tl__sim_connect_result(socket);
    return result == -EAGAIN ? -EINPROGRESS : result;
}

static int64_t try_once(tl_sim_host *host, struct open_file *file, const tl_request *request)
{
    struct socket *socket = tl__sim_socket_of(file);
    struct iovec bytes = {request->data, request->size};
    if (request->kind == TL_REQ_READ || request->kind == TL_REQ_RECV)
        return receive(file, bytes, request->flags, request->kind == TL_REQ_READ);
    if (!socket && request->kind == TL_REQ_SENDFILE)
        return tl__sim_unsupported(host, "tl_sendfile to a file");
    if (!socket)
        return request->kind == TL_REQ_WRITE ? write_file(file, bytes) : -ENOTSOCK;
    switch (request->kind) {
    case TL_REQ_ACCEPT:
        return tl__sim_accept(socket);
    case TL_REQ_RECVMSG:
        return tl__sim_receive(socket, request->message, request->flags);
    case TL_REQ_SENDMSG:
        return tl__sim_send(socket, request->message, request->flags);
    case TL_REQ_SHUTDOWN:
        return tl__sim_shutdown(socket, request->flags);
    case TL_REQ_SENDFILE:
        return send_file(host, socket, request);
    default:
        return tl__sim_send(socket, MESSAGE_OF(bytes), request->flags);
    }
}

int64_t tl__sim_transfer(tl_driver *driver, struct open_file *file, struct transfer *transfer)
{
    if (transfer->request->kind == TL_REQ_RECV_STREAM)
        return receive_stream(driver, file, transfer);
    if (transfer->request->kind == TL_REQ_CONNECT && tl__sim_socket_of(file))
        return connect_socket(tl__sim_socket_of(file), transfer);
    int64_t result = try_once(driver->host, file, transfer->request);
    if (result != -EAGAIN)
        return result;
    return TL_KIND(transfer->request->kind) & INBOUND_KINDS ? without_input(file) : -EINPROGRESS;
}

int64_t tl__sim_send_quietly(tl_driver *driver, tl_request *request)
{
    struct open_file *file = NULL;
    int error = tl__sim_fd_find(driver->host, request->watch->fd, &file);
    return error ? error : try_once(driver->host, file, request);
}
