/* What the calls on a socket do whatever its protocol. */
#include "backends/sim/net/socket.h"

#include <fcntl.h>
#include <limits.h>

#include "backends/sim/net/datagram.h"

enum {
    LONGEST_BACKLOG = 4096 /* net.core.somaxconn */
};

static uint32_t poll_socket(const struct open_file *file)
{
    const struct socket *socket = container_of(writable(file), struct socket, file);
    return socket->protocol->poll(socket);
}

static void close_socket(struct open_file *file)
{
    struct socket *socket = container_of(file, struct socket, file);
    socket->protocol->close(socket);
}

static const struct file_type socket_type = {poll_socket, close_socket};

struct socket *tl__sim_socket_new(tl_sim_host *host, const struct protocol *protocol,
                                  sa_family_t family)
{
    struct socket *socket = NEW(struct socket);
    open_file_init(&socket->file, &socket_type, host, O_RDWR | O_NONBLOCK);
    socket->protocol = protocol;
    socket->family = family;
    if (family == AF_INET)
        socket->local.address = mapped((struct in_addr){INADDR_ANY});
    list_init(&socket->stream.unaccepted);
    if (protocol == &tl__sim_udp) {
        list_init(&socket->udp.datagrams);
        list_init(&socket->udp.errors);
    }
    tl__sim_options_init(socket);
    list_append(&host->network.sockets, &socket->of_host);
    return socket;
}

void tl__sim_socket_free(struct socket *socket)
{
    socket->protocol->release(socket);
    if (list_linked(&socket->of_port))
        fifo_remove(bucket_of(socket->file.host, socket->local.port), &socket->of_port);
    list_remove(&socket->of_host);
    free(socket->stream.input.memory);
    free(socket);
}

void tl__sim_sockets_vanish(tl_sim_host *host)
{
    FOR_EACH (struct socket, orphan, &host->network.sockets, of_host)
        tl__sim_socket_free(orphan);
    FOR_EACH (struct datagram, datagram, &host->network.arriving, link)
        datagram_free(host->sim, datagram);
}

static const struct protocol *protocol_for(int family, int type, int number)
{
    if (family == AF_UNIX)
        return type == SOCK_STREAM && !number ? &tl__sim_unix : NULL;
    if (family != AF_INET && family != AF_INET6)
        return NULL;
    if (type == SOCK_STREAM && (!number || number == IPPROTO_TCP))
        return &tl__sim_tcp;
    return type == SOCK_DGRAM && (!number || number == IPPROTO_UDP) ? &tl__sim_udp : NULL;
}

int tl__sim_socket(tl_sim_host *host, int family, int type, int protocol)
{
    type &= ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    const struct protocol *spoken = protocol_for(family, type, protocol);
    if (!spoken)
        return tl__sim_unsupported(host, "tl_socket_open of family %d, type %d and protocol %d",
                                   family, type, protocol);
    if (!tl__sim_fds_have_room(host, 1))
        return -EMFILE;
    return tl__sim_fd_add(&tl__sim_socket_new(host, spoken, (sa_family_t)family)->file, 0);
}

int tl__sim_socket_pair(tl_sim_host *host, int fds[2])
{
    if (!tl__sim_fds_have_room(host, 2))
        return -EMFILE;
    struct socket *ends[2];
    for (size_t i = 0; i < 2; i++) {
        ends[i] = tl__sim_socket_new(host, &tl__sim_unix, AF_UNIX);
        ends[i]->state = SOCKET_CONNECTED;
        ends[i]->file.flags = O_RDWR;
        fds[i] = tl__sim_fd_add(&ends[i]->file, 0);
    }
    ends[0]->stream.peer = ends[1];
    ends[1]->stream.peer = ends[0];
    return 0;
}

struct socket *tl__sim_socket_of(struct open_file *file)
{
    return file->type == &socket_type ? container_of(file, struct socket, file) : NULL;
}

int tl__sim_socket_find(tl_sim_host *host, int fd, struct socket **out)
{
    struct open_file *file = NULL;
    int error = tl__sim_fd_find(host, fd, &file);
    if (error)
        return error;
    *out = tl__sim_socket_of(file);
    return *out ? 0 : -ENOTSOCK;
}

int tl__sim_bind(struct socket *socket, const tl_address *address)
{
    return socket->protocol->bind(socket, address);
}

int tl__sim_connect(struct socket *socket, const struct sockaddr *address, size_t size)
{
    tl_address copy = {.size = (socklen_t)MIN(size, sizeof copy.as)};
    if (size < sizeof address->sa_family || size > sizeof(struct sockaddr_storage))
        return -EINVAL;
    memcpy(&copy.as, address, copy.size);
    if (copy.as.any.sa_family == AF_UNSPEC)
        return tl__sim_unsupported(socket->file.host, "a connect to AF_UNSPEC");
    return socket->protocol->connect(socket, &copy);
}

