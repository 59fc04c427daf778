/* What every part of the simulator is made with: memory, dice and lists. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_BASICS_H
#define THINLOOP_BACKENDS_SIM_WORLD_BASICS_H

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <thinloop/base.h>

#include "core/base/deadline.h"
#include "core/base/list.h"
#include "core/base/random.h"

/* A run that went on without some of its memory would no longer be its seed's. */
static inline void *must_have(void *memory)
{
    if (unlikely(!memory)) {
        (void)fputs("thinloop: the simulator is out of memory\n", stderr);
        abort();
    }
    return memory;
}

#define NEW(type) ((type *)must_have(calloc(1, sizeof(type))))

/* Makes an array hold at least `count`. The new part is not initialised. */
#define RESERVE(array, capacity, count)                                                            \
    do {                                                                                           \
        if ((count) > (capacity)) {                                                                \
            (capacity) = MAX((count), 2 * (capacity));                                             \
            (array) = must_have(reallocarray((array), (capacity), sizeof(__typeof__(*(array)))));  \
        }                                                                                          \
    } while (0)

/* The member of a list that `link` is in, or NULL for the head. */
static inline void *member_at(struct link *link, const struct link *head, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

#define FIRST(type, head, member) ((type *)member_at((head)->next, head, offsetof(type, member)))

/* Visits a list's members, of which the body may remove the current one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): they are a type and a name */
#define FOR_EACH(type, item, head, member)                                                         \
    for (type *item = FIRST(type, head, member), *item##_next = NULL;                              \
         item && (item##_next = member_at(item->member.next, head, offsetof(type, member)), true); \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Compilers evaluate arguments in different orders, so no expression may roll twice. There are no
 * floats either, whose results could depend on the optimiser. */
struct dice {
    uint64_t state;
};

static inline uint64_t mix(uint64_t first, uint64_t second)
{
    uint64_t state = next_random(&first) ^ second;
    return next_random(&state);
}

/* Less than `bound`, which is not 0. */
static inline uint64_t roll(struct dice *dice, uint64_t bound)
{
    return next_random(&dice->state) % bound;
}

static inline bool one_in(struct dice *dice, uint64_t count)
{
    return roll(dice, count) == 0;
}

static inline int64_t roll_between(struct dice *dice, int64_t least, int64_t most)
{
    return least + (int64_t)roll(dice, (uint64_t)(most - least) + 1);
}

/* The same with each power of two about equally likely. `least` is positive. */
static inline int64_t roll_magnitude(struct dice *dice, int64_t least, int64_t most)
{
    int doublings = 63 - __builtin_clzll((uint64_t)(most / least));
    int64_t low = least << roll(dice, (uint64_t)MAX(doublings, 1));
    return roll_between(dice, low, low > most / 4 ? most : 2 * low);
}

/* Usually less than twice `least`, and once in 32 times up to 16 times as much. */
static inline int64_t with_long_tail(struct dice *dice, int64_t least)
{
    return one_in(dice, 32) ? roll_magnitude(dice, 2 * least, 16 * least)
                            : roll_between(dice, least, 2 * least);
}

#endif
