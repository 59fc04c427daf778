/* Unix stream sockets. What one sends goes straight into its peer's input. */
#include <sys/stat.h>

#include "backends/sim/disk/disk.h"
#include "backends/sim/net/socket.h"
#include "backends/sim/world/vectors.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

struct path_text {
    char text[sizeof((struct sockaddr_un *)0)->sun_path + 1];
};

/* Empty for an abstract name. */
static struct path_text path_of(const tl_address *address)
{
    struct path_text path = {{0}};
    memcpy(path.text, address->as.local.sun_path, address->size - PATH_OFFSET);
    return path;
}

static bool is_named(const tl_address *address)
{
    return address->as.any.sa_family == AF_UNIX && address->size > PATH_OFFSET &&
           address->size <= sizeof address->as.local;
}

static struct socket *find_bound(tl_sim_host *host, const struct unix_name *name)
{
    FOR_EACH (struct socket, socket, &host->network.named, of_port) {
        const struct unix_name *own = &socket->name;
        if (own->inode == name->inode &&
            (name->inode ||
             (own->address.size == name->address.size &&
              memcmp(&own->address.as.local, &name->address.as.local, name->address.size) == 0)))
            return socket;
    }
    return NULL;
}

static void make_up_name(tl_sim_host *host, tl_address *address)
{
    int digits = snprintf(address->as.local.sun_path + 1, sizeof address->as.local.sun_path - 1,
                          "%05x", (unsigned)roll(&host->dice, 1 << 20));
    address->as.local.sun_path[0] = '\0';
    address->size = (socklen_t)(PATH_OFFSET + 1 + (size_t)digits);
}

static int unix_bind(struct socket *socket, const tl_address *address)
{
    tl_sim_host *host = socket->file.host;
    struct unix_name name = {.address = *address};
    if (address->as.any.sa_family == AF_UNIX && address->size == PATH_OFFSET) {
        do
            make_up_name(host, &name.address);
        while (find_bound(host, &name));
    }
    if (!is_named(&name.address) || socket->name.address.size)
        return -EINVAL;
    struct path_text path = path_of(&name.address);
    if (path.text[0]) {
        int error = tl__sim_make_socket_file(host, path.text, &name.inode);
        if (error)
            return error == -EEXIST ? -EADDRINUSE : error;
        name.address.size = (socklen_t)MIN(PATH_OFFSET + strlen(path.text) + 1, sizeof address->as);
    } else if (find_bound(host, &name)) {
        return -EADDRINUSE;
    }
    socket->name = name;
    list_append(&host->network.named, &socket->of_port);
    return 0;
}

static int unix_connect(struct socket *socket, const tl_address *address)
{
    if (!is_named(address))
        return -EINVAL;
    struct unix_name name = {.address = *address};
    struct path_text path = path_of(address);
    struct stat status = {0};
    int error = path.text[0] ? tl__sim_path_status(socket->file.host, path.text, &status) : 0;
    if (error)
        return error;
    name.inode = status.st_ino;
    struct socket *listener = find_bound(socket->file.host, &name);
    if (!listener || listener->state != SOCKET_LISTENING || listener->shutdown & NO_MORE_INPUT)
        return -ECONNREFUSED;
    if (is_backlog_full(listener))
        return -EAGAIN;
    if (socket->state != SOCKET_CLOSED)
        return socket->state == SOCKET_CONNECTED ? -EISCONN : -EINVAL;
    struct socket *accepted = tl__sim_stream_join(listener, socket);
    accepted->name = socket->peer_name = listener->name;
    accepted->peer_name = socket->name;
    notify(&socket->file, ANY_CONDITION);
    return 0;
}

static int unix_listen(struct socket *socket)
{
    return socket->name.address.size ? 0 : -EINVAL;
}

static int unix_shutdown(struct socket *socket, unsigned directions)
{
    struct socket *peer = socket->stream.peer;
    socket->shutdown |= directions;
    if (peer) {
        peer->shutdown |= (directions & NO_MORE_INPUT ? NO_MORE_OUTPUT : 0U) |
                          (directions & NO_MORE_OUTPUT ? NO_MORE_INPUT : 0U);
        notify(&peer->file, ANY_CONDITION);
    }
    return 0;
}

static size_t unread_by_peer(const struct socket *socket)
{
    return socket->stream.peer ? socket->stream.peer->stream.input.size : 0;
}

static bool is_writable(const struct socket *socket)
{
    return socket->state != SOCKET_LISTENING &&
           unread_by_peer(socket) <= (size_t)socket->options[SEND_BUFFER] / 4;
}

static int64_t unix_send(struct socket *socket, const struct msghdr *message)
{
    if (socket->state != SOCKET_CONNECTED || socket->shutdown & NO_MORE_OUTPUT)
        return socket->state == SOCKET_CONNECTED ? -EPIPE : -ENOTCONN;
    if (message->msg_namelen)
        return -EISCONN;
    struct socket *peer = socket->stream.peer;
    size_t limit = (size_t)socket->options[SEND_BUFFER];
    size_t size = size_of_vectors(message->msg_iov, message->msg_iovlen);
    size_t taken = MIN(size, limit - MIN(unread_by_peer(socket), limit));
    if (!taken)
        return size ? -EAGAIN : 0;
    gather(&(struct cursor){.vector = message->msg_iov}, bytes_extend(&peer->stream.input, taken),
           taken);
    notify(&peer->file, TL_READ);
    return (int64_t)taken;
}

static int64_t unix_receive(struct socket *socket, struct msghdr *message, int flags)
{
    if (socket->state != SOCKET_CONNECTED)
        return -EINVAL;
    if (!socket->stream.input.size && socket->error)
        return take_error(socket);
    if (!socket->stream.input.size && !(socket->shutdown & NO_MORE_INPUT))
        return -EAGAIN;
    int64_t size = tl__sim_stream_read(socket, message, flags);
    if (socket->stream.peer && is_writable(socket->stream.peer))
        notify(&socket->stream.peer->file, TL_WRITE);
    return size;
}

static uint32_t unix_poll(const struct socket *socket)
{
    return ended_conditions(socket) | (socket->state == SOCKET_CLOSED ? TL_HANGUP : 0) |
           (socket->stream.input.size || socket->stream.unaccepted_count ? TL_READ : 0) |
           (is_writable(socket) ? TL_WRITE : 0);
}

static void leave_peer(struct socket *socket, bool resets)
{
    struct socket *peer = socket->stream.peer;
    if (!peer)
        return;
    socket->stream.peer = peer->stream.peer = NULL;
    peer->shutdown = SHUT_DOWN;
    if (resets)
        peer->error = -ECONNRESET;
    notify(&peer->file, ANY_CONDITION);
}

static void unix_close(struct socket *socket)
{
    for (struct socket *unaccepted; (unaccepted = tl__sim_stream_take(socket));) {
        leave_peer(unaccepted, true);
        tl__sim_socket_free(unaccepted);
    }
    tl__sim_socket_free(socket);
}

static void unix_release(struct socket *socket)
{
    leave_peer(socket, socket->stream.input.size);
    list_leave(&socket->of_port);
}

const struct protocol tl__sim_unix = {.type = SOCK_STREAM,
                                      .bind = unix_bind,
                                      .connect = unix_connect,
                                      .listen = unix_listen,
                                      .shutdown = unix_shutdown,
                                      .send = unix_send,
                                      .receive = unix_receive,
                                      .poll = unix_poll,
                                      .close = unix_close,
                                      .release = unix_release};
