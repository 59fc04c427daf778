/* TLS for the client. It never offers a session, so every handshake is a full one. It fails unless
 * the server has the common certificate, sends its tickets and answers a close_notify. */
#ifndef BENCH_SCENARIOS_TLS_CLIENT_H
#define BENCH_SCENARIOS_TLS_CLIENT_H

#include "bench/scenarios/client.h"

extern const client_layer tls_layer;

#endif
