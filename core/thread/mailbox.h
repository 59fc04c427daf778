/* The loop's side of its remote. All but tl__mailbox_open need there to be one. */
#ifndef THINLOOP_CORE_THREAD_MAILBOX_H
#define THINLOOP_CORE_THREAD_MAILBOX_H

#include "core/thread/remote.h"

/* Makes the remote, unless it exists. */
int tl__mailbox_open(tl_ctx *ctx);

static inline uintptr_t empty_word(const tl_ctx *ctx)
{
    return ctx->closing ? MAIL_CLOSED : 0;
}

/* Whether the remote has a task, a wake-up or a quit. */
static inline bool mailbox_has_mail(const tl_ctx *ctx)
{
    uintptr_t word = atomic_load_explicit(&ctx->mailbox.remote->word, memory_order_relaxed);
    return (word & ~MAIL_ASLEEP) != empty_word(ctx);
}

/* Takes those from it. A closing loop refuses more from now on. */
void tl__mailbox_take(tl_ctx *ctx);

/* Calls a bounded number of the tasks that have been taken with `status`. */
void tl__posted_run(tl_ctx *ctx, int status);

/* Says that the next mail must wake the loop; false if there is mail already. */
static inline bool mailbox_sleep(tl_ctx *ctx)
{
    uintptr_t empty = empty_word(ctx);
    return atomic_compare_exchange_strong(&ctx->mailbox.remote->word, &empty, empty | MAIL_ASLEEP);
}

/* Undoes that. */
static inline void mailbox_awake(tl_ctx *ctx)
{
    _Atomic uintptr_t *word = &ctx->mailbox.remote->word;
    if (atomic_load_explicit(word, memory_order_relaxed) & MAIL_ASLEEP)
        atomic_fetch_and(word, ~MAIL_ASLEEP);
}

#endif
