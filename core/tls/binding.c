/* What a session is bound to.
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

static bool add_trusted(EVP_MD_CTX *digest, const X509_OBJECT *object)
{
    tl__digest fingerprint;
    const X509 *root = X509_OBJECT_get0_X509(object);
    const X509_CRL *revoked = X509_OBJECT_get0_X509_CRL(object);
    bool is_good = root ? X509_digest(root, EVP_sha256(), fingerprint.bytes, NULL)
                        : X509_CRL_digest(revoked, EVP_sha256(), fingerprint.bytes, NULL);
    return is_good && add(digest, &fingerprint, sizeof fingerprint);
}

bool tl__tls_digest_trust(tl__site *site)
{
    const X509_STORE *store = SSL_CTX_get_cert_store(site->context);
    const STACK_OF(X509_OBJECT) *objects = X509_STORE_get0_objects(store);
    const uint64_t settings[] = {X509_VERIFY_PARAM_get_flags(X509_STORE_get0_param(store)),
                                 (uintptr_t)X509_STORE_get_verify_cb(store)};
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool is_good = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL) &&
                   add(digest, settings, sizeof settings);
    for (int i = 0; is_good && i < sk_X509_OBJECT_num(objects); i++)
        is_good = add_trusted(digest, sk_X509_OBJECT_value(objects, i));
    is_good = is_good && EVP_DigestFinal_ex(digest, site->trust.bytes, NULL);
    EVP_MD_CTX_free(digest);
    return is_good;
}

bool tl__tls_has_own_store(SSL *ssl)
{
    X509_STORE *store = NULL;
#ifdef SSL_get0_verify_cert_store /* since 3.0.3 */
    (void)SSL_get0_verify_cert_store(ssl, &store);
#else
    (void)ssl;
#endif
    return store;
}

static bool add_settings(EVP_MD_CTX *digest, SSL *ssl)
{
    const X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    const uint64_t settings[] = {
        (uint64_t)SSL_get_verify_mode(ssl),
        (uint64_t)SSL_get_verify_depth(ssl),
        (uint64_t)SSL_get_security_level(ssl),
        (uintptr_t)SSL_get_verify_callback(ssl),
        X509_VERIFY_PARAM_get_flags(checks),
        X509_VERIFY_PARAM_get_hostflags(checks),
        (uint64_t)X509_VERIFY_PARAM_get_auth_level(checks),
        tl__tls_has_own_store(ssl),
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
                   add(digest, &stream->site->trust, sizeof stream->site->trust) &&
                   add_identity(digest, stream) &&
                   add_expected_names(digest, SSL_get0_param(ssl)) &&
                   EVP_DigestFinal_ex(digest, stream->binding.bytes, NULL) &&
                   SSL_set_session_id_context(ssl, stream->binding.bytes, sizeof stream->binding);
    EVP_MD_CTX_free(digest);
    return is_good ? 0 : -ENOMEM;
}
