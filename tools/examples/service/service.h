/* An example server on the TCP layer, which stops gently at the first SIGINT or SIGTERM. */
#ifndef TOOLS_EXAMPLES_SERVICE_SERVICE_H
#define TOOLS_EXAMPLES_SERVICE_SERVICE_H

#include "tools/examples/common/example.h"

typedef struct {
    example base;
    tl_server server;
    size_t max_conns;       /* optional */
    tl_drop_fn *on_stopped; /* optional: called in place of quitting, with the service */
} service;

/* Listens on the socket that was given or where the command line said, announces it, and has the
 * loop quit once the server has stopped. `pool` may be NULL. A failure is reported, and exits. */
void service_listen(service *self, const tl_conn_opts *conn, tl_pool *pool);

/* Stops accepting, and gives the open connections a second to finish. */
void service_stop(service *self);

/* As warnx, but the lines of several threads never mix. */
__attribute__((format(printf, 1, 2))) void service_log(const char *format, ...);

/* What the log calls a client: its IP address and port, if those are known. */
const char *service_peer(const tl_address *peer, tl_address_text *out);

#endif
