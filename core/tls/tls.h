/* The inside of libthinloop-tls.
 *
 * A tl_tls is a filter and its current configuration. Each connection holds on to the configuration
 * that it began with, so replacing that disturbs none. OpenSSL never sees the socket: its BIO reads
 * the filter's input and writes to the wire. */
#ifndef THINLOOP_CORE_TLS_TLS_H
#define THINLOOP_CORE_TLS_TLS_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

#include <thinloop/tls.h>

enum {
    TL__LONGEST_NAME = 255,
    TL__KEPT_SESSIONS = 64,
};

typedef struct {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
} tl__digest;

/* What one tl_tls_opts has become. */
typedef struct {
    SSL_CTX *context;
    uint64_t flags;
    tl__digest trust; /* of its roots and revocation lists */
    char *name;       /* NULL if none was given */
    char *protocols;  /* for ALPN, each with its '\0', and then an empty one */
    tl_tls_ssl_fn *on_ssl;
    tl_tls_drop_fn *on_drop;
    void *arg;
} tl__site;

typedef struct {
    atomic_size_t refs;
    bool owns_args; /* once the call that made it has succeeded */
    BIO_METHOD *bio_method;
    pthread_mutex_t lock;                     /* over the next two */
    SSL_SESSION *sessions[TL__KEPT_SESSIONS]; /* a client's, in a ring */
    size_t oldest_session;
    size_t site_count;
    tl__site sites[];
} tl__config;

/* A connection's state. It is its SSL's app data and its BIO's data. */
typedef struct {
    SSL *ssl;
    tl__config *config;
    const tl__site *site;
    tl_wire *wire; /* during a call of the filter's */
    char *why;
    tl__digest binding; /* its session id context */
    int error;          /* once it has failed */
    int own_error;      /* from a callback of ours, which is why OpenSSL then fails */
    uint8_t tickets_owed;
    bool may_hold_buffers; /* that SSL_MODE_RELEASE_BUFFERS does not see to */
    bool needs_input;      /* OpenSSL has asked for more than the wire had, in this call */
    bool has_heard_peer;
    bool has_heard_hello;
} tl__stream;

static inline bool is_server(const tl__site *site)
{
    return site->flags & TL_TLS_SERVER;
}

/* Whether a moment has come, by the clock that `ssl` verifies with; or it cannot be read. */
static inline bool has_passed(SSL *ssl, const ASN1_TIME *moment)
{
    const X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    time_t now = X509_VERIFY_PARAM_get_time(checks);
    bool is_fixed = X509_VERIFY_PARAM_get_flags(checks) & X509_V_FLAG_USE_CHECK_TIME;
    return X509_cmp_time(moment, is_fixed ? &now : NULL) <= 0;
}

/* explain.c */

/* Writes a sentence unless `why` is NULL, and returns `error`. */
__attribute__((format(printf, 3, 4))) int tl__tls_refuse(tl_tls_message *why, int error,
                                                         const char *format, ...);

static inline int tl__tls_out_of_memory(tl_tls_message *why)
{
    return tl__tls_refuse(why, -ENOMEM, "There is not enough memory for TLS.");
}

/* A phrase for the oldest error in OpenSSL's queue, which is the cause of the rest. */
const char *tl__tls_cause(void);

/* Says why a call on the stream's SSL has failed, and returns the connection's reason. */
int tl__tls_explain(const tl__stream *stream, tl_tls_message *why);

/* pem.c */

static inline bool is_present(const tl_pem *pem)
{
    return pem->path || pem->text;
}

/* Give a context its certificate, chain and key; and its roots. */
int tl__tls_load_identity(SSL_CTX *context, const tl_tls_opts *opts, tl_tls_message *why);
int tl__tls_load_roots(SSL_CTX *context, const tl_tls_opts *opts, tl_tls_message *why);

/* config.c */

int tl__tls_config_new(const tl_tls_opts *opts, tl__config **out, tl_tls_message *why);
void tl__tls_config_release(tl__config *config);

/* alpn.c */

/* Sets a site up to offer, or to choose among, the protocols of a list with commas. */
int tl__tls_set_protocols(tl__site *site, const char *list, tl_tls_message *why);

/* The site's own copy of the protocol that has been chosen, or NULL. */
const char *tl__tls_protocol(const tl__stream *stream);

/* binding.c */

/* Sets a site's `trust`, once its context is complete. */
bool tl__tls_digest_trust(tl__site *site);

/* Whether `ssl` verifies against another store than its context's usual one. */
bool tl__tls_has_own_store(SSL *ssl);

/* Ties the stream's sessions to a name, to our certificate and to its settings for verification. */
int tl__tls_bind_session(tl__stream *stream, const char *name);

/* session.c */

/* Has a server's context refuse the tickets that are no longer good. */
void tl__tls_check_tickets(SSL_CTX *context);

/* Has a client's context keep its sessions; and offers one of those, if any fits the stream. */
void tl__tls_keep_sessions(SSL_CTX *context);
void tl__tls_offer_session(tl__stream *stream);

/* names.c */

/* Gives a site the name that its client expects, or under which its server is chosen. */
int tl__tls_set_name(tl__site *site, const char *name, tl_tls_message *why);

/* Sets up a client's stream to verify `name`, which may be NULL. */
int tl__tls_start_client(tl__stream *stream, const char *name);

/* Has a server's context choose each stream's site by its SNI. */
void tl__tls_choose_sites(SSL_CTX *context);

/* stream.c */

BIO_METHOD *tl__tls_bio_method(void);

/* The filter's functions. The first takes over a reference to `config`, even if it fails. */
int tl__tls_open(tl__stream *stream, tl__config *config, const char *name);
tl_filter_step_fn tl__tls_handshake, tl__tls_farewell;
tl_filter_read_fn tl__tls_read;
tl_filter_write_fn tl__tls_write;
tl_filter_drop_fn tl__tls_close;

#endif
