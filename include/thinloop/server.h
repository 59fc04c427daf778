/* Servers: a listening address and the connections that come to it, on one loop or on a pool. */
#ifndef THINLOOP_SERVER_H
#define THINLOOP_SERVER_H

#include <thinloop/conn.h>
#include <thinloop/system.h>
#include <thinloop/thread.h>

TL_BEGIN_DECLS_

/* The id of a server, on the loop that started it. It dies just before on_drop. */
typedef struct {
    uint64_t bits;
} tl_server;

/* Trouble that the server lives through, told on the thread of the loop that met it.
 *
 * -EMFILE, -ENFILE and the like: it cannot accept. It says so once, serves the connections that it
 * has, and tries again at intervals of up to 100 ms while new ones wait in the backlog.
 * -EUSERS: it closed a new connection because max_conns are open.
 * -ENOMEM, or an error of tl_remote_post: it closed one that it could not set up or hand over.
 * Any other: a filter's `open` has failed, or its handshake, in which case tl_conn_why says how.
 * That connection gets neither on_open nor on_close. */
typedef void tl_server_error_fn(tl_ctx *ctx, void *arg, int error);

/* A socket that has just been accepted, and is not yet a connection. */
typedef struct {
    int fd;          /* for setsockopt; it stays the server's */
    tl_address peer; /* of size 0 if the peer has reset it already */
    /* The tl_index_in_pool of the pool's loop that is to serve it. The callback may put any number
     * here, such as a hash, which is taken modulo tl_pool_size. */
    size_t loop;
} tl_accepted;

/* Called on the loop that accepts. With false the peer is reset, and nothing else is told of it. */
typedef bool tl_server_accept_fn(tl_ctx *ctx, void *arg, tl_accepted *accepted);

/* Server flag: listen with SO_REUSEPORT, and with a pool on each of its loops, so that the kernel
 * shares out connections. Not for Unix sockets. */
#define TL_SERVER_REUSEPORT 0x1u

/* Server flags that set and clear IPV6_V6ONLY: a listener on [::] serves IPv6 alone, or IPv4 too.
 * With neither, the sysctl net.ipv6.bindv6only decides, and both together are -EINVAL. They have no
 * effect on an IPv4 or Unix address. */
#define TL_SERVER_IPV6_ONLY 0x2u
#define TL_SERVER_DUAL_STACK 0x4u

/* How to start a server. Zero always means the default. */
typedef struct {
    size_t struct_size;
    const tl_address *address; /* copied; port 0 picks one */
    const tl_conn_opts *conn;  /* copied; for every connection */
    tl_pool *pool; /* whose loops take the connections in turn; NULL: this loop keeps them */
    tl_server_error_fn *on_error; /* optional */
    /* Optional, and final: the server has stopped and its last connection has closed, or its loop
     * is being freed. In that case stop the pool first, or its connections close only afterwards.
     */
    tl_drop_fn *on_drop;
    void *arg;                      /* for the callbacks here */
    size_t max_conns;               /* open at once, over all loops (no limit) */
    uint32_t backlog;               /* (the system's most) */
    uint32_t flags;                 /* server flags */
    tl_socket_fn *on_socket;        /* optional: configures each listening socket */
    tl_server_accept_fn *on_accept; /* optional: comes after the check of max_conns */
} tl_server_opts;

/* Options for a server that stays on one loop. */
static inline tl_server_opts tl_server_make(const tl_address *address, const tl_conn_opts *conn)
{
    tl_server_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.address = address;
    opts.conn = conn;
    return opts;
}

/* Starts a server, which is listening when this returns; `server` may be NULL. With a pool it
 * waits for each loop, as tl_remote_call does. A Unix socket's file must not exist, and is removed
 * when the server stops listening. Errors: those of socket, bind and listen, as -EADDRINUSE. */
int tl_server_start(tl_ctx *ctx, const tl_server_opts *opts, tl_server *server);

/* Starts a server on a socket that is listening already, such as systemd's or a predecessor's. It
 * then owns the fd, and makes it non-blocking and close-on-exec. It never shuts the socket down or
 * removes its file, so others who have it go on accepting. `address`, `backlog` and on_socket are
 * ignored. -ENOTSOCK, -EPROTOTYPE: not a stream socket. -EINVAL: it is not listening, or a server
 * flag is set. */
int tl_server_adopt(tl_ctx *ctx, const tl_server_opts *opts, int fd, tl_server *server);

/* Stops accepting for good, and returns the listening socket, which is now the caller's. It goes on
 * listening, so new connections wait in its backlog for a successor, and its file is never removed.
 * The server serves the connections that it has until tl_server_stop.
 * -EBADF: it has been stopped or has given the socket up. -EOPNOTSUPP: a pool's loops have one
 * each.
 */
int tl_server_take_listener(tl_ctx *ctx, tl_server server);

/* Stop accepting, while new connections wait in the backlog; and start again. Calls do not nest. A
 * pause holds at once on this loop, but a pool's loops may still open those on their way to them.
 */
int tl_server_pause(tl_ctx *ctx, tl_server server);
int tl_server_resume(tl_ctx *ctx, tl_server server);

/* The address that it listens on, with the port that was picked. */
int tl_server_address(tl_ctx *ctx, tl_server server, tl_address *out);

/* How many connections are open, over all loops; 0 for a dead id. */
size_t tl_server_conn_count(tl_ctx *ctx, tl_server server);

/* Stops listening, calls each connection's on_stopping, and after `grace_ns` (0: at once, with no
 * on_stopping; TL_FOREVER: never) closes those that are left with -ECANCELED. on_drop follows the
 * last on_close. Calling again can only bring the deadline forward.
 *
 * When this returns, this loop's listener is closed, so connects are refused and another server can
 * take the address. It runs no callback and waits for no other loop: with TL_SERVER_REUSEPORT, a
 * pool's loops close theirs when they next run. A process that shares the socket keeps accepting.
 * A connection that has been accepted but not yet opened still gets on_open, and ends like the
 * rest. */
int tl_server_stop(tl_ctx *ctx, tl_server server, int64_t grace_ns);

TL_END_DECLS_

#endif
