/* Resuming sessions.
 *
 * A handshake that resumes verifies nothing. So a session must resume only where it would have
 * passed anyway: under the same name, and the same settings for verification. Otherwise a ticket
 * from a site that asks for no certificate would open one that does (CVE-2025-23419). A digest of
 * those is the session id context, which OpenSSL compares on both sides. */
#include <string.h>

#include "core/tls/tls.h"

_Static_assert(sizeof(tl__digest) <= SSL_MAX_SID_CTX_LENGTH, "a digest fits");

int tl__tls_bind_session(tl__stream *stream, const char *name)
{
    SSL *ssl = stream->ssl;
    const X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    struct {
        uint64_t mode, depth, flags, host_flags, has_callback;
        tl__digest roots;
        char name[TL__LONGEST_NAME + 1];
    } settings = {
        .mode = (uint64_t)SSL_get_verify_mode(ssl),
        .depth = (uint64_t)SSL_get_verify_depth(ssl),
        .flags = X509_VERIFY_PARAM_get_flags(checks),
        .host_flags = X509_VERIFY_PARAM_get_hostflags(checks),
        .has_callback = SSL_get_verify_callback(ssl) != NULL,
        .roots = stream->site->roots,
    };
    memcpy(settings.name, name, strlen(name));
    return SHA256((const unsigned char *)&settings, sizeof settings, stream->binding.bytes) &&
                   SSL_set_session_id_context(ssl, stream->binding.bytes, sizeof stream->binding)
               ? 0
               : -ENOMEM;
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
