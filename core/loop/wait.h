/* The wait of a loop that has more to think of than fds: hooks, deadlines, spinning, sleeping. */
#ifndef THINLOOP_CORE_LOOP_WAIT_H
#define THINLOOP_CORE_LOOP_WAIT_H

#include "core/base/ctx.h"

/* Waits as tl_loop_run_once is asked to, and returns the number of records. */
int tl__wait(tl_ctx *ctx, int64_t timeout_ns);

/* One sleep in the backend that other threads can end. */
int tl__sleep(tl_ctx *ctx, int64_t deadline);

/* When the wait must end, `limit` at the latest: TL_DEADLINE_NOW if there is work already. */
int64_t tl__next_deadline(tl_ctx *ctx, int64_t limit);

#endif
