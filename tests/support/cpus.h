/* Choosing CPUs, for tests that pin threads. */
#ifndef THINLOOP_TESTS_SUPPORT_CPUS_H
#define THINLOOP_TESTS_SUPPORT_CPUS_H

#include <pthread.h>
#include <sched.h>

/* The CPU at `index` in the set, counting round and round. */
int nth_cpu(const cpu_set_t *set, int index);

void pin_thread(pthread_t thread, int cpu);

#endif
