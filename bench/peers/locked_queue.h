/* A list of tasks under a mutex, which the consumer takes whole. One per process. */
#ifndef BENCH_PEERS_LOCKED_QUEUE_H
#define BENCH_PEERS_LOCKED_QUEUE_H

#include "bench/scenarios/post.h"

void locked_queue_open(post_load *load);
void locked_queue_push(size_t index);
void locked_queue_run(void);

#endif
