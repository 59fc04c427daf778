#include "bench/scenarios/tls_setup.h"

#include <openssl/err.h>

#include "bench/scenarios/tls.h"

static certificate identity;

void make_tls_identity(void)
{
    identity =
        make_certificate((certificate_plan){.subject = "localhost", .names = "DNS:localhost"});
}

void free_tls_identity(void)
{
    free_certificate(&identity);
}

const certificate *tls_identity(void)
{
    return &identity;
}

void require_tls(bool has_succeeded, const char *step)
{
    if (has_succeeded)
        return;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    fail("%s failed: %s", step, reason ? reason : "OpenSSL gives no reason");
}

void fix_tls_parameters(SSL_CTX *context)
{
    require_tls(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
                    SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
                    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
                    SSL_CTX_set1_groups_list(context, "X25519") &&
                    SSL_CTX_set_num_tickets(context, SESSION_TICKETS),
                "setting the parameters of TLS");
}

SSL_CTX *new_tls_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    require_tls(context != NULL, "SSL_CTX_new");
    fix_tls_parameters(context);
    return context;
}

/* Like thinloop, a peer caches no sessions, builds no chain for each handshake, and gives up its
 * buffers when they are empty. */
SSL_CTX *new_peer_tls_context(void)
{
    SSL_CTX *context = new_tls_context(TLS_server_method());
    (void)SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    (void)SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_RELEASE_BUFFERS);
    require_tls(SSL_CTX_use_certificate(context, identity.x509) &&
                    SSL_CTX_use_PrivateKey(context, identity.key),
                "loading the key");
    return context;
}
