/* A loop's state, and the checks that every entry point opens with. */
#ifndef THINLOOP_CORE_BASE_CTX_H
#define THINLOOP_CORE_BASE_CTX_H

#include <assert.h>
#include <errno.h>
#include <sys/types.h>

#include <thinloop/backend.h>
#include <thinloop/remote.h>
#include <thinloop/stats.h>

#include "core/base/deadline.h"
#include "core/base/heap.h"
#include "core/base/ids.h"
#include "core/base/list.h"
#include "core/io/emulate/workers.h"
#include "core/loop/open.h"
#include "core/sub/box.h"
#include "core/thread/mailbox.h"

/* A call that tl_call_again has asked for. Its bits wait in the box until its turn begins. */
struct again {
    tl_sub sub;
    uint32_t ready;
};

/* What every turn reads comes first. */
struct tl_ctx {
    uint64_t thread; /* the tl__thread of its maker */
    tl_driver *driver;
    tl_ready *batch;
    size_t batch_used; /* while it is being dispatched */
    uint32_t batch_size;
    uint32_t hook_phases; /* at least those that some hook takes */
    uint64_t callbacks;   /* run so far, other than handlers, hooks and drops */
    int64_t now;          /* the turn's time; 0 until it is asked for */
    bool running;         /* inside tl_loop_run */
    bool in_turn;         /* or in tl_loop_prepare or tl_loop_free, which are like one */
    bool dropping;        /* a final callback is on the stack */
    bool in_task;         /* tl_remote_run is */
    bool hook_has_more;   /* as an end-of-turn hook said last */
    bool skipped_wait;    /* the last turn did not ask the backend */
    bool quit;
    bool closing;
    bool parked;       /* an outer loop may be asleep on our fd */
    bool outer_woken;  /* and has been woken */
    bool owes_release; /* a watch was removed since the backend's last `release` */
    tl_remote *remote; /* NULL until something needs to wake the loop */
    struct mail mail;  /* taken from it, and not yet acted on */
    tl_slow_fn *on_slow;
    struct box *buried;
    struct heap timer_heap;
    struct link deferred;
    struct {
        struct again *calls;
        uint32_t count, capacity;
    } again;
    struct {
        size_t in_flight;
        struct link starting; /* have a step to hand over before the next wait */
        struct link due;      /* have something to report */
        struct link pools;
        size_t need_buffers; /* streams waiting for a buffer */
        struct heap deadlines;
        bool has_region;
    } ops;
    tl_stats stats;
    tl_loop_opts opts; /* defaults filled in; .backend_opts is the loop's copy */
    tl_backend backend;
    tl_host host;

    int64_t latest_time; /* that the clock is known to have reached */
    struct ids subs, timers, hooks;
    struct {
        uint32_t *slots; /* see registry.c */
        uint32_t capacity;
    } fds;
    struct {
        struct setting *slots; /* see timer.c */
        uint32_t capacity;
    } settings;
    const tl_watch *adding_connected; /* while the backend adds one with TL_CONNECTED_FD */
    struct link hook_list;
    struct link finals; /* timers and hooks whose on_drop is due */
    struct box *first_to_drop, *last_to_drop;
    struct box waker; /* the watch on the remote's eventfd */
    struct {
        uint32_t launched;   /* operations: see io/admission.c */
        struct link backlog; /* wait for that number to fall */
    } files;
    struct workers workers;
    struct resolver *resolver; /* NULL until a name is looked up */
    int64_t slow_ns;
    void *slow_arg;
    tl_backend_opts *backend_opts;
    pid_t pid;
    char reason[REASON_SIZE];
};

struct tl_loop {
    tl_ctx ctx;
};

/* Numbers the threads that have made a loop; 0 in others. Unlike a pthread_t it is never reused. */
extern _Thread_local uint64_t tl__thread __attribute__((tls_model("initial-exec")));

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
    return unlikely(ctx->in_turn | ctx->dropping | ctx->in_task) ? -EBUSY : 0;
}

static inline tl_ctx *ctx_of_host(tl_host *host)
{
    return container_of(host, tl_ctx, host);
}

/* Moves `array` to zeroed memory with room for `index`. NULL leaves it as it was. */
void *tl__grow(tl_ctx *ctx, void *array, uint32_t *capacity, uint32_t index, size_t item_size);

void tl__wake_outer_loop(tl_ctx *ctx);

/* For whatever gives the next turn something new to do: an outer loop must hear of it. */
static inline void note_change(tl_ctx *ctx)
{
    if (unlikely(ctx->parked))
        tl__wake_outer_loop(ctx);
}

/* Brackets a callback for tl_report_slow. */
struct stopwatch {
    int64_t started;
    tl_slow_report report;
};

void tl__stopwatch_start(tl_ctx *ctx, struct stopwatch *watch, tl_callback_kind kind, tl_sub sub,
                         tl_any_fn *function);
void tl__stopwatch_stop(tl_ctx *ctx, struct stopwatch *watch);

/* Runs the statement `call`, which calls the user's `function` on behalf of `sub`. */
#define TIMED(ctx, kind, sub, function, call)                                                      \
    do {                                                                                           \
        struct stopwatch stopwatch_;                                                               \
        bool timed_ = unlikely((ctx)->on_slow);                                                    \
        if (timed_)                                                                                \
            tl__stopwatch_start(ctx, &stopwatch_, kind, sub, (tl_any_fn *)(function));             \
        call;                                                                                      \
        if (timed_)                                                                                \
            tl__stopwatch_stop(ctx, &stopwatch_);                                                  \
    } while (0)

#endif
