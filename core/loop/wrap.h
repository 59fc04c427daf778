/* Putting wrappers around a loop's backend, and taking them off. */
#ifndef THINLOOP_CORE_LOOP_WRAP_H
#define THINLOOP_CORE_LOOP_WRAP_H

#include "core/base/ctx.h"

/* Once the backend inside has opened: opens the wrappers, if any. */
int tl__wrappers_open(tl_ctx *ctx);

/* Closes those that have opened. */
void tl__wrappers_close(tl_ctx *ctx, bool forked);

#endif
