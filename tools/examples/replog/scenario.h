/* The three nodes and two clients, in the simulator. */
#ifndef REPLOG_SCENARIO_H
#define REPLOG_SCENARIO_H

#include <thinloop/sim.h>

tl_sim_search_opts replog_search(void);

#endif
