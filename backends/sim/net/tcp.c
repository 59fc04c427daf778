/* The calls on a TCP socket. */
#include "backends/sim/net/socket.h"
#include "backends/sim/world/vectors.h"

int tl__sim_connect_result(struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTING)
        return -EAGAIN;
    socket->tcp.is_connect_unreported = false;
    if (socket->state == SOCKET_CONNECTED)
        return 0;
    return socket->error ? take_error(socket) : -ECONNABORTED;
}

static int tcp_connect(struct socket *socket, const tl_address *address)
{
    if (socket->state == SOCKET_CONNECTING)
        return -EALREADY;
    if (socket->tcp.is_connect_unreported)
        return tl__sim_connect_result(socket);
    if (socket->state != SOCKET_CLOSED || socket->tcp.was_established)
        return -EISCONN;
    struct endpoint to;
    struct in6_addr from = in6addr_any;
    int error = tl__sim_endpoint_read(socket, address, &to);
    if (error || (error = tl__sim_aim(socket, &to, &from)) || is_for_many(&to.address))
        return error ? error : -ENETUNREACH;
    if (!tl__sim_port_pick(socket))
        return -EADDRNOTAVAIL;
    socket->local.address = from;
    socket->remote = to;
    socket->state = SOCKET_CONNECTING;
    socket->shutdown = 0;
    socket->error = 0;
    socket->tcp.other_host = host_at(socket->file.host, &to.address);
    socket->tcp.is_connect_unreported = true;
    socket->tcp.retries = 0;
    tl__sim_tcp_send_syn(socket);
    return -EINPROGRESS;
}

static int tcp_listen(struct socket *socket)
{
    if (socket->tcp.was_established)
        return -EINVAL;
    if (!tl__sim_port_pick(socket) || tl__sim_port_is_taken(socket))
        return -EADDRINUSE;
    struct fifo *bucket = bucket_of(socket->file.host, socket->local.port);
    fifo_remove(bucket, &socket->of_port);
    fifo_insert(bucket, &socket->of_port, bucket->first);
    socket->shutdown = 0;
    return 0;
}

static void stop_listening(struct socket *socket)
{
    struct fifo *bucket = bucket_of(socket->file.host, socket->local.port);
    fifo_remove(bucket, &socket->of_port);
    fifo_append(bucket, &socket->of_port);
    socket->state = SOCKET_CLOSED;
    for (struct socket *unaccepted; (unaccepted = tl__sim_stream_take(socket));)
        tl__sim_tcp_abort(unaccepted);
}

static void queue_fin(struct socket *socket)
{
    if (socket->tcp.fin == FIN_NONE)
        socket->tcp.fin = FIN_QUEUED;
    tl__sim_tcp_transmit(socket);
}

static int tcp_shutdown(struct socket *socket, unsigned directions)
{
    if (socket->state == SOCKET_LISTENING) {
        if (directions & NO_MORE_INPUT)
            stop_listening(socket);
        return 0;
    }
    if (socket->state == SOCKET_CONNECTING) {
        tl__sim_tcp_end(socket, -ECONNRESET);
        return 0;
    }
    socket->shutdown |= directions;
    if (socket->state == SOCKET_CLOSED)
        return -ENOTCONN;
    if (directions & NO_MORE_OUTPUT)
        queue_fin(socket);
    return 0;
}

static int64_t tcp_send(struct socket *socket, const struct msghdr *message)
{
    if (unlikely(socket->error))
        return take_error(socket);
    if (unlikely(socket->state != SOCKET_CONNECTED || socket->shutdown & NO_MORE_OUTPUT))
        return socket->state == SOCKET_CONNECTING ? -EAGAIN : -EPIPE;
    struct bytes *output = &socket->tcp.output;
    struct cursor from = {.vector = message->msg_iov};
    size_t size = size_of_vectors(message->msg_iov, message->msg_iovlen), taken = 0;
    size_t limit = (size_t)socket->options[SEND_BUFFER];
    /* Between two sockets of one host, sending makes room at once. */
    while (taken < size && output->size < limit && socket->state == SOCKET_CONNECTED) {
        size_t part = MIN(size - taken, limit - output->size);
        gather(&from, bytes_extend(output, part), part);
        taken += part;
        tl__sim_tcp_transmit(socket);
    }
    return taken || !size ? (int64_t)taken : -EAGAIN;
}

static int64_t tcp_receive(struct socket *socket, struct msghdr *message, int flags)
{
    if (unlikely(flags & MSG_ERRQUEUE))
        return -EAGAIN;
    if (!socket->stream.input.size && !socket->tcp.has_peer_ended) {
        if (socket->error)
            return take_error(socket);
        if (!(socket->shutdown & NO_MORE_INPUT))
            return socket->state == SOCKET_CLOSED || socket->state == SOCKET_LISTENING ? -ENOTCONN
                                                                                       : -EAGAIN;
    }
    int64_t size = tl__sim_stream_read(socket, message, flags);
    if (socket->stream.peer && socket->stream.peer->tcp.output.size)
        tl__sim_tcp_transmit(socket->stream.peer);
    return size;
}

static uint32_t tcp_poll(const struct socket *socket)
{
    if (socket->state == SOCKET_LISTENING)
        return socket->stream.unaccepted_count ? TL_READ : 0;
    if (socket->state == SOCKET_CONNECTING)
        return 0;
    bool is_writable = socket->shutdown & NO_MORE_OUTPUT || has_room_for_output(socket);
    return ended_conditions(socket) | (socket->state == SOCKET_CLOSED ? TL_HANGUP : 0) |
           (socket->stream.input.size ? TL_READ : 0) | (is_writable ? TL_WRITE : 0);
}

/* A connection outlives its fd, as an orphan, until the peer has all that it sent. */
static void tcp_close(struct socket *socket)
{
    if (socket->state == SOCKET_LISTENING)
        stop_listening(socket);
    bool resets = socket->stream.input.size || (socket->linger.l_onoff && !socket->linger.l_linger);
    if (socket->state != SOCKET_CONNECTED || resets || socket->file.host->state == HOST_OFF) {
        tl__sim_tcp_abort(socket);
    } else if (socket->tcp.fin == FIN_ACKNOWLEDGED) {
        tl__sim_socket_free(socket);
    } else {
        socket->shutdown = SHUT_DOWN;
        queue_fin(socket);
    }
}

static void tcp_release(struct socket *socket)
{
    tl__sim_tcp_part(socket);
    free(socket->tcp.output.memory);
}

const struct protocol tl__sim_tcp = {.type = SOCK_STREAM,
                                     .bind = tl__sim_port_bind,
                                     .connect = tcp_connect,
                                     .listen = tcp_listen,
                                     .shutdown = tcp_shutdown,
                                     .send = tcp_send,
                                     .receive = tcp_receive,
                                     .poll = tcp_poll,
                                     .close = tcp_close,
                                     .release = tcp_release};
