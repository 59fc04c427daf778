/* Looking host names up, on threads that the loop never waits for. */
#ifndef THINLOOP_CORE_IO_EMULATE_RESOLVER_H
#define THINLOOP_CORE_IO_EMULATE_RESOLVER_H

#include "core/io/op.h"

/* Has a thread take the operation's step; or ends the step, if there can be no thread. */
void tl__resolver_queue(tl_ctx *ctx, struct op *op);

/* Takes it back, unless it has been answered. No thread touches it after that. */
bool tl__resolver_withdraw(tl_ctx *ctx, struct op *op);

/* Joins the threads that are idle and abandons the rest. No operation may be left. */
void tl__resolver_close(tl_ctx *ctx);

#endif
