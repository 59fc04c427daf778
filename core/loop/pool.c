/* A pool of loop threads. It may outlive its base loop, so its memory is malloc's. */
#include <stdatomic.h>

#include <thinloop/memory.h>

#include "core/base/ctx.h"
#include "core/loop/thread.h"
#include "core/thread/mailbox.h"

struct tl_pool {
    _Atomic uint64_t turn;
    tl_remote *base; /* only if there are no threads */
    size_t count;
    tl_thread *threads[];
};

static int open_member(const tl_loop_opts *opts, tl_loop **out)
{
    bool passed_over;
    return tl__loop_open(opts, "it was given to the pool", out, &passed_over);
}

static int member_opts(const tl_ctx *base, const tl_loop_opts *given, tl_loop_opts *out)
{
    tl_loop_opts opts = base->opts;
    opts.allocator = (tl_allocator){0};
    opts.flags &= ~(TL_SHARE_THREAD | TL_EMBEDDED);
    int error = given ? tl_opts_read(&opts, sizeof opts, given) : 0;
    if (error)
        return error;
    if (!opts.backend) {
        opts.backend = base->opts.backend;
        if (!opts.backend_opts)
            opts.backend_opts = base->opts.backend_opts;
    }
    return tl__loop_opts_read(out, &opts);
}

static int start_threads(tl_pool *pool, const tl_ctx *base, size_t threads, tl_thread_opts opts)
{
    tl_loop_opts loop;
    int error = member_opts(base, opts.loop, &loop);
    opts.loop = &loop;
    for (size_t i = 0; i < threads && !error; i++)
        if (!(error = tl__thread_start(&opts, open_member, &i, &pool->threads[i])))
            pool->count++;
    return error;
}

static int use_base(tl_pool *pool, tl_ctx *base, const tl_thread_opts *opts)
{
    int error = tl_remote_acquire(base, &pool->base);
    if (!error && opts->on_init)
        error = opts->on_init(base, opts->arg, 0);
    return error < 0 ? error : 0;
}

static int stop(tl_pool *pool)
{
    /* A loop may reach for any other's remote until it ends, so none goes before all have ended. */
    for (size_t i = 0; i < pool->count; i++)
        (void)tl_remote_quit(tl_pool_by_hash(pool, i));
    for (size_t i = 0; i < pool->count; i++)
        tl__thread_join(pool->threads[i]);
    int result = 0;
    for (size_t i = 0; i < pool->count; i++) {
        int error = tl__thread_free(pool->threads[i]);
        result = result ? result : error;
    }
    tl_remote_release(pool->base);
    tl_free(pool);
    return result;
}

int tl_pool_start(tl_ctx *base, size_t threads, const tl_thread_opts *opts, tl_pool **out)
{
    tl_thread_opts read;
    int error = check_open(base);
    if (error || (error = tl__thread_opts_read(&read, opts)))
        return error;
    if (threads > TL_POOL_LIMIT)
        return -EINVAL;
    tl_pool *pool = tl_calloc(1, sizeof *pool + threads * sizeof(tl_thread *));
    if (!pool)
        return -ENOMEM;
    error = threads ? start_threads(pool, base, threads, read) : use_base(pool, base, &read);
    if (error)
        (void)stop(pool);
    else
        *out = pool;
    return error;
}

size_t tl_pool_size(const tl_pool *pool)
{
    return pool->count ? pool->count : 1;
}

tl_remote *tl_pool_by_hash(const tl_pool *pool, uint64_t hash)
{
    return pool->count ? tl_thread_remote(pool->threads[hash % pool->count]) : pool->base;
}

tl_remote *tl_pool_next(tl_pool *pool)
{
    return tl_pool_by_hash(pool, atomic_fetch_add_explicit(&pool->turn, 1, memory_order_relaxed));
}

bool tl__pool_owns_caller(const tl_pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        if (remote_is_home(tl_pool_by_hash(pool, i)))
            return true;
    return false;
}

int tl_pool_stop(tl_pool *pool)
{
    if (!pool)
        return 0;
    return tl__pool_owns_caller(pool) ? -EDEADLK : stop(pool);
}
