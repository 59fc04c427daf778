/* Supports layers: libraries that are built on a loop, as the TCP layer is.
 *
 * A layer can store its state with each loop. It can also make reports and traces name its user's
 * callbacks instead of its own. A program that only uses a loop does not need this header. */
#ifndef THINLOOP_LAYER_H
#define THINLOOP_LAYER_H

#include <thinloop/stats.h>

TL_BEGIN_DECLS_

/* The link by which a loop finds a layer's state. Embed it in that state, which you still own. */
typedef struct tl_layer {
    const void *key;       /* any address that no other layer uses as its key */
    struct tl_layer *next; /* private to the library */
} tl_layer;

/* Registers a layer's state with a loop.
 *
 * Set the layer's `key` first. tl_layer_find then finds the layer by that key. Fails with -EEXIST
 * if the loop already has a layer with the same key. */
int tl_layer_add(tl_ctx *ctx, tl_layer *layer);

/* Finds a loop's layer by its key.
 *
 * Returns NULL if no layer with that key has been added with tl_layer_add. */
tl_layer *tl_layer_find(tl_ctx *ctx, const void *key);

/* Removes a layer from a loop.
 *
 * Every layer must be removed before tl_loop_free returns. Fails with -ENOENT if the layer is not
 * registered with the loop. */
int tl_layer_remove(tl_ctx *ctx, tl_layer *layer);

/* The state for timing one call that a layer makes to its user's function. */
typedef struct {
    uint64_t opaque[8];
} tl_stopwatch;

/* Starts timing a call that a layer makes to its user's function.
 *
 * tl_report_slow and the trace then name `function` instead of the layer's own callback. `kind` and
 * `sub` are reported with it.
 *
 * Returns true if timing has started, and you must then call tl_stopwatch_stop when `function` has
 * returned. Returns false if the loop is neither reporting slow callbacks nor recording a trace,
 * and you must then not call tl_stopwatch_stop. */
bool tl_stopwatch_start(tl_ctx *ctx, tl_stopwatch *watch, tl_callback_kind kind, tl_sub sub,
                        tl_any_fn *function);

/* Ends the timing that tl_stopwatch_start began.
 *
 * Call it when the user's function has returned, and only if tl_stopwatch_start returned true. */
void tl_stopwatch_stop(tl_ctx *ctx, tl_stopwatch *watch);

TL_END_DECLS_

#endif
