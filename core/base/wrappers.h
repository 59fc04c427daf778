/* The wrappers around a loop's backend. See loop/wrap.c, and io/wrapped.c for their steps. */
#ifndef THINLOOP_CORE_BASE_WRAPPERS_H
#define THINLOOP_CORE_BASE_WRAPPERS_H

#include <stdalign.h>

#include <thinloop/wrapper.h>

/* The first argument of each entry that a wrapper can replace. So an entry that no wrapper cares
 * about is still one call, straight to the backend inside. */
struct drivers {
    tl_driver *wait, *clock, *add, *modify, *remove;
};

struct wrapper {
    struct wrapper *inner, *outer; /* NULL past the last wrapper */
    const tl_backend *table;
    tl_wrapper entries;
    /* What the loop called before this was put around it. */
    tl_backend backend;
    struct drivers drivers;
    alignas(max_align_t) char state[];
};

static inline tl_driver *wrapper_driver(struct wrapper *wrapper)
{
    return (tl_driver *)wrapper->state;
}

#endif
