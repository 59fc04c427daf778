/* The phases of a turn, each in the file that owns its subject. */
#ifndef THINLOOP_CORE_LOOP_TURN_H
#define THINLOOP_CORE_LOOP_TURN_H

#include <thinloop/hook.h>

#include "core/base/ctx.h"
#include "core/thread/mailbox.h"

/* dispatch.c: calls the handlers of the first `count` records of the batch. */
void tl__dispatch(tl_ctx *ctx, size_t count);

/* The same with tl_call_again's calls merged in, and with tl_report_slow heeded. */
void tl__dispatch_with_care(tl_ctx *ctx, size_t count);

/* hook.c */
bool tl__hooks_run(tl_ctx *ctx, tl_phase phase);
void tl__hooks_close(tl_ctx *ctx);

/* Whether any hook of `phase` found work. */
static inline bool run_hooks(tl_ctx *ctx, tl_phase phase)
{
    return unlikely(ctx->hook_phases & phase) && tl__hooks_run(ctx, phase);
}

/* timer.c: the earliest deadline, or TL_DEADLINE_NEVER. An answer that is later than `exact_until`
 * may be a time from which a timer has been postponed. */
int64_t tl__timers_next(tl_ctx *ctx, int64_t exact_until);
void tl__timers_run(tl_ctx *ctx);
void tl__timers_close(tl_ctx *ctx);

/* task.c: calls one snapshot of the deferred and posted tasks with `status`. */
void tl__tasks_run(tl_ctx *ctx, int status);
void tl__tasks_close(tl_ctx *ctx);

/* wait.c: waits as tl_loop_run_once is asked to, and returns the number of records. */
int tl__wait(tl_ctx *ctx, int64_t timeout_ns);

/* One sleep in the backend that other threads can end. */
int tl__sleep(tl_ctx *ctx, int64_t deadline);

/* When the wait must end, `limit` at the latest: TL_DEADLINE_NOW if there is work already. */
int64_t tl__next_deadline(tl_ctx *ctx, int64_t limit);

#endif
