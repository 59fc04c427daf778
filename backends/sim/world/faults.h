/* Where faults come from: a script, the seed, or a list that an earlier run has left.
 *
 * A drawn fault is written down whole, with all that chance decides about it, and drawing uses dice
 * that nothing else does. So a run from the list is the same run, and one from a part of the list
 * is as near to it as can be. That is what shrinking rests on. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_FAULTS_H
#define THINLOOP_BACKENDS_SIM_WORLD_FAULTS_H

#include <thinloop/sim.h>

#include "backends/sim/world/threads.h"

enum {
    FAULT_KINDS = 16,
    FAULT_LIMIT = 1 << 16, /* a run draws no more than this, and from half of it only timed ones */
    EVERY_PEER = UINT16_MAX,
};

#define KNOWN_FAULTS ((1u << FAULT_KINDS) - 1)
#define LINK_FAULTS (TL_SIM_PARTITION | TL_SIM_ONE_WAY | TL_SIM_CLOG | TL_SIM_RESET)
#define TIMED_FAULTS (TL_SIM_HOST_FAULTS | LINK_FAULTS | TL_SIM_FULL_DISK)

/* What a fault waits for. The bugs that need a crash mostly need it within microseconds of some
 * step, where a crash at a random time would seldom fall. So some are aimed. */
enum trigger {
    AT_ITS_TIME,
    AT_ITS_STEP, /* the kinds that are not TIMED_FAULTS */
    AFTER_SEND,
    AFTER_WRITE,
    AFTER_SYNC,
    AFTER_NAMING, /* a create, a rename or an unlink */
    TRIGGERS,
};

/* One with a trigger takes the first occasion from the `ordinal`-th at `time` on. */
struct fault {
    int64_t time; /* since the world began */
    int64_t span;
    uint32_t ordinal;
    uint32_t dice;
    uint16_t kind; /* a tl_sim_fault */
    uint16_t trigger;
    uint16_t host;
    uint16_t peer; /* or EVERY_PEER; for a tl_sim_point, a hash of its name */
};

/* In order of time. */
struct fault_list {
    size_t count;
    struct fault all[FAULT_LIMIT];
};

/* A fault that waits for its occasion. */
struct pending_fault {
    struct link link;
    struct fault fault;
};

struct faults {
    struct dice dice;
    uint32_t kinds;             /* that this seed draws */
    uint32_t odds[FAULT_KINDS]; /* against each at an occasion */
    uint32_t aimed_odds[TRIGGERS];
    int64_t interval;  /* between timed ones, on average */
    int64_t next_time; /* of a timed one, or NEVER */
    bool is_calm;

    const struct fault_list *plan; /* NULL: they are drawn */
    size_t next_timed, next_triggered;
};

struct host_faults {
    struct link scripted, planned; /* pending */
    int64_t counted_at;
    uint32_t occasions; /* at that time */
    struct fault aimed; /* a crash or a kill that is on its way */
    struct alarm strike;
};

static inline int index_of_kind(uint32_t kind)
{
    return __builtin_ctz(kind);
}

static inline struct dice dice_of(const struct fault *fault)
{
    return (struct dice){fault->dice};
}

/* draw.c */

void tl__sim_faults_open(tl_sim *sim, const struct fault_list *plan);

/* It is `next_time`. Returns whether a fault has happened. */
bool tl__sim_faults_strike(tl_sim *sim);

/* An occasion for a fault that waits for a step. Returns whether it happens, and then fills in
 * `out`. The caller brings it about, and tells of it. `peer` is NULL unless a packet is sent. */
bool tl__sim_chance(tl_sim_host *host, tl_sim_fault kind, const tl_sim_host *peer,
                    struct fault *out);

/* An occasion for a crash or a kill, which would come a moment later. */
void tl__sim_tempt(tl_sim_host *host, enum trigger trigger);

/* inject.c */

/* Whether a timed fault that has been drawn would do anything now; and brings it about. */
bool tl__sim_fault_applies(const tl_sim *sim, const struct fault *fault);
void tl__sim_fault_apply(tl_sim *sim, const struct fault *fault);

/* Forgets a host's pending faults. */
void tl__sim_faults_clear(tl_sim_host *host);

#endif
