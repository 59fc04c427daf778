#include "core/base/stopwatch.h"

#include "core/base/track.h"

_Static_assert(sizeof(struct stopwatch) <= sizeof(tl_stopwatch), "it fits its opaque area");

void tl__stopwatch_start(tl_ctx *ctx, struct stopwatch *watch, tl_callback_kind kind, tl_sub sub,
                         tl_any_fn *function)
{
    *watch = (struct stopwatch){.layers_ns = ctx->instruments.layers_ns,
                                .report = {.sub = sub, .function = function, .kind = kind}};
    watch->started = read_clock(ctx);
}

void tl__stopwatch_stop(tl_ctx *ctx, struct stopwatch *watch)
{
    const struct instruments *instruments = &ctx->instruments;
    tl_slow_report *report = &watch->report;
    int64_t now = read_clock(ctx);
    if (instruments->track && !watch->is_untraced) {
        struct record record =
            record_of(RECORD_CALLBACK, (uint8_t)report->kind, watch->started, now);
        record.value = (intptr_t)report->function;
        record.sub = report->sub;
        track_put(instruments->track, record);
    }
    report->duration_ns = now - watch->started - (instruments->layers_ns - watch->layers_ns);
    if (instruments->on_slow && report->duration_ns > instruments->slow_ns) {
        instruments->on_slow(ctx, instruments->slow_arg, report);
        (void)read_clock(ctx); /* so that no layer is blamed for the time of the report */
    }
}

bool tl_stopwatch_start(tl_ctx *ctx, tl_stopwatch *watch, tl_callback_kind kind, tl_sub sub,
                        tl_any_fn *function)
{
    if (!on_thread(ctx) || likely(!ctx->times_callbacks))
        return false;
    tl__stopwatch_start(ctx, (struct stopwatch *)watch, kind, sub, function);
    return true;
}

void tl_stopwatch_stop(tl_ctx *ctx, tl_stopwatch *watch)
{
    struct stopwatch *inside = (struct stopwatch *)watch;
    tl__stopwatch_stop(ctx, inside);
    ctx->instruments.layers_ns = inside->layers_ns + (ctx->latest_time - inside->started);
}
