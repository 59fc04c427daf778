/* Host names: the one that a client verifies and sends, and the site that it picks on a server. */
#include <string.h>

#include <openssl/x509v3.h>

#include "core/tls/tls.h"

typedef struct {
    char text[TL__LONGEST_NAME + 1];
} host_name;

/* In lower case, and without a final dot or an IPv6 address's brackets, which neither SNI nor a
 * certificate has. To OpenSSL a dot in front would mean any subdomain. */
static bool normalise(const char *text, size_t size, host_name *out)
{
    if (size > 2 && text[0] == '[' && text[size - 1] == ']')
        text++, size -= 2;
    size -= size && text[size - 1] == '.';
    if (size > TL__LONGEST_NAME || memchr(text, '\0', size) || (size && text[0] == '.'))
        return false;
    for (size_t i = 0; i < size; i++)
        out->text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    out->text[size] = '\0';
    return true;
}

int tl__tls_set_name(tl__site *site, const char *name, tl_tls_message *why)
{
    host_name host;
    if (!normalise(name, strlen(name), &host) || (is_server(site) && !host.text[0]))
        return tl__tls_refuse(why, -EINVAL, "The name is empty, too long, or begins with a dot.");
    if (strchr(host.text, '*'))
        return tl__tls_refuse(why, -EINVAL,
                              "The name is a wildcard, which only a certificate may have.");
    return (site->name = strdup(host.text)) ? 0 : tl__tls_out_of_memory(why);
}

static int call_on_ssl(const tl__stream *stream)
{
    int error = stream->site->on_ssl ? stream->site->on_ssl(stream->site->arg, stream->ssl) : 0;
    if (error == -EAGAIN) /* which would mean that the handshake goes on */
        return -ECANCELED;
    return error < 0 ? error : 0;
}

/* An IP address is verified, but RFC 6066 forbids it as SNI. */
static bool expect_name(SSL *ssl, char *name)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(name);
    bool is_set = address ? X509_VERIFY_PARAM_set1_ip(checks, ASN1_STRING_get0_data(address),
                                                      (size_t)ASN1_STRING_length(address))
                          : X509_VERIFY_PARAM_set1_host(checks, name, 0) &&
                                SSL_set_tlsext_host_name(ssl, name);
    ASN1_OCTET_STRING_free(address);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_VERIFY_PARAM_get_hostflags(checks) |
                                                X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return is_set;
}

int tl__tls_start_client(tl__stream *stream, const char *name)
{
    host_name host = {""};
    name = stream->site->name ? stream->site->name : name;
    if (name && !normalise(name, strlen(name), &host))
        return -EINVAL;
    if (!host.text[0] && !(stream->site->flags & TL_TLS_NO_VERIFY))
        return -EDESTADDRREQ;
    int error = !host.text[0] || expect_name(stream->ssl, host.text) ? 0 : -ENOMEM;
    if (error || (error = call_on_ssl(stream)) || (error = tl__tls_bind_session(stream, host.text)))
        return error;
    tl__tls_offer_session(stream);
    return 0;
}

/* The extension is a list of one name: the list's length, a type, the name's length and its bytes.
 * OpenSSL checks those numbers later, but by then it has chosen a session. */
static bool read_sni(SSL *ssl, host_name *out)
{
    enum {
        HEADER_SIZE = 5
    };
    const unsigned char *bytes = NULL;
    size_t size = 0;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &bytes, &size))
        return normalise("", 0, out);
    return size > HEADER_SIZE &&
           normalise((const char *)bytes + HEADER_SIZE, size - HEADER_SIZE, out);
}

static const tl__site *find_by_name(const tl__config *config, const char *name)
{
    for (const tl__site *site = config->sites; site < config->sites + config->site_count; site++)
        if (site->name && strcmp(site->name, name) == 0)
            return site;
    return NULL;
}

/* It rises from asking for no certificate, through asking, to requiring one. */
static int strictness(const tl__site *site)
{
    return SSL_CTX_get_verify_mode(site->context) &
           (SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT);
}

/* The strictest wins, so that an open site cannot let clients in under a closed one's name. */
static const tl__site *find_by_certificate(const tl__config *config, const char *name,
                                           unsigned flags)
{
    const tl__site *best = NULL;
    for (const tl__site *site = config->sites; site < config->sites + config->site_count; site++)
        if (!site->name && (!best || strictness(site) > strictness(best)) &&
            X509_check_host(SSL_CTX_get0_certificate(site->context), name, 0, flags, NULL) == 1)
            best = site;
    return best;
}

