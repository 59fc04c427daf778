/* What TCP and Unix sockets share: the backlog, and the input. */
#include "backends/sim/net/socket.h"
#include "backends/sim/world/vectors.h"

struct socket *tl__sim_stream_join(struct socket *listener, struct socket *client)
{
    struct socket *accepted =
        tl__sim_socket_new(listener->file.host, listener->protocol, listener->family);
    memcpy(accepted->options, listener->options, sizeof accepted->options);
    accepted->linger = listener->linger;
    accepted->interface = listener->interface;
    accepted->state = client->state = SOCKET_CONNECTED;
    accepted->stream.peer = client;
    client->stream.peer = accepted;
    list_append(&listener->stream.unaccepted, &accepted->stream.in_backlog);
    listener->stream.unaccepted_count++;
    notify(&listener->file, TL_READ);
    return accepted;
}

struct socket *tl__sim_stream_take(struct socket *listener)
{
    struct link *link = list_pop(&listener->stream.unaccepted);
    if (!link)
        return NULL;
    listener->stream.unaccepted_count--;
    return container_of(link, struct socket, stream.in_backlog);
}

/* With MSG_TRUNC, TCP throws the bytes away. */
int64_t tl__sim_stream_read(struct socket *socket, struct msghdr *message, int flags)
{
    struct bytes *input = &socket->stream.input;
    size_t size = MIN(input->size, size_of_vectors(message->msg_iov, message->msg_iovlen));
    if (!(flags & MSG_TRUNC) || socket->family == AF_UNIX)
        scatter(&(struct cursor){.vector = message->msg_iov}, bytes_front(input), size);
    if (!(flags & MSG_PEEK))
        bytes_drop(input, size);
    message->msg_namelen = 0;
    message->msg_controllen = 0;
    message->msg_flags = 0;
    return (int64_t)size;
}
