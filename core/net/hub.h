/* What a loop's connections share: the receive pools, spare memory, and the two moments of a turn
 * at which they are seen to. A loop has one hub, from its first connection or server until it is
 * freed.
 *
 * The API's calls only note what is wanted. Callbacks and closes follow from a task, so none runs
 * inside a call; writes start from a before-wait hook, so that a turn's sends leave together. */
#ifndef THINLOOP_CORE_NET_HUB_H
#define THINLOOP_CORE_NET_HUB_H

#include <thinloop/buffer.h>
#include <thinloop/bufpool.h>
#include <thinloop/loop.h>
#include <thinloop/task.h>

#include "core/net/basics.h"

/* Two receive pools: many small buffers for requests, and a few large ones for the connections that
 * overflow those. One stream can take a whole pool before a pause reaches it, and io_uring goes
 * through all of a pool's buffers in rotation, so each is kept small in total. */
enum {
    TL__SMALL_BUFFERS = 512,
    TL__SMALL_BUFFER_SIZE = 2 * 1024,
    TL__BULK_BUFFERS = 32,
    /* Peers write in blocks of 64 KiB, and a read that fills its buffer has to be followed by
     * another. */
    TL__BULK_BUFFER_SIZE = 65 * 1024,
};

/* The kinds of memory that are kept for reuse. All of one kind have the same size. */
typedef enum {
    TL__SPARE_LOAN,
    TL__SPARE_SMALL_BLOCK,
    TL__SPARE_MEDIUM_BLOCK,
    TL__SPARE_LARGE_BLOCK,
    TL__SPARE_OUTPUT,
    TL__SPARE_KINDS,
} tl__spare_kind;

typedef struct tl__spare {
    struct tl__spare *next;
} tl__spare;

typedef struct {
    tl__spare *first;
    size_t count;
} tl__spares;

enum {
    TL__SPARE_INPUTS = 64
};

typedef struct tl__hub {
    tl_ctx *ctx;
    tl_buf *delivering; /* the buffer that on_data is reading, until a send borrows it */
    size_t loans;       /* pool buffers that wait in output queues */
    tl__ring unsent;    /* outputs to start writing */
    tl__ring errands;   /* connections to tend */
    bool task_queued;
    tl__spares spares[TL__SPARE_KINDS];
    tl_task task;
    tl_bufpool *small_pool, *bulk_pool; /* NULL until needed */
    tl__ring groups; /* those that adopted and client connections share, newest last */
    size_t refs;     /* the hook and each group */
    struct tl__hub *next_on_thread;
    size_t input_count;
    tl_buffer *inputs[TL__SPARE_INPUTS]; /* empty, but with their memory */
} tl__hub;

/* Gives a new reference to the loop's hub; gives one up. */
int tl__hub_get(tl_ctx *ctx, tl__hub **out);
void tl__hub_release(tl__hub *hub);

/* Puts `place` in `errands` or `unsent`, unless it is there, and keeps the loop from sleeping
 * before that is seen to. */
void tl__hub_enlist(tl__hub *hub, tl__ring *list, tl__ring *place);

/* Gives a pool, which the first call for it makes. */
int tl__hub_pool(tl__hub *hub, bool bulk, tl_bufpool **out);

/* Memory that is not zeroed, or NULL; and its return. */
void *tl__hub_take(tl__hub *hub, tl__spare_kind kind, size_t size);
void tl__hub_give(tl__hub *hub, tl__spare_kind kind, void *memory);

/* An empty buffer, or NULL; and its return. */
tl_buffer *tl__hub_take_input(tl__hub *hub);
void tl__hub_give_input(tl__hub *hub, tl_buffer *input);

#endif
