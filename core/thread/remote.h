/* The inside of a remote.
 *
 * One atomic word holds both the stack of posted tasks and whether the loop is asleep. So a post
 * and the loop's falling asleep cannot cross: whichever comes second sees the other. */
#ifndef THINLOOP_CORE_THREAD_REMOTE_H
#define THINLOOP_CORE_THREAD_REMOTE_H

#include <stdatomic.h>

#include "core/base/ctx.h"

#define MAIL_ASLEEP ((uintptr_t)0x1) /* whoever clears this wakes the loop */
#define MAIL_WOKEN ((uintptr_t)0x2)
#define MAIL_QUIT ((uintptr_t)0x4)
#define MAIL_FLAGS (MAIL_ASLEEP | MAIL_WOKEN | MAIL_QUIT)
#define MAIL_CLOSED (~MAIL_FLAGS) /* in place of the newest task */

struct tl_remote {
    _Atomic uintptr_t word;
    _Atomic size_t waiting; /* counted only under a bound */
    _Atomic size_t references;
    _Atomic uint64_t wakeups;
    /* What seldom changes stays off the contended line. */
    alignas(CACHE_LINE) tl_ctx *ctx; /* for the loop's thread, until it closes */
    uint64_t thread;
    size_t bound;
    _Atomic bool times_posts;
    tl_waker waker;
};

static inline bool mail_is_closed(uintptr_t word)
{
    return (word & MAIL_CLOSED) == MAIL_CLOSED;
}

static inline struct task *newest_in(uintptr_t word)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the word is a tagged pointer */
    return mail_is_closed(word) ? NULL : (struct task *)(word & ~MAIL_FLAGS);
}

/* Whether the calling thread is the loop's. */
static inline bool remote_is_home(const tl_remote *remote)
{
    return remote->thread == tl__thread;
}

/* Whether the loop refuses tasks. */
static inline bool remote_is_closed(const tl_remote *remote)
{
    return mail_is_closed(atomic_load_explicit(&remote->word, memory_order_relaxed));
}

/* waker.c */

/* Makes what wakes the loop, and has the backend watch it. */
int tl__waker_open(tl_ctx *ctx, tl_remote *remote);

/* Ends that watch, if there is one. */
void tl__waker_unwatch(tl_ctx *ctx);

/* Wakes the loop. Any thread. */
void tl__waker_wake(tl_remote *remote);

#endif
