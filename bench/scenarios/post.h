/* The load of `post/throughput`: numbered tasks from a second thread. */
#ifndef BENCH_SCENARIOS_POST_H
#define BENCH_SCENARIOS_POST_H

#include <stdalign.h>
#include <stdatomic.h>

#include "bench/harness/round.h"
#include "bench/peers/peer.h"

enum {
    CACHE_LINE_PAIR = 128 /* processors fetch lines two at a time */
};

/* Posts task number `index`, from the producer's thread. Each subject has `count` tasks, made
 * beforehand, and each has run before it is posted again. */
typedef void post_fn(size_t index);

struct post_load {
    alignas(CACHE_LINE_PAIR) size_t count;
    post_fn *post;
    alignas(CACHE_LINE_PAIR) size_t expected; /* the loop's alone */
    alignas(CACHE_LINE_PAIR) atomic_bool all_ran;
};

void start_producer(post_load *load, post_fn *post);

/* The body of task number `index`. */
void task_ran(post_load *load, size_t index);

#endif
