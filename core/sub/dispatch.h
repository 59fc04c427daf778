/* From the backend's records to the handlers. */
#ifndef THINLOOP_CORE_SUB_DISPATCH_H
#define THINLOOP_CORE_SUB_DISPATCH_H

#include "core/base/ctx.h"

/* Calls the handlers of the first `count` records of the batch. */
void tl__dispatch(tl_ctx *ctx, size_t count);

/* The same with tl_call_again's calls merged in, and with tl_report_slow heeded. */
void tl__dispatch_with_care(tl_ctx *ctx, size_t count);

#endif
