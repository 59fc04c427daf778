/* IORING_OP_SEND_ZC as a custom operation: a send from which the kernel makes no copy. */
#ifndef TOOLS_EXAMPLES_CUSTOM_ZERO_COPY_H
#define TOOLS_EXAMPLES_CUSTOM_ZERO_COPY_H

#include <thinloop/custom.h>

/* Set on_done in `op`. The rest is send_zero_copy's. */
typedef struct {
    tl_op op;
    const char *data;
    size_t size;
    size_t sent; /* by the tries so far, where there is no ring */
} zero_copy_send;

/* Sends up to 1 GiB on a TCP socket, in order with its other writes. The callback with `more` says
 * how many bytes were sent, which is all of them unless the send was cut off. The final callback
 * says that they may be changed. Without a ring this is an ordinary send, and the two come
 * together; a send that is cut off then gives only its error, and `sent` has the count. */
int send_zero_copy(tl_ctx *ctx, tl_sub sub, zero_copy_send *send, const void *data, size_t size);

#endif
