/* What the rest of the core needs of completion operations. */
#ifndef THINLOOP_CORE_IO_IO_H
#define THINLOOP_CORE_IO_IO_H

#include "core/base/ctx.h"
#include "core/io/emulate/workers.h"

/* For a loop that is zeroed. */
void tl__ops_init(struct ops *ops);

/* Before a wait: hands over the steps that are ready to start. */
void tl__ops_start(tl_ctx *ctx);

static inline bool ops_can_start(const tl_ctx *ctx)
{
    return !list_empty(&ctx->ops.starting) || ctx->ops.need_buffers;
}

/* Whether a stream that waits for a buffer could have one. */
bool tl__bufpools_can_resume(const tl_ctx *ctx);

/* Whether the loop has something to do for operations without waiting. Only tl_loop_run sleeps
 * through a quiet send, and not if that may be holding a buffer that a stream waits for. */
static inline bool ops_have_work(const tl_ctx *ctx)
{
    const struct ops *ops = &ctx->ops;
    return !list_empty(&ops->due) || !list_empty(&ops->starting) || !list_empty(&ops->sent) ||
           (unlikely(ops->quiet_awaited || ops->need_buffers || !ctx->running) &&
            !list_empty(&ops->quiet)) ||
           workers_have_results(&ops->workers) ||
           (unlikely(ops->need_buffers) && tl__bufpools_can_resume(ctx));
}

/* After a wait, and before anything else: reports the quiet sends that have succeeded. They ended
 * before whatever has woken the loop, so no other callback may find them still in flight. */
void tl__ops_report_sent(tl_ctx *ctx);

static inline void report_quiet_sends(tl_ctx *ctx)
{
    if (!list_empty(&ctx->ops.sent) || !list_empty(&ctx->ops.quiet))
        tl__ops_report_sent(ctx);
}

/* After the handlers: runs one snapshot of callbacks, and cancels what has passed its deadline. */
void tl__ops_report(tl_ctx *ctx);

static inline bool ops_can_report(const tl_ctx *ctx)
{
    const struct ops *ops = &ctx->ops;
    return !list_empty(&ops->due) || ops->deadlines.first || workers_have_results(&ops->workers);
}

/* The free buffers of all pools. */
size_t tl__bufpools_available(const tl_ctx *ctx);

/* Says whether the operations that are submitted from now on are timed. */
void tl__ops_set_timed(tl_ctx *ctx, bool are_timed);

/* Has the loop's wrappers see every step. Free ops.cuts after the last. */
int tl__ops_show_steps(tl_ctx *ctx);

/* Asks every operation to end. */
void tl__ops_cancel_all(tl_ctx *ctx);

/* In a forked child: closes the fds that tl_close has taken from their subscribers. */
void tl__closes_abandon(const tl_ctx *ctx);

/* Ends the threads, once no operation is left. */
void tl__ops_close(tl_ctx *ctx);

/* Frees the pools that are left. */
void tl__bufpools_close(tl_ctx *ctx);

#endif
