/* TLS for connections, as a filter built on OpenSSL 3.
 *
 * These functions are in a separate library, libthinloop-tls. Make a tl_tls, and put its filter in
 * the options of your connections:
 *
 *     tl_tls_opts opts = tl_tls_server_make("chain.pem", "key.pem");
 *     if (tl_tls_new(&opts, &tls, &why))
 *         fprintf(stderr, "%s\n", why.text);
 *     conn_opts.filter = tl_tls_filter(tls);
 *
 * The filter supports TLS 1.2 and later. A TLS connection can close for any reason that an ordinary
 * connection can, or for one of the following, and tl_conn_why describes the cause:
 *
 *     -EKEYREJECTED    The peer's certificate was not accepted, or the peer had none.
 *     -ECONNABORTED    The stream ended without the peer's close_notify.
 *     -EPROTO          The peer refused the connection, violated the protocol or does not use TLS.
 *
 * Functions that do not take a tl_ctx may be called from any thread. */
#ifndef THINLOOP_TLS_H
#define THINLOOP_TLS_H

#include <thinloop/filter.h>

TL_BEGIN_DECLS_

/* These are OpenSSL's SSL and SSL_CTX. */
struct ssl_st;
struct ssl_ctx_st;

/* The certificates, settings and sessions of a TLS server or client. */
typedef struct tl_tls tl_tls;

/* PEM text of at most TL_PEM_LIMIT bytes, in a file or in memory. A zeroed tl_pem means that the
 * text is absent. */
typedef struct {
    const char *path;
    const char *text;
    size_t size;
} tl_pem;

/* The maximum size of a PEM text, in bytes. */
#define TL_PEM_LIMIT (4u * 1024u * 1024u)

/* Returns a tl_pem that refers to a file.
 *
 * If `path` is NULL, the tl_pem is absent. */
static inline tl_pem tl_pem_file(const char *path)
{
    tl_pem pem = TL_ZERO_;
    pem.path = path;
    return pem;
}

/* Returns a tl_pem that refers to text in memory.
 *
 * The tl_pem is never absent. If `text` is NULL, it is an empty text, which tl_tls_new and
 * tl_tls_replace refuse. */
static inline tl_pem tl_pem_memory(const char *text, size_t size)
{
    tl_pem pem = TL_ZERO_;
    pem.text = text ? text : "";
    pem.size = text ? size : 0;
    return pem;
}

/* A TLS flag that makes this side the server in the handshake, whichever side connected. */
#define TL_TLS_SERVER 0x1u

/* A TLS flag that makes a client accept any certificate, for any name. Anyone who can intercept the
 * traffic can then read and change it. */
#define TL_TLS_NO_VERIFY 0x2u

/* A TLS flag that makes a server with `roots` also admit clients that have no certificate. A client
 * that does present a certificate is still verified. */
#define TL_TLS_OPTIONAL_CLIENT_CERTIFICATE 0x4u

/* A TLS flag that reports a FIN between two records through on_end, even without close_notify. It
 * is safe only if your protocol marks the end of each message itself. */
#define TL_TLS_ALLOW_TRUNCATION 0x8u

/* A callback that customises a new SSL_CTX before it is used. If it returns a negative errno,
 * tl_tls_new or tl_tls_replace fails.
 *
 * Do not change the session id context, or the callbacks for ClientHello, new sessions and ticket
 * data. OpenSSL takes a server's groups, ticket keys and session timeout from the server's first
 * site, whichever site a client selects. */
typedef int tl_tls_context_fn(void *arg, struct ssl_ctx_st *context);

/* A callback that customises a connection's SSL before its handshake. On a server, it runs after
 * the site has been selected. It runs on the connection's thread, so with a pool it may run on
 * several threads at once. It must not call the loop.
 *
 * If it returns a negative errno, the connection fails with that error, except that -EAGAIN becomes
 * -ECANCELED. Do not change the BIOs, the session id context or the app data. */
typedef int tl_tls_ssl_fn(void *arg, struct ssl_st *ssl);

/* A callback which reports that the last connection with these options has gone and that no more
 * will be made, so `arg` may be freed. It may run on any thread. It is not called if the options
 * were refused. */
typedef void tl_tls_drop_fn(void *arg);

