/* The loads that measure what a connection costs an echo server. Each does rounds for ever. */
#ifndef BENCH_SCENARIOS_CONNECTIONS_H
#define BENCH_SCENARIOS_CONNECTIONS_H

#include "bench/harness/server.h"

/* Waves of connections come, make one request each and close. It hands in the server's CPU time for
 * each connection. */
_Noreturn void churn_rounds(server with, size_t waves);

typedef server server_start_fn(const subject *self);

/* Waves of connections come, make one request each and stay. It hands in the growth of the server's
 * memory for each. It starts the server itself, which has to inherit a setting for its pages. */
_Noreturn void idle_rounds(server_start_fn *start, const subject *self, size_t at_once,
                           size_t waves);

#endif
