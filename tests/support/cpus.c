#include "tests/support/cpus.h"

#include "tests/support/test.h"

int nth_cpu(const cpu_set_t *set, int index)
{
    index %= CPU_COUNT(set);
    for (int cpu = 0;; cpu++)
        if (CPU_ISSET(cpu, set) && index-- == 0)
            return cpu;
}

void pin_thread(pthread_t thread, int cpu)
{
    cpu_set_t set = {0};
    CPU_SET(cpu, &set);
    MUST(-pthread_setaffinity_np(thread, sizeof set, &set));
}

void stay_on_this_cpu(void)
{
    pin_thread(pthread_self(), SYS(sched_getcpu()));
}