/* Options for a tl_tls. The call that takes the options reads the files and copies the text. */
typedef struct tl_tls_opts {
    size_t struct_size;
    tl_pem certificate;   /* this side's certificate and its chain; optional for a client */
    tl_pem key;           /* the private key; if absent, it is read from `certificate` */
    const char *password; /* the password of an encrypted key */
    /* The certificates to trust. A client uses them instead of the system's roots. A server that
     * has roots requires a certificate from each client. */
    tl_pem roots;
    /* On a client, this name is verified and sent as SNI instead of the host that the client
     * connects to. On a server, this SNI selects the site, instead of the names in the site's
     * certificate. */
    const char *name;
    const char *alpn; /* protocols in order of preference, as in "h2,http/1.1" */
    uint64_t flags;   /* TL_TLS_ flags */
    /* On a server, this points to the options of another site, which has its own settings.
     *
     * A client's SNI is matched first against each site's `name`, then against the exact names in
     * the sites' certificates, and then against their wildcards. If nothing matches, the first site
     * is used. If several certificates match equally well, the site that is strictest about client
     * certificates is used, and the earliest such site wins a tie. */
    const struct tl_tls_opts *next;
    tl_tls_context_fn *on_context; /* optional */
    tl_tls_ssl_fn *on_ssl;         /* optional */
    tl_tls_drop_fn *on_drop;       /* optional */
    void *arg;                     /* passed to on_context, on_ssl and on_drop */
} tl_tls_opts;

/* Returns options for a TLS server whose certificate and key are in files.
 *
 * `key` may be NULL if the key is in the certificate's file. */
static inline tl_tls_opts tl_tls_server_make(const char *certificate, const char *key)
{
    tl_tls_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.certificate = tl_pem_file(certificate);
    opts.key = tl_pem_file(key);
    opts.flags = TL_TLS_SERVER;
    return opts;
}

/* Returns options for a TLS client.
 *
 * The client trusts the certificates in the file `roots`, or the system's roots if `roots` is NULL.
 * A connection that has no host name to verify, as on a Unix socket, is refused with -EDESTADDRREQ
 * unless you set `name` in the options. */
static inline tl_tls_opts tl_tls_client_make(const char *roots)
{
    tl_tls_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.roots = tl_pem_file(roots);
    return opts;
}

/* An error message from tl_tls_new or tl_tls_replace, which names the file and the cause. */
typedef struct {
    char text[1024];
} tl_tls_message;

/* Makes the TLS configuration for a server or a client.
 *
 * The call reads the files that `opts` names, so it blocks. The caller gets one reference, and
 * releases it with tl_tls_release. After an error, `why` says what is wrong. `why` may be NULL.
 *
 * Besides the errors below, the call can fail with any error from reading a file, or with an error
 * from on_context.
 *
 * Errors:
 *
 *     -EINVAL          The options are invalid.
 *     -EBADMSG         The contents of a file are invalid.
 *     -EFBIG           A file is larger than TL_PEM_LIMIT.
 *     -ENOKEY          The key is encrypted, and there is no password.
 *     -EKEYREJECTED    The password is wrong, the key does not match the certificate, or the key
 *                      or the certificate is too weak. */
int tl_tls_new(const tl_tls_opts *opts, tl_tls **out, tl_tls_message *why);

/* Replaces all the options of a TLS configuration.
 *
 * The new options apply to the connections that any loop makes after the call. Earlier sessions can
 * then not be resumed, unless on_context gives a server the same ticket keys, and the server's
 * certificate and roots are unchanged.
 *
 * Fails with the errors of tl_tls_new, or with -EINVAL if a server would become a client or a
 * client a server. After an error, nothing has changed. */
int tl_tls_replace(tl_tls *tls, const tl_tls_opts *opts, tl_tls_message *why);

/* Returns the filter of a TLS configuration.
 *
 * Use the filter as tl_conn_opts.filter, or pass it to tl_conn_start_filter. The call does not add
 * a reference. */
tl_filter *tl_tls_filter(tl_tls *tls);

/* Releases the caller's reference to a TLS configuration.
 *
 * Servers, clients and connections that use the configuration keep working. `tls` may be NULL. */
void tl_tls_release(tl_tls *tls);

/* Returns a connection's OpenSSL SSL object.
 *
 * Returns NULL if the id is dead or the connection does not use TLS. You may query the SSL for the
 * peer's certificate, the SNI or the cipher, but leave reading, writing and shutting down to the
 * connection. */
struct ssl_st *tl_tls_ssl(tl_ctx *ctx, tl_conn conn);

/* Returns the protocol that ALPN selected for a connection.
 *
 * The string is valid for as long as the connection. Returns NULL if no protocol was selected, if
 * the id is dead, or if the connection does not use TLS. */
const char *tl_tls_alpn(tl_ctx *ctx, tl_conn conn);

TL_END_DECLS_

#endif
