/* One client of kv: its requests in, its replies out. */
#ifndef KV_CLIENT_H
#define KV_CLIENT_H

#include "tools/examples/kv/broker.h"
#include "tools/examples/kv/budget.h"
#include "tools/examples/kv/request.h"
#include "tools/examples/kv/rewrite.h"

/* What the clients share. It must outlive the loop. */
typedef struct {
    table keys;
    commit_log log;
    bool logging;
    rewriter rewriter; /* if it is left zeroed, the log is never rewritten */
    budget budget;     /* if it is left zeroed, it gets the default limit */
    broker broker;     /* if it is left zeroed, it gets the budget's limit */
    request parsed;
} database;

/* How a server's connections serve `db`. */
tl_conn_opts client_opts(database *db);

#endif
