/* What `tls` needs of the files that use OpenSSL. A build without them has stand-ins, which leave
 * its rows out. */
#ifndef BENCH_SCENARIOS_TLS_H
#define BENCH_SCENARIOS_TLS_H

#include "bench/harness/server.h"

/* Make and free the key and the certificate. The harness's process does so, and every subject
 * inherits the same ones. */
void make_tls_identity(void);
void free_tls_identity(void);

/* As start_echo_server, for a server that speaks TLS, and whose clients will. */
server start_tls_server(const subject *self);

#endif
