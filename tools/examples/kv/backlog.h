/* Requests that cannot run yet: keeping them, and pausing the client that sent them. */
#ifndef KV_BACKLOG_H
#define KV_BACKLOG_H

#include "tools/examples/kv/client_state.h"

/* Moves all of `input` to the client's backlog. */
void backlog_add(tl_ctx *ctx, client *self, tl_buffer *input);

/* Counts the input that has not run, and pauses the client if it must wait. `was_waiting` says that
 * this input came while its replies waited for the log. */
void backlog_hold(tl_ctx *ctx, client *self, bool was_waiting);

#endif
