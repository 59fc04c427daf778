/* A subject's side of the harness.
 *
 * A subject is a process group. Between its rounds the whole group is stopped, so that nothing
 * which it left spinning can tax another subject. */
#ifndef BENCH_HARNESS_ROUND_H
#define BENCH_HARNESS_ROUND_H

#include <sys/types.h>

#include "bench/harness/plan.h"

/* Memory that a subject shares with the harness. */
typedef struct {
    double values[MAX_METRICS]; /* of the latest round */
    last_word word;
    bool over; /* there are no more rounds */
} mailbox;

/* For the harness: turns a new process into `self`. */
_Noreturn void become(const subject *self, mailbox *shared);

/* fork(2), for a child that dies with its parent. */
pid_t fork_bound(void);

/* Hands in one value for each metric, and returns when the next round begins; after the last it
 * does not return. Any thread, and any callback. The first round of each start is thrown away. */
#define ROUND_DONE(...) round_done((const double[MAX_METRICS]){__VA_ARGS__})
void round_done(const double values[static MAX_METRICS]);

/* Rounds of a fixed length, each after an untimed stretch that warms the caches again. */
typedef struct {
    int64_t warm_ns, timed_ns;
    int64_t began, elapsed_ns; /* of the stretch that is under way */
    uint64_t units;
    bool timing;
} pace;

pace pace_make(int64_t warm_ns, int64_t timed_ns);

/* Counts units of work and reads the clock. True once the round has had its time. */
bool pace_step(pace *p, uint64_t units);

/* Hands in the time per unit, as round_done does. */
void pace_round_done(pace *p);

/* A loop on the subject's backend, with a spin or else the defaults. If the backend is blocked or
 * lacks what is asked for, the subject is left out. */
tl_loop *open_loop(const subject *self, int64_t spin_ns);
tl_loop *open_loop_with(const subject *self, tl_loop_opts opts);

/* Leaves thinloop's subject out if that loop cannot be had, before its client waits in vain. */
void need_loop(const subject *self);

#endif
