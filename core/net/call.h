/* Calling the user's functions, so that tl_report_slow and the trace name those and not ours. */
#ifndef THINLOOP_CORE_NET_CALL_H
#define THINLOOP_CORE_NET_CALL_H

#include <thinloop/layer.h>

/* Runs the statement `call`, which calls `function` on behalf of `sub`. */
#define TIMED(ctx, kind, sub, function, call)                                                      \
    do {                                                                                           \
        tl_ctx *ctx_ = (ctx);                                                                      \
        tl_stopwatch stopwatch_;                                                                   \
        bool timed_ = tl_stopwatch_start(ctx_, &stopwatch_, kind, sub, (tl_any_fn *)(function));   \
        call;                                                                                      \
        if (timed_)                                                                                \
            tl_stopwatch_stop(ctx_, &stopwatch_);                                                  \
    } while (0)

/* Call `function` with `ctx` and then the other arguments. The second is for a final callback. */
#define CALL(ctx, sub, function, ...)                                                              \
    TIMED(ctx, TL_CALLBACK_EVENT, sub, function, (function)(ctx_, __VA_ARGS__))
#define CALL_LAST(ctx, sub, function, ...)                                                         \
    TIMED(ctx, TL_CALLBACK_DROP, sub, function, (function)(ctx_, __VA_ARGS__))

#endif
