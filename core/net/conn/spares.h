/* Memory that a loop's connections have finished with, kept so that steady traffic allocates
 * nothing.
 *
 * How much is kept follows the traffic. Each kind has an allowance, which grows with the number of
 * connections, and whenever memory that did not fit in it has to be allocated again. What then lies
 * unused for a second or two is freed. */
#ifndef THINLOOP_CORE_NET_CONN_SPARES_H
#define THINLOOP_CORE_NET_CONN_SPARES_H

#include <thinloop/loop.h>
#include <thinloop/timer.h>

#include "core/base/compiler.h"

/* Unconsumed input is held in memory whose size is a power of two. These are the sizes kept. */
enum {
    TL__LEAST_INPUT_SHIFT = 8,
    TL__MOST_INPUT_SHIFT = 21,
};

/* All memory of one kind has the same size. */
typedef enum {
    TL__SPARE_SEGMENT,
    TL__SPARE_MEDIUM_BLOCK,
    TL__SPARE_LARGE_BLOCK,
    TL__SPARE_OUTPUT,
    TL__SPARE_VECTORS,
    TL__SPARE_WIRE,
    TL__SPARE_FILE_BLOCK,
    TL__SPARE_SMALL_DATAGRAM_BLOCK,
    TL__SPARE_MEDIUM_DATAGRAM_BLOCK,
    TL__SPARE_LARGE_DATAGRAM_BLOCK,
    TL__SPARE_BUFFER,
    TL__SPARE_INPUT, /* the least size; the others follow */
    TL__SPARE_KINDS = TL__SPARE_INPUT + 1 + TL__MOST_INPUT_SHIFT - TL__LEAST_INPUT_SHIFT,
} tl__spare_kind;

typedef struct tl__spare {
    struct tl__spare *next;
} tl__spare;

typedef struct {
    tl__spare *first;
    size_t count;
    size_t base;         /* how many are kept for good */
    size_t least, most;  /* of `count`, since the timer last fired */
    size_t turned_away;  /* freed for want of allowance, likewise */
    size_t earned;       /* allowance gained by needing those again */
    bool per_connection; /* each open connection adds one to the allowance */
} tl__spare_stack;

typedef struct {
    tl_ctx *ctx;
    size_t conns;
    tl_timer timer; /* made when first needed, and then kept */
    bool timing;    /* it is set, because some stack has passed its base */
    tl__spare_stack stacks[TL__SPARE_KINDS];
} tl__spares;

void tl__spares_init(tl_ctx *ctx, tl__spares *spares);
void tl__spares_free(tl__spares *spares);

static inline tl__spare *spare_pop(tl__spare_stack *stack)
{
    tl__spare *spare = stack->first;
    stack->first = spare->next;
    if (--stack->count < stack->least)
        stack->least = stack->count;
    return spare;
}

/* Memory as it was given back, but for its first pointer; or NULL if there is none. */
static inline void *spares_reuse(tl__spares *spares, tl__spare_kind kind)
{
    return likely(spares->stacks[kind].first) ? spare_pop(&spares->stacks[kind]) : NULL;
}

/* That, or else new memory that is not zeroed, or NULL. */
void *tl__spares_take(tl__spares *spares, tl__spare_kind kind, size_t size);

/* Whether a stack that has reached its base may keep one more. */
bool tl__spares_have_room(tl__spares *spares, tl__spare_stack *stack);

static inline void spares_give(tl__spares *spares, tl__spare_kind kind, void *memory)
{
    tl__spare_stack *stack = &spares->stacks[kind];
    if (unlikely(stack->count >= stack->base) && !tl__spares_have_room(spares, stack)) {
        tl_dealloc(spares->ctx, memory);
        return;
    }
    tl__spare *spare = memory;
    spare->next = stack->first;
    stack->first = spare;
    if (++stack->count > stack->most)
        stack->most = stack->count;
}

/* A connection has opened, or has closed. */
void tl__spares_add_conn(tl__spares *spares);
void tl__spares_remove_conn(tl__spares *spares);

#endif
