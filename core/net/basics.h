/* Small tools. The layer has its own because it sees nothing of the core but the public API. */
#ifndef THINLOOP_CORE_NET_BASICS_H
#define THINLOOP_CORE_NET_BASICS_H

#include <errno.h>
#include <string.h>

#include <thinloop/base.h>

/* The struct of `type` whose `member` is at `pointer`. */
#define TL__HOLDER(pointer, type, member)                                                          \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* A ring's head, or a place in one. Either points to itself while it is alone. */
typedef struct tl__ring {
    struct tl__ring *next, *prev;
} tl__ring;

static inline void tl__ring_init(tl__ring *ring)
{
    ring->next = ring->prev = ring;
}

static inline bool tl__ring_alone(const tl__ring *ring)
{
    return ring->next == ring;
}

static inline void tl__ring_leave(tl__ring *place)
{
    place->prev->next = place->next;
    place->next->prev = place->prev;
    tl__ring_init(place);
}

/* Puts `place`, which is alone, last in the ring of `head`. */
static inline void tl__ring_join(tl__ring *head, tl__ring *place)
{
    *place = (tl__ring){.next = head, .prev = head->prev};
    head->prev->next = place;
    head->prev = place;
}

/* `time + span` for a span that is not negative, stopping at the end of time. */
static inline int64_t tl__later(int64_t time, int64_t span)
{
    return time > INT64_MAX - span ? INT64_MAX : time + span;
}

#endif
