/* The only calls by name from a layer to one that is built on it. None is on dispatch's plain path.
 *
 * The other way up is a dependant's `kind`, through which Handling cancels the timers, hooks, tasks
 * and operations of a subscriber without knowing what they are. */
#ifndef THINLOOP_CORE_BASE_UPCALLS_H
#define THINLOOP_CORE_BASE_UPCALLS_H

#include <thinloop/base.h>

struct box;

/* core/io: readiness has come for a box with op_wants. May run callbacks. */
void tl__emulate_ready(tl_ctx *ctx, struct box *box, uint32_t ready);

/* core/thread: the backend has reported the waker. */
void tl__waker_drain(tl_ctx *ctx);

/* core/thread: makes a parked loop's fd readable, unless that has been done. */
void tl__wake_outer_loop(tl_ctx *ctx);

#endif
