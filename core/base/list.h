/* The library's intrusive list, which is circular and doubly linked.
 *
 * Its head is usually one more link. Where there is no room for that, or the head has to move, it
 * is a `struct fifo`: a pointer to the first member. */
#ifndef THINLOOP_CORE_BASE_LIST_H
#define THINLOOP_CORE_BASE_LIST_H

#include <stdbool.h>

#include "core/base/compiler.h"

/* A link is on no list while `next` is NULL, as it is when zeroed and again once removed. */
struct link {
    struct link *next;
    struct link *prev;
};

static inline void list_init(struct link *head)
{
    head->next = head->prev = head;
}

static inline bool list_empty(const struct link *head)
{
    return head->next == head;
}

static inline bool list_linked(const struct link *link)
{
    return link->next != NULL;
}

/* Puts `link` just before `head`: last in a list, or ahead of any member. */
static inline void list_append(struct link *head, struct link *link)
{
    struct link *last = head->prev;
    link->prev = last;
    last->next = link;
    link->next = head;
    head->prev = link;
}

static inline void list_remove(struct link *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->next = NULL;
}

/* The same for a link that may be on no list. */
static inline void list_leave(struct link *link)
{
    if (list_linked(link))
        list_remove(link);
}

/* Removes and returns the first member, or NULL. */
static inline struct link *list_pop(struct link *head)
{
    struct link *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->prev = head;
    first->next = NULL;
    return first;
}

/* Moves all of `from` to just before `head`. */
static inline void list_splice(struct link *head, struct link *from)
{
    if (list_empty(from))
        return;
    from->next->prev = head->prev;
    head->prev->next = from->next;
    from->prev->next = head;
    head->prev = from->prev;
    list_init(from);
}

/* Makes `head` a list of all that `from` holds now, so that what joins `from` later waits. */
static inline void list_snapshot(struct link *head, struct link *from)
{
    list_init(head);
    list_splice(head, from);
}

/* Zeroed, it is empty. */
struct fifo {
    struct link *first;
};

/* Puts `link` ahead of the member `before`, or last for NULL. */
static inline void fifo_insert(struct fifo *fifo, struct link *link, struct link *before)
{
    if (fifo->first)
        list_append(before ? before : fifo->first, link);
    else
        list_init(link);
    if (fifo->first == before)
        fifo->first = link;
}

static inline void fifo_append(struct fifo *fifo, struct link *link)
{
    fifo_insert(fifo, link, NULL);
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
