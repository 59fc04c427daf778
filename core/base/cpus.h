/* Which CPUs the threads that work for a loop run on. See tl_set_worker_cpus. */
#ifndef THINLOOP_CORE_BASE_CPUS_H
#define THINLOOP_CORE_BASE_CPUS_H

#include <pthread.h>
#include <sched.h>

/* Each set is empty unless it is known. */
struct worker_cpus {
    cpu_set_t chosen;
    cpu_set_t before_pin;
};

/* Makes a set from a list, or returns -EINVAL. */
int tl__cpus_from(const int *cpus, size_t count, cpu_set_t *out);

/* The calling thread's CPUs, as they would be if it were not pinned; empty if that cannot be told.
 * `loop` is that of its loop, or NULL. */
cpu_set_t tl__cpus_unpinned(const struct worker_cpus *loop);

/* For a thread that the loop's has just started. */
void tl__cpus_place_worker(const struct worker_cpus *loop, pthread_t worker);

#endif
