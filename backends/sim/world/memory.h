/* The blocks that a host's program has from <thinloop/memory.h>, so that its end can free them.
 *
 * They are malloc's own, with no header, so ASan watches them as it would in a real process. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_MEMORY_H
#define THINLOOP_BACKENDS_SIM_WORLD_MEMORY_H

#include <thinloop/memory.h>
#include <thinloop/sim.h>

/* A hash table with linear probing. Zeroed, it is empty. */
struct host_memory {
    struct block *slots;
    size_t capacity, count;
};

/* The runtime's entries. A block belongs to the host that made it, whoever moves or frees it. */
void tl__sim_memory_track(tl_sim *sim, uintptr_t before, void *now);
void tl__sim_memory_at_crash(tl_sim *sim, void *memory, tl_crash_fn *release);

void tl__sim_memory_free(struct host_memory *memory);

#endif
