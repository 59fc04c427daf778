/* A record of what loops have lately done, which Perfetto and chrome://tracing can show. */
#ifndef THINLOOP_TRACE_H
#define THINLOOP_TRACE_H

#include <stdio.h>

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A trace has a track for each loop that has joined it: a ring of records, of which the newest
 * overwrites the oldest. It comes from malloc, and may outlive its loops. */
typedef struct tl_trace tl_trace;

/* The most records in a track, of 32 bytes each; and the most bytes in a name. */
#define TL_TRACE_RECORD_LIMIT 0x1000000u
#define TL_TRACE_NAME_LIMIT 240u

/* Makes a trace whose tracks have room for `records` (0: 65,536), rounded up to a power of two and
 * to at least 64. -EINVAL: more than the limit. Any thread. */
int tl_trace_new(size_t records, tl_trace **out);

/* Gives up the maker's reference, allowing NULL. Loops have their own. Any thread. */
void tl_trace_release(tl_trace *trace);

/* Has the loop record its turns, waits, spins, callbacks and operations in a new track, from the
 * next turn on at the latest. `name` is copied, and may be NULL. If a loop of that name has left,
 * its track is continued instead.
 * -EEXIST: the loop is in a trace. -ENAMETOOLONG. */
int tl_trace_join(tl_ctx *ctx, tl_trace *trace, const char *name);

/* Stops recording, as tl_loop_free does. The track stays in the trace. */
int tl_trace_leave(tl_ctx *ctx);

/* Records a span of your own, from `start`, a reading of tl_clock, until now. It may cover many
 * turns and overlap others. `name` is copied, and any of its bytes that are not UTF-8 show as
 * U+FFFD. In a loop that has no trace this only returns 0.
 * -EINVAL: no name, or `start` is negative or yet to come. -ENAMETOOLONG. */
int tl_trace_span(tl_ctx *ctx, const char *name, int64_t start);

/* Writes every track as JSON, and flushes. This blocks the caller and stops no loop. Any thread. */
int tl_trace_write(tl_trace *trace, FILE *file);

/* The end of a tl_trace_save: `error` is 0, the file's error, or -ECANCELED from tl_loop_free. */
typedef void tl_trace_saved_fn(tl_ctx *ctx, void *arg, int error);

/* Copies every track of the loop's trace now, and has a background worker write them to `path`,
 * which is copied too. Call it from a tl_slow_turn_fn to catch slow turns. `on_saved` may be NULL.
 * -ENOENT: the loop has no trace. -EBUSY: its last save has yet to end. */
int tl_trace_save(tl_ctx *ctx, const char *path, tl_trace_saved_fn *on_saved, void *arg);

TL_END_DECLS_

#endif
