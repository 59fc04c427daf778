/* The clock, its alarms, and the threads that sleep on them.
 *
 * The scenario's thread runs the scheduler whenever it waits, and every other thread switches back
 * to it. So an alarm never rings on a stack that it might destroy. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_THREADS_H
#define THINLOOP_BACKENDS_SIM_WORLD_THREADS_H

#include <thinloop/runtime.h>
#include <thinloop/sim.h>

#include "backends/sim/world/basics.h"
#include "core/base/heap.h"

#define NEVER INT64_MAX

struct alarm;
typedef void alarm_fn(struct alarm *alarm);

/* Zeroed, it is not set. Those of one time ring in the order that they were set. */
struct alarm {
    struct heap_node node;
    alarm_fn *ring; /* NULL while it is not set */
};

struct thread {
    tl_sim *sim;
    tl_sim_host *host;
    struct link of_host; /* or on the scheduler's `spare` */
    struct link queue;   /* on `runnable`, or on `sleepers` if it has a key */
    struct fiber *fiber;
    tl_thread_state state; /* the library's, while another runs */
    struct alarm alarm;
    const void *key;
    int64_t asleep_since; /* on that */
    bool is_waiting;
    tl_thread_fn *run;
    void *arg;
};

struct scheduler {
    struct thread scenario;
    struct thread *running;
    struct link runnable, sleepers, spare;
    tl_thread_state outside; /* of the real thread, before there was a world */
    bool is_scheduling;
    uint32_t turns_at_this_time;
};

/* Sets it, or moves it. NEVER cancels it. */
void tl__sim_alarm_set(tl_sim *sim, struct alarm *alarm, int64_t time, alarm_fn *ring);
void tl__sim_alarm_cancel(tl_sim *sim, struct alarm *alarm);

static inline bool is_set(const struct alarm *alarm)
{
    return alarm->ring != NULL;
}

/* Makes the calling thread the scenario's, and gives it back. */
void tl__sim_threads_open(tl_sim *sim);
void tl__sim_threads_close(tl_sim *sim);

void tl__sim_thread_start(tl_sim_host *host, tl_thread_fn *run, void *arg);

/* Ends all of the host's threads. If the caller is among them, it must then call the second. */
void tl__sim_threads_end(tl_sim_host *host);
_Noreturn void tl__sim_thread_vanish(tl_sim *sim);

/* Lets others run until the calling thread is woken, or `deadline` comes. Returns false if it is
 * the scenario's and nothing could ever wake it. */
bool tl__sim_wait(tl_sim *sim, int64_t deadline);

/* Ends a thread's wait, if it is in one. */
void tl__sim_wake(struct thread *thread);

/* The same after a moment that the seed decides, as when one thread wakes another. */
void tl__sim_wake_soon(struct thread *thread);

/* The runtime's entries. */
int tl__sim_sleep_on(tl_sim *sim, const void *key, int64_t deadline);
void tl__sim_wake_all_on(tl_sim *sim, const void *key);

#endif
