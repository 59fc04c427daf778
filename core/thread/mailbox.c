/* The remote: a lock-free mailbox, and an eventfd that wakes the loop.
 *
 * One atomic word holds both the stack of posted tasks and whether the loop is asleep. So a post
 * and the loop's falling asleep cannot cross: whichever comes second sees the other. */
#include "core/thread/mailbox.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/sources/task.h"
#include "core/sub/registry.h"

#define ASLEEP ((uintptr_t)0x1) /* whoever clears this wakes the loop */
#define WOKEN ((uintptr_t)0x2)
#define QUIT ((uintptr_t)0x4)
#define FLAGS (ASLEEP | WOKEN | QUIT)
#define CLOSED (~FLAGS) /* in place of the newest task */

enum {
    CACHE_LINE = 64
};

struct tl_remote {
    _Atomic uintptr_t word;
    _Atomic size_t waiting; /* counted only under a bound */
    _Atomic size_t references;
    _Atomic uint64_t wakeups;
    /* What never changes stays off the contended line. */
    alignas(CACHE_LINE) tl_ctx *ctx; /* for the loop's thread, until it closes */
    uint64_t thread;
    size_t bound;
    int fd;
};

static struct task *newest_in(uintptr_t word)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the word is a tagged pointer */
    return (word & CLOSED) == CLOSED ? NULL : (struct task *)(word & ~FLAGS);
}

static uintptr_t empty_word(const tl_ctx *ctx)
{
    return ctx->closing ? CLOSED : 0;
}

static int watch_waker(tl_ctx *ctx, int fd)
{
    int error = tl__registry_reserve_fd(ctx, fd);
    if (error)
        return error;
    tl_watch *watch = &ctx->waker.watch;
    watch->fd = fd;
    tl__registry_set_aside(ctx, fd, true);
    if (ctx->backend.wake_on) {
        error = ctx->backend.wake_on(ctx->driver, fd);
    } else {
        /* Every write is an edge, so where there are edges the counter need never be read. */
        watch->wanted = (uint16_t)(TL_READ | (ctx->backend.modes & TL_EDGE));
        error = ctx->backend.add(ctx->driver, watch);
    }
    if (error) {
        watch->wanted = 0;
        tl__registry_set_aside(ctx, fd, false);
    }
    return error;
}

int tl__mailbox_open(tl_ctx *ctx)
{
    if (ctx->remote)
        return 0;
    tl_remote *remote = aligned_alloc(alignof(tl_remote), sizeof *remote);
    if (!remote)
        return -ENOMEM;
    int fd = tl__registry_claim(ctx, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    int error = fd < 0 ? fd : watch_waker(ctx, fd);
    if (error) {
        if (fd >= 0)
            close(fd);
        free(remote);
        return error;
    }
    *remote = (tl_remote){.references = 1,
                          .ctx = ctx,
                          .thread = ctx->thread,
                          .bound = ctx->opts.max_posted,
                          .fd = fd};
    ctx->remote = remote;
    return 0;
}

void tl__mailbox_unwatch(tl_ctx *ctx)
{
    uint32_t before = ctx->waker.watch.wanted;
    ctx->waker.watch.wanted = 0;
    if (before)
        ctx->backend.remove(ctx->driver, &ctx->waker.watch, before);
}

bool tl__mailbox_has_mail(const tl_ctx *ctx)
{
    uintptr_t word = atomic_load_explicit(&ctx->remote->word, memory_order_relaxed);
    return (word & ~ASLEEP) != empty_word(ctx);
}

struct mail tl__mailbox_take(tl_ctx *ctx)
{
    if (!tl__mailbox_has_mail(ctx))
        return (struct mail){0};
    uintptr_t word = atomic_exchange(&ctx->remote->word, empty_word(ctx));
    struct task *oldest = NULL;
    for (struct task *task = newest_in(word), *older; task; task = older) {
        older = task->next;
        task->next = oldest;
        oldest = task;
    }
    return (struct mail){.tasks = oldest, .quit = word & QUIT};
}

void tl__mailbox_make_room(tl_ctx *ctx)
{
    atomic_fetch_sub_explicit(&ctx->remote->waiting, 1, memory_order_relaxed);
}

bool tl__mailbox_sleep(tl_ctx *ctx)
{
    uintptr_t empty = empty_word(ctx);
    return atomic_compare_exchange_strong(&ctx->remote->word, &empty, empty | ASLEEP);
}

void tl__mailbox_awake(tl_ctx *ctx)
{
    if (atomic_load_explicit(&ctx->remote->word, memory_order_relaxed) & ASLEEP)
        atomic_fetch_and(&ctx->remote->word, ~ASLEEP);
}

void tl__waker_drain(tl_ctx *ctx)
{
    if (ctx->waker.watch.wanted & TL_EDGE)
        return;
    eventfd_t count;
    ctx->host.syscalls++;
    (void)eventfd_read(ctx->remote->fd, &count);
}

uint64_t tl__waker_count(const tl_ctx *ctx)
{
    return atomic_load_explicit(&ctx->remote->wakeups, memory_order_relaxed);
}

void tl__waker_write(tl_remote *remote)
{
    atomic_fetch_add_explicit(&remote->wakeups, 1, memory_order_relaxed);
    (void)eventfd_write(remote->fd, 1); /* fails only after 2^64 writes that nobody read */
}

static int raise_flag(tl_remote *remote, uintptr_t flag)
{
    uintptr_t word = atomic_load_explicit(&remote->word, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&remote->word, &word, (word | flag) & ~ASLEEP))
        continue;
    if (word & ASLEEP)
        tl__waker_write(remote);
    return (word & CLOSED) == CLOSED ? -EPIPE : 0;
}

