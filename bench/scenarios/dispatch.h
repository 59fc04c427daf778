/* The load of `dispatch`: eventfds, of which the last to be drained fires the next. */
#ifndef BENCH_SCENARIOS_DISPATCH_H
#define BENCH_SCENARIOS_DISPATCH_H

#include "bench/harness/round.h"
#include "bench/peers/peer.h"

/* An object that several fds belong to. */
typedef struct {
    uint64_t events;
} component;

/* An eventfd. A subject copies this into whatever it keeps for each fd. */
typedef struct {
    dispatch_load *load;
    component *owner; /* NULL if it stands alone */
    int fd;
} source;

struct dispatch_load {
    source *sources;
    size_t count;

    int *fds;
    size_t at_once;   /* 1, or `count` */
    size_t undrained; /* of those fired */
    size_t uncounted; /* events since the clock was read */
    uint64_t random;
    pace pace;
};

/* The handler: reads the eventfd, and checks that the event came to the right one. */
void source_ready(const source *s);

/* The same, for a subject that has read the eventfd itself. */
void source_drained(const source *s, uint64_t value);

/* Adds the experiments on what subscribers cost to keep and to delete. */
void plan_upkeep(void);

#endif
