/* What the rest of the core needs of subscribers. */
#ifndef THINLOOP_CORE_SUB_SUB_H
#define THINLOOP_CORE_SUB_SUB_H

#include "core/base/ctx.h"

/* Has the backend watch for the user's interest and for what emulated operations wait on. */
int tl__rewatch(tl_ctx *ctx, struct box *box, uint32_t interest, uint32_t op_wants);

/* The error that tl_add would give for these options alone, or 0. */
int tl__check_sub_opts(const tl_ctx *ctx, const tl_sub_opts *opts);

/* tl_add for a subscriber whose handler is the library's, with a copy of `payload`. */
int tl__add_adapter(tl_ctx *ctx, const tl_sub_opts *opts, const void *payload, tl_sub *sub);

/* The same for reading an fd that the library has just made, which it owns or closes. */
int tl__add_reader(tl_ctx *ctx, tl_sub_opts opts, const void *payload, tl_sub *sub);

#endif
