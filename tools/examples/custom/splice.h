/* IORING_OP_SPLICE as a custom operation: moving bytes between a socket and a pipe, uncopied. */
#ifndef TOOLS_EXAMPLES_CUSTOM_SPLICE_H
#define TOOLS_EXAMPLES_CUSTOM_SPLICE_H

#include <thinloop/custom.h>

/* Set on_done in `op`. The rest is the calls'. */
typedef struct {
    tl_op op;
    int pipe;
    unsigned size;
} pipe_splice;

/* Each moves at least one byte and at most `size`, or none at the end of input. The first is from
 * the subscriber's socket, in order with its reads, and the second to it, in order with its writes.
 * The pipe must stay open until the callback. Neither raises SIGPIPE. */
int splice_to_pipe(tl_ctx *ctx, tl_sub sub, pipe_splice *splice, int pipe, unsigned size);
int splice_from_pipe(tl_ctx *ctx, tl_sub sub, pipe_splice *splice, int pipe, unsigned size);

#endif
