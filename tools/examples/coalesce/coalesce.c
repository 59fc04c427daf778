/* The experiment of docs/experiment.md: a backend that naps before it waits again, so that a busy
 * server wakes for larger batches. */
#include <time.h>

#include <thinloop/wrapper.h>

const tl_backend *coalescing_backend(void);

#define NAP_NS (20 * TL_USEC)

struct tl_driver {
    int last_count;
};

/* More than one event at once is the sign of a busy server. */
static int wait_after_nap(tl_driver *self, tl_ready *records, int capacity, int64_t deadline)
{
    if (self->last_count > 1 && deadline == TL_DEADLINE_NEVER)
        (void)nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    return self->last_count = tl_inner_wait(self, records, capacity, deadline);
}

const tl_backend *coalescing_backend(void)
{
    static const tl_wrapper wrapper = {
        .struct_size = sizeof wrapper,
        .name = "coalesce",
        .size = sizeof(tl_driver),
        .wait = wait_after_nap,
    };
    static tl_wrapped room;
    return tl_wrap(tl_backend_find("epoll"), &wrapper, NULL, &room);
}