static const tl__site *choose_site(const tl__config *config, const char *name)
{
    if (config->site_count == 1 || !name[0])
        return config->sites;
    const tl__site *site = find_by_name(config, name);
    if (!site)
        site = find_by_certificate(config, name, X509_CHECK_FLAG_NO_WILDCARDS);
    if (!site)
        site = find_by_certificate(config, name, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return site ? site : config->sites;
}

/* What OpenSSL does for an SSL that has no verify callback. */
static int ask_store(int is_good, X509_STORE_CTX *check)
{
    X509_STORE_CTX_verify_cb callback = X509_STORE_get_verify_cb(X509_STORE_CTX_get0_store(check));
    return callback ? callback(is_good, check) : is_good;
}

/* OpenSSL takes NULL to mean that a callback stays, and merges parameters unless told otherwise. */
static bool replace_verification(SSL *ssl, SSL_CTX *context)
{
    SSL_verify_cb callback = SSL_CTX_get_verify_callback(context);
    if (!callback && SSL_get_verify_callback(ssl))
        callback = ask_store;
    SSL_set_verify(ssl, SSL_CTX_get_verify_mode(context), callback);
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    return X509_VERIFY_PARAM_set_inh_flags(checks,
                                           X509_VP_FLAG_OVERWRITE | X509_VP_FLAG_RESET_FLAGS) &&
           SSL_set1_param(ssl, SSL_CTX_get0_param(context)) &&
           X509_VERIFY_PARAM_set_inh_flags(checks, 0);
}

/* An SSL has copied these from the first site, and SSL_set_SSL_CTX alone would leave them so. */
static bool move_to_site(tl__stream *stream, const tl__site *site)
{
    SSL *ssl = stream->ssl;
    SSL_CTX *context = site->context;
    stream->site = site;
    (void)SSL_clear_options(ssl, SSL_get_options(ssl));
    (void)SSL_set_options(ssl, SSL_CTX_get_options(context));
    return SSL_set_SSL_CTX(ssl, context) &&
           SSL_set_min_proto_version(ssl, SSL_CTX_get_min_proto_version(context)) &&
           SSL_set_max_proto_version(ssl, SSL_CTX_get_max_proto_version(context)) &&
           SSL_set_num_tickets(ssl, SSL_CTX_get_num_tickets(context)) &&
           replace_verification(ssl, context);
}

static int greet(tl__stream *stream, const char *name)
{
    const tl__site *site = choose_site(stream->config, name);
    int error = site == stream->site || move_to_site(stream, site) ? 0 : -ENOMEM;
    if (error || (error = call_on_ssl(stream)))
        return error;
    /* Tickets wait for the first output. Sent at once, they would draw a reset from a client that
     * only writes and closes, and that would cost us its last bytes. */
    size_t tickets = SSL_get_num_tickets(stream->ssl);
    stream->tickets_owed = tickets < UINT8_MAX ? (uint8_t)tickets : UINT8_MAX;
    (void)SSL_set_num_tickets(stream->ssl, 0);
    return 0;
}

/* After a HelloRetryRequest there is a second ClientHello, which must not ask for another site. */
static int on_client_hello(SSL *ssl, int *alert, void *arg)
{
    (void)arg;
    tl__stream *stream = SSL_get_app_data(ssl);
    tl__digest before = stream->binding;
    bool is_second = stream->has_heard_hello;
    host_name name;
    stream->has_heard_hello = true;
    *alert = SSL_AD_ILLEGAL_PARAMETER;
    if (!read_sni(ssl, &name))
        return SSL_CLIENT_HELLO_ERROR;
    int error = is_second ? 0 : greet(stream, name.text);
    stream->own_error = error ? error : tl__tls_bind_session(stream, name.text);
    if (stream->own_error) {
        *alert = SSL_AD_INTERNAL_ERROR;
        return SSL_CLIENT_HELLO_ERROR;
    }
    return !is_second || memcmp(&before, &stream->binding, sizeof before) == 0
               ? SSL_CLIENT_HELLO_SUCCESS
               : SSL_CLIENT_HELLO_ERROR;
}

/* Without this, SSL_get_servername would lose the name when TLS 1.2 resumes. */
static int accept_name(SSL *ssl, int *alert, void *arg)
{
    (void)ssl, (void)alert, (void)arg;
    return SSL_TLSEXT_ERR_OK;
}

void tl__tls_choose_sites(SSL_CTX *context)
{
    SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);
    (void)SSL_CTX_set_tlsext_servername_callback(context, accept_name);
}
