/* What any thread may do with a remote. */
#include "core/thread/remote.h"

#include <thinloop/memory.h>

#include "core/sources/task.h"

static int raise_flag(tl_remote *remote, uintptr_t flag)
{
    uintptr_t word = atomic_load_explicit(&remote->word, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&remote->word, &word, (word | flag) & ~MAIL_ASLEEP))
        continue;
    if (word & MAIL_ASLEEP)
        tl__waker_wake(remote);
    return mail_is_closed(word) ? -EPIPE : 0;
}

int tl_remote_wake(tl_remote *remote)
{
    return raise_flag(remote, MAIL_WOKEN);
}

int tl_remote_quit(tl_remote *remote)
{
    return raise_flag(remote, MAIL_QUIT);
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
        return remote_is_closed(remote) ? -EPIPE : -EAGAIN;
    }
    bool is_timed = atomic_load_explicit(&remote->times_posts, memory_order_relaxed);
    inside->posted_at = unlikely(is_timed) ? tl__shared_clock() : 0;
    uintptr_t word = atomic_load_explicit(&remote->word, memory_order_relaxed);
    do {
        if (mail_is_closed(word)) {
            set_queued(inside, false);
            return -EPIPE;
        }
        inside->next = newest_in(word);
    } while (!atomic_compare_exchange_weak(&remote->word, &word,
                                           (uintptr_t)inside | (word & (MAIL_WOKEN | MAIL_QUIT))));
    /* The task may have run, and the loop be gone. The caller's reference keeps the waker. */
    if (word & MAIL_ASLEEP)
        tl__waker_wake(remote);
    return 0;
}

int tl_remote_run(tl_remote *remote, tl_task *task)
{
    if (!remote_is_home(remote) || remote_is_closed(remote))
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

tl_remote *tl_remote_retain(tl_remote *remote)
{
    atomic_fetch_add_explicit(&remote->references, 1, memory_order_relaxed);
    return remote;
}

void tl_remote_release(tl_remote *remote)
{
    if (!remote || atomic_fetch_sub(&remote->references, 1) > 1)
        return;
    remote->waker.close(&remote->waker);
    tl_free(remote);
}
