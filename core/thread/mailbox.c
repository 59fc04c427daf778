#include "core/thread/mailbox.h"

#include <thinloop/memory.h>

#include "core/base/metrics.h"
#include "core/sources/task.h"

/* The most posted tasks that a turn runs, so that no producer can make it last. */
enum {
    POSTED_PER_TURN = 4096
};

int tl__mailbox_open(tl_ctx *ctx)
{
    if (ctx->mailbox.remote)
        return 0;
    tl_remote *remote = tl__aligned_alloc(alignof(tl_remote), sizeof *remote);
    if (!remote)
        return -ENOMEM;
    *remote = (tl_remote){.references = 1,
                          .ctx = ctx,
                          .thread = ctx->thread,
                          .bound = ctx->opts.max_posted,
                          .times_posts = ctx->instruments.metrics != NULL};
    int error = tl__waker_open(ctx, remote);
    if (error)
        tl_free(remote);
    else
        ctx->mailbox.remote = remote;
    return error;
}

int tl_remote_acquire(tl_ctx *ctx, tl_remote **out)
{
    int error = check_open(ctx);
    if (error || (error = tl__mailbox_open(ctx)))
        return error;
    *out = tl_remote_retain(ctx->mailbox.remote);
    return 0;
}

void tl__mailbox_take(tl_ctx *ctx)
{
    struct mailbox *mailbox = &ctx->mailbox;
    uintptr_t word = atomic_exchange(&mailbox->remote->word, empty_word(ctx));
    struct task *oldest = NULL;
    for (struct task *task = newest_in(word), *older; task; task = older) {
        older = task->next;
        task->next = oldest;
        oldest = task;
    }
    struct task **end = &mailbox->posted;
    while (*end)
        end = &(*end)->next;
    *end = oldest;
    mailbox->quit |= (word & MAIL_QUIT) != 0;
}

void tl__posted_run(tl_ctx *ctx, int status)
{
    struct mailbox *mailbox = &ctx->mailbox;
    for (int left = POSTED_PER_TURN; mailbox->posted && left; left--) {
        struct task *task = mailbox->posted;
        mailbox->posted = task->next;
        if (ctx->opts.max_posted)
            atomic_fetch_sub_explicit(&mailbox->remote->waiting, 1, memory_order_relaxed);
        /* No other thread can read a backend's own clock. */
        if (unlikely(task->posted_at) && ctx->instruments.metrics)
            tl__histogram_add(&ctx->instruments.metrics->histograms[TL_HISTOGRAM_TASK],
                              tl__shared_clock() - task->posted_at);
        tl__task_call(ctx, task, NULL, status);
    }
    if (mailbox->quit && !mailbox->posted) {
        mailbox->quit = false;
        ctx->quit = true;
    }
}
