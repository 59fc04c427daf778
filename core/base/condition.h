/* Condition variables, for threads that have asked to wait for a loop. A runtime's threads wait in
 * the runtime, and by its clock. Any others wait in real time, whatever clock the loop has. */
#ifndef THINLOOP_CORE_BASE_CONDITION_H
#define THINLOOP_CORE_BASE_CONDITION_H

#include <pthread.h>
#include <time.h>

#include <thinloop/runtime.h>

#include "core/base/deadline.h"

/* On Linux none of these calls allocates or fails. */
static inline void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* For condition_wait. The timeout may be TL_FOREVER. */
static inline int64_t condition_deadline(int64_t timeout_ns)
{
    if (timeout_ns == TL_FOREVER)
        return INT64_MAX;
    tl_runtime *runtime = tl_runtime_current();
    if (runtime)
        return time_add(runtime->clock(runtime), timeout_ns);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return time_add(now.tv_sec * TL_SEC + now.tv_nsec, timeout_ns);
}

/* Returns false if the deadline has passed. */
static inline bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock,
                                  int64_t deadline)
{
    tl_runtime *runtime = tl_runtime_current();
    if (runtime) {
        pthread_mutex_unlock(lock);
        int error = runtime->sleep(runtime, condition, deadline);
        pthread_mutex_lock(lock);
        return !error;
    }
    if (deadline == INT64_MAX)
        return !pthread_cond_wait(condition, lock);
    struct timespec until = {.tv_sec = deadline / TL_SEC, .tv_nsec = deadline % TL_SEC};
    return !pthread_cond_timedwait(condition, lock, &until);
}

static inline void condition_wake(pthread_cond_t *condition)
{
    tl_runtime *runtime = tl_runtime_current();
    if (runtime)
        runtime->wake(runtime, condition);
    else
        pthread_cond_broadcast(condition);
}

#endif
