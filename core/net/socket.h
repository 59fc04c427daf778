/* Setting sockets up, through the loop. */
#ifndef THINLOOP_CORE_NET_SOCKET_H
#define THINLOOP_CORE_NET_SOCKET_H

#include <thinloop/server.h>

#include "core/net/call.h"

/* A user's tl_socket_fn, which may be NULL, with its argument. */
typedef struct {
    tl_socket_fn *fn;
    void *arg;
} tl__socket_hook;

static inline int call_socket_hook(tl_ctx *ctx, tl__socket_hook hook, int fd,
                                   const tl_address *address)
{
    int error = 0;
    if (hook.fn)
        TIMED(ctx, TL_CALLBACK_EVENT, tl_no_sub(), hook.fn,
              error = hook.fn(ctx, hook.arg, fd, address));
    return error < 0 ? error : 0;
}

/* Return a new stream socket with the TCP options of the connections: a listening one, whose
 * connections inherit them, and one that is ready to connect, from `from` unless that is NULL. */
int tl__socket_listen(tl_ctx *ctx, const tl_server_opts *opts);
int tl__socket_open(tl_ctx *ctx, const tl_address *to, const tl_address *from,
                    const tl_conn_opts *opts, tl__socket_hook hook);

/* Sets those options on a stream socket of that family. */
int tl__socket_tune(tl_ctx *ctx, int fd, int family, const tl_conn_opts *opts);

/* Takes the `error` that a connect ended with, and returns 0 if the socket is fit to use. Otherwise
 * it returns why not, and closing the socket leaves no port in TIME_WAIT.
 *
 * A socket whose peer has accepted, answered and reset is fit to read the answer from. `*reset` is
 * then the error, which the socket will not give again, and otherwise 0. */
int tl__socket_connect_result(tl_ctx *ctx, int fd, const tl_address *to, int error, int *reset);

/* Checks that the user's fd is a stream socket, and sets it up like one of those. */
int tl__socket_adopt(tl_ctx *ctx, int fd, const tl_conn_opts *opts);

/* Checks that it is a listening one, and makes it non-blocking and close-on-exec. */
int tl__socket_adopt_listener(tl_ctx *ctx, int fd);

/* Sets an option that is an int. */
int tl__socket_set(tl_ctx *ctx, int fd, int level, int name, int value);

/* The value of an option that is an int, or an error. */
int tl__socket_option(tl_ctx *ctx, int fd, int level, int name);

/* Takes the pending error, or 0. */
int tl__socket_error(tl_ctx *ctx, int fd);

/* Makes closing the socket a reset. */
void tl__socket_reset_on_close(tl_ctx *ctx, int fd);

#endif
