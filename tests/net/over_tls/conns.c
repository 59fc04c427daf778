/* Gives TLS to every connection that the TCP suites make, and names the sockets that face them. */
#include <netinet/tcp.h>
#include <stdlib.h>

#include <thinloop/tls.h>

#include "tests/net/over_tls/peers.h"
#include "tests/net/probe.h"

int __real_tl_conn_adopt(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl_conn *conn, void **self);
int __real_tl_server_start(tl_ctx *ctx, const tl_server_opts *opts, tl_server *out);
int __real_tl_server_adopt(tl_ctx *ctx, const tl_server_opts *opts, int fd, tl_server *out);
int __real_tl_client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl_conn *conn, void **self);
int __real_tl_client_start(tl_ctx *ctx, const tl_client_opts *opts, tl_client *client);
int __real_connect_to(struct sockaddr_in address);
int __real_accept(int fd, struct sockaddr *address, socklen_t *size);
int __real_accept4(int fd, struct sockaddr *address, socklen_t *size, int flags);

static tl_tls *as_server, *as_client;

/* What is at each port. The library's own accepts come through here too. */
static _Atomic enum {
    NOTHING_KNOWN,
    LISTENER_FOR_A_CLIENT,
    SERVER
} ports[UINT16_MAX + 1];

__attribute__((constructor(201))) static void prepare(void)
{
    tl_tls_opts opts = tl_tls_server_make(NULL, NULL);
    opts.certificate = tl_pem_memory(identity.pem, strlen(identity.pem));
    opts.key = tl_pem_memory(identity.key_pem, strlen(identity.key_pem));
    MUST(tl_tls_new(&opts, &as_server, NULL));
    opts = tl_tls_client_make(NULL);
    opts.roots = tl_pem_memory(identity.pem, strlen(identity.pem));
    opts.name = "localhost";
    MUST(tl_tls_new(&opts, &as_client, NULL));
    is_over_tls = true;
}

static void keep(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, tl_detached *detached,
                 void *out)
{
    *(tl_detached **)out = detached;
}

static void leave(tl_ctx *ctx, void *self UNUSED, tl_conn conn, void *out)
{
    MUST(tl_conn_detach(ctx, conn, keep, out));
}

/* The tests expect an adopted connection to open in the next turn, and may count their turns. So
 * the handshake is made beforehand, on a loop of its own. */
static tl_detached *shake_hands(int fd, int peer)
{
    tl_loop_opts loop_opts = tl_loop_defaults();
    loop_opts.backend = tl_backend_find("poll");
    loop_opts.flags = TL_SHARE_THREAD;
    tl_loop *loop;
    MUST(tl_loop_new(&loop_opts, &loop));
    tl_detached *detached = NULL;
    tl_conn_opts opts = tl_conn_make(NULL, &detached);
    opts.on_open = leave;
    opts.filter = tl_tls_filter(as_server);
    opts.handshake_ns = TL_FOREVER;
    MUST(__real_tl_conn_adopt(tl_loop_ctx(loop), &opts, SYS(dup(fd)), NULL, NULL));
    add_peer(peer, false);
    REPEAT_UNTIL((advance_peer(peer), detached), MUST(tl_loop_run_once(loop, 0)));
    MUST(tl_loop_free(loop));
    return detached;
}

static bool is_stream(int fd)
{
    int type = 0;
    return !getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) &&
           type == SOCK_STREAM;
}

int __wrap_tl_conn_adopt(tl_ctx *ctx, const tl_conn_opts *opts, int fd, tl_conn *conn, void **self)
{
    tl_conn_opts full;
    if (!is_stream(fd) || tl_find(ctx, fd).bits || tl_opts_read(&full, sizeof full, opts))
        return __real_tl_conn_adopt(ctx, opts, fd, conn, self);
    int peer = other_end(fd);
    EXPECT(peer >= 0);
    /* A peer that has spoken already says it again. */
    char early[256];
    ssize_t size = recv(fd, early, sizeof early, MSG_DONTWAIT);
    (void)setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    tl_detached *detached = shake_hands(fd, peer);
    EXPECT(size <= 0 || write(peer, early, (size_t)size) == size);
    int error = tl_conn_adopt_detached(ctx, opts, detached, conn, self);
    MUST(error ? tl_detached_free(ctx, detached) : close(fd));
    return error;
}

/* Options that are missing stay so, for the tests of that. */
static const tl_conn_opts *with_tls(const tl_conn_opts *opts, tl_tls *tls, tl_conn_opts *room)
{
    if (!opts)
        return NULL;
    *room = *opts;
    room->filter = tl_tls_filter(tls);
    room->handshake_ns = TL_FOREVER;
    return room;
}

static int start_server_with_tls(tl_ctx *ctx, tl_server_opts opts, int fd, tl_server *out)
{
    tl_conn_opts conn;
    tl_server id;
    tl_address address;
    opts.conn = with_tls(opts.conn, as_server, &conn);
    int error = fd == INT32_MIN ? __real_tl_server_start(ctx, &opts, &id)
                                : __real_tl_server_adopt(ctx, &opts, fd, &id);
    if (error)
        return error;
    MUST(tl_server_address(ctx, id, &address));
    ports[tl_address_port(&address)] = SERVER;
    if (out)
        *out = id;
    return 0;
}

int __wrap_tl_server_start(tl_ctx *ctx, const tl_server_opts *opts, tl_server *out)
{
    return start_server_with_tls(ctx, *opts, INT32_MIN, out);
}

int __wrap_tl_server_adopt(tl_ctx *ctx, const tl_server_opts *opts, int fd, tl_server *out)
{
    return start_server_with_tls(ctx, *opts, fd, out);
}

int __wrap_connect_to(struct sockaddr_in address)
{
    int fd = __real_connect_to(address);
    if (ports[ntohs(address.sin_port)] == SERVER) {
        SYS(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
        add_peer(fd, false);
        shake_hands_in_background();
    }
    return fd;
}

static tl_client_opts client_with_tls(tl_client_opts opts, tl_conn_opts *room)
{
    const char *colon = opts.to ? strrchr(opts.to, ':') : NULL;
    uint16_t port = colon ? (uint16_t)strtol(colon + 1, NULL, 10) : 0;
    if (port && ports[port] != SERVER)
        ports[port] = LISTENER_FOR_A_CLIENT;
    opts.conn = with_tls(opts.conn, as_client, room);
    return opts;
}

int __wrap_tl_client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl_conn *conn, void **self)
{
    tl_client_opts changed = client_with_tls(*opts, &(tl_conn_opts){0});
    return __real_tl_client_connect(ctx, &changed, conn, self);
}

int __wrap_tl_client_start(tl_ctx *ctx, const tl_client_opts *opts, tl_client *client)
{
    tl_client_opts changed = client_with_tls(*opts, &(tl_conn_opts){0});
    return __real_tl_client_start(ctx, &changed, client);
}

static int accepted(int fd)
{
    tl_address address = {.size = sizeof address.as};
    if (fd >= 0 && !getsockname(fd, &address.as.any, &address.size) &&
        ports[tl_address_port(&address)] == LISTENER_FOR_A_CLIENT) {
        add_peer(fd, true);
        shake_hands_in_background();
    }
    return fd;
}

int __wrap_accept(int fd, struct sockaddr *address, socklen_t *size)
{
    return accepted(__real_accept(fd, address, size));
}

int __wrap_accept4(int fd, struct sockaddr *address, socklen_t *size, int flags)
{
    return accepted(__real_accept4(fd, address, size, flags));
}
