/* Ending all that a loop was doing. */
#ifndef THINLOOP_CORE_LOOP_TEARDOWN_H
#define THINLOOP_CORE_LOOP_TEARDOWN_H

#include "core/base/ctx.h"

/* Makes every final callback, in the order that the contract gives. After an error of the backend's
 * some operations are left, and it may be called again. */
int tl__teardown(tl_ctx *ctx);

#endif
