/* kv and its clients, in the simulator. */
#ifndef KV_SIMULATION_SCENARIO_H
#define KV_SIMULATION_SCENARIO_H

#include <thinloop/sim.h>

tl_sim_search_opts kv_search(void);

#endif
