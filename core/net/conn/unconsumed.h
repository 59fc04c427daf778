/* A connection's unconsumed input: what on_data has left, or has yet to see. It is a tl_buffer
 * whose memory comes from the loop's spares, and grows and shrinks with its bytes. */
#ifndef THINLOOP_CORE_NET_CONN_UNCONSUMED_H
#define THINLOOP_CORE_NET_CONN_UNCONSUMED_H

#include <thinloop/buffer.h>

#include "core/net/conn/spares.h"

/* Makes room for more bytes, of which there must be some, and the buffer too if `*unconsumed` is
 * NULL. The second then adds them. -ENOMEM. */
int tl__unconsumed_reserve(tl__spares *spares, tl_buffer **unconsumed, size_t size);
int tl__unconsumed_append(tl__spares *spares, tl_buffer **unconsumed, const char *data,
                          size_t size);

/* After on_data has had it: moves the bytes to smaller memory, if they fill little of theirs. */
void tl__unconsumed_shrink(tl__spares *spares, tl_buffer *unconsumed);

/* NULL is allowed. */
void tl__unconsumed_free(tl__spares *spares, tl_buffer *unconsumed);

#endif
