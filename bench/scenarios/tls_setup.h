/* The key and the parameters that all servers of `tls` and their client have in common. */
#ifndef BENCH_SCENARIOS_TLS_SETUP_H
#define BENCH_SCENARIOS_TLS_SETUP_H

#include <openssl/ssl.h>

#include "tests/tls/certificates.h"

enum {
    SESSION_TICKETS = 2 /* OpenSSL's default */
};

const certificate *tls_identity(void);

/* Allows one version, one cipher and one group, and sets the number of tickets. */
void fix_tls_parameters(SSL_CTX *context);

/* A context with those parameters; and one for a peer's server, which also has the key. */
SSL_CTX *new_tls_context(const SSL_METHOD *method);
SSL_CTX *new_peer_tls_context(void);

/* Fails, with OpenSSL's reason, unless `step` has succeeded. */
void require_tls(bool has_succeeded, const char *step);

#endif
