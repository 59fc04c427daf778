/* The world, and a test's time and threads in it. */
#include "tests/sim/shim/host.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

tl_sim_host *host;
static pid_t runner;

void enter_new_world(uint64_t seed)
{
    tl_sim_opts world = tl_sim_make(seed);
    tl_sim_host_opts opts = tl_sim_host_make("tester", NULL, NULL);
    tl_sim *sim = NULL;
    MUST(tl_sim_new(&world, &sim));
    MUST(tl_sim_host_add(sim, &opts, &host));
    MUST(tl_sim_enter(host));
    tl_sim_calm(sim);
    runner = getpid();
}

bool is_in_test(void)
{
    static bool is_known;
    return is_known || (is_known = host && getpid() != runner);
}

/* Time. */

WRAP(int, clock_gettime, clockid_t clock, struct timespec *out)
{
    if (!is_in_test())
        return __real_clock_gettime(clock, out);
    *out = (struct timespec){host->sim->now / TL_SEC, host->sim->now % TL_SEC};
    return 0;
}

WRAP(int, nanosleep, const struct timespec *span, struct timespec *left)
{
    if (!is_in_test())
        return __real_nanosleep(span, left);
    return MUST(tl_sim_run(host->sim, span->tv_sec * TL_SEC + span->tv_nsec));
}

/* Threads. */

typedef struct {
    void *(*run)(void *);
    void *value; /* the argument, and then the result */
    bool has_ended;
} joinable;

static void run_joinable(void *arg)
{
    joinable *self = arg;
    self->value = self->run(self->value);
    self->has_ended = true;
}

WRAP(int, pthread_create, pthread_t *out, const pthread_attr_t *attributes UNUSED,
     void *(*run)(void *), void *arg)
{
    joinable *thread = NEW(joinable);
    *thread = (joinable){run, arg, false};
    *out = (pthread_t)thread;
    tl__sim_thread_start(host, run_joinable, thread);
    return 0;
}

WRAP(int, pthread_join, pthread_t id, void **result)
{
    joinable *thread = (joinable *)id; /* NOLINT(performance-no-int-to-ptr) */
    WAIT_UNTIL(thread->has_ended);
    if (result)
        *result = thread->value;
    free(thread);
    return 0;
}

WRAP(pthread_t, pthread_self, void)
{
    return host ? (pthread_t)host->sim->scheduler.running : __real_pthread_self();
}

WRAP(int, pthread_setaffinity_np, pthread_t id UNUSED, size_t size UNUSED,
     const cpu_set_t *cpus UNUSED)
{
    return 0;
}
