/* Servers, which listen on an address and accept connections.
 *
 * A server runs its connections on one loop, or spreads them over a pool of loops. */
#ifndef THINLOOP_SERVER_H
#define THINLOOP_SERVER_H

#include <thinloop/conn.h>
#include <thinloop/system.h>
#include <thinloop/thread.h>

TL_BEGIN_DECLS_

/* The id of a server, for use on the loop that started it. The id dies just before on_drop. */
typedef struct {
    uint64_t bits;
} tl_server;

/* A callback that reports an error which the server survives. It runs on the thread of the loop
 * where the error occurred.
 *
 * -EMFILE, -ENFILE and similar errors mean that the server cannot accept. It reports the error
 * once, keeps serving its existing connections, and retries at intervals of up to 100 ms while new
 * connections wait in the backlog.
 *
 * -EUSERS means that the server closed a new connection because max_conns were already open.
 *
 * -ENOMEM, or an error of tl_remote_post, means that the server closed a new connection which it
 * could not set up or hand to another loop.
 *
 * Any other error means that a filter's `open` or handshake failed. For a handshake, tl_conn_why
 * gives the cause. The connection gets neither on_open nor on_close. */
typedef void tl_server_error_fn(tl_ctx *ctx, void *arg, int error);

/* A socket that has just been accepted, and is not yet a connection. */
typedef struct {
    int fd;          /* for setsockopt; the server still owns it */
    tl_address peer; /* has size 0 if the peer has already reset the socket */
    /* The index, as in tl_index_in_pool, of the pool's loop that will serve the connection. The
     * callback may store any number here, such as a hash, and the server takes it modulo
     * tl_pool_size. */
    size_t loop;
} tl_accepted;

/* A callback that decides whether to keep an accepted socket. It runs on the loop that accepted the
 * socket. If it returns false, the peer is reset and no other callback reports the socket. */
typedef bool tl_server_accept_fn(tl_ctx *ctx, void *arg, tl_accepted *accepted);

/* A server flag that listens with SO_REUSEPORT. With a pool, each of the pool's loops has its own
 * listener, and the kernel distributes connections among them. The flag cannot be used with a Unix
 * socket. */
#define TL_SERVER_REUSEPORT 0x1u

/* A server flag that sets IPV6_V6ONLY, so that a listener on [::] serves only IPv6. Without this
 * flag or TL_SERVER_DUAL_STACK, the sysctl net.ipv6.bindv6only decides. Setting both flags fails
 * with -EINVAL. Neither has any effect on an IPv4 or Unix address. */
#define TL_SERVER_IPV6_ONLY 0x2u

/* A server flag that clears IPV6_V6ONLY, so that a listener on [::] serves IPv4 too. */
#define TL_SERVER_DUAL_STACK 0x4u

/* Options for starting a server. Zero always selects the default. */
typedef struct {
    size_t struct_size;
    const tl_address *address; /* copied; with port 0, the kernel picks a port */
    const tl_conn_opts *conn;  /* copied; the options for every connection */
    /* The loops of this pool take the connections in rotation. If it is NULL, the loop that starts
     * the server keeps them. */
    tl_pool *pool;
    tl_server_error_fn *on_error; /* optional */
    /* This optional final callback runs when the server has stopped and its last connection has
     * closed, or when the server's loop is being freed. If you free the loop of a running server,
     * stop the pool first. Otherwise the connections on the pool close only after on_drop. */
    tl_drop_fn *on_drop;
    void *arg;                      /* passed to the callbacks in this struct */
    size_t max_conns;               /* connections open at once on all loops; default: no limit */
    uint32_t backlog;               /* the listen(2) backlog; default: the system's maximum */
    uint32_t flags;                 /* TL_SERVER_ flags */
    tl_socket_fn *on_socket;        /* optional; configures each listening socket */
    tl_server_accept_fn *on_accept; /* optional; called after max_conns has been checked */
} tl_server_opts;

