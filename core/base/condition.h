/* Condition variables on the monotonic clock, for threads that have asked to wait for a loop. */
#ifndef THINLOOP_CORE_BASE_CONDITION_H
#define THINLOOP_CORE_BASE_CONDITION_H

#include <pthread.h>
#include <time.h>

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

/* For pthread_cond_timedwait. It is real time, whatever clock the loop's backend has. */
static inline struct timespec condition_deadline(int64_t timeout_ns)
{
    const int64_t second = 1000000000;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t deadline = time_add(now.tv_sec * second + now.tv_nsec, timeout_ns);
    return (struct timespec){.tv_sec = deadline / second, .tv_nsec = deadline % second};
}

#endif
