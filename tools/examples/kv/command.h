/* PING, ECHO, GET, SET, DEL and INCR, with Redis's replies. */
#ifndef KV_COMMAND_H
#define KV_COMMAND_H

#include "tools/examples/kv/table.h"

/* What a command acts on. */
typedef struct {
    table *keys;
    tl_buffer *records; /* gets a record of each change; NULL without a log */
    tl_buffer *replies; /* gets exactly one reply */
} command_env;

/* Runs the command that `args[0]` names, in any case. `count` is at least 1. */
void command_run(const command_env *env, const span *args, size_t count);

/* Appends the reply "-ERR `what``detail`". */
void reply_error(tl_buffer *replies, const char *what, const char *detail);

#endif
