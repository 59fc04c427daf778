/* A loop's options. */
#include <errno.h>
#include <string.h>

#include <thinloop/memory.h>
#include <thinloop/wrapper.h>

#include "core/loop/open.h"

enum {
    DEFAULT_BATCH = 64,
    DEFAULT_MAX_BATCH = 4096,
    DEFAULT_WORKERS = 8,
    DEFAULT_BACKGROUND_WORKERS = 2,
};

static void *default_alloc(void *arg, size_t size)
{
    (void)arg;
    return tl_malloc(size);
}

static void default_free(void *arg, void *memory)
{
    (void)arg;
    tl_free(memory);
}

static bool suits_backend(const tl_backend_opts *opts, const tl_backend *backend)
{
    return opts->struct_size >= sizeof *opts && opts->struct_size <= OPTS_SIZE_LIMIT && backend &&
           opts->backend && backend->name && strcmp(opts->backend, backend->name) == 0;
}

static bool valid(const tl_loop_opts *opts)
{
    return !(opts->flags & ~(TL_SHARE_THREAD | TL_EMBEDDED | TL_TIME_IDLE | TL_ADAPTIVE_SPIN)) &&
           !opts->allocator.alloc == !opts->allocator.free &&
           opts->spin_ns >= (opts->flags & TL_ADAPTIVE_SPIN ? 0 : TL_FOREVER) &&
           opts->batch <= opts->max_batch && opts->max_batch <= TL_BATCH_LIMIT &&
           opts->max_workers <= TL_WORKERS_LIMIT &&
           opts->max_background_workers <= TL_WORKERS_LIMIT &&
           (!opts->backend_opts || suits_backend(opts->backend_opts, tl_unwrap(opts->backend)));
}

int tl__loop_opts_read(tl_loop_opts *out, const tl_loop_opts *opts)
{
    *out = tl_loop_defaults();
    int error = opts ? tl_opts_read(out, sizeof *out, opts) : 0;
    if (error)
        return error;
    if (!out->max_batch)
        out->max_batch = out->batch > DEFAULT_MAX_BATCH ? out->batch : DEFAULT_MAX_BATCH;
    if (!out->batch)
        out->batch = out->max_batch < DEFAULT_BATCH ? out->max_batch : DEFAULT_BATCH;
    if (!out->max_workers)
        out->max_workers = DEFAULT_WORKERS;
    if (!out->max_background_workers)
        out->max_background_workers = DEFAULT_BACKGROUND_WORKERS;
    if (!out->allocator.alloc && !out->allocator.free)
        out->allocator = (tl_allocator){.alloc = default_alloc, .free = default_free};
    return valid(out) ? 0 : -EINVAL;
}
