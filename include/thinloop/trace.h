/* Records what loops have recently done, for Perfetto or chrome://tracing. */
#ifndef THINLOOP_TRACE_H
#define THINLOOP_TRACE_H

#include <stdio.h>

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A trace has one track for each loop that has joined it. A track is a ring buffer, in which the
 * newest record overwrites the oldest. A trace's memory comes from malloc, and the trace may
 * outlive its loops. */
typedef struct tl_trace tl_trace;

/* The largest number of records that a track may hold. Each record takes 32 bytes. */
#define TL_TRACE_RECORD_LIMIT 0x1000000u

/* The greatest length of a track's or a span's name, in bytes. */
#define TL_TRACE_NAME_LIMIT 240u

/* Makes a trace, which loops can then join with tl_trace_join.
 *
 * Each loop gets a track with room for `records` records, rounded up to a power of two and to at
 * least 64. If `records` is 0, the default is 65,536. The trace is stored in `out`, and you release
 * it with tl_trace_release. It may be called from any thread.
 *
 * Fails with -EINVAL if `records` exceeds TL_TRACE_RECORD_LIMIT. */
int tl_trace_new(size_t records, tl_trace **out);

/* Releases the reference to a trace that tl_trace_new gave you.
 *
 * Each loop that is in the trace holds a reference of its own. `trace` may be NULL. It may be
 * called from any thread. */
void tl_trace_release(tl_trace *trace);

/* Starts recording a loop's activity in a trace.
 *
 * The loop records its turns, waits, spins, callbacks and operations in a new track, starting no
 * later than the next turn. `name` is the track's name. It is copied, and may be NULL. If a loop
 * with the same name has left the trace, this loop continues that loop's track instead.
 *
 * Fails with -EEXIST if the loop is already in a trace, and with -ENAMETOOLONG if `name` is longer
 * than TL_TRACE_NAME_LIMIT. */
int tl_trace_join(tl_ctx *ctx, tl_trace *trace, const char *name);

/* Stops recording a loop's activity in its trace.
 *
 * The loop's track stays in the trace. tl_loop_free also makes the loop leave its trace. */
int tl_trace_leave(tl_ctx *ctx);

/* Records a span of your own in a loop's trace.
 *
 * The span lasts from `start`, which is an earlier result of tl_clock, until now. It may cover many
 * turns, and may overlap other spans. `name` is copied, and any of its bytes that are not valid
 * UTF-8 are shown as U+FFFD. If the loop is not in a trace, the call does nothing and returns 0.
 *
 * Fails with -EINVAL if `name` is NULL, or if `start` is negative or in the future. Fails with
 * -ENAMETOOLONG if `name` is longer than TL_TRACE_NAME_LIMIT. */
int tl_trace_span(tl_ctx *ctx, const char *name, int64_t start);

/* Writes a trace to a file as JSON.
 *
 * It writes every track, and then flushes `file`. It blocks the calling thread, but the loops on
 * other threads keep running. It may be called from any thread. tl_trace_save writes a trace
 * without blocking. */
int tl_trace_write(tl_trace *trace, FILE *file);

/* The callback that ends a tl_trace_save. `error` is 0, the error from writing the file, or
 * -ECANCELED if tl_loop_free cancelled the save. */
typedef void tl_trace_saved_fn(tl_ctx *ctx, void *arg, int error);

/* Saves a loop's trace to a file in the background.
 *
 * The call copies every track of the trace at once, and a background worker then writes the copy to
 * `path`. `path` is copied too. `on_saved` is called when the save has ended, and may be NULL. To
 * capture slow turns, call tl_trace_save from a tl_slow_turn_fn.
 *
 * Fails with -ENOENT if the loop is not in a trace, and with -EBUSY if the loop's previous save has
 * not yet ended. */
int tl_trace_save(tl_ctx *ctx, const char *path, tl_trace_saved_fn *on_saved, void *arg);

TL_END_DECLS_

#endif
