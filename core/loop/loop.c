/* Opening and freeing a loop. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/io/io.h"
#include "core/loop/backend.h"
#include "core/loop/open.h"
#include "core/loop/spin.h"
#include "core/loop/teardown.h"
#include "core/loop/wrap.h"
#include "core/sources/hook.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"
#include "core/thread/mailbox.h"

/* Only ever counted up, to tell threads apart. */
static _Atomic uint64_t threads_seen;

tl_ctx *tl_loop_ctx(tl_loop *loop)
{
    return &loop->ctx;
}

static void init(tl_ctx *ctx, const tl_loop_opts *opts, const char *reason)
{
    if (!tl__thread)
        tl__thread = atomic_fetch_add(&threads_seen, 1) + 1;
    *ctx = (tl_ctx){
        .thread = tl__thread,
        .dispatch.batch_size = opts->batch,
        .turn_modes = opts->flags & TL_TIME_IDLE ? TURN_TIMES_IDLE : 0,
        .stats = tl_stats_make(),
        .opts = *opts,
        .host = {.allocator = opts->allocator, .flags = opts->flags},
        .pid = getpid(),
    };
    list_init(&ctx->deferred);
    list_init(&ctx->handling.finals);
    tl__hooks_init(&ctx->hooks);
    tl__ops_init(&ctx->ops);
    tl__spin_init(ctx);
    (void)snprintf(ctx->reason, sizeof ctx->reason, "%s", reason);
}

static void seed_ids(tl_ctx *ctx)
{
    uint32_t generation = ctx->system.id_seed(ctx->driver);
    ctx->registry.ids.first_generation = generation;
    ctx->timers.ids.first_generation = generation;
    ctx->hooks.ids.first_generation = generation;
}

static int allocate(tl_ctx *ctx)
{
    ctx->dispatch.batch = tl_alloc(ctx, ctx->dispatch.batch_size * sizeof *ctx->dispatch.batch);
    const tl_backend_opts *given = ctx->opts.backend_opts;
    if (!ctx->dispatch.batch || !given)
        return ctx->dispatch.batch ? 0 : -ENOMEM;
    /* A pool may be started long after the caller's copy has gone. */
    ctx->backend_opts = tl_alloc(ctx, given->struct_size);
    if (!ctx->backend_opts)
        return -ENOMEM;
    ctx->opts.backend_opts = memcpy(ctx->backend_opts, given, given->struct_size);
    ctx->backend_opts->backend = ctx->backend.name;
    return 0;
}

static void destroy(tl_ctx *ctx)
{
    (void)tl_metrics_stop(ctx);
    (void)tl_trace_leave(ctx);
    tl__waker_unwatch(ctx);
    tl__wrappers_close(ctx, false);
    if (ctx->driver)
        ctx->backend.close(ctx->driver, false);
    ctx->handling.owes_release = false;
    tl__sweep(ctx);
    tl_remote_release(ctx->mailbox.remote);
    tl_dealloc(ctx, ctx->dispatch.batch);
    tl_dealloc(ctx, ctx->backend_opts);
    tl_dealloc(ctx, ctx->ops.cuts);
    tl_dealloc(ctx, ctx->dispatch.again);
    tl_dealloc(ctx, ctx->registry.by_fd);
    tl_dealloc(ctx, ctx->registry.ids.slots);
    tl_dealloc(ctx, ctx->timers.ids.slots);
    tl_dealloc(ctx, ctx->timers.settings);
    tl_dealloc(ctx, ctx->hooks.ids.slots);
    if (tl__current == ctx)
        tl__current = NULL;
    tl_dealloc(ctx, container_of(ctx, tl_loop, ctx));
}

int tl__loop_open(const tl_loop_opts *opts, const char *reason, tl_loop **out, bool *passed_over)
{
    *passed_over = false;
    if (tl__current && !(opts->flags & TL_SHARE_THREAD))
        return -EEXIST;
    bool is_embedded = opts->flags & TL_EMBEDDED;
    if (tl__runtime && (is_embedded || tl_unwrap(opts->backend) != tl__runtime->backend)) {
        tl__runtime->on_refusal(tl__runtime, is_embedded ? "tl_loop_new with TL_EMBEDDED"
                                                         : "tl_loop_new on another backend");
        return -EOPNOTSUPP;
    }
    tl_loop *loop = opts->allocator.alloc(opts->allocator.arg, sizeof *loop);
    if (!loop)
        return -ENOMEM;
    tl_ctx *ctx = &loop->ctx;
    init(ctx, opts, reason);
    tl_driver *driver = NULL;
    int error = tl__backend_read(ctx);
    if (!error && !(error = allocate(ctx))) {
        error = ctx->backend.open(&ctx->host, ctx->opts.backend_opts, &driver);
        *passed_over = error != 0;
    }
    if (!error) {
        ctx->driver = driver;
        ctx->drivers = (struct drivers){driver, driver, driver, driver, driver};
        seed_ids(ctx);
        if (!(error = tl__backend_opened(ctx)) && !(error = tl__wrappers_open(ctx)) && is_embedded)
            error = tl__mailbox_open(ctx);
    }
    if (error) {
        destroy(ctx);
        return error;
    }
    if (!(opts->flags & TL_SHARE_THREAD))
        tl__current = ctx;
    *out = loop;
    return 0;
}

/* The kernel's objects are shared with the parent, and any lock may be held by a thread that did
 * not come along, the allocator's included. */
static void abandon_in_child(tl_ctx *ctx)
{
    tl__registry_close_owned(ctx);
    tl__closes_abandon(ctx);
    if (ctx->mailbox.remote && ctx->mailbox.remote->waker.fd >= 0)
        (void)SYSTEM(ctx, fd_close, ctx->mailbox.remote->waker.fd);
    tl__wrappers_close(ctx, true);
    ctx->backend.close(ctx->driver, true);
    if (tl__current == ctx)
        tl__current = NULL;
}

int(tl_loop_free)(tl_loop *loop)
{
    if (!loop)
        return 0;
    tl_ctx *ctx = &loop->ctx;
    if (ctx->pid != getpid()) {
        abandon_in_child(ctx);
        return 0;
    }
    int error = check_idle(ctx);
    if (error || (error = tl__teardown(ctx)))
        return error;
    destroy(ctx);
    return 0;
}
