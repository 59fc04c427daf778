/* All that kv's clients share, from start-up to the end. */
#ifndef KV_DATABASE_H
#define KV_DATABASE_H

#include "tools/examples/kv/broker.h"
#include "tools/examples/kv/budget.h"
#include "tools/examples/kv/request.h"
#include "tools/examples/kv/rewrite.h"

/* Zero it and seed its keys. It must outlive the loop. */
typedef struct {
    table keys;
    commit_log log;
    bool logging;
    rewriter rewriter; /* if it is left zeroed, the log is never rewritten */
    budget budget;     /* if it is left zeroed, it gets the default limit */
    broker broker;     /* if it is left zeroed, it gets the budget's limit */
    request parsed;
} database;

/* Loads the keys from the log at `path`, which then gets every change. On failure it says why on
 * stderr. */
bool database_open_log(tl_ctx *ctx, database *db, const char *path, log_failure_fn *on_failure);

/* Call it after tl_loop_free. */
void database_free(database *db);

#endif
