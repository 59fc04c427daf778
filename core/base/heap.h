/* An intrusive pairing heap of deadlines. It needs no memory of its own, which is what lets an
 * operation have a deadline, and a timer be re-armed, without allocating. */
#ifndef THINLOOP_CORE_BASE_HEAP_H
#define THINLOOP_CORE_BASE_HEAP_H

#include <stdint.h>

struct heap_node {
    int64_t deadline;
    uint64_t order; /* breaks ties */
    struct heap_node *child;
    struct heap_node *sibling;
    struct heap_node *before; /* the previous sibling, or a first child's parent */
};

struct heap {
    struct heap_node *first;
    uint64_t last_order;
};

/* Constant time. */
void tl__heap_insert(struct heap *heap, struct heap_node *node);

/* Amortised logarithmic time. */
void tl__heap_remove(struct heap *heap, struct heap_node *node);

#endif
