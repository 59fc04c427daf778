/* What the turn needs of timers. */
#ifndef THINLOOP_CORE_SOURCES_TIMER_H
#define THINLOOP_CORE_SOURCES_TIMER_H

#include <thinloop/timer.h>

#include "core/base/ctx.h"

/* The earliest deadline, or TL_DEADLINE_NEVER. An answer that is later than `exact_until` may be a
 * time from which a timer has been postponed. */
int64_t tl__timers_next(tl_ctx *ctx, int64_t exact_until);

/* Fires those that are due. */
void tl__timers_run(tl_ctx *ctx);

/* Cancels them all. */
void tl__timers_close(tl_ctx *ctx);

#endif
