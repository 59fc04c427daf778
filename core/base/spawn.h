/* Starting the library's threads. */
#ifndef THINLOOP_CORE_BASE_SPAWN_H
#define THINLOOP_CORE_BASE_SPAWN_H

#include <pthread.h>
#include <signal.h>

/* pthread_create with a negative errno, for a thread that never takes the application's signals. */
static inline int spawn(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

#endif
