/* From the user's options to an SSL_CTX for each site. */
#include <stdlib.h>
#include <string.h>

#include "core/tls/tls.h"

enum {
    FLAGS = TL_TLS_SERVER | TL_TLS_NO_VERIFY | TL_TLS_OPTIONAL_CLIENT_CERTIFICATE |
            TL_TLS_ALLOW_TRUNCATION,
    MOST_SITES = 10000,
};

static const char *server_mistake(const tl_tls_opts *opts)
{
    if (!is_present(&opts->certificate))
        return "A TLS server needs a certificate.";
    if (opts->flags & TL_TLS_NO_VERIFY)
        return "TL_TLS_NO_VERIFY is for a client, not for a server.";
    if (opts->flags & TL_TLS_OPTIONAL_CLIENT_CERTIFICATE && !is_present(&opts->roots))
        return "A server needs roots to verify its clients' certificates against.";
    return NULL;
}

static const char *client_mistake(const tl_tls_opts *opts)
{
    if (opts->flags & TL_TLS_OPTIONAL_CLIENT_CERTIFICATE || opts->next)
        return "TL_TLS_OPTIONAL_CLIENT_CERTIFICATE and further sites are for a server.";
    if (opts->flags & TL_TLS_NO_VERIFY && is_present(&opts->roots))
        return "With TL_TLS_NO_VERIFY, the roots would be ignored.";
    if (is_present(&opts->key) && !is_present(&opts->certificate))
        return "A key was given without its certificate.";
    return NULL;
}

static int read_opts(const tl_tls_opts *opts, tl_tls_opts *out, tl_tls_message *why)
{
    int error = tl_opts_read(out, sizeof *out, opts);
    if (error || out->flags & ~(uint64_t)FLAGS)
        return tl__tls_refuse(why, error ? error : -EINVAL,
                              "The TLS options do not come from their maker, or are newer than "
                              "this library.");
    const char *mistake = out->flags & TL_TLS_SERVER ? server_mistake(out) : client_mistake(out);
    return mistake ? tl__tls_refuse(why, -EINVAL, "%s", mistake) : 0;
}

static int verify_mode(const tl_tls_opts *opts)
{
    if (!(opts->flags & TL_TLS_SERVER))
        return opts->flags & TL_TLS_NO_VERIFY ? SSL_VERIFY_NONE : SSL_VERIFY_PEER;
    if (!is_present(&opts->roots))
        return SSL_VERIFY_NONE;
    return opts->flags & TL_TLS_OPTIONAL_CLIENT_CERTIFICATE
               ? SSL_VERIFY_PEER
               : SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
}

/* The system's openssl.cnf may ask for a later version, and is then obeyed. */
static void set_defaults(SSL_CTX *context, const tl_tls_opts *opts)
{
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        (void)SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    (void)SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    (void)SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_verify(context, verify_mode(opts), NULL);
    if (opts->flags & TL_TLS_SERVER) {
        tl__tls_check_tickets(context);
        tl__tls_choose_sites(context);
    } else {
        tl__tls_keep_sessions(context);
    }
}

static int load_files(tl__site *site, const tl_tls_opts *opts, tl_tls_message *why)
{
    int error =
        is_present(&opts->certificate) ? tl__tls_load_identity(site->context, opts, why) : 0;
    if (error || verify_mode(opts) == SSL_VERIFY_NONE)
        return error;
    if (is_present(&opts->roots))
        return tl__tls_load_roots(site->context, opts, why);
    return SSL_CTX_set_default_verify_paths(site->context) ? 0 : tl__tls_out_of_memory(why);
}

static int init_site(tl__site *site, const tl_tls_opts *opts, tl_tls_message *why)
{
    *site = (tl__site){
        .flags = opts->flags, .on_ssl = opts->on_ssl, .on_drop = opts->on_drop, .arg = opts->arg};
    site->context = SSL_CTX_new(is_server(site) ? TLS_server_method() : TLS_client_method());
    if (!site->context)
        return tl__tls_refuse(why, -ENOMEM, "OpenSSL cannot start: %s.", tl__tls_cause());
    set_defaults(site->context, opts);
    int error = opts->name ? tl__tls_set_name(site, opts->name, why) : 0;
    if (!error && opts->alpn)
        error = tl__tls_set_protocols(site, opts->alpn, why);
    if (error || (error = load_files(site, opts, why)))
        return error;
    error = opts->on_context ? opts->on_context(opts->arg, site->context) : 0;
    if (error < 0)
        return tl__tls_refuse(why, error, "on_context failed: %s.", strerror(-error));
    return tl__tls_digest_trust(site) ? 0 : tl__tls_out_of_memory(why);
}

/* Checks all of the options before any file is read. */
static int count_sites(const tl_tls_opts *opts, size_t *count, tl_tls_message *why)
{
    tl_tls_opts full;
    for (*count = 1;; opts = full.next, ++*count) {
        int error = read_opts(opts, &full, why);
        if (error)
            return error;
        if (*count > 1 && !(full.flags & TL_TLS_SERVER))
            return tl__tls_refuse(why, -EINVAL, "A server's further sites must be servers too.");
        if (!full.next)
            return 0;
        if (*count == MOST_SITES)
            return tl__tls_refuse(why, -EINVAL, "There are more than %d sites.", MOST_SITES);
    }
}

static int check_name_is_new(const tl__config *config, const tl__site *site, tl_tls_message *why)
{
    for (const tl__site *other = config->sites; site->name && other < site; other++)
        if (other->name && strcmp(other->name, site->name) == 0)
            return tl__tls_refuse(why, -EINVAL, "Two sites have the name %s.", site->name);
    return 0;
}

static int init_sites(tl__config *config, const tl_tls_opts *opts, tl_tls_message *why)
{
    tl_tls_opts full;
    for (; opts; opts = full.next) {
        int error = read_opts(opts, &full, why);
        if (error)
            return error;
        tl__site *site = &config->sites[config->site_count++];
        if ((error = init_site(site, &full, why)) || (error = check_name_is_new(config, site, why)))
            return error;
    }
    return 0;
}

int tl__tls_config_new(const tl_tls_opts *opts, tl__config **out, tl_tls_message *why)
{
    size_t count = 0;
    int error = count_sites(opts, &count, why);
    if (error)
        return error;
    tl__config *config = malloc(sizeof *config + count * sizeof config->sites[0]);
    if (!config)
        return tl__tls_out_of_memory(why);
    ERR_clear_error();
    *config = (tl__config){.refs = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    config->bio_method = tl__tls_bio_method();
    error = config->bio_method ? init_sites(config, opts, why) : tl__tls_out_of_memory(why);
    ERR_clear_error();
    if (error)
        tl__tls_config_release(config);
    else
        *out = config;
    return error;
}

void tl__tls_config_release(tl__config *config)
{
    if (atomic_fetch_sub(&config->refs, 1) > 1)
        return;
    for (size_t i = 0; i < TL__KEPT_SESSIONS; i++)
        SSL_SESSION_free(config->sessions[i]);
    for (tl__site *site = config->sites; site < config->sites + config->site_count; site++) {
        SSL_CTX_free(site->context);
        free(site->name);
        free(site->protocols);
        if (site->on_drop && config->owns_args)
            site->on_drop(site->arg);
    }
    BIO_meth_free(config->bio_method);
    pthread_mutex_destroy(&config->lock);
    free(config);
}
