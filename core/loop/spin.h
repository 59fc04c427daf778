/* Spin policies. The spin itself is in wait.c. */
#ifndef THINLOOP_CORE_LOOP_SPIN_H
#define THINLOOP_CORE_LOOP_SPIN_H

#include "core/base/ctx.h"

/* Gives the loop the policy that its options name. */
void tl__spin_init(tl_ctx *ctx);

/* How long the spell of idleness that is beginning is to spin. */
int64_t tl__spin_ask(tl_ctx *ctx);

#endif
