/* Which sessions resume: a server's check of a ticket, and a client's store of them.
 *
 * Each resumption brings a fresh ticket, so a peer could go on for ever on a certificate that has
 * expired. A session therefore carries the expiry of its chain, and its successors inherit that. */
#include <string.h>

#include "core/tls/tls.h"

static bool note_expiry(const SSL *ssl, SSL_SESSION *session)
{
    const STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);
    const ASN1_TIME *earliest = NULL;
    for (int i = 0; i < sk_X509_num(chain); i++) {
        const ASN1_TIME *expiry = X509_get0_notAfter(sk_X509_value(chain, i));
        if (!earliest || ASN1_TIME_compare(expiry, earliest) < 0)
            earliest = expiry;
    }
    if (!earliest) /* it has resumed, or the peer has no certificate */
        return true;
    unsigned char *bytes = NULL;
    int size = i2d_ASN1_TIME(earliest, &bytes);
    bool is_noted = size > 0 && SSL_SESSION_set1_ticket_appdata(session, bytes, (size_t)size);
    OPENSSL_free(bytes);
    return is_noted;
}

static bool has_expired(SSL *ssl, SSL_SESSION *session)
{
    void *note = NULL;
    size_t size = 0;
    (void)SSL_SESSION_get0_ticket_appdata(session, &note, &size);
    if (!size)
        return false;
    const unsigned char *bytes = note;
    ASN1_TIME *expiry = d2i_ASN1_TIME(NULL, &bytes, (long)size);
    bool is_over = !expiry || has_passed(ssl, expiry);
    ASN1_TIME_free(expiry);
    return is_over;
}

/* Nothing identifies a store that may differ for each connection, so no binding can cover it. */
static bool may_resume(SSL *ssl, SSL_SESSION *session)
{
    return !tl__tls_has_own_store(ssl) && !has_expired(ssl, session);
}

static int on_new_ticket(SSL *ssl, void *arg)
{
    (void)arg;
    return note_expiry(ssl, SSL_get_session(ssl));
}

static SSL_TICKET_RETURN on_ticket(SSL *ssl, SSL_SESSION *session, const unsigned char *key_name,
                                   size_t key_name_size, SSL_TICKET_STATUS status, void *arg)
{
    (void)key_name, (void)key_name_size, (void)arg;
    bool is_ours = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    if (!is_ours || !may_resume(ssl, session))
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

/* Tickets resume a session at no cost in memory, so there is no cache. */
void tl__tls_check_tickets(SSL_CTX *context)
{
    (void)SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    (void)SSL_CTX_set_session_ticket_cb(context, on_new_ticket, on_ticket, NULL);
}

/* It keeps a copy, since OpenSSL spoils the session of a connection that ends without close_notify.
 */
static int keep(SSL *ssl, SSL_SESSION *session)
{
    tl__config *config = ((const tl__stream *)SSL_get_app_data(ssl))->config;
    bool is_good = SSL_SESSION_is_resumable(session) && note_expiry(ssl, session);
    SSL_SESSION *copy = is_good ? SSL_SESSION_dup(session) : NULL;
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
    SSL_SESSION *given = SSL_get_session(stream->ssl); /* by on_ssl */
    if (given && is_bound_to(given, &stream->binding) && may_resume(stream->ssl, given))
        return;
    if (given)
        (void)SSL_set_session(stream->ssl, NULL);
    pthread_mutex_lock(&stream->config->lock);
    SSL_SESSION *session = take(stream->config, &stream->binding);
    pthread_mutex_unlock(&stream->config->lock);
    if (session && may_resume(stream->ssl, session))
        (void)SSL_set_session(stream->ssl, session);
    SSL_SESSION_free(session);
}
