/* A world and its hosts. Each part declares its own state, and these two structs hold them. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_WORLD_H
#define THINLOOP_BACKENDS_SIM_WORLD_WORLD_H

#include <netinet/in.h>

#include <thinloop/runtime.h>
#include <thinloop/sim.h>

#include "backends/sim/disk/state.h"
#include "backends/sim/net/state.h"
#include "backends/sim/world/faults.h"
#include "backends/sim/world/fds.h"
#include "backends/sim/world/memory.h"
#include "backends/sim/world/record.h"
#include "backends/sim/world/threads.h"

struct tl_sim {
    tl_runtime runtime;
    tl_sim_opts opts; /* defaults filled in */
    int64_t now;
    struct heap alarms;
    struct scheduler scheduler;
    struct faults faults;
    struct chronicle chronicle;
    struct dice users_dice; /* the scenario's */
    tl_sim_host **hosts;
    size_t host_count, host_capacity;
};

enum host_state {
    HOST_RUNNING,
    HOST_IDLE, /* it has power, but no program */
    HOST_OFF,
};

struct tl_sim_host {
    tl_sim *sim;
    uint16_t index;
    enum host_state state;
    bool has_started;
    bool has_finished; /* a program that runs once has exited */
    char name[TL_SIM_NAME_LIMIT + 1];
    tl_sim_host_opts opts;
    tl_loop_opts loop_opts;
    struct alarm start;
    int64_t down_until; /* by a fault */
    /* Faults have dice of their own, so that taking one away changes no other host's luck. */
    struct dice dice, users_dice;
    struct host_faults faults;
    struct host_network network;
    struct disk disk;

    /* Its program's. */
    struct link threads;
    struct link drivers;
    unsigned loops_opened;
    struct fd_table fds;
    struct host_memory memory;
};

/* The host whose code is running, or NULL for a scenario that has entered none. */
static inline tl_sim_host *running_host(const tl_sim *sim)
{
    return sim->scheduler.running->host;
}

/* When a span ends that begins now. It may be TL_FOREVER. */
static inline int64_t end_of(const tl_sim *sim, int64_t span_ns)
{
    return span_ns == TL_FOREVER ? NEVER : time_add(sim->now, span_ns);
}

/* world.c */

/* tl_sim_new for the search. The run is written to `record`, and has the faults of `plan` in place
 * of drawn ones. Either may be NULL. */
int tl__sim_open(const tl_sim_opts *opts, struct run_record *record, const struct fault_list *plan,
                 tl_sim **out);

/* host.c */

/* Ends the host's program, if it has one, with no callback. It starts again after the fault's span.
 * If the caller is one of its threads, this does not return. */
void tl__sim_host_stop(tl_sim_host *host, const struct fault *fault);

/* Starts it at once, if it is waiting to. */
void tl__sim_host_revive(tl_sim_host *host);

void tl__sim_host_free(tl_sim_host *host);

/* NULL if there is none of that name. */
tl_sim_host *tl__sim_host_named(const tl_sim *sim, const char *name);

#endif
