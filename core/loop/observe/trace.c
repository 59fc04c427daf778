/* A trace and its tracks. */
#include <stdlib.h>

#include "core/loop/observe/observe.h"
#include "core/loop/observe/snapshot.h"

enum {
    DEFAULT_RECORDS = 1 << 16,
    FEWEST_RECORDS = 64,
};

/* Tracks are only ever added, at the front, so a reader needs no lock. */
struct tl_trace {
    _Atomic size_t references;
    size_t records;
    struct track *_Atomic newest;
};

/* They are not from tl_malloc, since a loop's track outlives its crash if the trace does. */
static void free_tracks(void *memory)
{
    tl_trace *trace = memory;
    for (struct track *track = trace->newest, *next; track; track = next) {
        next = track->next;
        free(track);
    }
}

int tl_trace_new(size_t records, tl_trace **out)
{
    if (records > TL_TRACE_RECORD_LIMIT)
        return -EINVAL;
    tl_trace *trace = tl_malloc(sizeof *trace);
    if (!trace)
        return -ENOMEM;
    *trace = (tl_trace){.references = 1, .records = records ? FEWEST_RECORDS : DEFAULT_RECORDS};
    while (trace->records < records)
        trace->records *= 2;
    tl_at_crash(trace, free_tracks);
    *out = trace;
    return 0;
}

void tl_trace_release(tl_trace *trace)
{
    if (!trace || atomic_fetch_sub(&trace->references, 1) > 1)
        return;
    free_tracks(trace);
    tl_free(trace);
}

static bool is_too_long(const char *name)
{
    return strnlen(name, TL_TRACE_NAME_LIMIT + 1) > TL_TRACE_NAME_LIMIT;
}

static struct track *take_vacant_track(const tl_trace *trace, const char *name)
{
    for (struct track *track = name && *name ? trace->newest : NULL; track; track = track->next)
        if (strcmp(track->name, name) == 0 && atomic_exchange(&track->is_vacant, false))
            return track;
    return NULL;
}

static struct track *add_track(tl_trace *trace, const char *name)
{
    struct track *track = calloc(1, sizeof *track + trace->records * sizeof *track->slots);
    if (!track)
        return NULL;
    track->mask = trace->records - 1;
    /* Now, so that no page fault falls in what is being measured. */
    for (size_t i = 0; i < trace->records; i++)
        atomic_store_explicit(&track->slots[i][0], 0, memory_order_relaxed);
    if (name)
        memcpy(track->name, name, strlen(name) + 1);
    track->next = trace->newest;
    while (!atomic_compare_exchange_weak(&trace->newest, &track->next, track))
        continue;
    return track;
}

int tl_trace_join(tl_ctx *ctx, tl_trace *trace, const char *name)
{
    int error = check_open(ctx);
    if (error || !trace)
        return error ? error : -EINVAL;
    if (ctx->instruments.trace)
        return -EEXIST;
    if (name && is_too_long(name))
        return -ENAMETOOLONG;
    struct track *track = take_vacant_track(trace, name);
    if (!track && !(track = add_track(trace, name)))
        return -ENOMEM;
    trace->references++;
    ctx->instruments.trace = trace;
    ctx->instruments.track = track;
    instruments_changed(ctx);
    return 0;
}

int tl_trace_leave(tl_ctx *ctx)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (ctx->instruments.track)
        ctx->instruments.track->is_vacant = true;
    tl_trace_release(ctx->instruments.trace);
    ctx->instruments.trace = NULL;
    ctx->instruments.track = NULL;
    instruments_changed(ctx);
    return 0;
}

int tl_trace_span(tl_ctx *ctx, const char *name, int64_t start)
{
    if (!on_thread(ctx))
        return -EPERM;
    struct track *track = ctx->instruments.track;
    if (!track)
        return 0;
    int64_t now = read_clock(ctx);
    if (!name || start < 0 || start > now)
        return -EINVAL;
    if (is_too_long(name))
        return -ENAMETOOLONG;
    tl__track_name(track, name);
    track_put(track, record_of(RECORD_SPAN, 0, start, now));
    return 0;
}

/* The list comes out oldest first. */
int tl__snapshot_take(tl_trace *trace, struct snapshot **out)
{
    struct snapshot *list = NULL;
    for (const struct track *track = trace->newest; track; track = track->next) {
        struct snapshot *copy = tl_malloc(sizeof *copy + trace->records * sizeof *copy->records);
        if (!copy) {
            tl__snapshot_free(list);
            return -ENOMEM;
        }
        memcpy(copy->name, track->name, sizeof copy->name);
        copy->count = tl__track_copy(track, copy->records);
        copy->next = list;
        list = copy;
    }
    *out = list;
    return 0;
}

void tl__snapshot_free(struct snapshot *snapshot)
{
    for (struct snapshot *next; snapshot; snapshot = next) {
        next = snapshot->next;
        tl_free(snapshot);
    }
}
