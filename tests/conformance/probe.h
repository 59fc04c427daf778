/* What the suite observes with: subscribers that keep count, and a trace of callbacks. */
#ifndef TESTS_CONFORMANCE_PROBE_H
#define TESTS_CONFORMANCE_PROBE_H

#include "tests/support/fixture.h"

/* A subscriber of fx.loop. Every call of it checks what the contract says of all events. */
typedef struct probe probe;
struct probe {
    /* Set these, if at all, before adding it. */
    void (*on_event)(probe *self);
    void (*on_drop)(probe *self);
    probe *other;
    uint64_t flags;
    bool drains; /* empty the fd at each event */

    tl_sub sub;
    int fd;
    int calls, drops;
    uint32_t ready; /* at the latest call */
    uint64_t turn;  /* of the latest call */
};

void probe_add(probe *self, int fd, uint32_t interest);
int probe_try_add(probe *self, int fd, uint32_t interest);

/* Runs the loop until the probe's next call, and returns what that reported. */
uint32_t probe_next(probe *self);

/* Fails if the loop, given every chance, calls the probe or keeps from sleeping. */
void probe_expect_silence(const probe *self);

/* Things for a probe to do. */
void probe_delete(probe *self);
void probe_delete_other(probe *self);

/* Adds a word to the trace; fails unless the trace is `words`, and empties it. */
void trace(const char *word);
void expect_trace(const char *words);

/* Callbacks that trace their argument, which is a string. A cancelled task traces "cancelled". */
void trace_drop(tl_ctx *ctx, void *word);
void trace_tick(tl_ctx *ctx, void *word, const tl_tick *tick);
void trace_task(tl_ctx *ctx, tl_task *task, int status);
bool trace_hook(tl_ctx *ctx, void *word, tl_phase phase);

/* Callbacks that add one to their argument, which is an int. */
void tally_drop(tl_ctx *ctx, void *count);
void tally_tick(tl_ctx *ctx, void *count, const tl_tick *tick);
void tally_task(tl_ctx *ctx, tl_task *task, int status);

/* Shorthands for calls on fx.ctx that must succeed. */
tl_timer timer_after(int64_t delay_ns, tl_timer_fn *on_tick, void *arg);
tl_hook hook_at(uint32_t phases, tl_hook_fn *on_phase, void *arg);
tl_channel add_reading(const tl_channel_opts *opts);

/* The remote of fx.loop, borrowed from the loop. */
tl_remote *loop_remote(void);

/* Whether the backend has a mode. If not, checks that asking for it is refused. */
bool has_mode(uint32_t mode);

/* Ends the test as not applicable unless the backend has a mode. */
void need_mode(uint32_t mode);

#define HOUR (3600 * TL_SEC)

#endif
