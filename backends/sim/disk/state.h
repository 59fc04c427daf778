/* A host's disk. */
#ifndef THINLOOP_BACKENDS_SIM_DISK_STATE_H
#define THINLOOP_BACKENDS_SIM_DISK_STATE_H

#include <thinloop/sim.h>

#include "backends/sim/world/basics.h"

struct disk {
    tl_sim_host *host;
    struct inode *root;
    struct link inodes;
    uint64_t last_number;
    struct link journal; /* the changes of names that are not durable yet, oldest first */
    size_t journal_length;
    uint64_t page_limit, pages_used;
    int64_t full_until;
    int64_t latency; /* the least that an operation takes */
};

#endif
