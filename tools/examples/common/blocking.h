/* Operations that are waited for one at a time, as at start-up, where blocking does no harm.
 * Unlike the system calls that they stand for, they also work on a simulated host. */
#ifndef TOOLS_EXAMPLES_COMMON_BLOCKING_H
#define TOOLS_EXAMPLES_COMMON_BLOCKING_H

#include <thinloop/thinloop.h>

/* It has a loop of its own, so none of the program's callbacks runs while it waits. */
typedef struct {
    tl_loop *loop;
    tl_ctx *ctx;
    tl_sub sub; /* has no fd: for operations on paths */
    tl_op op;
    tl_result result; /* of the last operation */
} blocker;

/* `backend` may be NULL. Call blocker_close even if this fails. That closes the files it opened. */
int blocker_open(blocker *self, const tl_backend *backend);
void blocker_close(blocker *self);

/* Waits for `op`, given what submitting it returned. Returns its bytes, or its error. */
int64_t block_on(blocker *self, int submitted);

/* As in BLOCK(io, tl_fsync, file) and BLOCK_WITH(io, tl_ftruncate, file, 0). */
#define BLOCK(self, call, sub) block_on(self, call((self)->ctx, sub, &(self)->op))
#define BLOCK_WITH(self, call, sub, ...)                                                           \
    block_on(self, call((self)->ctx, sub, &(self)->op, __VA_ARGS__))

int blocker_sleep(blocker *self, int64_t span_ns);

#endif
