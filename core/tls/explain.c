/* OpenSSL's errors, as sentences that a user can log. None quotes the peer. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/tls/tls.h"

#define NO_REASON "OpenSSL gave no reason"

int tl__tls_refuse(tl_tls_message *why, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (why)
        (void)vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
    return error;
}

const char *tl__tls_cause(void)
{
    const char *phrase = ERR_reason_error_string(ERR_peek_error());
    return phrase ? phrase : NO_REASON;
}

typedef struct {
    long code;
    const char *text;
} phrase;

static const char *look_up(const phrase *phrases, long code)
{
    while (phrases->text && phrases->code != code)
        phrases++;
    return phrases->text;
}

#define UNKNOWN_ISSUER "has an unknown issuer, or its chain is incomplete"

static const phrase certificate_faults[] = {
    {X509_V_ERR_CERT_HAS_EXPIRED, "has expired"},
    {X509_V_ERR_CERT_NOT_YET_VALID, "is not valid yet, or our clock is wrong"},
    {X509_V_ERR_CERT_REVOKED, "has been revoked"},
    {X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT, "has an unknown issuer: it is self-signed"},
    {X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN, "has an unknown issuer: its root is not trusted"},
    {X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT, UNKNOWN_ISSUER},
    {X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY, UNKNOWN_ISSUER},
    {X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE, UNKNOWN_ISSUER},
    {0},
};

static int explain_wrong_name(SSL *ssl, tl_tls_message *why)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    const char *host = X509_VERIFY_PARAM_get0_host(checks, 0);
    char *address = host ? NULL : X509_VERIFY_PARAM_get1_ip_asc(checks);
    const char *name = host ? host : address;
    (void)tl__tls_refuse(why, 0, "The peer's certificate has the wrong name: it is not for %s.",
                         name ? name : "its address");
    OPENSSL_free(address);
    return -EKEYREJECTED;
}

/* OpenSSL has the same code for a date anywhere in the chain. */
static bool is_issuers_date(SSL *ssl, long fault)
{
    const X509 *own = sk_X509_value(SSL_get0_verified_chain(ssl), 0);
    if (own && fault == X509_V_ERR_CERT_HAS_EXPIRED)
        return !has_passed(ssl, X509_get0_notAfter(own));
    return own && fault == X509_V_ERR_CERT_NOT_YET_VALID &&
           has_passed(ssl, X509_get0_notBefore(own));
}

static int explain_certificate(SSL *ssl, tl_tls_message *why)
{
    long fault = SSL_get_verify_result(ssl);
    if (fault == X509_V_ERR_HOSTNAME_MISMATCH || fault == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return explain_wrong_name(ssl, why);
    const char *text = look_up(certificate_faults, fault);
    if (!text)
        return tl__tls_refuse(why, -EKEYREJECTED, "The peer's certificate is not acceptable: %s.",
                              X509_verify_cert_error_string(fault));
    return tl__tls_refuse(why, -EKEYREJECTED, "The peer's certificate %s%s.",
                          is_issuers_date(ssl, fault) ? "has an intermediate or root that " : "",
                          text);
}

#define ALERT(name) (SSL_AD_REASON_OFFSET + SSL_AD_##name)
#define NO_VERSION "The peer has no version of TLS in common with us."
#define NO_PROTOCOL "The peer has no application protocol (ALPN) in common with us."

static const phrase protocol_faults[] = {
    {ALERT(BAD_CERTIFICATE), "The peer refused our certificate, perhaps for its name."},
    {ALERT(CERTIFICATE_EXPIRED),
     "The peer refused our certificate, because it or an issuer has expired."},
    {ALERT(CERTIFICATE_REQUIRED), "The peer requires a certificate, and we have none."},
    {ALERT(CERTIFICATE_REVOKED), "The peer refused our certificate, because it has been revoked."},
    {ALERT(CERTIFICATE_UNKNOWN), "The peer refused our certificate, and did not say why."},
    {ALERT(HANDSHAKE_FAILURE),
     "The peer refused the handshake. It may need a certificate, or another cipher."},
    {ALERT(NO_APPLICATION_PROTOCOL), NO_PROTOCOL},
    {ALERT(PROTOCOL_VERSION), NO_VERSION},
    {ALERT(UNKNOWN_CA), "The peer refused our certificate, because its issuer is unknown."},
    {ALERT(UNRECOGNIZED_NAME), "The peer serves no site under the name that we sent (SNI)."},
    {ALERT(UNSUPPORTED_CERTIFICATE), "The peer refused our certificate, for its type or purpose."},
    {SSL_R_CALLBACK_FAILED, "The peer's SNI is malformed, or changed during the handshake."},
    {SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC, "A record was damaged or forged on its way."},
    {SSL_R_NO_APPLICATION_PROTOCOL, NO_PROTOCOL},
    {SSL_R_NO_SHARED_CIPHER, "The peer has no cipher in common with us."},
    {SSL_R_UNSUPPORTED_PROTOCOL, NO_VERSION},
    {SSL_R_VERSION_TOO_LOW, NO_VERSION},
    {SSL_R_WRONG_VERSION_NUMBER, "The peer sent bytes that are not TLS."},
    {0},
};

/* What OpenSSL's queue holds. libcrypto's errors may come before the one that says what they meant
 * for the connection, and so may any that a callback of the user's has left. */
typedef struct {
    int reason;       /* the last of libssl's that has a sentence here, or 0 */
    const char *text; /* OpenSSL's phrase for the first of libssl's, or NULL */
    bool lacks_memory;
} findings;

static bool is_known(int reason)
{
    return reason == SSL_R_CERTIFICATE_VERIFY_FAILED ||
           reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE || look_up(protocol_faults, reason);
}

static findings take_errors(void)
{
    findings found = {0};
    for (unsigned long error; (error = ERR_get_error());) {
        found.lacks_memory |= ERR_GET_REASON(error) == ERR_R_MALLOC_FAILURE;
        if (ERR_GET_LIB(error) != ERR_LIB_SSL)
            continue;
        if (is_known(ERR_GET_REASON(error)))
            found.reason = ERR_GET_REASON(error);
        if (!found.text)
            found.text = ERR_reason_error_string(error);
    }
    return found;
}

int tl__tls_explain(const tl__stream *stream, tl_tls_message *why)
{
    findings found = take_errors();
    if (stream->own_error)
        return tl__tls_refuse(why, stream->own_error, "TLS cannot go on: %s.",
                              strerror(-stream->own_error));
    if (found.lacks_memory)
        return tl__tls_out_of_memory(why);
    if (found.reason == SSL_R_CERTIFICATE_VERIFY_FAILED)
        return explain_certificate(stream->ssl, why);
    if (found.reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE)
        return tl__tls_refuse(why, -EKEYREJECTED, "The peer has no certificate, and needs one.");
    if (found.reason)
        return tl__tls_refuse(why, -EPROTO, "%s", look_up(protocol_faults, found.reason));
    return tl__tls_refuse(why, -EPROTO, "TLS has failed: %s.", found.text ? found.text : NO_REASON);
}
