/* One client of kv: its requests in, its replies out. */
#ifndef KV_CLIENT_H
#define KV_CLIENT_H

#include "tools/examples/kv/database.h"

/* How a server's connections serve `db`. */
tl_conn_opts client_opts(database *db);

#endif
