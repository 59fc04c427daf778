/* A connection either reads or writes, never both. It reads only when it has nothing left to send,
 * so a client that does not read is held back, and one that half-closes has had everything. */
#include "tools/examples/echo/echo.h"

#include <err.h>
#include <errno.h>
#include <unistd.h>

typedef struct {
    size_t sent, size; /* bytes[sent..size) have yet to go back */
    char bytes[16384];
} connection;

typedef struct {
    tl_sub sub;
    bool warned;
} listener;

/* These two return false when the connection is over. Readiness is a hint, so EAGAIN is normal. */

static bool receive(connection *conn, int fd)
{
    ssize_t received = recv(fd, conn->bytes, sizeof conn->bytes, 0);
    if (received < 0)
        return errno == EAGAIN;
    conn->sent = 0;
    conn->size = (size_t)received;
    return received > 0;
}

static bool send_back(connection *conn, int fd)
{
    ssize_t sent = send(fd, conn->bytes + conn->sent, conn->size - conn->sent, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    conn->sent += (size_t)sent;
    return true;
}

/* TL_ERROR and TL_HANGUP need no case of their own: the recv or send reports them. */
static void on_connection(tl_ctx *ctx, void *self, const tl_event *event)
{
    connection *conn = self;
    bool alive = conn->sent < conn->size || receive(conn, event->fd);
    if (alive && conn->sent < conn->size)
        alive = send_back(conn, event->fd);

    uint32_t interest = conn->sent < conn->size ? TL_WRITE : TL_READ;
    if (alive && interest != event->interest)
        alive = tl_modify(ctx, event->sub, interest) == 0;
    if (!alive)
        tl_delete(ctx, event->sub); /* closes the fd and frees `conn`, once this has returned */
}

int echo_serve(tl_ctx *ctx, int fd)
{
    tl_sub_opts opts = tl_sub_make(fd, TL_READ, on_connection);
    opts.size = sizeof(connection);
    opts.flags = TL_OWN_FD;
    return tl_add(ctx, &opts, NULL, NULL);
}

static void on_backoff_over(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    const listener *server = arg;
    if (tl_modify(ctx, server->sub, TL_READ) < 0)
        tl_timer_rearm_after(ctx, tick->timer, ECHO_BACKOFF_NS);
}

/* A connection that cannot be accepted keeps the listener readable, and the loop would spin. */
static void back_off(tl_ctx *ctx, listener *server)
{
    if (!server->warned)
        warn("cannot accept for now");
    server->warned = true;
    tl_timer_opts opts = tl_timer_make(on_backoff_over, server);
    opts.owner = server->sub;
    if (tl_timer_after(ctx, &opts, ECHO_BACKOFF_NS, NULL) == 0)
        tl_modify(ctx, server->sub, 0);
}

static void on_listener(tl_ctx *ctx, void *self, const tl_event *event)
{
    listener *server = self;
    server->sub = event->sub;
    int fd = accept4(event->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        server->warned = false;
        if (echo_serve(ctx, fd) < 0)
            close(fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        back_off(ctx, server);
    }
}

int echo_listen(tl_ctx *ctx, int fd)
{
    tl_sub_opts opts = tl_sub_make(fd, TL_READ, on_listener);
    opts.size = sizeof(listener);
    opts.flags = TL_OWN_FD;
    return tl_add(ctx, &opts, NULL, NULL);
}
