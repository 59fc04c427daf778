/* An intrusive queue with no head link, which can therefore be moved by copying it. */
#ifndef THINLOOP_CORE_IO_FIFO_H
#define THINLOOP_CORE_IO_FIFO_H

#include "core/base/list.h"

/* Zeroed, it is empty. */
struct fifo {
    struct link *first;
};

static inline void fifo_append(struct fifo *fifo, struct link *link)
{
    if (fifo->first)
        list_append(fifo->first, link);
    else
        list_init(fifo->first = link);
}

/* The member after `link`, or NULL. */
static inline struct link *fifo_next(const struct fifo *fifo, const struct link *link)
{
    return link->next == fifo->first ? NULL : link->next;
}

static inline void fifo_remove(struct fifo *fifo, struct link *link)
{
    if (fifo->first == link)
        fifo->first = fifo_next(fifo, link);
    list_remove(link);
}

/* Removes and returns the first member, or NULL. */
static inline struct link *fifo_pop(struct fifo *fifo)
{
    struct link *first = fifo->first;
    if (first)
        fifo_remove(fifo, first);
    return first;
}

#endif
