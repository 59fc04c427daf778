/* TLS for connections, as a filter on OpenSSL 3. This is a library of its own, libthinloop-tls.
 *
 *     tl_tls_opts opts = tl_tls_server_make("chain.pem", "key.pem");
 *     if (tl_tls_new(&opts, &tls, &why))
 *         fprintf(stderr, "%s\n", why.text);
 *     conn_opts.filter = tl_tls_filter(tls);
 *
 * It speaks TLS 1.2 and later. A connection that fails has one of these reasons, or a reason that
 * any connection may have, and tl_conn_why gives a sentence on the cause:
 *
 *     -EKEYREJECTED  the peer's certificate was not accepted, or it had none
 *     -ECONNABORTED  the stream ended without the peer's close_notify
 *     -EPROTO        the peer refused us, broke the protocol or does not speak it
 *
 * Calls without a tl_ctx may come from any thread. */
#ifndef THINLOOP_TLS_H
#define THINLOOP_TLS_H

#include <thinloop/filter.h>

TL_BEGIN_DECLS_

/* OpenSSL's SSL and SSL_CTX. */
struct ssl_st;
struct ssl_ctx_st;

/* The certificates and settings of a server or a client, and its sessions. */
typedef struct tl_tls tl_tls;

/* PEM text, in a file or in memory, of at most TL_PEM_LIMIT bytes. Zeroed, it is absent. */
typedef struct {
    const char *path;
    const char *text;
    size_t size;
} tl_pem;

#define TL_PEM_LIMIT (4u * 1024u * 1024u)

/* With NULL it is absent. */
static inline tl_pem tl_pem_file(const char *path)
{
    tl_pem pem = TL_ZERO_;
    pem.path = path;
    return pem;
}

/* It is never absent: NULL is an empty text, which is refused. */
static inline tl_pem tl_pem_memory(const char *text, size_t size)
{
    tl_pem pem = TL_ZERO_;
    pem.text = text ? text : "";
    pem.size = text ? size : 0;
    return pem;
}

/* TLS flag: be the server of the handshake, whichever side has connected. */
#define TL_TLS_SERVER 0x1u

/* TLS flag, for a client: accept any certificate, under any name. Whoever can reach the traffic can
 * then read and change it. */
#define TL_TLS_NO_VERIFY 0x2u

/* TLS flag, for a server with `roots`: admit clients that have no certificate too. One that has a
 * certificate is still verified. */
#define TL_TLS_OPTIONAL_CLIENT_CERTIFICATE 0x4u

/* TLS flag: a FIN between two records is an on_end even without close_notify. That is safe only if
 * your protocol marks the end of each message itself. */
#define TL_TLS_ALLOW_TRUNCATION 0x8u

/* Changes a new SSL_CTX, which is not yet in use. A negative errno fails the call. Leave the
 * session id context and the callbacks for ClientHello, new sessions and tickets' data as they are.
 * OpenSSL takes a server's groups, ticket keys and session timeout from its first site, whichever
 * is chosen.
 */
typedef int tl_tls_context_fn(void *arg, struct ssl_ctx_st *context);

/* Changes a connection's SSL before its handshake, and on a server after the choice of its site. It
 * runs on the connection's thread, so in a pool on several at once, and must not call the loop. A
 * negative errno fails the connection, and -EAGAIN does so as -ECANCELED. Leave the BIOs, the
 * session id context and the app data as they are. */
typedef int tl_tls_ssl_fn(void *arg, struct ssl_st *ssl);

/* Says, on any thread, that the last connection with these options has gone and no more will come,
 * so that `arg` may be freed. It is not called if the options were refused. */
typedef void tl_tls_drop_fn(void *arg);

/* What a tl_tls is made from. Files are read, and text is copied, during the call. */
typedef struct tl_tls_opts {
    size_t struct_size;
    tl_pem certificate;   /* ours, with its chain; optional for a client */
    tl_pem key;           /* if absent, it is with the certificate */
    const char *password; /* of an encrypted key */
    /* Whom to trust. A client takes these in place of the system's roots. A server that has any
     * requires a certificate of each client. */
    tl_pem roots;
    /* For a client, what to verify and send as SNI in place of the host that it connects to. For a
     * server's site, the SNI that picks it in place of its certificate's names. */
    const char *name;
    const char *alpn; /* protocols, best first, as in "h2,http/1.1" */
    uint64_t flags;   /* TLS flags */
    /* For a server: another site, with settings of its own. A client's SNI picks one by its `name`,
     * or else by a name in its certificate, or else by a wildcard there; or else the first. Of
     * sites whose certificates fit equally, it picks the first of those that ask most of a client.
     */
    const struct tl_tls_opts *next;
    tl_tls_context_fn *on_context; /* optional, like the next two */
    tl_tls_ssl_fn *on_ssl;
    tl_tls_drop_fn *on_drop;
    void *arg; /* for those three */
} tl_tls_opts;

/* Options for a server, from files. `key` may be NULL if it is in the certificate's file. */
static inline tl_tls_opts tl_tls_server_make(const char *certificate, const char *key)
{
    tl_tls_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.certificate = tl_pem_file(certificate);
    opts.key = tl_pem_file(key);
    opts.flags = TL_TLS_SERVER;
    return opts;
}

/* Options for a client that trusts the roots in a file, or with NULL the system's. A connection
 * with no name to verify, as on a Unix socket, is refused with -EDESTADDRREQ: set `name`. */
static inline tl_tls_opts tl_tls_client_make(const char *roots)
{
    tl_tls_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.roots = tl_pem_file(roots);
    return opts;
}

/* A sentence that names the file and the cause. */
typedef struct {
    char text[1024];
} tl_tls_message;

/* Reads the files, which blocks. After an error `why`, unless it is NULL, says what is wrong.
 * -EINVAL: the options. -EBADMSG: the contents of a file. -EFBIG: its size. -ENOKEY: the key is
 * encrypted and there is no password. -EKEYREJECTED: the password is wrong, the key is not the
 * certificate's, or either is too weak. Other errors are those of reading a file. */
int tl_tls_new(const tl_tls_opts *opts, tl_tls **out, tl_tls_message *why);

/* Replaces all of the options, for the connections that any loop makes from now on. Earlier
 * sessions no longer resume, unless on_context gives a server the same ticket keys and its
 * certificate and roots are the same. After an error nothing has changed. Errors as for tl_tls_new,
 * and -EINVAL if a server would become a client, or a client a server. */
int tl_tls_replace(tl_tls *tls, const tl_tls_opts *opts, tl_tls_message *why);

/* The filter, for tl_conn_opts.filter and tl_conn_start_filter. This adds no reference. */
tl_filter *tl_tls_filter(tl_tls *tls);

/* Gives up the caller's reference. Servers, clients and connections that use it go on. NULL is
 * allowed. */
void tl_tls_release(tl_tls *tls);

/* A connection's SSL, or NULL if it is dead or has no TLS. Ask it for the peer's certificate, the
 * SNI or the cipher, but leave reading, writing and shutting down to the connection. */
struct ssl_st *tl_tls_ssl(tl_ctx *ctx, tl_conn conn);

/* The protocol that ALPN has chosen, which lasts as long as the connection; or NULL. */
const char *tl_tls_alpn(tl_ctx *ctx, tl_conn conn);

TL_END_DECLS_

#endif
