/* Intrusive circular lists: with a head that is only a link, or as a headless ring. */
#ifndef THINLOOP_CORE_BASE_LIST_H
#define THINLOOP_CORE_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define container_of(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Zeroed, and again once removed, a link is on no list. */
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
    link->next = head;
    link->prev = head->prev;
    head->prev->next = link;
    head->prev = link;
}

static inline void list_remove(struct link *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->next = link->prev = NULL;
}

/* Removes and returns the first member, or NULL. */
static inline struct link *list_pop(struct link *head)
{
    struct link *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->prev = head;
    first->next = first->prev = NULL;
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

#endif
