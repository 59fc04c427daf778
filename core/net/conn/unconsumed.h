/* The rest of a connection's input: what on_data has left, or has yet to see. It is a tl_buffer
 * whose memory comes from the loop's spares, and grows and shrinks with its bytes. */
#ifndef THINLOOP_CORE_NET_CONN_UNCONSUMED_H
#define THINLOOP_CORE_NET_CONN_UNCONSUMED_H

#include <thinloop/buffer.h>

#include "core/net/conn/spares.h"

/* Adds bytes, of which there must be some, making the buffer if `*rest` is NULL. -ENOMEM. */
int tl__rest_append(tl__spares *spares, tl_buffer **rest, const char *data, size_t size);

/* After on_data has had it: moves the bytes to smaller memory, if they fill little of theirs. */
void tl__rest_shrink(tl__spares *spares, tl_buffer *rest);

/* NULL is allowed. */
void tl__rest_free(tl__spares *spares, tl_buffer *rest);

#endif
