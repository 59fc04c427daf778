/* Support for libraries that are built on a loop, as the TCP layer is. Programs that only use a
 * loop do not need it.
 *
 * A layer can keep its state with each loop, and can have reports and traces name its user's
 * callbacks in place of its own. */
#ifndef THINLOOP_LAYER_H
#define THINLOOP_LAYER_H

#include <thinloop/stats.h>

TL_BEGIN_DECLS_

/* The link by which a loop keeps a layer. Embed it in the layer's state, which stays yours. */
typedef struct tl_layer {
    const void *key;       /* any address that no other layer uses as its key */
    struct tl_layer *next; /* private to the library */
} tl_layer;

/* Keeps a layer with the loop. Fails with -EEXIST if the loop already has one with that key. */
int tl_layer_add(tl_ctx *ctx, tl_layer *layer);

/* Returns the loop's layer with that key, or NULL if it has none. */
tl_layer *tl_layer_find(tl_ctx *ctx, const void *key);

/* Takes a layer off the loop, which must be done before tl_loop_free returns. Fails with -ENOENT if
 * the layer is not on the loop. */
int tl_layer_remove(tl_ctx *ctx, tl_layer *layer);

/* Room for timing one call that a layer makes to its user's function. */
typedef struct {
    uint64_t opaque[8];
} tl_stopwatch;

/* Starts to time a call of `function`, so that tl_report_slow and the trace name it and not the
 * layer's own callback. Returns false if neither of those is on, and then you must not call
 * tl_stopwatch_stop. */
bool tl_stopwatch_start(tl_ctx *ctx, tl_stopwatch *watch, tl_callback_kind kind, tl_sub sub,
                        tl_any_fn *function);

/* Ends the timing that tl_stopwatch_start began. Call it when the user's function has returned. */
void tl_stopwatch_stop(tl_ctx *ctx, tl_stopwatch *watch);

TL_END_DECLS_

#endif