void tl__mailbox_wake(tl_remote *remote)
{
    (void)raise_flag(remote, WOKEN);
}

bool tl__mailbox_is_home(const tl_remote *remote)
{
    return remote->thread == tl__thread;
}

bool tl__mailbox_is_closed(const tl_remote *remote)
{
    return (atomic_load_explicit(&remote->word, memory_order_relaxed) & CLOSED) == CLOSED;
}

int tl_remote_wake(tl_remote *remote)
{
    return raise_flag(remote, WOKEN);
}

int tl_remote_quit(tl_remote *remote)
{
    return raise_flag(remote, QUIT);
}

static bool take_room(tl_remote *remote)
{
    size_t waiting = atomic_load_explicit(&remote->waiting, memory_order_relaxed);
    while (waiting < remote->bound)
        if (atomic_compare_exchange_weak(&remote->waiting, &waiting, waiting + 1))
            return true;
    return false;
}

int tl_remote_post(tl_remote *remote, tl_task *task)
{
    int error = check_task(task);
    if (error)
        return error;
    struct task *inside = task_inside(task);
    if (atomic_exchange(&inside->queued, true))
        return -EBUSY;
    if (remote->bound && !take_room(remote)) {
        set_queued(inside, false);
        return tl__mailbox_is_closed(remote) ? -EPIPE : -EAGAIN;
    }
    uintptr_t word = atomic_load_explicit(&remote->word, memory_order_relaxed);
    do {
        if ((word & CLOSED) == CLOSED) {
            set_queued(inside, false);
            return -EPIPE;
        }
        inside->next = newest_in(word);
    } while (!atomic_compare_exchange_weak(&remote->word, &word,
                                           (uintptr_t)inside | (word & (WOKEN | QUIT))));
    /* The task may have run, and the loop be gone. The caller's reference keeps the fd open. */
    if (word & ASLEEP)
        tl__waker_write(remote);
    return 0;
}

int tl_remote_run(tl_remote *remote, tl_task *task)
{
    if (!tl__mailbox_is_home(remote) || tl__mailbox_is_closed(remote))
        return tl_remote_post(remote, task);
    int error = check_task(task);
    if (error)
        return error;
    tl_ctx *ctx = remote->ctx;
    bool nested = ctx->in_task;
    ctx->in_task = true;
    tl__task_call(ctx, task_inside(task), NULL, 0);
    ctx->in_task = nested;
    return 0;
}

int tl_remote_acquire(tl_ctx *ctx, tl_remote **out)
{
    int error = check_open(ctx);
    if (error || (error = tl__mailbox_open(ctx)))
        return error;
    *out = tl_remote_retain(ctx->remote);
    return 0;
}

tl_remote *tl_remote_retain(tl_remote *remote)
{
    atomic_fetch_add_explicit(&remote->references, 1, memory_order_relaxed);
    return remote;
}

void tl_remote_release(tl_remote *remote)
{
    if (!remote || atomic_fetch_sub(&remote->references, 1) > 1)
        return;
    close(remote->fd);
    free(remote);
}
