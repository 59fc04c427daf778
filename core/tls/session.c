/* Resuming sessions.
 *
 * A handshake that resumes verifies nothing. So a session must resume only where it would have
 * passed anyway: under the same name, and the same settings for verification. Otherwise a ticket
 * from a site that asks for no certificate would open one that does (CVE-2025-23419). A digest of
 * those is the session id context, which OpenSSL compares on both sides. */
#include <string.h>

#include "core/tls/tls.h"

_Static_assert(sizeof(tl__digest) <= SSL_MAX_SID_CTX_LENGTH, "a digest fits");

/* Each part follows its size, so that two cannot run together. */
static bool add(EVP_MD_CTX *digest, const void *data, size_t size)
{
    return EVP_DigestUpdate(digest, &size, sizeof size) && EVP_DigestUpdate(digest, data, size);
}

static bool add_text(EVP_MD_CTX *digest, const char *text)
{
    return add(digest, text, text ? strlen(text) : 0);
}

static bool add_settings(EVP_MD_CTX *digest, SSL *ssl)
{
    const X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    const uint64_t settings[] = {
        (uint64_t)SSL_get_verify_mode(ssl),    (uint64_t)SSL_get_verify_depth(ssl),
        (uint64_t)SSL_get_security_level(ssl), SSL_get_verify_callback(ssl) != NULL,
        X509_VERIFY_PARAM_get_flags(checks),   X509_VERIFY_PARAM_get_hostflags(checks),
    };
    return add(digest, settings, sizeof settings);
}

/* on_ssl may have changed whom the peer has to be. OpenSSL counts it an error to ask for an address
 * that has not been set. */
static bool add_expected_names(EVP_MD_CTX *digest, X509_VERIFY_PARAM *checks)
{
    (void)ERR_set_mark();
    char *address = X509_VERIFY_PARAM_get1_ip_asc(checks);
    (void)ERR_pop_to_mark();
    bool is_good =
        add_text(digest, address) && add_text(digest, X509_VERIFY_PARAM_get0_email(checks));
    OPENSSL_free(address);
    const char *host = NULL;
    for (int i = 0; is_good && (host = X509_VERIFY_PARAM_get0_host(checks, i)); i++)
        is_good = add_text(digest, host);
    return is_good;
}

/* Who we are, and whom a client asks for. A signature stands for its certificate. A server's SSL
 * is not asked, as it may choose another of its certificates between two hellos. */
static bool add_identity(EVP_MD_CTX *digest, const tl__stream *stream)
{
    const SSL *client = is_server(stream->site) ? NULL : stream->ssl;
    const X509 *own =
        client ? SSL_get_certificate(client) : SSL_CTX_get0_certificate(stream->site->context);
    const ASN1_BIT_STRING *signature = NULL;
    if (own)
        X509_get0_signature(&signature, NULL, own);
    return add(digest, own ? ASN1_STRING_get0_data(signature) : NULL,
               own ? (size_t)ASN1_STRING_length(signature) : 0) &&
           (!client || add_text(digest, SSL_get_servername(client, TLSEXT_NAMETYPE_host_name)));
}

int tl__tls_bind_session(tl__stream *stream, const char *name)
{
    SSL *ssl = stream->ssl;
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool is_good = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL) &&
                   add_text(digest, name) && add_settings(digest, ssl) &&
                   add(digest, &stream->site->roots, sizeof stream->site->roots) &&
                   add_identity(digest, stream) &&
                   add_expected_names(digest, SSL_get0_param(ssl)) &&
                   EVP_DigestFinal_ex(digest, stream->binding.bytes, NULL) &&
                   SSL_set_session_id_context(ssl, stream->binding.bytes, sizeof stream->binding);
    EVP_MD_CTX_free(digest);
    return is_good ? 0 : -ENOMEM;
}

/* It keeps a copy, since OpenSSL spoils the session of a connection that ends without close_notify.
 */
static int keep(SSL *ssl, SSL_SESSION *session)
{
    tl__config *config = ((const tl__stream *)SSL_get_app_data(ssl))->config;
    SSL_SESSION *copy = SSL_SESSION_is_resumable(session) ? SSL_SESSION_dup(session) : NULL;
    if (!copy)
        return 0;
    pthread_mutex_lock(&config->lock);
    SSL_SESSION *oldest = config->sessions[config->oldest_session];
    config->sessions[config->oldest_session] = copy;
    config->oldest_session = (config->oldest_session + 1) % TL__KEPT_SESSIONS;
    pthread_mutex_unlock(&config->lock);
    SSL_SESSION_free(oldest);
    return 0;
}

void tl__tls_keep_sessions(SSL_CTX *context)
{
    (void)SSL_CTX_set_session_cache_mode(context,
                                         SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
    SSL_CTX_sess_set_new_cb(context, keep);
}

static bool is_bound_to(const SSL_SESSION *session, const tl__digest *binding)
{
    unsigned size = 0;
    const unsigned char *context = SSL_SESSION_get0_id_context(session, &size);
    return size == sizeof *binding && memcmp(context, binding, size) == 0;
}

/* The newest that fits. A ticket of TLS 1.3 is for one use (RFC 8446, C.4), and its connection
 * brings another. A session of TLS 1.2 has to stay, as resuming it may bring none. */
static SSL_SESSION *take(tl__config *config, const tl__digest *binding)
{
    for (size_t i = TL__KEPT_SESSIONS; i--;) {
        SSL_SESSION **slot = &config->sessions[(config->oldest_session + i) % TL__KEPT_SESSIONS];
        SSL_SESSION *session = *slot;
        if (!session || !is_bound_to(session, binding))
            continue;
        if (SSL_SESSION_get_protocol_version(session) < TLS1_3_VERSION)
            return SSL_SESSION_dup(session);
        *slot = NULL;
        return session;
    }
    return NULL;
}

void tl__tls_offer_session(tl__stream *stream)
{
    if (SSL_get_session(stream->ssl)) /* from on_ssl */
        return;
    pthread_mutex_lock(&stream->config->lock);
    SSL_SESSION *session = take(stream->config, &stream->binding);
    pthread_mutex_unlock(&stream->config->lock);
    if (session)
        (void)SSL_set_session(stream->ssl, session);
    SSL_SESSION_free(session);
}
