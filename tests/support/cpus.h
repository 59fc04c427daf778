/* Choosing CPUs, for tests that pin threads. */
#ifndef THINLOOP_TESTS_SUPPORT_CPUS_H
#define THINLOOP_TESTS_SUPPORT_CPUS_H

#include <pthread.h>
#include <sched.h>

/* The CPU at `index` in the set, counting round and round. */
int nth_cpu(const cpu_set_t *set, int index);

void pin_thread(pthread_t thread, int cpu);

/* For a test that needs its datagrams in order. Loopback has a queue for each CPU, so those of a
 * thread that moves to another can overtake each other. Children inherit this. */
void stay_on_this_cpu(void);

#endif
