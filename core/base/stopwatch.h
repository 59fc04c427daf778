/* Timing callbacks for tl_report_slow. */
#ifndef THINLOOP_CORE_BASE_STOPWATCH_H
#define THINLOOP_CORE_BASE_STOPWATCH_H

#include "core/base/ctx.h"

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
        bool timed_ = unlikely((ctx)->slow.on_slow);                                               \
        if (timed_)                                                                                \
            tl__stopwatch_start(ctx, &stopwatch_, kind, sub, (tl_any_fn *)(function));             \
        call;                                                                                      \
        if (timed_)                                                                                \
            tl__stopwatch_stop(ctx, &stopwatch_);                                                  \
    } while (0)

#endif
