/* The loads of `timers`. */
#ifndef BENCH_SCENARIOS_TIMERS_H
#define BENCH_SCENARIOS_TIMERS_H

#include "bench/harness/round.h"
#include "bench/peers/peer.h"

enum {
    REARMS_PER_TURN = 256,
    TICKS_PER_ROUND = 200,
};

/* What every timer is set to at first: longer than any run. */
#define IDLE_TIMEOUT_NS (3600 * TL_SEC)

/* Re-arm this timer to this long after the turn's time. */
typedef struct {
    size_t timer;
    int64_t delay_ns;
} rearm;

/* Each turn brings an event, whose handler re-arms timers as a server does its idle timeouts. A
 * round ends with one of them being brought forward: that one, and no other, must fire. */
struct rearm_load {
    size_t count; /* of timers */
    int fd;       /* always readable */
    rearm batch[REARMS_PER_TURN];

    bool random_delays;
    bool awaiting_tick;
    uint64_t random;
    pace pace;
};

/* From the handler of `fd`: fills `batch`, and says with how many. */
size_t next_rearms(rearm_load *load);

/* From a timer's callback, which must then set it to IDLE_TIMEOUT_NS again. */
void rearmed_timer_fired(rearm_load *load, size_t timer);

#define TICK_NS (100 * TL_USEC)

struct lateness_load {
    int64_t due; /* 0 before the first tick */
    size_t count;
    double late_ns[TICKS_PER_ROUND];
};

/* From a timer's callback, which must then set it to TICK_NS from the present. */
void ticked(lateness_load *load);

#endif
