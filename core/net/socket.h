/* Setting stream sockets up, through the loop. */
#ifndef THINLOOP_CORE_NET_SOCKET_H
#define THINLOOP_CORE_NET_SOCKET_H

#include <thinloop/conn.h>
#include <thinloop/system.h>

/* Return a new stream socket with the TCP options of `opts`: a listening one, whose connections
 * inherit them, and one that is ready to connect, from `from` unless that is NULL. */
int tl__socket_listen(tl_ctx *ctx, const tl_address *address, const tl_conn_opts *opts,
                      uint32_t backlog, uint32_t server_flags);
int tl__socket_open(tl_ctx *ctx, const tl_address *to, const tl_address *from,
                    const tl_conn_opts *opts);

/* Takes the `error` that a connect ended with, and returns 0 if the socket is fit to use. Otherwise
 * it returns why not, and closing the socket leaves no port in TIME_WAIT.
 *
 * A socket whose peer has accepted, answered and reset is fit to read the answer from. `*reset` is
 * then the error, which the socket will not give again, and otherwise 0. */
int tl__socket_connect_result(tl_ctx *ctx, int fd, const tl_address *to, int error, int *reset);

/* Checks that the user's fd is a stream socket, and sets it up like one of those. */
int tl__socket_adopt(tl_ctx *ctx, int fd, const tl_conn_opts *opts);

/* The value of an option of SOL_SOCKET that is an int, or an error. */
int tl__socket_option(tl_ctx *ctx, int fd, int name);

/* Takes the pending error, or 0. */
int tl__socket_error(tl_ctx *ctx, int fd);

/* Makes closing the socket a reset. */
void tl__socket_reset_on_close(tl_ctx *ctx, int fd);

#endif
