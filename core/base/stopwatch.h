/* Timing callbacks, for tl_report_slow and the trace. */
#ifndef THINLOOP_CORE_BASE_STOPWATCH_H
#define THINLOOP_CORE_BASE_STOPWATCH_H

#include "core/base/ctx.h"

struct __attribute__((may_alias)) stopwatch {
    int64_t started;
    int64_t layers_ns; /* the loop's, then */
    tl_slow_report report;
    bool is_untraced; /* set it before the stop to keep the call out of the trace */
};

void tl__stopwatch_start(tl_ctx *ctx, struct stopwatch *watch, tl_callback_kind kind, tl_sub sub,
                         tl_any_fn *function);
void tl__stopwatch_stop(tl_ctx *ctx, struct stopwatch *watch);

/* Runs the statement `call`, which calls the user's `function` on behalf of `sub`. */
#define TIMED(ctx, kind, sub, function, call)                                                      \
    do {                                                                                           \
        struct stopwatch stopwatch_;                                                               \
        bool timed_ = unlikely((ctx)->times_callbacks);                                            \
        if (timed_)                                                                                \
            tl__stopwatch_start(ctx, &stopwatch_, kind, sub, (tl_any_fn *)(function));             \
        call;                                                                                      \
        if (timed_)                                                                                \
            tl__stopwatch_stop(ctx, &stopwatch_);                                                  \
    } while (0)

#endif