/* Returns options for a server that keeps its connections on one loop. */
static inline tl_server_opts tl_server_make(const tl_address *address, const tl_conn_opts *conn)
{
    tl_server_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.address = address;
    opts.conn = conn;
    return opts;
}

/* Starts a server that listens on an address.
 *
 * The server is listening when the call returns. Its id is stored in `*server`, and `server` may be
 * NULL. With a pool, the call blocks until each of the pool's loops has responded, as
 * tl_remote_call does.
 *
 * For a Unix socket, the file must not exist yet. The server removes the file when it stops
 * listening.
 *
 * Fails with the errors of socket(2), bind(2) and listen(2), such as -EADDRINUSE. */
int tl_server_start(tl_ctx *ctx, const tl_server_opts *opts, tl_server *server);

/* Starts a server on a socket that is already listening.
 *
 * Like tl_server_start, but it uses `fd`, which may come from systemd or from a previous process.
 * The options `address`, `backlog` and on_socket are ignored.
 *
 * The server takes ownership of `fd`, and makes it non-blocking and close-on-exec. It never shuts
 * the socket down or removes the socket's file, so anyone who shares the socket can keep accepting.
 *
 * Errors:
 *
 *     -ENOTSOCK, -EPROTOTYPE    `fd` is not a stream socket.
 *     -EINVAL                   The socket is not listening, or a server flag is set. */
int tl_server_adopt(tl_ctx *ctx, const tl_server_opts *opts, int fd, tl_server *server);

/* Takes the listening socket from a server, which stops accepting for good.
 *
 * Returns the fd, which the caller now owns. The socket keeps listening, so new connections wait in
 * its backlog for a successor, and the server never removes a Unix socket's file. The server keeps
 * serving its existing connections until tl_server_stop.
 *
 * Errors:
 *
 *     -EBADF         The server has been stopped, or its socket has already been taken.
 *     -EOPNOTSUPP    The server uses TL_SERVER_REUSEPORT with a pool, so each loop has its own
 *                    listener. */
int tl_server_take_listener(tl_ctx *ctx, tl_server server);

/* Pauses a server's accepting, so that new connections wait in the backlog.
 *
 * The pause takes effect at once on this loop, but a pool's loops may still open connections that
 * were already on their way to them. Calls do not nest: one tl_server_resume undoes any number of
 * pauses. */
int tl_server_pause(tl_ctx *ctx, tl_server server);

/* Resumes a server's accepting after tl_server_pause.
 *
 * One call undoes any number of pauses. */
int tl_server_resume(tl_ctx *ctx, tl_server server);

/* Gets the address that a server listens on.
 *
 * If the server was started with port 0, the address has the port that the kernel picked. */
int tl_server_address(tl_ctx *ctx, tl_server server, tl_address *out);

/* Returns how many connections a server has open on all its loops.
 *
 * Returns 0 for a dead id. */
size_t tl_server_conn_count(tl_ctx *ctx, tl_server server);

/* Stops a server, and gives its connections time to finish.
 *
 * The server stops listening, and each connection gets on_stopping. After `grace_ns`, the
 * connections that remain are closed with -ECANCELED. If `grace_ns` is 0, they are closed at once
 * with no on_stopping. If it is TL_FOREVER, there is no deadline. Calling again can only bring the
 * deadline forward. The server's on_drop follows the last on_close.
 *
 * When the call returns, this loop's listener is closed, so connects are refused and another server
 * can take the address. However, another process that shares the socket keeps accepting. The call
 * runs no callback and waits for no other loop, so with TL_SERVER_REUSEPORT a pool's loops close
 * their listeners only when they next run.
 *
 * A connection that has been accepted but not yet opened still gets on_open, and then ends like the
 * others. */
int tl_server_stop(tl_ctx *ctx, tl_server server, int64_t grace_ns);

TL_END_DECLS_

#endif
