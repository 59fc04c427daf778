/* Wrapped backends.
 *
 * A loop opens the innermost backend just as it would alone, which is why that one's options, calls
 * and extension all work. Each wrapper then takes the place of the entries that it has. */
#include "core/loop/wrap.h"

#include <stdio.h>
#include <string.h>

#include "core/io/io.h"

enum {
    DEPTH_LIMIT = 32 /* a backend that wraps itself has no end */
};

/* The `open` of a wrapped backend's table, which only a program that has copied one can reach. */
static int refuse_open(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    (void)host, (void)opts, (void)out;
    return -EINVAL;
}

/* NULL for any other backend. A copy of the table has its name somewhere else. */
static const tl_wrapped *as_wrapped(const tl_backend *backend)
{
    bool is_wrapped = backend && backend->struct_size == sizeof *backend &&
                      backend->open == refuse_open &&
                      (uintptr_t)backend->name == (uintptr_t)backend + offsetof(tl_wrapped, name);
    return is_wrapped ? (const tl_wrapped *)(const void *)backend : NULL;
}

const tl_backend *tl_wrap(const tl_backend *inner, const tl_wrapper *wrapper, const void *arg,
                          tl_wrapped *room)
{
    if (as_wrapped(&room->backend) && room->inner == inner && room->wrapper == wrapper &&
        room->arg == arg)
        return &room->backend; /* unwritten, since other threads may be reading it */
    char name[sizeof room->name];
    (void)snprintf(name, sizeof name, "%.31s-%.31s", wrapper && wrapper->name ? wrapper->name : "",
                   inner && inner->name ? inner->name : "");
    *room = (tl_wrapped){.backend = {.struct_size = sizeof room->backend,
                                     .name = room->name,
                                     .modes = inner ? inner->modes : 0,
                                     .open = refuse_open},
                         .inner = inner,
                         .wrapper = wrapper,
                         .arg = arg};
    memcpy(room->name, name, strlen(name) + 1);
    return &room->backend;
}

const tl_backend *tl_unwrap(const tl_backend *backend)
{
    for (int depth = 0; as_wrapped(backend) && depth < DEPTH_LIMIT; depth++)
        backend = as_wrapped(backend)->inner;
    return backend;
}

#define TAKE_OVER(ctx, wrapper, entry)                                                             \
    if ((wrapper)->entries.entry) {                                                                \
        (ctx)->backend.entry = (wrapper)->entries.entry;                                           \
        (ctx)->drivers.entry = wrapper_driver(wrapper);                                            \
    }

static int put_around(tl_ctx *ctx, struct wrapper *wrapper)
{
    if (wrapper->inner)
        wrapper->inner->outer = wrapper;
    ctx->wrappers = wrapper;
    TAKE_OVER(ctx, wrapper, add)
    TAKE_OVER(ctx, wrapper, modify)
    TAKE_OVER(ctx, wrapper, remove)
    TAKE_OVER(ctx, wrapper, wait)
    TAKE_OVER(ctx, wrapper, clock)
    const tl_wrapper *entries = &wrapper->entries;
    bool sees_steps = entries->on_step || entries->on_progress || entries->on_result;
    return sees_steps ? tl__ops_show_steps(ctx) : 0;
}

static int open_wrapper(tl_ctx *ctx, const tl_wrapped *wrapped)
{
    tl_wrapper entries;
    int error = tl_opts_read(&entries, sizeof entries, wrapped->wrapper);
    if (error || !entries.name || entries.size > SIZE_MAX / 2)
        return error ? error : -EINVAL;
    struct wrapper *wrapper = tl_alloc(ctx, sizeof *wrapper + entries.size);
    if (!wrapper)
        return -ENOMEM;
    *wrapper = (struct wrapper){.inner = ctx->wrappers,
                                .table = &wrapped->backend,
                                .entries = entries,
                                .backend = ctx->backend,
                                .drivers = ctx->drivers};
    memset(wrapper->state, 0, entries.size);
    if (entries.open && (error = entries.open(wrapper_driver(wrapper), &ctx->host, wrapped->arg))) {
        tl_dealloc(ctx, wrapper);
        return error;
    }
    return put_around(ctx, wrapper);
}

int tl__wrappers_open(tl_ctx *ctx)
{
    const tl_wrapped *chain[DEPTH_LIMIT];
    size_t depth = 0;
    for (const tl_backend *at = ctx->opts.backend; at != ctx->unwrapped; at = chain[depth++]->inner)
        chain[depth] = as_wrapped(at);
    int error = 0;
    while (depth && !error)
        error = open_wrapper(ctx, chain[--depth]);
    return error;
}

void tl__wrappers_close(tl_ctx *ctx, bool forked)
{
    for (struct wrapper *wrapper; (wrapper = ctx->wrappers);) {
        if (wrapper->entries.close)
            wrapper->entries.close(wrapper_driver(wrapper), forked);
        ctx->wrappers = wrapper->inner;
        ctx->backend = wrapper->backend;
        ctx->drivers = wrapper->drivers;
        if (!forked)
            tl_dealloc(ctx, wrapper);
    }
}

static struct wrapper *wrapper_of(tl_driver *driver)
{
    return container_of(driver, struct wrapper, state);
}

int tl_inner_add(tl_driver *driver, tl_watch *watch)
{
    return BACKEND(wrapper_of(driver), add, watch);
}

int tl_inner_modify(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    return BACKEND(wrapper_of(driver), modify, watch, before);
}

void tl_inner_remove(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    BACKEND(wrapper_of(driver), remove, watch, before);
}

int tl_inner_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    return BACKEND(wrapper_of(driver), wait, records, capacity, deadline);
}

int64_t tl_inner_clock(tl_driver *driver)
{
    const struct wrapper *wrapper = wrapper_of(driver);
    return wrapper->backend.clock ? wrapper->backend.clock(wrapper->drivers.clock)
                                  : tl__monotonic_ns();
}
