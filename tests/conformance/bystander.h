/* Threads other than the loop's. */
#ifndef TESTS_CONFORMANCE_BYSTANDER_H
#define TESTS_CONFORMANCE_BYSTANDER_H

#include <pthread.h>

typedef void bystander_fn(void);

pthread_t bystander_start(bystander_fn *body);
void bystander_join(pthread_t thread);

/* Starts and joins. */
void bystander_run(bystander_fn *body);

/* Starts a thread that calls `body` once the calling thread is asleep in the kernel. */
pthread_t bystander_once_asleep(bystander_fn *body);

#endif
