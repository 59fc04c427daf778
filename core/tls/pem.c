/* Loading certificates and keys. OpenSSL decodes them, and this says what was wrong with which. */
#include <string.h>

#include <openssl/pem.h>

#include "core/tls/source.h"

static BIO *reader_of(const tl__source *self)
{
    return BIO_new_mem_buf(self->text, (int)self->size);
}

static int refuse_missing(const tl__source *self, const char *what, tl_tls_message *why)
{
    if (memchr(self->text, '\0', self->size))
        return tl__tls_refuse(why, -EBADMSG,
                              "The %s is not PEM text. It may be DER, PKCS #12 or UTF-16.",
                              self->label);
    return tl__tls_refuse(why, -EBADMSG, "The %s has no %s in PEM form.", self->label, what);
}

typedef struct {
    const char *text;
    bool was_needed;
} password;

/* Without one of these, OpenSSL would ask on the terminal. */
static int give_password(char *out, int room, int is_for_writing, void *arg)
{
    (void)is_for_writing;
    password *self = arg;
    self->was_needed = true;
    size_t size = self->text ? strlen(self->text) : 0;
    if (!self->text || size > (size_t)room)
        return -1;
    memcpy(out, self->text, size);
    return (int)size;
}

/* Gives all of its certificates, of which there must be some. */
static int read_certificates(const tl__source *self, STACK_OF(X509) * *out, tl_tls_message *why)
{
    BIO *reader = reader_of(self);
    int error = reader && (*out = sk_X509_new_null()) ? 0 : -ENOMEM;
    ERR_clear_error();
    for (X509 *next;
         !error && (next = PEM_read_bio_X509_AUX(reader, NULL, give_password, &(password){0}));)
        if (!sk_X509_push(*out, next)) {
            X509_free(next);
            error = -ENOMEM;
        }
    BIO_free(reader);
    if (error)
        return tl__tls_out_of_memory(why);
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return tl__tls_refuse(why, -EBADMSG, "The %s is damaged at certificate %d: %s.",
                              self->label, sk_X509_num(*out) + 1, tl__tls_cause());
    return sk_X509_num(*out) ? 0 : refuse_missing(self, "certificate", why);
}

static int read_key(const tl__source *self, const char *text, EVP_PKEY **out, tl_tls_message *why)
{
    password given = {.text = text};
    BIO *reader = reader_of(self);
    if (!reader)
        return tl__tls_out_of_memory(why);
    ERR_clear_error();
    *out = PEM_read_bio_PrivateKey(reader, NULL, give_password, &given);
    BIO_free(reader);
    if (*out)
        return 0;
    if (given.was_needed && !text)
        return tl__tls_refuse(why, -ENOKEY,
                              "The key in the %s is encrypted, and no password was given.",
                              self->label);
    if (given.was_needed)
        return tl__tls_refuse(why, -EKEYREJECTED,
                              "The password does not decrypt the key in the %s.", self->label);
    static const char marker[] = "PRIVATE KEY-----";
    if (!memmem(self->text, self->size, marker, sizeof marker - 1))
        return refuse_missing(self, "private key", why);
    return tl__tls_refuse(why, -EBADMSG,
                          "The key in the %s is damaged, or in a form that OpenSSL does not read.",
                          self->label);
}

/* Ours is the one that fits the key, wherever it stands in the chain. */
static X509 *take_leaf(STACK_OF(X509) * chain, const EVP_PKEY *key)
{
    for (int i = 0; i < sk_X509_num(chain); i++)
        if (X509_check_private_key(sk_X509_value(chain, i), key))
            return sk_X509_delete(chain, i);
    return NULL;
}

static int use_identity(SSL_CTX *context, const tl__source *certificates, const tl__source *keys,
                        const char *key_password, tl_tls_message *why)
{
    STACK_OF(X509) *chain = NULL;
    EVP_PKEY *key = NULL;
    X509 *leaf = NULL;
    int error = read_certificates(certificates, &chain, why);
    if (!error && !(error = read_key(keys, key_password, &key, why)) &&
        !(leaf = take_leaf(chain, key)))
        error = tl__tls_refuse(why, -EKEYREJECTED, "The key in the %s does not match the %s.",
                               keys->label, certificates->label);
    ERR_clear_error();
    if (!error && !SSL_CTX_use_cert_and_key(context, leaf, key, chain, 1))
        error = tl__tls_refuse(why, -EKEYREJECTED, "The %s cannot be used: %s.",
                               certificates->label, tl__tls_cause());
    X509_free(leaf);
    EVP_PKEY_free(key);
    sk_X509_pop_free(chain, X509_free);
    return error;
}

static bool has_own_key(const tl_tls_opts *opts)
{
    const char *path = opts->key.path, *other = opts->certificate.path;
    return is_present(&opts->key) && !(path && other && strcmp(path, other) == 0);
}

int tl__tls_load_identity(SSL_CTX *context, const tl_tls_opts *opts, tl_tls_message *why)
{
    tl__source certificates, keys = {0};
    bool is_apart = has_own_key(opts);
    int error = tl__source_open(&certificates, &opts->certificate, "certificate", why);
    if (!error && is_apart)
        error = tl__source_open(&keys, &opts->key, "key", why);
    if (!error)
        error = use_identity(context, &certificates, is_apart ? &keys : &certificates,
                             opts->password, why);
    tl__source_close(&keys);
    tl__source_close(&certificates);
    return error;
}

/* A server names its roots to clients, so that they can choose among their certificates. */
static bool trust(SSL_CTX *context, X509 *root, bool by_server, EVP_MD_CTX *digest)
{
    tl__digest fingerprint;
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root) &&
           (!by_server || SSL_CTX_add_client_CA(context, root)) &&
           X509_digest(root, EVP_sha256(), fingerprint.bytes, NULL) &&
           EVP_DigestUpdate(digest, fingerprint.bytes, sizeof fingerprint.bytes);
}

static bool trust_all(SSL_CTX *context, STACK_OF(X509) * roots, bool by_server, tl__digest *out)
{
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool is_good = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL);
    for (int i = 0; is_good && i < sk_X509_num(roots); i++)
        is_good = trust(context, sk_X509_value(roots, i), by_server, digest);
    is_good = is_good && EVP_DigestFinal_ex(digest, out->bytes, NULL);
    EVP_MD_CTX_free(digest);
    /* Whatever the user has given is trusted, even if it has not signed itself. */
    return is_good &&
           X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
}

int tl__tls_load_roots(SSL_CTX *context, const tl_tls_opts *opts, tl__digest *digest,
                       tl_tls_message *why)
{
    tl__source text;
    STACK_OF(X509) *roots = NULL;
    int error = tl__source_open(&text, &opts->roots, "CA", why);
    if (!error && !(error = read_certificates(&text, &roots, why)) &&
        !trust_all(context, roots, opts->flags & TL_TLS_SERVER, digest))
        error = tl__tls_out_of_memory(why);
    sk_X509_pop_free(roots, X509_free);
    tl__source_close(&text);
    return error;
}
