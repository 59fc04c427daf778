#include <unistd.h>

#include <thinloop/thread.h>

#include "core/base/ctx.h"

int tl__cpus_from(const int *cpus, size_t count, cpu_set_t *out)
{
    cpu_set_t set = {0};
    for (size_t i = 0; i < count; i++) {
        if (!cpus || cpus[i] < 0 || cpus[i] >= CPU_SETSIZE)
            return -EINVAL;
        CPU_SET((size_t)cpus[i], &set);
    }
    *out = set;
    return 0;
}

/* If the main thread is pinned as well, the whole process may be, as by taskset. Nothing escapes
 * from that. */
cpu_set_t tl__cpus_unpinned(const struct worker_cpus *loop)
{
    cpu_set_t set = {0};
    if (sched_getaffinity(0, sizeof set, &set) < 0 || CPU_COUNT(&set) > 1)
        return set;
    if (loop && CPU_COUNT(&loop->chosen))
        return loop->chosen;
    if (loop && CPU_COUNT(&loop->before_pin))
        return loop->before_pin;
    (void)sched_getaffinity(getpid(), sizeof set, &set);
    return set;
}

/* A worker that cannot be moved still works. */
void tl__cpus_place_worker(const struct worker_cpus *loop, pthread_t worker)
{
    if (CPU_COUNT(&loop->chosen) &&
        !pthread_setaffinity_np(worker, sizeof loop->chosen, &loop->chosen))
        return;
    cpu_set_t set = tl__cpus_unpinned(&(struct worker_cpus){.before_pin = loop->before_pin});
    (void)pthread_setaffinity_np(worker, sizeof set, &set);
}

int tl_set_worker_cpus(tl_ctx *ctx, const int *cpus, size_t count)
{
    return on_thread(ctx) ? tl__cpus_from(cpus, count, &ctx->worker_cpus.chosen) : -EPERM;
}
