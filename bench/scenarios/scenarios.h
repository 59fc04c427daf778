#ifndef BENCH_SCENARIOS_SCENARIOS_H
#define BENCH_SCENARIOS_SCENARIOS_H

#include "bench/harness/plan.h"

extern const scenario dispatch_scenario, post_scenario, timers_scenario, latency_scenario,
    load_scenario, files_scenario, tcp_scenario, tls_scenario, udp_scenario, echo_scenario,
    kv_scenario, sim_scenario;

#endif
