/* Timing operations, for the histograms and the trace. */
#include "core/base/metrics.h"
#include "core/base/track.h"
#include "core/io/op.h"

/* An operation has one word for when it was submitted and its first step's kind. The time is taken
 * modulo two years. */
enum {
    KIND_BITS = 8
};

_Static_assert(KIND_LIMIT * sizeof(struct histogram *) <= sizeof((tl_metrics *)0)->by_kind,
               "every kind has a place");

void tl__ops_set_timed(tl_ctx *ctx, bool are_timed)
{
    ctx->ops.marks = (uint16_t)((ctx->ops.marks & ~OP_TIMED) | (are_timed ? OP_TIMED : 0));
}

void tl__op_mark(tl_ctx *ctx, struct op *op)
{
    op->flags |= ctx->ops.marks;
    if (op->flags & OP_STREAM)
        op->flags &= (uint16_t)~OP_TIMED;
    else if (op->flags & OP_TIMED)
        op->submitted = (uint64_t)read_clock(ctx) << KIND_BITS | op->request.kind;
}

static void trace(struct track *track, struct record record, const tl_request *request,
                  int64_t value)
{
    record.value = value;
    record.sub = box_sub(box_of_watch(request->watch));
    track_put(track, record);
}

void tl__op_time_sent(tl_ctx *ctx, const tl_request *request, size_t size)
{
    int64_t now = read_clock(ctx);
    trace(ctx->instruments.track, record_of(RECORD_OPERATION, request->kind, now, now), request,
          (int64_t)size);
}

static struct histogram *histogram_of(tl_metrics *metrics, const struct op *op, uint8_t kind)
{
    if (kind == TL_REQ_CUSTOM)
        return tl__histogram_named(metrics, op->custom.kind->name);
    if (!metrics->by_kind[kind])
        metrics->by_kind[kind] = tl__histogram_named(metrics, tl__kinds[kind].name);
    return metrics->by_kind[kind];
}

void tl__op_time_end(tl_ctx *ctx, const struct op *op, const tl_result *result)
{
    const struct instruments *instruments = &ctx->instruments;
    uint8_t kind = (uint8_t)op->submitted;
    /* Nothing says when a quiet send ended, so it is traced as an instant and is not measured. */
    int64_t now = result->late ? ctx->latest_time : read_clock(ctx);
    int64_t start =
        now - (int64_t)((((uint64_t)now << KIND_BITS | kind) - op->submitted) >> KIND_BITS);
    if (instruments->metrics && !result->late)
        tl__histogram_add(histogram_of(instruments->metrics, op, kind), now - start);
    if (!instruments->track)
        return;
    if (kind == TL_REQ_CUSTOM)
        tl__track_name(instruments->track, op->custom.kind->name);
    trace(instruments->track, record_of(RECORD_OPERATION, kind, start, result->late ? start : now),
          &op->request, result->error ? result->error : (int64_t)result->bytes);
}
