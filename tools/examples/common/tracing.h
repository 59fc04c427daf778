/* An example server's --trace and --trace-slow. */
#ifndef TOOLS_EXAMPLES_COMMON_TRACING_H
#define TOOLS_EXAMPLES_COMMON_TRACING_H

#include <thinloop/thinloop.h>

typedef struct {
    const char *path; /* NULL without --trace */
    size_t slow_us;   /* 0 without --trace-slow */
    tl_trace *trace;
} tracing;

/* Checks the options, and makes the trace. Without --trace, this and the others do nothing. */
void tracing_start(tracing *self);

/* Has the main loop join it, and save it at SIGUSR1. Call it before any thread starts. */
void tracing_join_main(tracing *self, tl_ctx *ctx);

/* A tl_init_fn, whose argument is the tracing, for each loop of a pool. */
int tracing_join(tl_ctx *ctx, void *arg, size_t index);

/* Writes the trace, unless the file is for slow turns, and lets go of it. */
void tracing_finish(tracing *self);

#endif
