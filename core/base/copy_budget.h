/* How much the loop's own thread may copy to and from the page cache at a stretch.
 *
 * A cached read never waits for the disk, but it takes time by the byte: up to 0.2 ms a MiB. */
#ifndef THINLOOP_CORE_BASE_COPY_BUDGET_H
#define THINLOOP_CORE_BASE_COPY_BUDGET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

enum {
    COPY_BUDGET = 1 << 20,
    LEAST_COPY_COST = 4096, /* a call takes about as long as copying this much */
};

struct copy_budget {
    uint64_t stretch;
    size_t spent;
};

/* Takes `cost`, or else all that is left, for something that has been done. */
static inline void copy_budget_charge(struct copy_budget *budget, size_t cost)
{
    budget->spent = cost < COPY_BUDGET - budget->spent ? budget->spent + cost : COPY_BUDGET;
}

/* Takes `size` bytes from the budget, which is whole again when `stretch` changes. False if they
 * are not there. */
static inline bool copy_budget_take(struct copy_budget *budget, uint64_t stretch, size_t size)
{
    if (budget->stretch != stretch)
        *budget = (struct copy_budget){.stretch = stretch};
    size_t cost = size < LEAST_COPY_COST ? LEAST_COPY_COST : size;
    if (cost > COPY_BUDGET - budget->spent)
        return false;
    budget->spent += cost;
    return true;
}

/* The bytes in all of the vectors, stopping at SIZE_MAX. */
static inline size_t size_of_vectors(const struct iovec *iov, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(size, iov[i].iov_len, &size))
            return SIZE_MAX;
    return size;
}

#endif
