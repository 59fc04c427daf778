/* An echo server on the readiness API. */
#ifndef TOOLS_EXAMPLES_ECHO_ECHO_H
#define TOOLS_EXAMPLES_ECHO_ECHO_H

#include <thinloop/thinloop.h>

/* How long the server stops accepting when it has run out of fds or memory. */
#define ECHO_BACKOFF_NS (100 * TL_MSEC)

/* Serve a listening socket, and a connected one. On success the loop owns `fd`. */
int echo_listen(tl_ctx *ctx, int fd);
int echo_serve(tl_ctx *ctx, int fd);

#endif