int tl__sim_listen(struct socket *socket, int backlog)
{
    if (!socket->protocol->listen)
        return -EOPNOTSUPP;
    int error = socket->state == SOCKET_LISTENING ? 0
                : socket->state == SOCKET_CLOSED  ? socket->protocol->listen(socket)
                                                  : -EINVAL;
    if (!error) {
        socket->state = SOCKET_LISTENING;
        socket->stream.backlog = MIN((unsigned)backlog, LONGEST_BACKLOG);
    }
    return error;
}

int tl__sim_accept(struct socket *socket)
{
    if (socket->state != SOCKET_LISTENING)
        return socket->protocol->listen ? -EINVAL : -EOPNOTSUPP;
    if (!tl__sim_fds_have_room(socket->file.host, 1))
        return -EMFILE;
    struct socket *accepted = tl__sim_stream_take(socket);
    if (accepted)
        return tl__sim_fd_add(&accepted->file, 0);
    return socket->shutdown & NO_MORE_INPUT ? -EINVAL : -EAGAIN;
}

int tl__sim_shutdown(struct socket *socket, int how)
{
    if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
        return -EINVAL;
    unsigned directions = how == SHUT_RD   ? NO_MORE_INPUT
                          : how == SHUT_WR ? NO_MORE_OUTPUT
                                           : SHUT_DOWN;
    int error = socket->protocol->shutdown(socket, directions);
    notify(&socket->file, ANY_CONDITION);
    return error;
}

int64_t tl__sim_send(struct socket *socket, const struct msghdr *message, int flags)
{
    tl_sim_host *host = socket->file.host;
    if (message->msg_iovlen > IOV_MAX)
        return -EMSGSIZE;
    if (flags & MSG_OOB)
        return tl__sim_unsupported(host, "a send with MSG_OOB");
    if (message->msg_controllen && socket->protocol != &tl__sim_udp)
        return tl__sim_unsupported(host, "tl_sendmsg with ancillary data on a stream");
    if (flags & MSG_MORE && socket->protocol == &tl__sim_udp)
        return tl__sim_unsupported(host, "a send of a datagram with MSG_MORE");
    int64_t size = socket->protocol->send(socket, message);
    if (size >= 0) {
        tl__sim_step(host->sim, host, STEP_SEND, size,
                     tl__sim_hash(message->msg_iov, (size_t)size));
        tl__sim_tempt(host, AFTER_SEND);
    }
    return size;
}

int64_t tl__sim_receive(struct socket *socket, struct msghdr *message, int flags)
{
    if (message->msg_iovlen > IOV_MAX)
        return -EMSGSIZE;
    if (flags & MSG_OOB)
        return tl__sim_unsupported(socket->file.host, "a receive with MSG_OOB");
    return socket->protocol->receive(socket, message, flags);
}

static tl_address unix_address(const struct unix_name *name)
{
    const tl_address unnamed = {.as.any.sa_family = AF_UNIX, .size = sizeof(sa_family_t)};
    return name->address.size ? name->address : unnamed;
}

int tl__sim_local_name(const struct socket *socket, tl_address *out)
{
    *out = socket->family == AF_UNIX ? unix_address(&socket->name)
                                     : tl__sim_endpoint_address(socket->family, &socket->local);
    return 0;
}

int tl__sim_peer_name(const struct socket *socket, tl_address *out)
{
    if (socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    *out = socket->family == AF_UNIX ? unix_address(&socket->peer_name)
                                     : tl__sim_endpoint_address(socket->family, &socket->remote);
    return 0;
}

bool tl__sim_has_error(const struct socket *socket)
{
    return socket->error;
}

int64_t tl__sim_unread(const struct socket *socket)
{
    if (socket->protocol == &tl__sim_udp) {
        const struct datagram *first = FIRST(struct datagram, &socket->udp.datagrams, link);
        return first ? (int64_t)first->size : 0;
    }
    return socket->state == SOCKET_LISTENING ? -EINVAL : (int64_t)socket->stream.input.size;
}

int64_t tl__sim_unacknowledged(const struct socket *socket)
{
    if (socket->state == SOCKET_LISTENING)
        return -EINVAL;
    if (socket->protocol != &tl__sim_tcp)
        return socket->stream.peer ? (int64_t)socket->stream.peer->stream.input.size : 0;
    return (int64_t)socket->tcp.output.size +
           (socket->tcp.fin == FIN_QUEUED || socket->tcp.fin == FIN_IN_FLIGHT);
}
