/* Threads other than the loop's. */
#ifndef TESTS_CONFORMANCE_OTHER_THREAD_H
#define TESTS_CONFORMANCE_OTHER_THREAD_H

#include <pthread.h>

typedef void other_thread_fn(void);

pthread_t other_thread_start(other_thread_fn *body);
void other_thread_join(pthread_t thread);

/* Starts and joins. */
void other_thread_run(other_thread_fn *body);

/* Starts a thread that calls `body` once the calling thread is asleep in the kernel. */
pthread_t other_thread_once_asleep(other_thread_fn *body);

#endif
