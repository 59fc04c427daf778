/* A loop's state, and the checks that every entry point opens with. */
#ifndef THINLOOP_CORE_BASE_CTX_H
#define THINLOOP_CORE_BASE_CTX_H

#include <assert.h>
#include <errno.h>
#include <sys/types.h>

#include <thinloop/extension.h>
#include <thinloop/layer.h>

#include "core/base/cpus.h"
#include "core/base/deadline.h"
#include "core/base/instruments.h"
#include "core/base/limits.h"
#include "core/base/runtime.h"
#include "core/base/spin.h"
#include "core/base/system.h"
#include "core/base/upcalls.h"
#include "core/base/wrappers.h"
#include "core/io/state.h"
#include "core/sources/state.h"
#include "core/sub/state.h"
#include "core/thread/state.h"

/* What keeps every turn off the plain path. */
enum turn_mode {
    TURN_SPINS = 0x1,      /* or has a policy that may say to */
    TURN_TIMES_IDLE = 0x2, /* TL_TIME_IDLE */
    TURN_TIMED = 0x4,      /* see loop/observe/laps.h */
};

/* See tl_set_user_data. */
struct user_data {
    void *data;
    tl_drop_fn *on_drop;
};

/* What a backend has declared whose `open` the loop's own has called. See loop/backend.c. */
struct wrapped {
    tl_extension extension; /* of size 0 if there is none */
    tl_system system;
    bool is_heeded; /* the loop's own has an extension too */
};

/* The layers declare their parts in their state.h. What every turn reads comes first. */
struct tl_ctx {
    uint64_t thread; /* the tl__thread of its maker */
    tl_driver *driver;
    uint64_t callbacks; /* run so far, of timers and tasks */
    int64_t now;        /* the turn's time; 0 until it is asked for */
    bool running;       /* inside tl_loop_run */
    bool in_turn;       /* or in tl_loop_prepare or tl_loop_free, which are like one */
    bool in_task;       /* tl_remote_run is on the stack */
    bool skipped_wait;  /* the last turn did not ask the backend */
    bool quit;
    bool closing;
    bool parked;      /* an outer loop may be asleep on our fd */
    bool outer_woken; /* and has been woken */
    uint32_t turn_modes;
    uint32_t times_callbacks; /* see stopwatch.h */
    struct drivers drivers;
    struct dispatch dispatch;
    struct handling handling;
    tl_stats stats;
    tl_host host;
    tl_backend backend;
    tl_extension extension; /* defaults filled in */
    tl_loop_opts opts;      /* defaults filled in; .backend_opts is the loop's copy */

    int64_t latest_time;  /* that the clock is known to have reached */
    struct link deferred; /* tasks */
    struct timers timers;
    struct hooks hooks;
    struct registry registry;
    struct mailbox mailbox;
    struct ops ops;

    struct spin spin;
    struct instruments instruments;

    tl_system system; /* every entry is set */
    struct wrapped wrapped;
    struct wrapper *wrappers;    /* the outermost, or NULL */
    const tl_backend *unwrapped; /* the table inside those, whose driver is `driver` */
    struct worker_cpus worker_cpus;
    tl_backend_opts *backend_opts;
    pid_t pid;
    /* A backend that has its own clock and its own way of being woken stands in for the kernel.
     * Unless it answers for its fds, they are mere numbers, which may happen to name anything in
     * the real one. A wrapper's clock does not count. */
    bool plays_kernel;
    size_t index; /* in its pool */
    struct user_data user;
    tl_layer *layers;
    char reason[REASON_SIZE];
};

struct tl_loop {
    tl_ctx ctx;
};

static inline bool on_thread(const tl_ctx *ctx)
{
    return likely(ctx->thread == tl__thread);
}

/* 0 if the caller may start something. */
static inline int check_open(const tl_ctx *ctx)
{
    if (!on_thread(ctx))
        return -EPERM;
    return unlikely(ctx->closing) ? -ESHUTDOWN : 0;
}

/* 0 if the caller is the loop's owner, and not one of its callbacks. */
static inline int check_idle(const tl_ctx *ctx)
{
    if (!on_thread(ctx))
        return -EPERM;
    return unlikely(ctx->in_turn | ctx->handling.dropping | ctx->in_task) ? -EBUSY : 0;
}

static inline tl_ctx *ctx_of_host(tl_host *host)
{
    return container_of(host, tl_ctx, host);
}

/* Calls an entry of the backend's that a wrapper may have replaced. */
#define BACKEND(ctx, entry, ...) (ctx)->backend.entry((ctx)->drivers.entry, __VA_ARGS__)

/* tl_clock, on the loop's thread. */
static inline int64_t read_clock(tl_ctx *ctx)
{
    return ctx->latest_time =
               ctx->backend.clock ? ctx->backend.clock(ctx->drivers.clock) : tl__monotonic_ns();
}

/* Calls an entry of the loop's tl_system. */
#define SYSTEM(ctx, entry, ...) (ctx)->system.entry((ctx)->driver, __VA_ARGS__)

/* Moves `array` to zeroed memory with room for `index`. NULL leaves it as it was. */
void *tl__grow(tl_ctx *ctx, void *array, uint32_t *capacity, uint32_t index, size_t item_size);

/* For whatever gives the next turn something new to do: an outer loop must hear of it. */
static inline void note_change(tl_ctx *ctx)
{
    if (unlikely(ctx->parked))
        tl__wake_outer_loop(ctx);
}

#endif
