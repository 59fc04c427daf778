#include "core/loop/teardown.h"

#include "core/io/io.h"
#include "core/loop/user_data.h"
#include "core/loop/wait.h"
#include "core/sources/hook.h"
#include "core/sources/task.h"
#include "core/sources/timer.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"
#include "core/sub/sub.h"
#include "core/thread/mailbox.h"

/* How many waits in a row may fail before tl_loop_free gives up. */
enum {
    CLOSE_ATTEMPTS = 16
};

static void take_mail(tl_ctx *ctx)
{
    if (ctx->mailbox.remote)
        tl__mailbox_take(ctx);
}

static void cancel_tasks(tl_ctx *ctx)
{
    take_mail(ctx);
    tl__deferred_run(ctx, -ECANCELED);
    while (ctx->mailbox.posted)
        tl__posted_run(ctx, -ECANCELED);
}

/* No handler runs any more, so a subscriber that is ready would keep the wait from sleeping. */
static void silence(tl_ctx *ctx, tl_watch *watch)
{
    struct box *box = box_of_watch(watch);
    if (box == &ctx->mailbox.waker)
        tl__waker_drain(ctx);
    else if (box->state == BOX_LIVE)
        (void)tl__rewatch(ctx, box, 0, 0);
}

static int wait_for_ops(tl_ctx *ctx)
{
    take_mail(ctx);
    int count = tl__sleep(ctx, ops_have_work(ctx) ? TL_DEADLINE_NOW : TL_DEADLINE_NEVER);
    for (int i = 0; i < count; i++)
        silence(ctx, ctx->dispatch.batch[i].watch);
    report_quiet_sends(ctx);
    return count < 0 ? count : 0;
}

/* Runs the loop for its operations alone, until all have ended. */
static int cancel_ops(tl_ctx *ctx)
{
    tl__ops_cancel_all(ctx);
    int failures = 0;
    for (tl__ops_report(ctx); ctx->ops.in_flight; tl__ops_report(ctx)) {
        int error = wait_for_ops(ctx);
        failures = error ? failures + 1 : 0;
        if (failures == CLOSE_ATTEMPTS)
            return error;
    }
    tl__ops_close(ctx);
    return 0;
}

int tl__teardown(tl_ctx *ctx)
{
    ctx->closing = ctx->in_turn = true;
    ctx->parked = false;
    ctx->now = 0;
    cancel_tasks(ctx);
    tl__timers_close(ctx);
    int error = cancel_ops(ctx);
    if (error) {
        ctx->in_turn = false;
        return error;
    }
    tl__hooks_close(ctx);
    for (struct name *newest; (newest = ids_newest(&ctx->registry.ids));)
        tl__delete(ctx, box_of_name(newest));
    tl__user_data_close(ctx);
    tl__bufpools_close(ctx);
    return 0;
}
