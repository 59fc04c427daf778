/* Whether the endpoints of a pool have opened, which is decided once for all of them. */
#ifndef THINLOOP_CORE_NET_UDP_OPENING_H
#define THINLOOP_CORE_NET_UDP_OPENING_H

#include <stdatomic.h>
#include <stdbool.h>

#include <thinloop/memory.h>

typedef enum {
    OPENING_UNDECIDED,
    OPENING_SUCCEEDED,
    OPENING_FAILED,
} opening_outcome;

/* What a pool's endpoints share while they are new. It begins a block from malloc. */
typedef struct {
    _Atomic opening_outcome outcome;
    atomic_size_t references;
} tl__opening;

static inline void opening_release(tl__opening *opening)
{
    if (atomic_fetch_sub(&opening->references, 1) == 1)
        tl_free(opening);
}

/* Settles the outcome unless that has been done, and returns whether it is a success. */
static inline bool opening_decide(tl__opening *opening, bool succeeds)
{
    opening_outcome undecided = OPENING_UNDECIDED;
    (void)atomic_compare_exchange_strong(&opening->outcome, &undecided,
                                         succeeds ? OPENING_SUCCEEDED : OPENING_FAILED);
    return opening->outcome == OPENING_SUCCEEDED;
}

/* An endpoint that leaves before the outcome is settled has lost its loop, which fails them all. */
static inline bool opening_leave(tl__opening **place)
{
    tl__opening *opening = *place;
    *place = NULL;
    bool has_succeeded = opening_decide(opening, false);
    opening_release(opening);
    return has_succeeded;
}

#endif
