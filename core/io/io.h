/* What the rest of the core needs of completion operations. */
#ifndef THINLOOP_CORE_IO_IO_H
#define THINLOOP_CORE_IO_IO_H

#include "core/base/ctx.h"

/* Before a wait: hands over the steps that are ready to start. */
void tl__ops_start(tl_ctx *ctx);

/* Whether the loop has something to do for operations without waiting. */
bool tl__ops_have_work(const tl_ctx *ctx);

/* After a wait: runs one snapshot of callbacks, and cancels what has passed its deadline. */
void tl__ops_report(tl_ctx *ctx);

/* Cancels every operation and runs the loop for them alone until all have ended. */
int tl__ops_close(tl_ctx *ctx);

/* Readiness has come for a box with op_wants. May run callbacks. */
void tl__emulate_ready(tl_ctx *ctx, struct box *box, uint32_t ready);

/* Frees the pools that are left. */
void tl__bufpools_close(tl_ctx *ctx);

#endif
