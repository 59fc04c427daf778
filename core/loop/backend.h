/* Reading a backend's tables. */
#ifndef THINLOOP_CORE_LOOP_BACKEND_H
#define THINLOOP_CORE_LOOP_BACKEND_H

#include "core/base/ctx.h"

/* Copies and checks the table that the loop's options name, and gives it the default extension. */
int tl__backend_read(tl_ctx *ctx);

/* Checks what its `open` has declared. */
int tl__backend_opened(tl_ctx *ctx);

#endif
